! Part of the module emc2d: strings to and from C, and what a failure does.

function to_c(text)
  character(*), intent(in) :: text
  character(len_trim(text) + 1, c_char) :: to_c
  to_c = trim(text) // c_null_char
end function

! A subroutine, since gfortran keeps the length of a function's deferred-length result in static
! storage, which OpenMP threads would share.
subroutine from_c(characters, text)
  character(kind=c_char), intent(in) :: characters(*)
  character(:), allocatable, intent(out) :: text
  integer :: length, k
  length = 0
  do while (characters(length + 1) /= c_null_char)
    length = length + 1
  end do
  allocate(character(length) :: text)
  do k = 1, length
    text(k:k) = characters(k)
  end do
end subroutine

subroutine from_address(address, text)
  type(c_ptr), intent(in) :: address
  character(:), allocatable, intent(out) :: text
  character(kind=c_char), pointer, contiguous :: characters(:)
  call c_f_pointer(address, characters, [huge(0)])
  call from_c(characters, text)
end subroutine

! Whether a message of the library's holds an index, such as "frame 17".
logical function names_an_index(message)
  character(*), intent(in) :: message
  character(*), parameter :: words(*) = [character(10) :: 'frame', 'frames', 'pixel', 'element']
  character(*), parameter :: starts = '-0123456789'
  integer :: w, s
  names_an_index = any([((index(message, trim(words(w)) // ' ' // starts(s:s)) > 0, &
    w = 1, size(words)), s = 1, len(starts))])
end function

subroutine fail(code, cause, message, status)
  integer(c_int), intent(in) :: code
  character(*), intent(in) :: cause
  character(:), allocatable, intent(inout) :: message
  integer, intent(out), optional :: status
  if (.not. present(status)) then
    write(error_unit, '(2a)') 'emc2d: ', cause
    flush(error_unit)
    error stop 1
  end if
  message = cause
  status = code
end subroutine

! Deals with the code that a C call returned.
subroutine check(code, message, status)
  integer(c_int), intent(in) :: code
  character(:), allocatable, intent(inout) :: message
  integer, intent(out), optional :: status
  character(:), allocatable :: cause
  if (present(status)) status = code
  if (code == EMC2D_OK) return
  call from_address(emc2d_last_error(), cause)
  if (cause == 'plan is NULL') cause = 'the plan has not been created, or has been destroyed'
  if (names_an_index(cause)) cause = cause // ' (counting from 0)'
  call fail(code, cause, message, status)
end subroutine

! Whether the last call that was given `status` failed.
logical function failed(status)
  integer, intent(in), optional :: status
  failed = .false.
  if (present(status)) failed = status /= EMC2D_OK
end function

! Fails, and says that it did, unless an argument has the shape that it needs.
logical function misshapen(name, found, needed, message, status)
  character(*), intent(in) :: name
  integer(i8), intent(in) :: found(:), needed(:)
  character(:), allocatable, intent(inout) :: message
  integer, intent(out), optional :: status
  character(80) :: found_text, needed_text
  if (present(status)) status = EMC2D_OK
  misshapen = size(found) /= size(needed)
  if (.not. misshapen) misshapen = any(found /= needed)
  if (.not. misshapen) return
  write(found_text, '(*(i0, :, ", "))') found
  write(needed_text, '(*(i0, :, ", "))') needed
  call fail(EMC2D_ERROR_ARGUMENT, name // ' has the shape (' // trim(found_text) // &
    '), but needs (' // trim(needed_text) // ')', message, status)
end function

! The cause of this plan's last failure, or ''.
function last_error(plan) result(message)
  class(emc2d_plan), intent(in) :: plan
  character(:), allocatable :: message
  message = ''
  if (allocated(plan%message)) message = plan%message
end function
