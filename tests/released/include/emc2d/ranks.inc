! Part of the module emc2d: a plan as one rank of several. See docs/mpi.md for what is collective.

! Takes the integer handle of `use mpi`. With mpi_f08, pass comm%MPI_VAL.
subroutine set_communicator(plan, communicator, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: communicator
  integer, intent(out), optional :: status
  call check(emc2d_set_communicator(plan%pointer, int(communicator, c_int)), plan%message, status)
end subroutine

! The same over any transport. Ranks count from 0, as in MPI. Leaving `sum` out makes the plan a lone one.
subroutine set_sum_callback(plan, rank, n_ranks, sum, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: rank, n_ranks
  procedure(emc2d_sum), optional :: sum
  integer, intent(out), optional :: status
  procedure(emc2d_sum), pointer :: before
  type(c_funptr) :: relay
  relay = c_null_funptr
  before => null()
  if (present(sum) .and. associated(plan%hooks)) then
    relay = c_funloc(relay_sum)
    before => plan%hooks%sum
    plan%hooks%sum => sum
  end if
  call check(emc2d_set_sum_callback(plan%pointer, int(rank, i8), int(n_ranks, i8), relay, &
    context_of(plan)), plan%message, status)
  ! A refused call leaves the library with the earlier callback.
  if (failed(status) .and. associated(before)) plan%hooks%sum => before
end subroutine

recursive integer(c_int) function relay_sum(values, length, context) bind(c, name='')
  integer(i8), value :: length
  real(dp), intent(inout) :: values(length)
  type(c_ptr), value :: context
  type(callbacks), pointer :: hooks
  integer :: code
  call c_f_pointer(context, hooks)
  code = 0
  call hooks%sum(values, code)
  relay_sum = int(code, c_int)
end function
