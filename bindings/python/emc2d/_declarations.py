"""Generated from src/capi by tests/generated; do not edit."""

import ctypes as c
from typing import Any

EMC2D_U8 = 1
EMC2D_U16 = 2
EMC2D_I32 = 3
EMC2D_F32 = 4
EMC2D_F64 = 5
EMC2D_POLARISATION_NONE = 0
EMC2D_POLARISATION_X = 1
EMC2D_POLARISATION_Y = 2
EMC2D_OK = 0
EMC2D_ERROR_ARGUMENT = 1
EMC2D_ERROR_STATE = 2
EMC2D_ERROR_MEMORY = 3
EMC2D_ERROR_DEVICE = 4
EMC2D_ERROR_FILE = 5
EMC2D_ERROR_CANCELLED = 6
EMC2D_ERROR_BUSY = 7
EMC2D_ERROR_UNSUPPORTED = 8
EMC2D_ERROR_INTERNAL = 9

emc2d_poll_callback = c.CFUNCTYPE(
    None,
    c.c_void_p,  # plan
    c.c_void_p,  # context
)

emc2d_progress_callback = c.CFUNCTYPE(
    c.c_int,
    c.c_void_p,  # plan
    c.c_int64,  # iteration
    c.c_void_p,  # context
)

emc2d_log_callback = c.CFUNCTYPE(
    None,
    c.c_char_p,  # message
    c.c_void_p,  # context
)

emc2d_sum_callback = c.CFUNCTYPE(
    c.c_int,
    c.POINTER(c.c_double),  # values
    c.c_int64,  # length
    c.c_void_p,  # context
)

# The result's type, then each parameter's.
SIGNATURES: dict[str, list[Any]] = {
    "emc2d_plan_create": [
        c.c_int,
        c.c_int64,  # n_classes
        c.c_int64,  # n_rotations
        c.POINTER(c.c_void_p),  # plan
    ],
    "emc2d_plan_destroy": [
        None,
        c.c_void_p,  # plan
    ],
    "emc2d_last_error": [
        c.c_char_p,
    ],
    "emc2d_version": [
        c.c_char_p,
    ],
    "emc2d_compute_correction": [
        c.c_int,
        c.c_int64,  # n_pixels
        c.POINTER(c.c_double),  # x
        c.POINTER(c.c_double),  # y
        c.POINTER(c.c_double),  # z
        c.c_double,  # area
        c.c_int,  # polarisation
        c.POINTER(c.c_double),  # correction
    ],
    "emc2d_set_detector": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_pixels
        c.POINTER(c.c_double),  # x
        c.POINTER(c.c_double),  # y
        c.POINTER(c.c_double),  # correction
        c.POINTER(c.c_uint8),  # mask
    ],
    "emc2d_set_frames_sparse": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_frames
        c.c_int64,  # n_entries
        c.POINTER(c.c_int64),  # offsets
        c.POINTER(c.c_int32),  # pixels
        c.POINTER(c.c_int32),  # counts
    ],
    "emc2d_add_frames_sparse": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_frames
        c.c_int64,  # n_entries
        c.POINTER(c.c_int64),  # offsets
        c.POINTER(c.c_int32),  # pixels
        c.POINTER(c.c_int32),  # counts
    ],
    "emc2d_set_frames_dense": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_frames
        c.c_int,  # count_type
        c.c_void_p,  # counts
        c.c_int64,  # length
    ],
    "emc2d_add_frames_dense": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_frames
        c.c_int,  # count_type
        c.c_void_p,  # counts
        c.c_int64,  # length
    ],
    "emc2d_set_backgrounds": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_backgrounds
        c.POINTER(c.c_double),  # images
        c.c_int64,  # length
    ],
    "emc2d_iterate": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_iterations
    ],
    "emc2d_converge": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # max_iterations
    ],
    "emc2d_label": [
        c.c_int,
        c.c_void_p,  # plan
    ],
    "emc2d_cancel": [
        c.c_int,
        c.c_void_p,  # plan
    ],
    "emc2d_set_poll_callback": [
        c.c_int,
        c.c_void_p,  # plan
        emc2d_poll_callback,  # callback
        c.c_void_p,  # context
    ],
    "emc2d_set_progress_callback": [
        c.c_int,
        c.c_void_p,  # plan
        emc2d_progress_callback,  # callback
        c.c_void_p,  # context
    ],
    "emc2d_set_log_callback": [
        c.c_int,
        c.c_void_p,  # plan
        emc2d_log_callback,  # callback
        c.c_void_p,  # context
    ],
    "emc2d_get_classes": [
        c.c_int,
        c.c_void_p,  # plan
        c.POINTER(c.c_double),  # out
        c.c_int64,  # length
    ],
    "emc2d_get_assignments": [
        c.c_int,
        c.c_void_p,  # plan
        c.POINTER(c.c_int32),  # classes
        c.POINTER(c.c_double),  # angles
        c.POINTER(c.c_double),  # probabilities
        c.c_int64,  # n_frames
    ],
    "emc2d_get_posterior": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # first_frame
        c.c_int64,  # n_frames
        c.c_int64,  # n_states
        c.POINTER(c.c_int32),  # classes
        c.POINTER(c.c_double),  # angles
        c.POINTER(c.c_double),  # probabilities
        c.c_int64,  # length
    ],
    "emc2d_get_log_likelihoods": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # first_frame
        c.c_int64,  # n_frames
        c.POINTER(c.c_double),  # out
        c.c_int64,  # length
    ],
    "emc2d_get_counts": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # frame
        c.POINTER(c.c_double),  # out
        c.c_int64,  # length
    ],
    "emc2d_get_expected_counts": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # frame
        c.POINTER(c.c_double),  # out
        c.c_int64,  # length
    ],
    "emc2d_set_int": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.c_int64,  # value
    ],
    "emc2d_set_real": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.c_double,  # value
    ],
    "emc2d_set_text": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.c_char_p,  # value
    ],
    "emc2d_get_int": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.POINTER(c.c_int64),  # value
    ],
    "emc2d_get_real": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.POINTER(c.c_double),  # value
    ],
    "emc2d_get_text": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.c_char_p,  # value
        c.c_int64,  # capacity
        c.POINTER(c.c_int64),  # needed
    ],
    "emc2d_get_shape": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.POINTER(c.c_int64),  # shape
        c.POINTER(c.c_int64),  # n_axes
    ],
    "emc2d_get_array": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.POINTER(c.c_double),  # out
        c.c_int64,  # length
    ],
    "emc2d_set_array": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # name
        c.POINTER(c.c_double),  # values
        c.c_int64,  # length
    ],
    "emc2d_list": [
        c.c_int,
        c.c_char_p,  # table
        c.c_char_p,  # value
        c.c_int64,  # capacity
        c.POINTER(c.c_int64),  # needed
    ],
    "emc2d_read_files": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # n_files
        c.POINTER(c.c_char_p),  # photon_files
        c.c_char_p,  # settings
    ],
    "emc2d_read_classes": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # path
    ],
    "emc2d_save": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_char_p,  # path
    ],
    "emc2d_load": [
        c.c_int,
        c.c_char_p,  # path
        c.POINTER(c.c_void_p),  # plan
    ],
    "emc2d_set_communicator": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int,  # fortran_handle
    ],
    "emc2d_set_sum_callback": [
        c.c_int,
        c.c_void_p,  # plan
        c.c_int64,  # rank
        c.c_int64,  # n_ranks
        emc2d_sum_callback,  # callback
        c.c_void_p,  # context
    ],
}
