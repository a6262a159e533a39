! Part of the module emc2d: a plan's life, its iterations and its callbacks.

function version_text() result(version)
  character(:), allocatable :: version
  call from_address(c_version(), version)
end function

! Makes the plan, in place of any that the variable held. With 0 for either number the run is automatic.
subroutine create(plan, n_classes, n_rotations, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: n_classes, n_rotations
  integer, intent(out), optional :: status
  type(c_ptr) :: made
  made = c_null_ptr
  call check(emc2d_plan_create(int(n_classes, i8), int(n_rotations, i8), made), plan%message, status)
  call adopt(plan, made)
end subroutine

! Makes the plan from a result file. It has all but the frames.
subroutine load(plan, path, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: path
  integer, intent(out), optional :: status
  type(c_ptr) :: made
  made = c_null_ptr
  call check(emc2d_load(to_c(path), made), plan%message, status)
  call adopt(plan, made)
end subroutine

subroutine adopt(plan, made)
  class(emc2d_plan), intent(inout) :: plan
  type(c_ptr), intent(in) :: made
  if (.not. c_associated(made)) return
  call plan%destroy()
  plan%pointer = made
  plan%panel = 0
  allocate(plan%hooks)
end subroutine

! Frees the plan now. Fortran does not finalise the variables of the main program.
subroutine destroy(plan)
  class(emc2d_plan), intent(inout) :: plan
  if (associated(plan%hooks)) then
    call emc2d_plan_destroy(plan%pointer)
    deallocate(plan%hooks)
  end if
  plan%pointer = c_null_ptr
end subroutine

impure elemental subroutine finalise(plan)
  type(emc2d_plan), intent(inout) :: plan
  call plan%destroy()
end subroutine

! Two variables with one plan would free it twice.
impure elemental subroutine refuse_copy(plan, other)
  class(emc2d_plan), intent(inout) :: plan
  type(emc2d_plan), intent(in) :: other
  if (c_associated(other%pointer)) then
    call fail(EMC2D_ERROR_STATE, 'a plan cannot be copied; use move_alloc or a pointer', plan%message)
  end if
  call plan%destroy()
end subroutine

! For the calls of the module emc2d_c.
type(c_ptr) function handle(plan)
  class(emc2d_plan), intent(in) :: plan
  handle = plan%pointer
end function

subroutine iterate(plan, n_iterations, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: n_iterations
  integer, intent(out), optional :: status
  call check(emc2d_iterate(plan%pointer, int(n_iterations, i8)), plan%message, status)
end subroutine

! Iterates until the fact 'converged' holds. Reaching max_iterations first is no error.
subroutine converge(plan, max_iterations, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(in) :: max_iterations
  integer, intent(out), optional :: status
  call check(emc2d_converge(plan%pointer, int(max_iterations, i8)), plan%message, status)
end subroutine

! Fits the frames to the classes, which stay as they are. The getters then give each frame's class.
subroutine label(plan, status)
  class(emc2d_plan), intent(inout) :: plan
  integer, intent(out), optional :: status
  call check(emc2d_label(plan%pointer), plan%message, status)
end subroutine

! Ends the running call with EMC2D_ERROR_CANCELLED, without waiting for its iteration. Any thread or
! signal handler may call it. It does nothing when no call is running.
recursive subroutine cancel_call(plan)
  class(emc2d_plan), intent(in) :: plan
  integer(c_int) :: code
  if (c_associated(plan%pointer)) code = emc2d_cancel(plan%pointer)
end subroutine

type(c_ptr) function context_of(plan)
  class(emc2d_plan), intent(in) :: plan
  context_of = c_null_ptr
  if (associated(plan%hooks)) context_of = c_loc(plan%hooks)
end function

! Sets the subroutine that runs after each iteration. Leaving it out removes it.
subroutine on_progress(plan, progress, status)
  class(emc2d_plan), intent(inout) :: plan
  procedure(emc2d_progress), optional :: progress
  integer, intent(out), optional :: status
  call check(emc2d_set_progress_callback(plan%pointer, c_funloc(relay_progress), context_of(plan)), &
    plan%message, status)
  if (failed(status)) return
  plan%hooks%progress => null()
  if (present(progress)) plan%hooks%progress => progress
end subroutine

! Sets the subroutine that receives warnings. Without one they are dropped.
subroutine on_warning(plan, log, status)
  class(emc2d_plan), intent(inout) :: plan
  procedure(emc2d_log), optional :: log
  integer, intent(out), optional :: status
  call check(emc2d_set_log_callback(plan%pointer, c_funloc(relay_warning), context_of(plan)), &
    plan%message, status)
  if (failed(status)) return
  plan%hooks%log => null()
  if (present(log)) plan%hooks%log => log
end subroutine

recursive integer(c_int) function relay_progress(pointer, iteration, context) bind(c, name='')
  type(c_ptr), value :: pointer, context
  integer(i8), value :: iteration
  type(callbacks), pointer :: hooks
  ! It has no hooks, so it does not free the plan.
  type(emc2d_plan) :: borrowed
  logical :: cancel
  call c_f_pointer(context, hooks)
  borrowed%pointer = pointer
  cancel = .false.
  if (associated(hooks%progress)) call hooks%progress(borrowed, int(iteration), cancel)
  relay_progress = merge(1, 0, cancel)
end function

recursive subroutine relay_warning(message, context) bind(c, name='')
  character(kind=c_char), intent(in) :: message(*)
  type(c_ptr), value :: context
  type(callbacks), pointer :: hooks
  character(:), allocatable :: text
  call c_f_pointer(context, hooks)
  call from_c(message, text)
  if (associated(hooks%log)) call hooks%log(text)
end subroutine
