! emc2d for Fortran 77. Include this file, and link the library.
! SPDX-License-Identifier: MIT OR Apache-2.0
! Generated from src/capi by tests/generated; do not edit.
!
! emc2d.h describes each subroutine. Here a plan is an integer*8, any
! other whole number an integer, and a real is double precision. Indices
! count from 1, and arrays have C's axes in reverse.
!
!   emc2d_plan_create(n_classes, n_rotations, plan, status)
!   emc2d_plan_destroy(plan)
!   emc2d_last_error(text)
!   emc2d_version(text)
!   emc2d_compute_correction(n_pixels, x, y, z, area, polarisation,
!       correction, status)
!   emc2d_set_detector(plan, n_pixels, x, y, correction, mask, status)
!   emc2d_set_frames_sparse(plan, n_frames, n_entries, offsets, pixels,
!       counts, status)
!   emc2d_add_frames_sparse(plan, n_frames, n_entries, offsets, pixels,
!       counts, status)
!   emc2d_set_frames_dense(plan, n_frames, count_type, counts, length,
!       status)
!   emc2d_add_frames_dense(plan, n_frames, count_type, counts, length,
!       status)
!   emc2d_set_backgrounds(plan, n_backgrounds, images, length, status)
!   emc2d_iterate(plan, n_iterations, status)
!   emc2d_converge(plan, max_iterations, status)
!   emc2d_label(plan, status)
!   emc2d_cancel(plan, status)
!   emc2d_set_poll_callback(plan, callback, status)
!   emc2d_set_progress_callback(plan, callback, status)
!   emc2d_set_log_callback(plan, callback, status)
!   emc2d_get_classes(plan, out, length, status)
!   emc2d_get_assignments(plan, classes, angles, probabilities,
!       n_frames, status)
!   emc2d_get_posterior(plan, first_frame, n_frames, n_states, classes,
!       angles, probabilities, length, status)
!   emc2d_get_log_likelihoods(plan, first_frame, n_frames, out, length,
!       status)
!   emc2d_get_counts(plan, frame, out, length, status)
!   emc2d_get_expected_counts(plan, frame, out, length, status)
!   emc2d_set_int(plan, name, value, status)
!   emc2d_set_real(plan, name, value, status)
!   emc2d_set_text(plan, name, value, status)
!   emc2d_get_int(plan, name, value, status)
!   emc2d_get_real(plan, name, value, status)
!   emc2d_get_text(plan, name, value, status)
!   emc2d_get_shape(plan, name, shape, n_axes, status)
!   emc2d_get_array(plan, name, out, length, status)
!   emc2d_set_array(plan, name, values, length, status)
!   emc2d_list(table, value, status)
!   emc2d_read_files(plan, n_files, photon_files, settings, status)
!   emc2d_read_classes(plan, path, status)
!   emc2d_save(plan, path, status)
!   emc2d_load(path, plan, status)
!   emc2d_set_communicator(plan, fortran_handle, status)
!   emc2d_set_sum_callback(plan, rank, n_ranks, callback, status)

      integer EMC2D_U8
      parameter (EMC2D_U8 = 1)
      integer EMC2D_U16
      parameter (EMC2D_U16 = 2)
      integer EMC2D_I32
      parameter (EMC2D_I32 = 3)
      integer EMC2D_F32
      parameter (EMC2D_F32 = 4)
      integer EMC2D_F64
      parameter (EMC2D_F64 = 5)
      integer EMC2D_POLARISATION_NONE
      parameter (EMC2D_POLARISATION_NONE = 0)
      integer EMC2D_POLARISATION_X
      parameter (EMC2D_POLARISATION_X = 1)
      integer EMC2D_POLARISATION_Y
      parameter (EMC2D_POLARISATION_Y = 2)
      integer EMC2D_OK
      parameter (EMC2D_OK = 0)
      integer EMC2D_ERROR_ARGUMENT
      parameter (EMC2D_ERROR_ARGUMENT = 1)
      integer EMC2D_ERROR_STATE
      parameter (EMC2D_ERROR_STATE = 2)
      integer EMC2D_ERROR_MEMORY
      parameter (EMC2D_ERROR_MEMORY = 3)
      integer EMC2D_ERROR_DEVICE
      parameter (EMC2D_ERROR_DEVICE = 4)
      integer EMC2D_ERROR_FILE
      parameter (EMC2D_ERROR_FILE = 5)
      integer EMC2D_ERROR_CANCELLED
      parameter (EMC2D_ERROR_CANCELLED = 6)
      integer EMC2D_ERROR_BUSY
      parameter (EMC2D_ERROR_BUSY = 7)
      integer EMC2D_ERROR_UNSUPPORTED
      parameter (EMC2D_ERROR_UNSUPPORTED = 8)
      integer EMC2D_ERROR_INTERNAL
      parameter (EMC2D_ERROR_INTERNAL = 9)
