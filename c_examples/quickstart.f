C     Makes noisy frames of two kinds of particle at random angles, and
C     has emc2d sort them. It prints the same bits as quickstart.c.
      PROGRAM QUICK
      IMPLICIT NONE
      INCLUDE 'emc2d_f77.inc'
      INTEGER NSIDE, NPIX, NFRAME
      PARAMETER (NSIDE = 32, NPIX = NSIDE * NSIDE, NFRAME = 400)
      DOUBLE PRECISION X(NPIX), Y(NPIX), CORR(NPIX), UNIFRM
      DOUBLE PRECISION ANGLE, PHASE, SCORE
      INTEGER MASK(NPIX), COUNTS(NPIX, NFRAME), CLASS(NFRAME)
      DOUBLE PRECISION ANGLES(NFRAME), PROBS(NFRAME)
      INTEGER I, J, NRIGHT, IERR
      INTEGER*8 PLAN
      SAVE COUNTS
      DATA CORR /NPIX * 1D0/, MASK /NPIX * 0/

      DO 10 I = 1, NPIX
        J = (I - 1) / NSIDE
        X(I) = J - 15.5D0
        Y(I) = MOD(I - 1, NSIDE) - 15.5D0
   10 CONTINUE
C     Odd frames have two lobes, and even ones three.
      DO 30 J = 1, NFRAME
        ANGLE = 6.283D0 * UNIFRM()
        DO 20 I = 1, NPIX
          PHASE = (3 - MOD(J, 2)) * (ATAN2(Y(I), X(I)) + ANGLE)
          COUNTS(I, J) = 0
          IF (UNIFRM() .LT. 0.1D0 * (1 + COS(PHASE))) COUNTS(I, J) = 1
   20   CONTINUE
   30 CONTINUE

      CALL EMC2D_PLAN_CREATE(2, 36, PLAN, IERR)
      CALL CHECK(IERR)
      CALL EMC2D_SET_DETECTOR(PLAN, NPIX, X, Y, CORR, MASK, IERR)
      CALL CHECK(IERR)
      CALL EMC2D_SET_FRAMES_DENSE(PLAN, NFRAME, EMC2D_I32, COUNTS,
     &                            NPIX * NFRAME, IERR)
      CALL CHECK(IERR)
      CALL EMC2D_CONVERGE(PLAN, 100, IERR)
      CALL CHECK(IERR)
      CALL EMC2D_GET_ASSIGNMENTS(PLAN, CLASS, ANGLES, PROBS, NFRAME,
     &                           IERR)
      CALL CHECK(IERR)
      CALL EMC2D_GET_REAL(PLAN, 'log_likelihood', SCORE, IERR)
      CALL CHECK(IERR)
      CALL EMC2D_PLAN_DESTROY(PLAN)

C     The classes come in any order.
      NRIGHT = 0
      DO 40 J = 1, NFRAME
        IF (CLASS(J) .EQ. 1 + MOD(J, 2)) NRIGHT = NRIGHT + 1
   40 CONTINUE
      NRIGHT = MAX(NRIGHT, NFRAME - NRIGHT)
      WRITE (*, 100) NRIGHT, NFRAME, SCORE
      IF (NRIGHT .LT. 0.95 * NFRAME) STOP 1
  100 FORMAT (I3, ' of ', I3, ' frames are in the right class' /
     &        'the log-likelihood is ', 1PE23.16)
      END

      SUBROUTINE CHECK(IERR)
      IMPLICIT NONE
      INCLUDE 'emc2d_f77.inc'
      INTEGER IERR
      CHARACTER*200 CAUSE
      IF (IERR .EQ. EMC2D_OK) RETURN
      CALL EMC2D_LAST_ERROR(CAUSE)
      WRITE (*, '(A)') CAUSE
      STOP 1
      END

      DOUBLE PRECISION FUNCTION UNIFRM()
      IMPLICIT NONE
      DOUBLE PRECISION STATE
      SAVE STATE
      DATA STATE /1D0/
      STATE = MOD(16807 * STATE, 2147483647D0)
      UNIFRM = STATE / 2147483647D0
      END
