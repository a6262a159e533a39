# Generated from src/capi by tests/generated; do not edit.

const EMC2D_U8 = Cint(1)
const EMC2D_U16 = Cint(2)
const EMC2D_I32 = Cint(3)
const EMC2D_F32 = Cint(4)
const EMC2D_F64 = Cint(5)
const EMC2D_POLARISATION_NONE = Cint(0)
const EMC2D_POLARISATION_X = Cint(1)
const EMC2D_POLARISATION_Y = Cint(2)
const EMC2D_OK = Cint(0)
const EMC2D_ERROR_ARGUMENT = Cint(1)
const EMC2D_ERROR_STATE = Cint(2)
const EMC2D_ERROR_MEMORY = Cint(3)
const EMC2D_ERROR_DEVICE = Cint(4)
const EMC2D_ERROR_FILE = Cint(5)
const EMC2D_ERROR_CANCELLED = Cint(6)
const EMC2D_ERROR_BUSY = Cint(7)
const EMC2D_ERROR_UNSUPPORTED = Cint(8)
const EMC2D_ERROR_INTERNAL = Cint(9)

macro emc2d_poll_callback(f)
    esc(:(@cfunction($f, Cvoid, (Ptr{Cvoid}, Ptr{Cvoid},))))
end

macro emc2d_progress_callback(f)
    esc(:(@cfunction($f, Cint, (Ptr{Cvoid}, Int64, Ptr{Cvoid},))))
end

macro emc2d_log_callback(f)
    esc(:(@cfunction($f, Cvoid, (Cstring, Ptr{Cvoid},))))
end

macro emc2d_sum_callback(f)
    esc(:(@cfunction($f, Cint, (Ptr{Float64}, Int64, Ptr{Cvoid},))))
end

emc2d_plan_create(n_classes, n_rotations, plan) =
    @ccall libemc2d.emc2d_plan_create(n_classes::Int64, n_rotations::Int64, plan::Ptr{Ptr{Cvoid}})::Cint

emc2d_plan_destroy(plan) =
    @ccall libemc2d.emc2d_plan_destroy(plan::Ptr{Cvoid})::Cvoid

emc2d_last_error() =
    @ccall libemc2d.emc2d_last_error()::Cstring

emc2d_version() =
    @ccall libemc2d.emc2d_version()::Cstring

emc2d_compute_correction(n_pixels, x, y, z, area, polarisation, correction) =
    @ccall libemc2d.emc2d_compute_correction(n_pixels::Int64, x::Ptr{Float64}, y::Ptr{Float64}, z::Ptr{Float64}, area::Float64, polarisation::Cint, correction::Ptr{Float64})::Cint

emc2d_set_detector(plan, n_pixels, x, y, correction, mask) =
    @ccall libemc2d.emc2d_set_detector(plan::Ptr{Cvoid}, n_pixels::Int64, x::Ptr{Float64}, y::Ptr{Float64}, correction::Ptr{Float64}, mask::Ptr{UInt8})::Cint

emc2d_set_frames_sparse(plan, n_frames, n_entries, offsets, pixels, counts) =
    @ccall libemc2d.emc2d_set_frames_sparse(plan::Ptr{Cvoid}, n_frames::Int64, n_entries::Int64, offsets::Ptr{Int64}, pixels::Ptr{Int32}, counts::Ptr{Int32})::Cint

emc2d_add_frames_sparse(plan, n_frames, n_entries, offsets, pixels, counts) =
    @ccall libemc2d.emc2d_add_frames_sparse(plan::Ptr{Cvoid}, n_frames::Int64, n_entries::Int64, offsets::Ptr{Int64}, pixels::Ptr{Int32}, counts::Ptr{Int32})::Cint

emc2d_set_frames_dense(plan, n_frames, count_type, counts, length) =
    @ccall libemc2d.emc2d_set_frames_dense(plan::Ptr{Cvoid}, n_frames::Int64, count_type::Cint, counts::Ptr{Cvoid}, length::Int64)::Cint

emc2d_add_frames_dense(plan, n_frames, count_type, counts, length) =
    @ccall libemc2d.emc2d_add_frames_dense(plan::Ptr{Cvoid}, n_frames::Int64, count_type::Cint, counts::Ptr{Cvoid}, length::Int64)::Cint

emc2d_set_backgrounds(plan, n_backgrounds, images, length) =
    @ccall libemc2d.emc2d_set_backgrounds(plan::Ptr{Cvoid}, n_backgrounds::Int64, images::Ptr{Float64}, length::Int64)::Cint

emc2d_iterate(plan, n_iterations) =
    @ccall libemc2d.emc2d_iterate(plan::Ptr{Cvoid}, n_iterations::Int64)::Cint

emc2d_converge(plan, max_iterations) =
    @ccall libemc2d.emc2d_converge(plan::Ptr{Cvoid}, max_iterations::Int64)::Cint

emc2d_label(plan) =
    @ccall libemc2d.emc2d_label(plan::Ptr{Cvoid})::Cint

emc2d_cancel(plan) =
    @ccall libemc2d.emc2d_cancel(plan::Ptr{Cvoid})::Cint

emc2d_set_poll_callback(plan, callback, context) =
    @ccall libemc2d.emc2d_set_poll_callback(plan::Ptr{Cvoid}, callback::Ptr{Cvoid}, context::Ptr{Cvoid})::Cint

