! Part of the module emc2d: results in arrays that the caller has declared. Those are of real32, real64
! or int32, and may be larger than the result, which then fills their first elements on each axis.

! Fails, and says that it did, unless an array of the `given` extents can hold the `needed` ones.
logical function lacks_room(plan, name, given, needed, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer, intent(in) :: given(:), needed(:)
  integer, intent(out), optional :: status
  if (present(status)) status = EMC2D_OK
  lacks_room = .false.
  if (all(given >= needed)) return
  lacks_room = misshapen(trim(name), int(given, i8), int(needed, i8), plan%message, status)
end function

! Copies values to the start of an array, and fails unless they are of its kind.
subroutine store(plan, name, values, array, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: values(:)
  class(*), intent(inout) :: array(:)
  integer, intent(out), optional :: status
  if (lacks_room(plan, name, shape(array), shape(values), status)) return
  select type (array)
  type is (real(dp))
    array(:size(values)) = values
  type is (real(sp))
    array(:size(values)) = real(values, sp)
  type is (integer(c_int32_t))
    if (any(abs(values - aint(values)) > 0 .or. abs(values) > huge(0_c_int32_t))) then
      call fail(EMC2D_ERROR_ARGUMENT, trim(name) // ' needs an array of reals', plan%message, status)
    else
      array(:size(values)) = int(values, c_int32_t)
    end if
  class default
    call fail(EMC2D_ERROR_ARGUMENT, trim(name) // ' needs an array of real32, real64 or int32', &
      plan%message, status)
  end select
end subroutine

subroutine store_rank2(plan, name, values, array, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: values(:, :)
  class(*), intent(inout) :: array(:, :)
  integer, intent(out), optional :: status
  integer :: j
  if (lacks_room(plan, name, shape(array), shape(values), status)) return
  do j = 1, size(values, 2)
    if (.not. failed(status)) call store(plan, name, values(:, j), array(:, j), status)
  end do
end subroutine

subroutine store_rank3(plan, name, values, array, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: values(:, :, :)
  class(*), intent(inout) :: array(:, :, :)
  integer, intent(out), optional :: status
  integer :: k
  if (lacks_room(plan, name, shape(array), shape(values), status)) return
  do k = 1, size(values, 3)
    if (.not. failed(status)) call store_rank2(plan, name, values(:, :, k), array(:, :, k), status)
  end do
end subroutine

subroutine fill_rank1(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  class(*), intent(inout) :: value(:)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:)
  call plan%get(name, found, status)
  if (.not. failed(status)) call store(plan, name, found, value, status)
end subroutine

subroutine fill_rank2(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  class(*), intent(inout) :: value(:, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:, :)
  call plan%get(name, found, status)
  if (.not. failed(status)) call store_rank2(plan, name, found, value, status)
end subroutine

subroutine fill_rank3(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  class(*), intent(inout) :: value(:, :, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:, :, :)
  call plan%get(name, found, status)
  if (.not. failed(status)) call store_rank3(plan, name, found, value, status)
end subroutine

subroutine fill_assignments(plan, classes, angles, probabilities, status)
  class(emc2d_plan), intent(inout) :: plan
  class(*), intent(inout) :: classes(:)
  class(*), intent(inout), optional :: angles(:), probabilities(:)
  integer, intent(out), optional :: status
  integer(c_int32_t), allocatable :: found(:)
  real(dp), allocatable :: turns(:), shares(:)
  call plan%get_assignments(found, turns, shares, status)
  if (.not. failed(status)) call store(plan, 'classes', real(found, dp), classes, status)
  if (present(angles) .and. .not. failed(status)) call store(plan, 'angles', turns, angles, status)
  if (.not. present(probabilities) .or. failed(status)) return
  call store(plan, 'probabilities', shares, probabilities, status)
end subroutine

subroutine fill_posterior(plan, first, last, n_states, classes, angles, probabilities, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: first, last, n_states
  class(*), intent(inout) :: classes(:, :), angles(:, :), probabilities(:, :)
  integer, intent(out), optional :: status
  integer(c_int32_t), allocatable :: found(:, :)
  real(dp), allocatable :: turns(:, :), shares(:, :)
  call plan%get_posterior(first, last, n_states, found, turns, shares, status)
  if (.not. failed(status)) call store_rank2(plan, 'classes', real(found, dp), classes, status)
  if (.not. failed(status)) call store_rank2(plan, 'angles', turns, angles, status)
  if (.not. failed(status)) call store_rank2(plan, 'probabilities', shares, probabilities, status)
end subroutine

subroutine fill_log_likelihoods(plan, first, last, values, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: first, last
  class(*), intent(inout) :: values(:, :, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:, :, :)
  call plan%get_log_likelihoods(first, last, found, status)
  if (.not. failed(status)) call store_rank3(plan, 'values', found, values, status)
end subroutine

! Copies a value for each pixel to an array (nx, ny), which has no more.
subroutine store_panel(plan, values, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in) :: values(:)
  class(*), intent(inout) :: counts(:, :)
  integer, intent(out), optional :: status
  if (lacks_panel(plan, 'counts(nx, ny)', int(shape(counts), i8), status)) return
  if (misshapen('counts(pixel)', [int(size(counts), i8)], shape(values, i8), plan%message, status)) return
  call store_rank2(plan, 'counts', reshape(values, [size(counts, 1), size(counts, 2)]), counts, status)
end subroutine

subroutine fill_counts_rank1(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  class(*), intent(inout) :: counts(:)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:)
  call plan%get_counts(frame, found, status)
  if (.not. failed(status)) call store(plan, 'counts', found, counts, status)
end subroutine

subroutine fill_counts_rank2(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  class(*), intent(inout) :: counts(:, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:)
  call plan%get_counts(frame, found, status)
  if (.not. failed(status)) call store_panel(plan, found, counts, status)
end subroutine

subroutine fill_expected_rank1(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  class(*), intent(inout) :: counts(:)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:)
  call plan%get_expected_counts(frame, found, status)
  if (.not. failed(status)) call store(plan, 'counts', found, counts, status)
end subroutine

subroutine fill_expected_rank2(plan, frame, counts, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: frame
  class(*), intent(inout) :: counts(:, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: found(:)
  call plan%get_expected_counts(frame, found, status)
  if (.not. failed(status)) call store_panel(plan, found, counts, status)
end subroutine
