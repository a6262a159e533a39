! Part of the module emc2d: the detector, frames, backgrounds and files.

! emc2d_compute_correction gives each pixel's solid angle times its polarisation factor.
subroutine compute_correction(x, y, z, area, polarisation, correction, status, message)
  real(dp), intent(in) :: x(:), y(:), z(:), area
  integer, intent(in) :: polarisation
  real(dp), allocatable, intent(out) :: correction(:)
  integer, intent(out), optional :: status
  character(:), allocatable, intent(inout), optional :: message
  character(:), allocatable :: cause
  allocate(correction(size(x)))
  checked: block
    if (misshapen('y', shape(y, i8), shape(x, i8), cause, status)) exit checked
    if (misshapen('z', shape(z, i8), shape(x, i8), cause, status)) exit checked
    call check(c_compute_correction(size(x, kind=i8), x, y, z, area, polarisation, correction), &
      cause, status)
  end block checked
  if (failed(status) .and. present(message)) message = cause
end subroutine

! `correction` is solid angle times polarisation. `mask` is 0 (used), 1 (merged into the classes but
! not used to orient) or 2 (ignored).
subroutine detector_real64(plan, x, y, correction, mask, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in) :: x(:), y(:)
  real(dp), intent(in), optional :: correction(:)
  integer, intent(in), optional :: mask(:)
  integer, intent(out), optional :: status
  real(dp), allocatable, target :: factors(:)
  integer(c_int8_t), allocatable, target :: bytes(:)
  if (misshapen('y', shape(y, i8), shape(x, i8), plan%message, status)) return
  allocate(factors(size(x)), source=1.0_dp)
  allocate(bytes(size(x)), source=0_c_int8_t)
  if (present(correction)) then
    if (misshapen('correction', shape(correction, i8), shape(x, i8), plan%message, status)) return
    factors(:) = correction
  end if
  if (present(mask)) then
    if (misshapen('mask', shape(mask, i8), shape(x, i8), plan%message, status)) return
    if (any(mask < 0 .or. mask > 2)) then
      call fail(EMC2D_ERROR_ARGUMENT, 'mask must hold only 0, 1 and 2', plan%message, status)
      return
    end if
    bytes(:) = int(mask, c_int8_t)
  end if
  call check(emc2d_set_detector(plan%pointer, size(x, kind=i8), x, y, c_loc(factors), c_loc(bytes)), &
    plan%message, status)
  if (.not. failed(status)) plan%panel = 0
end subroutine

