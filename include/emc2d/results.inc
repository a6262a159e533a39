! Part of the module emc2d: the model, and how each frame fits it.

! images(x, y, class)
subroutine get_classes(plan, images, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), allocatable, intent(out) :: images(:, :, :)
  integer, intent(out), optional :: status
  call plan%get('classes', images, status)
end subroutine

! Each frame's likeliest class, that class's best angle in radians, and the class's probability.
subroutine get_assignments(plan, classes, angles, probabilities, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int32_t), allocatable, target, intent(out) :: classes(:)
  real(dp), allocatable, intent(out), optional :: angles(:), probabilities(:)
  integer, intent(out), optional :: status
  real(dp), allocatable, target :: turns(:), shares(:)
  integer(i8) :: n
  call plan%get('n_frames', n, status)
  if (failed(status)) return
  allocate(classes(n), turns(n), shares(n))
  call check(emc2d_get_assignments(plan%pointer, c_loc(classes), c_loc(turns), c_loc(shares), n), &
    plan%message, status)
  if (failed(status)) return
  classes(:) = classes + 1
  if (present(angles)) call move_alloc(turns, angles)
  if (present(probabilities)) call move_alloc(shares, probabilities)
end subroutine

! Fails, and says that it did, unless the plan has the frames from `first` to `last`.
logical function lacks_frames(plan, first, last, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: first, last
  integer, intent(out), optional :: status
  integer(i8) :: n_frames
  character(120) :: cause
  call plan%get('n_frames', n_frames, status)
  lacks_frames = failed(status)
  if (lacks_frames .or. (1 <= first .and. first - 1 <= last .and. last <= n_frames)) return
  write(cause, '(3(a, i0))') 'frames ', first, ' to ', last, ' were asked for, but there are 1 to ', n_frames
  call fail(EMC2D_ERROR_ARGUMENT, trim(cause), plan%message, status)
  lacks_frames = .true.
end function

logical function lacks_memory(plan, stat, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: stat
  integer, intent(inout), optional :: status
  lacks_memory = stat /= 0
  if (lacks_memory) call fail(EMC2D_ERROR_MEMORY, 'no memory for so many frames at once', plan%message, status)
end function

! The n_states likeliest pairs of class and angle of frames `first` to `last`, as (state, frame).
subroutine get_posterior(plan, first, last, n_states, classes, angles, probabilities, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: first, last, n_states
  integer(c_int32_t), allocatable, target, intent(out) :: classes(:, :)
  real(dp), allocatable, target, intent(out) :: angles(:, :), probabilities(:, :)
  integer, intent(out), optional :: status
  integer :: n, stat
  if (lacks_frames(plan, first, last, status)) return
  n = last - first + 1
  allocate(classes(n_states, n), angles(n_states, n), probabilities(n_states, n), stat=stat)
  if (lacks_memory(plan, stat, status)) return
  call check(emc2d_get_posterior(plan%pointer, first - 1_i8, int(n, i8), int(n_states, i8), &
    c_loc(classes), c_loc(angles), c_loc(probabilities), size(classes, kind=i8)), plan%message, status)
  if (.not. failed(status)) classes(:, :) = classes + 1
end subroutine

! values(rotation, class, frame) for frames `first` to `last`, without the term log(count!).
subroutine get_log_likelihoods(plan, first, last, values, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: first, last
  real(dp), allocatable, intent(out) :: values(:, :, :)
  integer, intent(out), optional :: status
  integer :: n_rotations, n_classes, stat
  if (lacks_frames(plan, first, last, status)) return
  call plan%get('n_rotations', n_rotations, status)
  call plan%get('n_classes', n_classes, status)
  allocate(values(n_rotations, n_classes, last - first + 1), stat=stat)
  if (lacks_memory(plan, stat, status)) return
  call check(emc2d_get_log_likelihoods(plan%pointer, first - 1_i8, size(values, 3, i8), values, &
    size(values, kind=i8)), plan%message, status)
end subroutine

subroutine get_image(plan, fetch, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  procedure(emc2d_get_counts) :: fetch
  integer, intent(in) :: frame
  real(dp), allocatable, intent(out) :: counts(:)
  integer, intent(out), optional :: status
  integer(i8) :: n_pixels
  if (lacks_frames(plan, frame, frame, status)) return
  call plan%get('n_pixels', n_pixels, status)
  allocate(counts(n_pixels))
  call check(fetch(plan%pointer, frame - 1_i8, counts, n_pixels), plan%message, status)
end subroutine

! The photons at each pixel of a frame.
subroutine get_counts(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  real(dp), allocatable, intent(out) :: counts(:)
  integer, intent(out), optional :: status
  call get_image(plan, emc2d_get_counts, frame, counts, status)
end subroutine

! The counts that the model expects there.
subroutine get_expected_counts(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  real(dp), allocatable, intent(out) :: counts(:)
  integer, intent(out), optional :: status
  call get_image(plan, emc2d_get_expected_counts, frame, counts, status)
end subroutine
