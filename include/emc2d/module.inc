! Fortran's own arrays, strings and indices over the C calls. emc2d.f90 includes this.
! SPDX-License-Identifier: MIT OR Apache-2.0
!
! Indices count from 1, and a frame that takes no part has class 0. Class images are (x, y, class).
! Every other array has C's axes in reverse, such as (pixel, frame). A `get` allocates its outputs,
! and a `fill` writes to arrays that the caller has declared.
!
! A call that is given `status` sets it to EMC2D_OK or an EMC2D_ERROR_ code, and plan%last_error()
! then names the cause. Without `status`, a failure prints that message and stops the program.
module emc2d
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use emc2d_c, c_version => emc2d_version, c_list => emc2d_list, &
    c_compute_correction => emc2d_compute_correction
  implicit none
  private

  public :: emc2d_plan, emc2d_progress, emc2d_log, emc2d_sum
  public :: emc2d_version, emc2d_list, emc2d_compute_correction
  public :: EMC2D_POLARISATION_NONE, EMC2D_POLARISATION_X, EMC2D_POLARISATION_Y
  public :: EMC2D_OK, EMC2D_ERROR_ARGUMENT, EMC2D_ERROR_STATE, EMC2D_ERROR_MEMORY
  public :: EMC2D_ERROR_DEVICE, EMC2D_ERROR_FILE, EMC2D_ERROR_CANCELLED, EMC2D_ERROR_BUSY
  public :: EMC2D_ERROR_UNSUPPORTED, EMC2D_ERROR_INTERNAL

  integer, parameter :: i8 = c_int64_t, sp = c_float, dp = c_double

  ! One classification. It is freed when it goes out of scope, and cannot be copied.
  type :: emc2d_plan
    private
    type(c_ptr) :: pointer = c_null_ptr
    ! A pointer, so that the library can hold its address.
    type(callbacks), pointer :: hooks => null()
    character(:), allocatable :: message
    ! The detector's (nx, ny), if it was given with two axes.
    integer(i8) :: panel(2) = 0
  contains
    procedure :: create, load, destroy, handle, last_error
    procedure :: read_files, read_classes
    procedure :: save => save_file
    procedure :: iterate, converge, label, cancel => cancel_call
    procedure :: on_progress, on_warning, set_communicator, set_sum_callback
    procedure :: get_classes, get_assignments, get_posterior, get_log_likelihoods
    procedure :: get_counts, get_expected_counts
    procedure :: fill_assignments, fill_posterior, fill_log_likelihoods
    procedure, private :: set_int32, set_int64, set_real32, set_real64, set_logical, set_text
    procedure, private :: get_int32, get_int64, get_real32, get_real64, get_logical, get_text
    procedure, private :: set_rank1, set_rank2, set_rank3, get_rank1, get_rank2, get_rank3
    procedure, private :: dense_int8, dense_int16, dense_int32, dense_real32, dense_real64
    procedure, private :: stack_int8, stack_int16, stack_int32, stack_real32, stack_real64
    procedure, private :: set_rank1_real32, set_rank2_real32, set_rank3_real32
    procedure, private :: detector_real32, detector_real64, panel_real32, panel_real64
    procedure, private :: backgrounds_real32, backgrounds_real64
    procedure, private :: background_stack_real32, background_stack_real64
    procedure, private :: fill_rank1, fill_rank2, fill_rank3
    procedure, private :: fill_counts_rank1, fill_counts_rank2, fill_expected_rank1, fill_expected_rank2
    procedure, private :: sparse_int32, sparse_int64, refuse_copy
    ! Options, facts and arrays, by the names of docs/reference.md.
    generic :: set => set_int32, set_int64, set_real32, set_real64, set_logical, set_text, &
      set_rank1, set_rank2, set_rank3, set_rank1_real32, set_rank2_real32, set_rank3_real32
    generic :: get => get_int32, get_int64, get_real32, get_real64, get_logical, get_text, &
      get_rank1, get_rank2, get_rank3
    generic :: fill => fill_rank1, fill_rank2, fill_rank3
    generic :: fill_counts => fill_counts_rank1, fill_counts_rank2
    generic :: fill_expected_counts => fill_expected_rank1, fill_expected_rank2
    generic :: set_detector => detector_real32, detector_real64, panel_real32, panel_real64
    generic :: set_backgrounds => backgrounds_real32, backgrounds_real64, &
      background_stack_real32, background_stack_real64
    generic :: set_frames => dense_int8, dense_int16, dense_int32, dense_real32, dense_real64, &
      stack_int8, stack_int16, stack_int32, stack_real32, stack_real64, sparse_int32, sparse_int64
    generic :: assignment(=) => refuse_copy
    final :: finalise
  end type

  ! Generic, since gfortran takes a procedure that has the name of a C call for that call.
  interface emc2d_version
    module procedure version_text
  end interface
  interface emc2d_list
    module procedure table_text
  end interface
  interface emc2d_compute_correction
    module procedure compute_correction, correction_real32
  end interface

  abstract interface
    ! Runs after each iteration, and may use the plan's getters.
    ! Setting `cancel` ends the run with EMC2D_ERROR_CANCELLED.
    subroutine emc2d_progress(plan, iteration, cancel)
      import :: emc2d_plan
      type(emc2d_plan), intent(inout) :: plan
      integer, intent(in) :: iteration
      logical, intent(inout) :: cancel
    end subroutine

    subroutine emc2d_log(message)
      character(*), intent(in) :: message
    end subroutine

    ! Replaces each value with its sum over the ranks. A `code` other than 0 says that it failed.
    subroutine emc2d_sum(values, code)
      import :: dp
      real(dp), intent(inout) :: values(:)
      integer, intent(inout) :: code
    end subroutine
  end interface

  type :: callbacks
    procedure(emc2d_progress), pointer, nopass :: progress => null()
    procedure(emc2d_log), pointer, nopass :: log => null()
    procedure(emc2d_sum), pointer, nopass :: sum => null()
  end type

contains

  include 'emc2d/errors.inc'
  include 'emc2d/running.inc'
  include 'emc2d/inputs.inc'
  include 'emc2d/forms.inc'
  include 'emc2d/named.inc'
  include 'emc2d/results.inc'
  include 'emc2d/filling.inc'
  include 'emc2d/ranks.inc'

end module
