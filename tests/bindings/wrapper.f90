! The module emc2d against the C program's answer. A test that passes prints nothing.
module wrapper_tests
  use, intrinsic :: ieee_arithmetic, only: ieee_value, ieee_quiet_nan
  use, intrinsic :: iso_fortran_env, only: int8, int16, int64, real32, real64
  use emc2d
  implicit none

  integer :: n_pixels, n_frames, side, status
  integer, allocatable :: counts(:, :), labels(:)
  real(real64), allocatable :: x(:), y(:), classes(:, :, :)
  character(:), allocatable :: warning
  logical :: failed = .false.

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) print '(2a)', 'failed: ', what
    failed = failed .or. .not. holds
  end subroutine

  subroutine refused(plan, code, words)
    type(emc2d_plan), intent(in) :: plan
    integer, intent(in) :: code
    character(*), intent(in) :: words
    call check(status == code .and. index(plan%last_error(), words) > 0, words // ' in ' // plan%last_error())
  end subroutine

  subroutine read_mixture()
    integer :: unit, t, i, j
    open(newunit=unit, file='mixture.txt', status='old')
    read(unit, *) n_pixels, n_frames, side
    allocate(x(n_pixels), y(n_pixels), counts(n_pixels, n_frames), labels(n_frames), classes(side, side, 3))
    read(unit, *) x, y, counts, labels, (((classes(i, j, t), j = 1, side), i = 1, side), t = 1, 3)
    labels = labels + 1
    close(unit)
  end subroutine

  subroutine start(plan)
    type(emc2d_plan), intent(inout) :: plan
    call plan%create(3, 24)
    call plan%set('backend', 'cpu   ')
    call plan%set('threads', 2)
    call plan%set('seed', 7_int64)
    call plan%set_detector(x, y)
    call plan%set_frames(counts)
  end subroutine

  subroutine finish(plan, what)
    type(emc2d_plan), intent(inout) :: plan
    character(*), intent(in) :: what
    real(real64), allocatable :: images(:, :, :)
    logical :: converged
    call plan%converge(100)
    call plan%get('converged', converged)
    call plan%get_classes(images)
    call check(converged .and. all(images == classes), what)
  end subroutine

  subroutine same_classes_as_c()
    type(emc2d_plan) :: plan
    integer, allocatable :: found(:), likeliest(:, :)
    real(real64), allocatable :: angles(:), turns(:, :), shares(:, :), scores(:, :, :), twins(:)
    call start(plan)
    call finish(plan, 'the classes')
    call plan%get_assignments(found, angles)
    call check(all(found == labels), 'the labels')
    call plan%get_posterior(5, 6, 3, likeliest, turns, shares)
    call check(all(likeliest(1, :) == labels(5:6) .and. turns(1, :) == angles(5:6)), 'the posterior')
    call plan%get('occupancy', shares)
    call check(all(maxloc(shares, 1) == labels), 'the occupancy')
    call plan%get_log_likelihoods(2, n_frames, scores)
    call check(all(maxloc(maxval(scores, 1), 1) == labels(2:)), 'the log-likelihoods')
    call plan%get('class_duplicate_of', twins)
    call check(all(twins == 0), 'no duplicate is class 0')
  end subroutine

  subroutine labelling_into_declared_arrays()
    type(emc2d_plan) :: plan
    integer :: found(n_frames + 9), frame(12, 15), likeliest(3, 2), turned(15, 12)
    real(real32) :: images(side + 1, side, 3), spaced(2 * n_frames), turns(3, 2), shares(3, 2)
    real(real64) :: expected(n_pixels), scores(24, 3, 2)
    real(real64), allocatable :: allocated(:)
    call start(plan)
    call plan%converge(100)
    call plan%set_detector(reshape(x, [12, 15]), reshape(y, [12, 15]))
    call plan%set_frames(reshape(counts(:, 2:), [12, 15, n_frames - 1]))
    call plan%label()
    found = -7
    call plan%fill('label', found)
    call check(all(found(:n_frames - 1) == labels(2:)) .and. all(found(n_frames:) == -7), 'filled labels')
    spaced = -7
    call plan%fill_assignments(found, probabilities=spaced(::2))
    call check(all(spaced(:2 * n_frames - 2:2) > 0.9) .and. all(spaced(2::2) == -7), 'a filled section')
    call plan%fill('classes', images)
    call check(all(images(:side, :, :) == real(classes, real32)), 'filled images')
    call plan%fill_counts(1, frame)
    call check(all(pack(frame, .true.) == counts(:, 2)), 'filled counts')
    call plan%get_expected_counts(3, allocated)
    call plan%fill_expected_counts(3, expected)
    call check(all(expected == allocated), 'filled expected counts')
    call plan%fill_posterior(4, 5, 3, likeliest, turns, shares)
    call plan%fill_log_likelihoods(4, 5, scores)
    call check(all(likeliest(1, :) == labels(5:6) .and. maxloc(maxval(scores, 1), 1) == labels(5:6)), 'filled states')

    call plan%fill('label', found(:9), status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'needs (149)')
    call plan%fill('fluence', found, status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'array of reals')
    call plan%fill_counts(1, turned, status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'needs (12, 15)')
    call plan%set_frames(reshape(counts, [15, 12, n_frames]), status=status)
    call refused(plan, EMC2D_ERROR_ARGUMENT, 'needs (12, 15, 150)')
  end subroutine

  subroutine single_precision()
    type(emc2d_plan) :: plan
    real(real32) :: xs(12, 15), ys(12, 15), found(n_pixels), table(n_pixels, 2), beta
    real(real32), allocatable :: correction(:)
    xs = reshape(real(x, real32), shape(xs))
    ys = reshape(real(y, real32), shape(ys))
    call start(plan)
    call plan%set_detector(pack(ys, .true.), pack(xs, .true.), spread(2.0, 1, n_pixels))
    call plan%fill('pixel_y', found)
    call check(all(found == pack(xs, .true.)), 'a flat detector in real32')
    call plan%set_detector(xs, ys, 1 + 0 * xs, 0 * int(xs))
    call plan%fill('pixel_y', found)
    call check(all(found == pack(ys, .true.)), 'a panel in real32')
    call plan%set_backgrounds(reshape(real(counts(:, :2), real32), [12, 15, 2]))
    call plan%fill('backgrounds', table)
    call check(all(table == counts(:, :2)), 'backgrounds in real32')
    call plan%set('fluence', spread(0.5, 1, n_frames))
    call plan%set('beta', 0.25)
    call plan%get('beta', beta)
    call plan%fill('fluence', found)
    call emc2d_compute_correction([0.0], [0.0], [4.0], 2.0, EMC2D_POLARISATION_X, correction)
    call check(all(found(:n_frames) == 0.5) .and. beta == 0.25 .and. all(correction == 0.125), 'values in real32')
  end subroutine

  subroutine x_is_the_first_index_of_an_image()
    type(emc2d_plan) :: plan
    real(real64) :: xs(63), ys(63)
    real(real64), allocatable :: images(:, :, :), expected(:)
    integer :: i, j, centre
    xs = [((i, i = -4, 4), j = -3, 3)]
    ys = [((j, i = -4, 4), j = -3, 3)]
    call plan%create(1, 1)
    call plan%set('prior', 0.0)
    call plan%set_detector(xs, ys)
    call plan%set_frames([1, 3], [1, 9 * 2 + 8], [1, 50])  ! at x = 3, y = -1
    call plan%iterate(3)
    call plan%get_classes(images)
    centre = (size(images, 1) + 1) / 2
    call check(all(maxloc(images) == [centre + 3, centre - 1, 1]), 'a fetched spot')
    images = 1
    images(centre - 2, centre + 1, 1) = 50
    call plan%set('classes', images)
    call plan%get_expected_counts(1, expected)
    call check(xs(maxloc(expected, 1)) == -2 .and. ys(maxloc(expected, 1)) == 1, 'a given spot')
  end subroutine

  subroutine every_form_of_frames_is_the_same()
    type(emc2d_plan) :: plan
    character(:), allocatable :: expected
    integer, allocatable :: spaced(:, :), by_rows(:, :)
    real(real64) :: positions(2, n_pixels)
    integer :: i, d
    call start(plan)
    call plan%get('frames_checksum', expected)
    call plan%set_frames(int(counts, int8)); call compare('int8')
    call plan%set_frames(int(counts, int16)); call compare('int16')
    call plan%set_frames(real(counts, real32)); call compare('real32')
    call plan%set_frames(real(counts, real64)); call compare('real64')
    call plan%set_frames(reshape(int(counts, int8), [12, 15, n_frames])); call compare('a stack of int8')
    call plan%set_frames(reshape(int(counts, int16), [12, 15, n_frames])); call compare('a stack of int16')
    call plan%set_frames(reshape(real(counts, real32), [12, 15, n_frames])); call compare('a stack of real32')
    call plan%set_frames(reshape(real(counts, real64), [12, 15, n_frames])); call compare('a stack of real64')
    allocate(by_rows, source=transpose(counts))
    call plan%set_frames(transpose(by_rows)); call compare('transposed')
    allocate(spaced(2 * n_pixels, n_frames), source=9)
    spaced(::2, n_frames:1:-1) = counts
    call plan%set_frames(spaced(::2, n_frames:1:-1)); call compare('strided')
    call plan%set_frames(counts(:, :10))
    call plan%set_frames([1_int64, n_pixels + 1_int64], [(i, i = 1, n_pixels)], by_rows(11, :), append=.true.)
    call plan%set_frames(counts(:, 12:), append=.true.); call compare('batches')
    call plan%set_frames([1, (1 + count(counts(:, :d) > 0), d = 1, n_frames)], &
      pack(spread([(i, i = 1, n_pixels)], 2, n_frames), counts > 0), pack(counts, counts > 0))
    call compare('sparse')
    call plan%set_frames(counts)
    positions(1, :) = x
    positions(2, :) = y
    call plan%set_detector(positions(1, :), positions(2, :), 1 + 0 * x, [(0, i = 1, n_pixels)])
    call finish(plan, 'strided positions')
  contains
    subroutine compare(what)
      character(*), intent(in) :: what
      character(:), allocatable :: found
      call plan%get('frames_checksum', found)
      call check(found == expected .and. len(found) == 16, what)
      call plan%set_frames(counts(:, :1))
    end subroutine
  end subroutine

  subroutine errors_come_as_a_status()
    type(emc2d_plan) :: plan
    real(real64), allocatable :: values(:), table(:, :)
    real(real64) :: nan
    integer :: number
    call plan%iterate(1, status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'not been created')
    call start(plan)
    call plan%create(5000, 4, status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'n_classes')
    call plan%set_detector(x, y(2:), status=status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'y has the shape (179)')
    call plan%set_detector(x, y, mask=256 + 0 * counts(:, 1), status=status)
    call refused(plan, EMC2D_ERROR_ARGUMENT, 'mask')
    call plan%set_frames(transpose(counts), status=status); call refused(plan, EMC2D_ERROR_ARGUMENT, '(150, 180)')
    call plan%set_frames(int(counts - 1, int8), status=status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'holds -1')
    call plan%set_frames([0, 1], [1], [1], status=status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'from 1')
    call plan%set_frames([1, 2], [0], [1], status=status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'counting from 0')
    call plan%get('occupancy', values, status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'rank 2')
    call plan%get('occupancy', table, status); call refused(plan, EMC2D_ERROR_STATE, 'no classes')
    call plan%get_expected_counts(0, values, status); call refused(plan, EMC2D_ERROR_ARGUMENT, '1 to 150')
    call plan%read_files(['absent.emc  '], ['bin = 2'], status); call refused(plan, EMC2D_ERROR_FILE, 'absent.emc:')

    ! This program traps invalid operations, and the library must still refuse a NaN with a message.
    nan = ieee_value(nan, ieee_quiet_nan)
    call plan%set('fluence', spread(nan, 1, n_frames), status); call refused(plan, EMC2D_ERROR_ARGUMENT, 'NaN')
    call plan%set_frames(spread(spread(nan, 1, n_pixels), 2, 1), status=status)
    call refused(plan, EMC2D_ERROR_ARGUMENT, 'NaN')
    call finish(plan, 'a plan after its errors')
    call plan%set('seed', huge(1_int64))
    call plan%get('seed', number, status); call refused(plan, EMC2D_ERROR_ARGUMENT, '64-bit')
  end subroutine

  subroutine cancel_at_two(plan, iteration, cancel)
    type(emc2d_plan), intent(inout) :: plan
    integer, intent(in) :: iteration
    logical, intent(inout) :: cancel
    integer :: done
    call plan%get('iteration', done)
    cancel = iteration == 2 .and. done == 2
  end subroutine

  subroutine call_cancel_at_three(plan, iteration, cancel)
    type(emc2d_plan), intent(inout) :: plan
    integer, intent(in) :: iteration
    logical, intent(inout) :: cancel
    if (iteration == 3) call plan%cancel()
    cancel = .false.
  end subroutine

  subroutine keep_warning(message)
    character(*), intent(in) :: message
    warning = message
  end subroutine

  subroutine callbacks()
    type(emc2d_plan) :: plan
    integer, allocatable :: found(:)
    call start(plan)
    call plan%on_progress(cancel_at_two)
    call plan%converge(100, status); call refused(plan, EMC2D_ERROR_CANCELLED, 'after iteration 2')
    call plan%on_progress(call_cancel_at_three)
    call plan%converge(100, status); call refused(plan, EMC2D_ERROR_CANCELLED, 'after iteration 3')
    call finish(plan, 'a cancelled run')
    call start(plan)
    warning = ''
    call plan%on_warning(keep_warning)
    call plan%set_frames(0 * counts(:, :1), append=.true.)
    call plan%iterate(1)
    call plan%get_assignments(found)
    call check(index(warning, 'no photon') > 0 .and. found(n_frames + 1) == 0, 'a dark frame')
  end subroutine

  subroutine double_or_fail(values, code)
    real(real64), intent(inout) :: values(:)
    integer, intent(inout) :: code
    if (size(values) > 1) code = 42
    values = 2 * values
  end subroutine

  ! The first sum counts the ranks, and the second is longer. c_examples/mpi.f90 runs real ones.
  subroutine the_sum_callback()
    type(emc2d_plan) :: plan
    call start(plan)
    call plan%set_sum_callback(0, 2, double_or_fail, status); call refused(plan, EMC2D_ERROR_DEVICE, 'returned 42')
    call plan%set_sum_callback(0, 1)
    call finish(plan, 'a lone plan')
  end subroutine

  subroutine saving_and_loading()
    type(emc2d_plan) :: plan
    call start(plan)
    call plan%iterate(3)
    call plan%save('fortran.h5')
    call plan%load('fortran.h5')
    call plan%set_frames(counts)
    call finish(plan, 'a loaded run')
    call plan%read_classes('fortran.h5', status)
    call check(status == EMC2D_OK, 'reading classes')
  end subroutine

  integer function n_threads()
    integer :: unit
    character(80) :: line
    open(newunit=unit, file='/proc/self/status', action='read')
    line = ''
    do while (line(:8) /= 'Threads:')
      read(unit, '(a)') line
    end do
    close(unit)
    read(line(10:), *) n_threads
  end function

  subroutine the_finaliser_ends_the_workers()
    type(emc2d_plan), allocatable :: plans(:)
    integer :: working, attempt
    allocate(plans(2))
    call start(plans(2))
    call plans(2)%iterate(1)
    working = n_threads()
    deallocate(plans)
    ! The kernel may count a thread for a moment after it has been joined.
    do attempt = 1, 100000
      if (n_threads() <= working - 2) return
    end do
    call check(.false., 'the finaliser')
  end subroutine

  subroutine the_rest()
    type(emc2d_plan) :: plan
    real(real64), allocatable :: table(:, :), correction(:)
    character(:), allocatable :: message
    real(real64) :: beta
    call start(plan)
    call plan%set('beta', 0.25_real64)
    call plan%get('beta', beta)
    call plan%set('split_merge', .false.)
    call plan%get('split_merge', message)
    call check(beta == 0.25 .and. message == '0', 'options')
    call plan%set_backgrounds(real(counts(:, :2), real64))
    call plan%get('backgrounds', table)
    call check(all(table == counts(:, :2)), 'backgrounds')
    call plan%set('background_weights', real(transpose(counts(:2, :)), real64), status)
    call refused(plan, EMC2D_ERROR_ARGUMENT, 'needs (2, 150)')
    call check(index(emc2d_list('options'), 'voxel_size') > 0, 'the list')
    call check(verify(emc2d_version(), '0123456789.') == 0, 'the version')
    call emc2d_compute_correction([0d0], [0d0], [4d0], 2d0, EMC2D_POLARISATION_X, correction)
    call check(all(correction == 0.125), 'the correction')
    call emc2d_compute_correction([0d0], [0d0], [4d0], 2d0, 7, correction, status, message)
    call check(status == EMC2D_ERROR_ARGUMENT .and. index(message, 'is 7') > 0, 'a wrong polarisation')
  end subroutine

  ! These must stop the program.
  subroutine make_a_mistake(mistake)
    character(*), intent(in) :: mistake
    type(emc2d_plan) :: plan, copy
    call plan%create(2, 2)
    if (mistake == 'copy') copy = plan
    if (mistake == 'without_status') call plan%set('voxelsize', 2)
    call check(.false., 'it went on')
  end subroutine
end module

program wrapper
  use wrapper_tests
  implicit none
  character(20) :: word
  logical :: has_proc

  call get_command_argument(1, word)
  if (word /= '') call make_a_mistake(word)
  call read_mixture()
  inquire(file='/proc/self/status', exist=has_proc)
  if (has_proc) call the_finaliser_ends_the_workers()
  call same_classes_as_c()
  call labelling_into_declared_arrays()
  call single_precision()
  call x_is_the_first_index_of_an_image()
  call every_form_of_frames_is_the_same()
  call errors_come_as_a_status()
  call callbacks()
  call the_sum_callback()
  call get_environment_variable('EMC2D_HDF5', word)
  if (word /= 'none') call saving_and_loading()
  call the_rest()
  if (failed) error stop 1
end program
