! emc2d for Fortran 2008. Compile this file with your program, and `use emc2d`.
! SPDX-License-Identifier: MIT OR Apache-2.0
! Generated from src/capi by tests/generated; do not edit.

module emc2d_constants
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

  integer(c_int), parameter :: EMC2D_U8 = 1
  integer(c_int), parameter :: EMC2D_U16 = 2
  integer(c_int), parameter :: EMC2D_I32 = 3
  integer(c_int), parameter :: EMC2D_F32 = 4
  integer(c_int), parameter :: EMC2D_F64 = 5
  integer(c_int), parameter :: EMC2D_POLARISATION_NONE = 0
  integer(c_int), parameter :: EMC2D_POLARISATION_X = 1
  integer(c_int), parameter :: EMC2D_POLARISATION_Y = 2
  integer(c_int), parameter :: EMC2D_OK = 0
  integer(c_int), parameter :: EMC2D_ERROR_ARGUMENT = 1
  integer(c_int), parameter :: EMC2D_ERROR_STATE = 2
  integer(c_int), parameter :: EMC2D_ERROR_MEMORY = 3
  integer(c_int), parameter :: EMC2D_ERROR_DEVICE = 4
  integer(c_int), parameter :: EMC2D_ERROR_FILE = 5
  integer(c_int), parameter :: EMC2D_ERROR_CANCELLED = 6
  integer(c_int), parameter :: EMC2D_ERROR_BUSY = 7
  integer(c_int), parameter :: EMC2D_ERROR_UNSUPPORTED = 8
  integer(c_int), parameter :: EMC2D_ERROR_INTERNAL = 9
end module

