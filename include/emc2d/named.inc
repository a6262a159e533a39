! Part of the module emc2d: options, facts and arrays, by name.

! emc2d_list describes the 'options', 'facts', 'arrays' or 'devices', in tab-separated columns.
function table_text(table) result(text)
  character(*), intent(in) :: table
  character(:), allocatable :: text
  character(kind=c_char), allocatable :: room(:)
  integer(i8) :: needed
  integer(c_int) :: code
  allocate(room(0))
  needed = 0
  code = c_list(to_c(table), room, 0_i8, needed)
  if (grown(room, needed)) code = c_list(to_c(table), room, size(room, kind=i8), needed)
  call check(code, text)
  call from_c(room, text)
end function

! Makes the room that a call has asked for, and says whether it was lacking.
logical function grown(room, needed)
  character(kind=c_char), allocatable, intent(inout) :: room(:)
  integer(i8), intent(in) :: needed
  grown = needed > size(room)
  if (grown) room = spread(c_null_char, 1, needed)
end function

subroutine set_int64(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(i8), intent(in) :: value
  integer, intent(out), optional :: status
  call check(emc2d_set_int(plan%pointer, to_c(name), value), plan%message, status)
end subroutine

subroutine set_int32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(c_int32_t), intent(in) :: value
  integer, intent(out), optional :: status
  call set_int64(plan, name, int(value, i8), status)
end subroutine

subroutine set_logical(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  logical, intent(in) :: value
  integer, intent(out), optional :: status
  call set_int64(plan, name, merge(1_i8, 0_i8, value), status)
end subroutine

subroutine set_real64(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: value
  integer, intent(out), optional :: status
  call check(emc2d_set_real(plan%pointer, to_c(name), value), plan%message, status)
end subroutine

subroutine set_real32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(c_float), intent(in) :: value
  integer, intent(out), optional :: status
  call set_real64(plan, name, real(value, dp), status)
end subroutine

subroutine set_text(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  character(*), intent(in) :: value
  integer, intent(out), optional :: status
  call check(emc2d_set_text(plan%pointer, to_c(name), to_c(value)), plan%message, status)
end subroutine

subroutine get_int64(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(i8), intent(out) :: value
  integer, intent(out), optional :: status
  value = 0
  call check(emc2d_get_int(plan%pointer, to_c(name), value), plan%message, status)
end subroutine

subroutine get_int32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(c_int32_t), intent(out) :: value
  integer, intent(out), optional :: status
  integer(i8) :: wide
  value = 0
  call get_int64(plan, name, wide, status)
  if (-huge(value) <= wide .and. wide <= huge(value)) then
    value = int(wide, c_int32_t)
  else
    call fail(EMC2D_ERROR_ARGUMENT, trim(name) // ' needs a 64-bit integer', plan%message, status)
  end if
end subroutine

subroutine get_logical(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  logical, intent(out) :: value
  integer, intent(out), optional :: status
  integer(i8) :: number
  call get_int64(plan, name, number, status)
  value = number /= 0
end subroutine

subroutine get_real64(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(out) :: value
  integer, intent(out), optional :: status
  value = 0
  call check(emc2d_get_real(plan%pointer, to_c(name), value), plan%message, status)
end subroutine

subroutine get_real32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(sp), intent(out) :: value
  integer, intent(out), optional :: status
  real(dp) :: wide
  call get_real64(plan, name, wide, status)
  value = real(wide, sp)
end subroutine

subroutine get_text(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  character(:), allocatable, intent(out) :: value
  integer, intent(out), optional :: status
  character(kind=c_char), allocatable :: room(:)
  integer(i8) :: needed
  integer(c_int) :: code
  allocate(room(0))
  needed = 0
  code = emc2d_get_text(plan%pointer, to_c(name), room, 0_i8, needed)
  if (grown(room, needed)) then
    code = emc2d_get_text(plan%pointer, to_c(name), room, size(room, kind=i8), needed)
  end if
  call check(code, plan%message, status)
  if (code == EMC2D_OK) call from_c(room, value)
end subroutine

! An array's extents, which are C's in reverse. Fails, and says that it did, unless it has that rank.
logical function lacks_extents(plan, name, extents, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(i8), intent(out) :: extents(:)
  integer, intent(out), optional :: status
  integer(i8) :: axes(4), rank
  lacks_extents = .true.
  axes = 0
  rank = 0
  call check(emc2d_get_shape(plan%pointer, to_c(name), axes, rank), plan%message, status)
  if (failed(status)) return
  if (rank /= size(extents)) then
    call fail(EMC2D_ERROR_ARGUMENT, trim(name) // ' is an array of rank ' // &
      achar(iachar('0') + rank), plan%message, status)
    return
  end if
  extents = axes(rank:1:-1)
  lacks_extents = .false.
end function

subroutine give_array(plan, name, values, found, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: values(*)
  integer(i8), intent(in) :: found(:)
  integer, intent(out), optional :: status
  integer(i8) :: extents(size(found))
  if (lacks_extents(plan, name, extents, status)) return
  ! Setting them may change their number.
  if (name == 'backgrounds') extents(size(found)) = found(size(found))
  if (misshapen(trim(name), found, extents, plan%message, status)) return
  call check(emc2d_set_array(plan%pointer, to_c(name), values, product(found)), plan%message, status)
end subroutine

! C has y as an image's fastest index, and Fortran has x.
subroutine swap_x_and_y(images)
  real(dp), intent(inout) :: images(:, :, :)
  real(dp), allocatable :: image(:, :)
  integer :: t
  if (size(images, 1) /= size(images, 2)) return
  do t = 1, size(images, 3)
    allocate(image(size(images, 1), size(images, 2)), source=images(:, :, t))
    images(:, :, t) = transpose(image)
    deallocate(image)
  end do
end subroutine

subroutine set_rank1(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: value(:)
  integer, intent(out), optional :: status
  call give_array(plan, name, value, shape(value, i8), status)
end subroutine

subroutine set_rank2(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: value(:, :)
  integer, intent(out), optional :: status
  call give_array(plan, name, value, shape(value, i8), status)
end subroutine

subroutine set_rank3(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), intent(in) :: value(:, :, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: images(:, :, :)
  allocate(images, source=value)
  call swap_x_and_y(images)
  call give_array(plan, name, images, shape(images, i8), status)
end subroutine

subroutine get_rank1(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), allocatable, intent(out) :: value(:)
  integer, intent(out), optional :: status
  integer(i8) :: n(1)
  if (lacks_extents(plan, name, n, status)) return
  allocate(value(n(1)))
  call check(emc2d_get_array(plan%pointer, to_c(name), value, product(n)), plan%message, status)
  if (failed(status)) return
  if (name == 'label' .or. name == 'class_duplicate_of') value(:) = value + 1
end subroutine

subroutine get_rank2(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), allocatable, intent(out) :: value(:, :)
  integer, intent(out), optional :: status
  integer(i8) :: n(2)
  if (lacks_extents(plan, name, n, status)) return
  allocate(value(n(1), n(2)))
  call check(emc2d_get_array(plan%pointer, to_c(name), value, product(n)), plan%message, status)
end subroutine

subroutine get_rank3(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(dp), allocatable, intent(out) :: value(:, :, :)
  integer, intent(out), optional :: status
  integer(i8) :: n(3)
  if (lacks_extents(plan, name, n, status)) return
  allocate(value(n(1), n(2), n(3)))
  call check(emc2d_get_array(plan%pointer, to_c(name), value, product(n)), plan%message, status)
  if (.not. failed(status)) call swap_x_and_y(value)
end subroutine
