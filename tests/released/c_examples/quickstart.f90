! Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them.
program quickstart
  use, intrinsic :: iso_fortran_env, only: real64
  use emc2d
  implicit none
  integer, parameter :: side = 32, n_pixels = side**2, n_frames = 400
  real(real64) :: x(n_pixels), y(n_pixels), chance(n_pixels), angle
  real(real64), allocatable :: images(:, :, :)
  integer, allocatable :: counts(:, :), classes(:)
  integer :: i, d, right, status
  type(emc2d_plan) :: plan

  x = [(mod(i - 1, side) - 15.5_real64, i = 1, n_pixels)]
  y = [(floor((i - 1.0) / side) - 15.5_real64, i = 1, n_pixels)]
  call random_seed(size=i)
  call random_seed(put=[(d, d = 1, i)])
  allocate(counts(n_pixels, n_frames))
  do d = 1, n_frames  ! even frames have two lobes, odd frames three
    call random_number(angle)
    call random_number(chance)
    counts(:, d) = merge(1, 0, chance < 0.1 * (1 + cos((2 + mod(d, 2)) * (atan2(y, x) + 6.283 * angle))))
  end do

  call plan%create(n_classes=2, n_rotations=36)
  call plan%set('seed', 1)
  call plan%set_detector(x, y)
  call plan%set_frames(counts)  ! (pixel, frame)
  call plan%converge(100, status)
  if (status /= EMC2D_OK) print '(a)', plan%last_error()
  call plan%get_assignments(classes)
  call plan%get_classes(images)  ! (x, y, class)
  call plan%destroy()

  right = count(classes == [(1 + mod(d, 2), d = 1, n_frames)])
  right = max(right, n_frames - right)  ! the classes come in any order
  print '(i0, a, i0, a)', right, ' of ', n_frames, ' frames are in the right class'
  if (right < 0.95 * n_frames) error stop 1
end program