emc2d_set_progress_callback(plan, callback, context) =
    @ccall libemc2d.emc2d_set_progress_callback(plan::Ptr{Cvoid}, callback::Ptr{Cvoid}, context::Ptr{Cvoid})::Cint

emc2d_set_log_callback(plan, callback, context) =
    @ccall libemc2d.emc2d_set_log_callback(plan::Ptr{Cvoid}, callback::Ptr{Cvoid}, context::Ptr{Cvoid})::Cint

emc2d_get_classes(plan, out, length) =
    @ccall libemc2d.emc2d_get_classes(plan::Ptr{Cvoid}, out::Ptr{Float64}, length::Int64)::Cint

emc2d_get_assignments(plan, classes, angles, probabilities, n_frames) =
    @ccall libemc2d.emc2d_get_assignments(plan::Ptr{Cvoid}, classes::Ptr{Int32}, angles::Ptr{Float64}, probabilities::Ptr{Float64}, n_frames::Int64)::Cint

emc2d_get_posterior(plan, first_frame, n_frames, n_states, classes, angles, probabilities, length) =
    @ccall libemc2d.emc2d_get_posterior(plan::Ptr{Cvoid}, first_frame::Int64, n_frames::Int64, n_states::Int64, classes::Ptr{Int32}, angles::Ptr{Float64}, probabilities::Ptr{Float64}, length::Int64)::Cint

emc2d_get_log_likelihoods(plan, first_frame, n_frames, out, length) =
    @ccall libemc2d.emc2d_get_log_likelihoods(plan::Ptr{Cvoid}, first_frame::Int64, n_frames::Int64, out::Ptr{Float64}, length::Int64)::Cint

emc2d_get_counts(plan, frame, out, length) =
    @ccall libemc2d.emc2d_get_counts(plan::Ptr{Cvoid}, frame::Int64, out::Ptr{Float64}, length::Int64)::Cint

emc2d_get_expected_counts(plan, frame, out, length) =
    @ccall libemc2d.emc2d_get_expected_counts(plan::Ptr{Cvoid}, frame::Int64, out::Ptr{Float64}, length::Int64)::Cint

emc2d_set_int(plan, name, value) =
    @ccall libemc2d.emc2d_set_int(plan::Ptr{Cvoid}, name::Cstring, value::Int64)::Cint

emc2d_set_real(plan, name, value) =
    @ccall libemc2d.emc2d_set_real(plan::Ptr{Cvoid}, name::Cstring, value::Float64)::Cint

emc2d_set_text(plan, name, value) =
    @ccall libemc2d.emc2d_set_text(plan::Ptr{Cvoid}, name::Cstring, value::Cstring)::Cint

emc2d_get_int(plan, name, value) =
    @ccall libemc2d.emc2d_get_int(plan::Ptr{Cvoid}, name::Cstring, value::Ptr{Int64})::Cint

emc2d_get_real(plan, name, value) =
    @ccall libemc2d.emc2d_get_real(plan::Ptr{Cvoid}, name::Cstring, value::Ptr{Float64})::Cint

emc2d_get_text(plan, name, value, capacity, needed) =
    @ccall libemc2d.emc2d_get_text(plan::Ptr{Cvoid}, name::Cstring, value::Ptr{UInt8}, capacity::Int64, needed::Ptr{Int64})::Cint

emc2d_get_shape(plan, name, shape, n_axes) =
    @ccall libemc2d.emc2d_get_shape(plan::Ptr{Cvoid}, name::Cstring, shape::Ptr{Int64}, n_axes::Ptr{Int64})::Cint

emc2d_get_array(plan, name, out, length) =
    @ccall libemc2d.emc2d_get_array(plan::Ptr{Cvoid}, name::Cstring, out::Ptr{Float64}, length::Int64)::Cint

emc2d_set_array(plan, name, values, length) =
    @ccall libemc2d.emc2d_set_array(plan::Ptr{Cvoid}, name::Cstring, values::Ptr{Float64}, length::Int64)::Cint

emc2d_list(table, value, capacity, needed) =
    @ccall libemc2d.emc2d_list(table::Cstring, value::Ptr{UInt8}, capacity::Int64, needed::Ptr{Int64})::Cint

emc2d_read_files(plan, n_files, photon_files, settings) =
    @ccall libemc2d.emc2d_read_files(plan::Ptr{Cvoid}, n_files::Int64, photon_files::Ptr{Cstring}, settings::Cstring)::Cint

emc2d_read_classes(plan, path) =
    @ccall libemc2d.emc2d_read_classes(plan::Ptr{Cvoid}, path::Cstring)::Cint

emc2d_save(plan, path) =
    @ccall libemc2d.emc2d_save(plan::Ptr{Cvoid}, path::Cstring)::Cint

emc2d_load(path, plan) =
    @ccall libemc2d.emc2d_load(path::Cstring, plan::Ptr{Ptr{Cvoid}})::Cint

emc2d_set_communicator(plan, fortran_handle) =
    @ccall libemc2d.emc2d_set_communicator(plan::Ptr{Cvoid}, fortran_handle::Cint)::Cint

emc2d_set_sum_callback(plan, rank, n_ranks, callback, context) =
    @ccall libemc2d.emc2d_set_sum_callback(plan::Ptr{Cvoid}, rank::Int64, n_ranks::Int64, callback::Ptr{Cvoid}, context::Ptr{Cvoid})::Cint