! The calls of emc2d.h as they are: row-major, counting from 0, with strings that end in c_null_char.
module emc2d_c
  use, intrinsic :: iso_c_binding
  use emc2d_constants
  implicit none

  abstract interface
    subroutine emc2d_poll_callback(plan, context) &
        bind(c)
      import :: c_ptr
      type(c_ptr), value :: plan
      type(c_ptr), value :: context
    end subroutine

    function emc2d_progress_callback(plan, iteration, context) &
        bind(c)
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: iteration
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_progress_callback
    end function

    subroutine emc2d_log_callback(message, context) &
        bind(c)
      import :: c_char, c_ptr
      character(kind=c_char), intent(in) :: message(*)
      type(c_ptr), value :: context
    end subroutine

    function emc2d_sum_callback(values, length, context) &
        bind(c)
      import :: c_double, c_int, c_int64_t, c_ptr
      real(c_double), intent(inout) :: values(*)
      integer(c_int64_t), value :: length
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_sum_callback
    end function
  end interface

  interface
    function emc2d_plan_create(n_classes, n_rotations, plan) &
        bind(c, name='emc2d_plan_create')
      import :: c_int, c_int64_t, c_ptr
      integer(c_int64_t), value :: n_classes
      integer(c_int64_t), value :: n_rotations
      type(c_ptr), intent(inout) :: plan
      integer(c_int) :: emc2d_plan_create
    end function

    subroutine emc2d_plan_destroy(plan) &
        bind(c, name='emc2d_plan_destroy')
      import :: c_ptr
      type(c_ptr), value :: plan
    end subroutine

    function emc2d_last_error() &
        bind(c, name='emc2d_last_error')
      import :: c_ptr
      type(c_ptr) :: emc2d_last_error
    end function

    function emc2d_version() &
        bind(c, name='emc2d_version')
      import :: c_ptr
      type(c_ptr) :: emc2d_version
    end function

    function emc2d_compute_correction(n_pixels, x, y, z, area, polarisation, correction) &
        bind(c, name='emc2d_compute_correction')
      import :: c_double, c_int, c_int64_t
      integer(c_int64_t), value :: n_pixels
      real(c_double), intent(in) :: x(*)
      real(c_double), intent(in) :: y(*)
      real(c_double), intent(in) :: z(*)
      real(c_double), value :: area
      integer(c_int), value :: polarisation
      real(c_double), intent(inout) :: correction(*)
      integer(c_int) :: emc2d_compute_correction
    end function

    function emc2d_set_detector(plan, n_pixels, x, y, correction, mask) &
        bind(c, name='emc2d_set_detector')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_pixels
      real(c_double), intent(in) :: x(*)
      real(c_double), intent(in) :: y(*)
      type(c_ptr), value :: correction
      type(c_ptr), value :: mask
      integer(c_int) :: emc2d_set_detector
    end function

    function emc2d_set_frames_sparse(plan, n_frames, n_entries, offsets, pixels, counts) &
        bind(c, name='emc2d_set_frames_sparse')
      import :: c_int, c_int32_t, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_frames
      integer(c_int64_t), value :: n_entries
      integer(c_int64_t), intent(in) :: offsets(*)
      integer(c_int32_t), intent(in) :: pixels(*)
      integer(c_int32_t), intent(in) :: counts(*)
      integer(c_int) :: emc2d_set_frames_sparse
    end function

    function emc2d_add_frames_sparse(plan, n_frames, n_entries, offsets, pixels, counts) &
        bind(c, name='emc2d_add_frames_sparse')
      import :: c_int, c_int32_t, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_frames
      integer(c_int64_t), value :: n_entries
      integer(c_int64_t), intent(in) :: offsets(*)
      integer(c_int32_t), intent(in) :: pixels(*)
      integer(c_int32_t), intent(in) :: counts(*)
      integer(c_int) :: emc2d_add_frames_sparse
    end function

    function emc2d_set_frames_dense(plan, n_frames, count_type, counts, length) &
        bind(c, name='emc2d_set_frames_dense')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_frames
      integer(c_int), value :: count_type
      type(c_ptr), value :: counts
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_set_frames_dense
    end function

    function emc2d_add_frames_dense(plan, n_frames, count_type, counts, length) &
        bind(c, name='emc2d_add_frames_dense')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_frames
      integer(c_int), value :: count_type
      type(c_ptr), value :: counts
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_add_frames_dense
    end function

    function emc2d_set_backgrounds(plan, n_backgrounds, images, length) &
        bind(c, name='emc2d_set_backgrounds')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_backgrounds
      real(c_double), intent(in) :: images(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_set_backgrounds
    end function

    function emc2d_iterate(plan, n_iterations) &
        bind(c, name='emc2d_iterate')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_iterations
      integer(c_int) :: emc2d_iterate
    end function

    function emc2d_converge(plan, max_iterations) &
        bind(c, name='emc2d_converge')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: max_iterations
      integer(c_int) :: emc2d_converge
    end function

    function emc2d_label(plan) &
        bind(c, name='emc2d_label')
      import :: c_int, c_ptr
      type(c_ptr), value :: plan
      integer(c_int) :: emc2d_label
    end function

    function emc2d_cancel(plan) &
        bind(c, name='emc2d_cancel')
      import :: c_int, c_ptr
      type(c_ptr), value :: plan
      integer(c_int) :: emc2d_cancel
    end function

    function emc2d_set_poll_callback(plan, callback, context) &
        bind(c, name='emc2d_set_poll_callback')
      import :: c_funptr, c_int, c_ptr
      type(c_ptr), value :: plan
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_set_poll_callback
    end function

    function emc2d_set_progress_callback(plan, callback, context) &
        bind(c, name='emc2d_set_progress_callback')
      import :: c_funptr, c_int, c_ptr
      type(c_ptr), value :: plan
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_set_progress_callback
    end function

    function emc2d_set_log_callback(plan, callback, context) &
        bind(c, name='emc2d_set_log_callback')
      import :: c_funptr, c_int, c_ptr
      type(c_ptr), value :: plan
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_set_log_callback
    end function

    function emc2d_get_classes(plan, out, length) &
        bind(c, name='emc2d_get_classes')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      real(c_double), intent(inout) :: out(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_classes
    end function

    function emc2d_get_assignments(plan, classes, angles, probabilities, n_frames) &
        bind(c, name='emc2d_get_assignments')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      type(c_ptr), value :: classes
      type(c_ptr), value :: angles
      type(c_ptr), value :: probabilities
      integer(c_int64_t), value :: n_frames
      integer(c_int) :: emc2d_get_assignments
    end function

    function emc2d_get_posterior(plan, first_frame, n_frames, n_states, classes, angles, probabilities, length) &
        bind(c, name='emc2d_get_posterior')
      import :: c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: first_frame
      integer(c_int64_t), value :: n_frames
      integer(c_int64_t), value :: n_states
      type(c_ptr), value :: classes
      type(c_ptr), value :: angles
      type(c_ptr), value :: probabilities
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_posterior
    end function

    function emc2d_get_log_likelihoods(plan, first_frame, n_frames, out, length) &
        bind(c, name='emc2d_get_log_likelihoods')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: first_frame
      integer(c_int64_t), value :: n_frames
      real(c_double), intent(inout) :: out(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_log_likelihoods
    end function

    function emc2d_get_counts(plan, frame, out, length) &
        bind(c, name='emc2d_get_counts')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: frame
      real(c_double), intent(inout) :: out(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_counts
    end function

    function emc2d_get_expected_counts(plan, frame, out, length) &
        bind(c, name='emc2d_get_expected_counts')
      import :: c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: frame
      real(c_double), intent(inout) :: out(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_expected_counts
    end function

    function emc2d_set_int(plan, name, value) &
        bind(c, name='emc2d_set_int')
      import :: c_char, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: value
      integer(c_int) :: emc2d_set_int
    end function

    function emc2d_set_real(plan, name, value) &
        bind(c, name='emc2d_set_real')
      import :: c_char, c_double, c_int, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
      integer(c_int) :: emc2d_set_real
    end function

    function emc2d_set_text(plan, name, value) &
        bind(c, name='emc2d_set_text')
      import :: c_char, c_int, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(in) :: value(*)
      integer(c_int) :: emc2d_set_text
    end function

    function emc2d_get_int(plan, name, value) &
        bind(c, name='emc2d_get_int')
      import :: c_char, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(inout) :: value
      integer(c_int) :: emc2d_get_int
    end function

    function emc2d_get_real(plan, name, value) &
        bind(c, name='emc2d_get_real')
      import :: c_char, c_double, c_int, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(inout) :: value
      integer(c_int) :: emc2d_get_real
    end function

    function emc2d_get_text(plan, name, value, capacity, needed) &
        bind(c, name='emc2d_get_text')
      import :: c_char, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      character(kind=c_char), intent(inout) :: value(*)
      integer(c_int64_t), value :: capacity
      integer(c_int64_t), intent(inout) :: needed
      integer(c_int) :: emc2d_get_text
    end function

    function emc2d_get_shape(plan, name, shape, n_axes) &
        bind(c, name='emc2d_get_shape')
      import :: c_char, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(inout) :: shape(*)
      integer(c_int64_t), intent(inout) :: n_axes
      integer(c_int) :: emc2d_get_shape
    end function

    function emc2d_get_array(plan, name, out, length) &
        bind(c, name='emc2d_get_array')
      import :: c_char, c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(inout) :: out(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_get_array
    end function

    function emc2d_set_array(plan, name, values, length) &
        bind(c, name='emc2d_set_array')
      import :: c_char, c_double, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(in) :: values(*)
      integer(c_int64_t), value :: length
      integer(c_int) :: emc2d_set_array
    end function

    function emc2d_list(table, value, capacity, needed) &
        bind(c, name='emc2d_list')
      import :: c_char, c_int, c_int64_t
      character(kind=c_char), intent(in) :: table(*)
      character(kind=c_char), intent(inout) :: value(*)
      integer(c_int64_t), value :: capacity
      integer(c_int64_t), intent(inout) :: needed
      integer(c_int) :: emc2d_list
    end function

    function emc2d_read_files(plan, n_files, photon_files, settings) &
        bind(c, name='emc2d_read_files')
      import :: c_char, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: n_files
      type(c_ptr), intent(in) :: photon_files(*)
      character(kind=c_char), intent(in) :: settings(*)
      integer(c_int) :: emc2d_read_files
    end function

    function emc2d_read_classes(plan, path) &
        bind(c, name='emc2d_read_classes')
      import :: c_char, c_int, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int) :: emc2d_read_classes
    end function

    function emc2d_save(plan, path) &
        bind(c, name='emc2d_save')
      import :: c_char, c_int, c_ptr
      type(c_ptr), value :: plan
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int) :: emc2d_save
    end function

    function emc2d_load(path, plan) &
        bind(c, name='emc2d_load')
      import :: c_char, c_int, c_ptr
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(inout) :: plan
      integer(c_int) :: emc2d_load
    end function

    function emc2d_set_communicator(plan, fortran_handle) &
        bind(c, name='emc2d_set_communicator')
      import :: c_int, c_ptr
      type(c_ptr), value :: plan
      integer(c_int), value :: fortran_handle
      integer(c_int) :: emc2d_set_communicator
    end function

    function emc2d_set_sum_callback(plan, rank, n_ranks, callback, context) &
        bind(c, name='emc2d_set_sum_callback')
      import :: c_funptr, c_int, c_int64_t, c_ptr
      type(c_ptr), value :: plan
      integer(c_int64_t), value :: rank
      integer(c_int64_t), value :: n_ranks
      type(c_funptr), value :: callback
      type(c_ptr), value :: context
      integer(c_int) :: emc2d_set_sum_callback
    end function
  end interface
end module

! The module emc2d: Fortran's own arrays, strings and indices over those calls.
include 'emc2d/module.inc'