! Fails, and says that it did, unless each column has the detector's pixels.
logical function lacks_pixels(plan, name, extents, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: name
  integer(i8), intent(in) :: extents(2)
  integer, intent(out), optional :: status
  integer(i8) :: n_pixels
  call plan%get('n_pixels', n_pixels, status)
  lacks_pixels = failed(status)
  ! With no detector, the library has the better message.
  if (lacks_pixels .or. n_pixels == 0 .or. extents(2) == 0) return
  lacks_pixels = misshapen(name, extents, [n_pixels, extents(2)], plan%message, status)
end function

logical function is_set(flag)
  logical, intent(in), optional :: flag
  is_set = .false.
  if (present(flag)) is_set = flag
end function

subroutine give_dense(plan, count_type, counts, extents, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int), intent(in) :: count_type
  type(c_ptr), intent(in) :: counts
  integer(i8), intent(in) :: extents(2)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  procedure(emc2d_set_frames_dense), pointer :: give
  if (lacks_pixels(plan, 'counts(pixel, frame)', extents, status)) return
  give => emc2d_set_frames_dense
  if (is_set(append)) give => emc2d_add_frames_dense
  call check(give(plan%pointer, extents(2), count_type, counts, product(extents)), plan%message, status)
end subroutine

! set_frames(counts(pixel, frame)) replaces the frames, or with `append` adds to them.
subroutine dense_int32(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int32_t), intent(in), contiguous, target :: counts(:, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  call give_dense(plan, EMC2D_I32, c_loc(counts), shape(counts, i8), append, status)
end subroutine

subroutine dense_real32(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  real(c_float), intent(in), contiguous, target :: counts(:, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  call give_dense(plan, EMC2D_F32, c_loc(counts), shape(counts, i8), append, status)
end subroutine

subroutine dense_real64(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in), contiguous, target :: counts(:, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  call give_dense(plan, EMC2D_F64, c_loc(counts), shape(counts, i8), append, status)
end subroutine

! C reads these two kinds as unsigned, so a negative count is widened, for the library to refuse.
subroutine dense_int8(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int8_t), intent(in), contiguous, target :: counts(:, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  if (any(counts < 0)) then
    call dense_int32(plan, int(counts, c_int32_t), append, status)
  else
    call give_dense(plan, EMC2D_U8, c_loc(counts), shape(counts, i8), append, status)
  end if
end subroutine

subroutine dense_int16(plan, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int16_t), intent(in), contiguous, target :: counts(:, :)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  if (any(counts < 0)) then
    call dense_int32(plan, int(counts, c_int32_t), append, status)
  else
    call give_dense(plan, EMC2D_U16, c_loc(counts), shape(counts, i8), append, status)
  end if
end subroutine

! set_frames(offsets, pixels, counts): frame d owns entries offsets(d) to offsets(d + 1) - 1.
subroutine sparse_int64(plan, offsets, pixels, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(i8), intent(in) :: offsets(:)
  integer(c_int32_t), intent(in) :: pixels(:), counts(:)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  procedure(emc2d_set_frames_sparse), pointer :: give
  integer(i8), allocatable :: offsets_from_0(:)
  integer(c_int32_t), allocatable :: pixels_from_0(:)
  logical :: spans
  if (misshapen('counts', shape(counts, i8), shape(pixels, i8), plan%message, status)) return
  spans = size(offsets) > 0
  if (spans) spans = offsets(1) == 1 .and. offsets(size(offsets)) == size(pixels, kind=i8) + 1
  if (.not. spans) then
    call fail(EMC2D_ERROR_ARGUMENT, 'offsets must run from 1 to size(pixels) + 1', plan%message, status)
    return
  end if
  ! Not as expressions in the call, which some compilers would put on the stack.
  allocate(offsets_from_0(size(offsets)), pixels_from_0(size(pixels, kind=i8)))
  offsets_from_0(:) = offsets - 1
  pixels_from_0(:) = pixels - 1
  give => emc2d_set_frames_sparse
  if (is_set(append)) give => emc2d_add_frames_sparse
  call check(give(plan%pointer, size(offsets, kind=i8) - 1, size(pixels, kind=i8), offsets_from_0, &
    pixels_from_0, counts), plan%message, status)
end subroutine

subroutine sparse_int32(plan, offsets, pixels, counts, append, status)
  class(emc2d_plan), intent(inout) :: plan
  integer(c_int32_t), intent(in) :: offsets(:), pixels(:), counts(:)
  logical, intent(in), optional :: append
  integer, intent(out), optional :: status
  call sparse_int64(plan, int(offsets, i8), pixels, counts, append, status)
end subroutine

! images(pixel, background). No columns removes the backgrounds.
subroutine backgrounds_real64(plan, images, status)
  class(emc2d_plan), intent(inout) :: plan
  real(dp), intent(in) :: images(:, :)
  integer, intent(out), optional :: status
  if (lacks_pixels(plan, 'images(pixel, background)', shape(images, i8), status)) return
  call check(emc2d_set_backgrounds(plan%pointer, size(images, 2, i8), images, size(images, kind=i8)), &
    plan%message, status)
end subroutine

! Reads photon files as the command does. Each setting is one of its input flags, as 'name = value'.
subroutine read_files(plan, photon_files, settings, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: photon_files(:)
  character(*), intent(in), optional :: settings(:)
  integer, intent(out), optional :: status
  character(kind=c_char), allocatable, target :: paths(:, :)
  type(c_ptr) :: addresses(size(photon_files))
  character(:), allocatable :: lines
  integer :: k
  allocate(paths(len(photon_files) + 1, size(photon_files)))
  do k = 1, size(photon_files)
    paths(:len_trim(photon_files(k)) + 1, k) = transfer(to_c(photon_files(k)), [c_null_char])
    addresses(k) = c_loc(paths(1, k))
  end do
  lines = ''
  if (present(settings)) then
    do k = 1, size(settings)
      lines = lines // trim(settings(k)) // c_new_line
    end do
  end if
  call check(emc2d_read_files(plan%pointer, size(addresses, kind=i8), addresses, to_c(lines)), &
    plan%message, status)
end subroutine

! Sets the classes from a result file, a Dragonfly model or raw float64.
subroutine read_classes(plan, path, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: path
  integer, intent(out), optional :: status
  call check(emc2d_read_classes(plan%pointer, to_c(path)), plan%message, status)
end subroutine

! Writes the result file, which is also a checkpoint.
subroutine save_file(plan, path, status)
  class(emc2d_plan), intent(inout) :: plan
  character(*), intent(in) :: path
  integer, intent(out), optional :: status
  call check(emc2d_save(plan%pointer, to_c(path)), plan%message, status)
end subroutine
