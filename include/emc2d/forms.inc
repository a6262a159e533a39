! Part of the module emc2d: inputs in real32, and images with two axes, (nx, ny).

subroutine correction_real32(x, y, z, area, polarisation, correction, status, message)
  real(sp), intent(in) :: x(:), y(:), z(:), area
  integer, intent(in) :: polarisation
  real(sp), allocatable, intent(out) :: correction(:)
  integer, intent(out), optional :: status
  character(:), allocatable, intent(inout), optional :: message
  real(dp), allocatable :: wide(:)
  character(:), allocatable :: cause
  call compute_correction(real(x, dp), real(y, dp), real(z, dp), real(area, dp), polarisation, wide, &
    status, cause)
  if (failed(status) .and. present(message)) message = cause
  if (.not. failed(status)) allocate(correction(size(wide)), source=real(wide, sp))
end subroutine

subroutine detector_real32(plan, x, y, correction, mask, status)
  class(emc2d_plan), intent(inout) :: plan
  real(sp), intent(in) :: x(:), y(:)
  real(sp), intent(in), optional :: correction(:)
  integer, intent(in), optional :: mask(:)
  integer, intent(out), optional :: status
  ! Unless it is allocated, it is passed on as absent.
  real(dp), allocatable :: factors(:)
  if (present(correction)) allocate(factors(size(correction)), source=real(correction, dp))
  call detector_real64(plan, real(x, dp), real(y, dp), factors, mask, status)
end subroutine

! The pixels are numbered as they lie in memory.
subroutine panel_real64(plan, x, y, correction, mask, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in) :: x(:, :), y(:, :)
  real(dp), intent(in), optional :: correction(:, :)
  integer, intent(in), optional :: mask(:, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: factors(:)
  integer, allocatable :: flags(:)
  if (misshapen('y', shape(y, i8), shape(x, i8), plan%message, status)) return
  if (present(correction)) then
    if (misshapen('correction', shape(correction, i8), shape(x, i8), plan%message, status)) return
    allocate(factors(size(x)), source=pack(correction, .true.))
  end if
  if (present(mask)) then
    if (misshapen('mask', shape(mask, i8), shape(x, i8), plan%message, status)) return
    allocate(flags(size(x)), source=pack(mask, .true.))
  end if
  call detector_real64(plan, pack(x, .true.), pack(y, .true.), factors, flags, status)
  if (.not. failed(status)) plan%panel = shape(x, i8)
end subroutine

subroutine panel_real32(plan, x, y, correction, mask, status)
  class(emc2d_plan), intent(inout) :: plan
  real(sp), intent(in) :: x(:, :), y(:, :)
  real(sp), intent(in), optional :: correction(:, :)
  integer, intent(in), optional :: mask(:, :)
  integer, intent(out), optional :: status
  real(dp), allocatable :: factors(:, :)
  if (present(correction)) then
    allocate(factors(size(correction, 1), size(correction, 2)), source=real(correction, dp))
  end if
  call panel_real64(plan, real(x, dp), real(y, dp), factors, mask, status)
end subroutine

! Fails, and says that it did, if the detector was given with two other axes than these images have.
logical function lacks_panel(plan, name, extents, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(i8), intent(in) :: extents(:)
  integer, intent(out), optional :: status
  integer(i8) :: n_pixels
  call plan%get('n_pixels', n_pixels, status)
  lacks_panel = failed(status)
  if (lacks_panel .or. n_pixels == 0 .or. n_pixels /= product(plan%panel)) return
  lacks_panel = misshapen(name, extents, [plan%panel, extents(3:)], plan%message, status)
end function

! set_frames(counts(nx, ny, frame))
subroutine stack_int8(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int8_t), intent(in), contiguous, target :: counts(:, :, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  integer(c_int8_t), pointer, contiguous :: columns(:, :)
  if (lacks_panel(plan, 'counts(nx, ny, frame)', shape(counts, i8), status)) return
  columns(1:size(counts, 1) * size(counts, 2), 1:size(counts, 3)) => counts
  call dense_int8(plan, columns, append, status)
end subroutine

subroutine stack_int16(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int16_t), intent(in), contiguous, target :: counts(:, :, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  integer(c_int16_t), pointer, contiguous :: columns(:, :)
  if (lacks_panel(plan, 'counts(nx, ny, frame)', shape(counts, i8), status)) return
  columns(1:size(counts, 1) * size(counts, 2), 1:size(counts, 3)) => counts
  call dense_int16(plan, columns, append, status)
end subroutine

subroutine stack_int32(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int32_t), intent(in), contiguous, target :: counts(:, :, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  integer(c_int32_t), pointer, contiguous :: columns(:, :)
  if (lacks_panel(plan, 'counts(nx, ny, frame)', shape(counts, i8), status)) return
  columns(1:size(counts, 1) * size(counts, 2), 1:size(counts, 3)) => counts
  call dense_int32(plan, columns, append, status)
end subroutine

subroutine stack_real32(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  real(sp), intent(in), contiguous, target :: counts(:, :, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  real(sp), pointer, contiguous :: columns(:, :)
  if (lacks_panel(plan, 'counts(nx, ny, frame)', shape(counts, i8), status)) return
  columns(1:size(counts, 1) * size(counts, 2), 1:size(counts, 3)) => counts
  call dense_real32(plan, columns, append, status)
end subroutine

subroutine stack_real64(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in), contiguous, target :: counts(:, :, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  real(dp), pointer, contiguous :: columns(:, :)
  if (lacks_panel(plan, 'counts(nx, ny, frame)', shape(counts, i8), status)) return
  columns(1:size(counts, 1) * size(counts, 2), 1:size(counts, 3)) => counts
  call dense_real64(plan, columns, append, status)
end subroutine

subroutine backgrounds_real32(plan, images, status)
  class(emc2d_plan), intent(inout) :: plan
  real(sp), intent(in) :: images(:, :)
  integer, intent(out), optional :: status
  call backgrounds_real64(plan, real(images, dp), status)
end subroutine

subroutine background_stack_real64(plan, images, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in) :: images(:, :, :)
  integer, intent(out), optional :: status
  if (lacks_panel(plan, 'images(nx, ny, background)', shape(images, i8), status)) return
  call backgrounds_real64(plan, reshape(images, [size(images, 1) * size(images, 2), size(images, 3)]), status)
end subroutine

subroutine background_stack_real32(plan, images, status)
  class(emc2d_plan), intent(inout) :: plan
  real(sp), intent(in) :: images(:, :, :)
  integer, intent(out), optional :: status
  call background_stack_real64(plan, real(images, dp), status)
end subroutine

subroutine set_rank1_real32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(sp), intent(in) :: value(:)
  integer, intent(out), optional :: status
  call set_rank1(plan, name, real(value, dp), status)
end subroutine

subroutine set_rank2_real32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(sp), intent(in) :: value(:, :)
  integer, intent(out), optional :: status
  call set_rank2(plan, name, real(value, dp), status)
end subroutine

subroutine set_rank3_real32(plan, name, value, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  real(sp), intent(in) :: value(:, :, :)
  integer, intent(out), optional :: status
  call set_rank3(plan, name, real(value, dp), status)
end subroutine
