# The detector, frames, backgrounds and files. Any array is taken, and none is misread.

# The values as one block of memory, without a copy if they already are.
function packed(T, name, values, shape = size(values))
    size(values) == shape || refuse("$name has the size $(size(values)), but needs $shape")
    values isa Array{T} && return values
    try
        return copyto!(Array{T}(undef, shape), values)
    catch failure
        failure isa Union{InexactError, MethodError} || rethrow()
        refuse("$name holds a value that is no $T")
    end
end

"""
    set_detector!(plan, x, y; correction = nothing, mask = nothing)

Sets the pixels' positions from the beam axis, in the unit of the option `voxel_size`. `correction`
is solid angle times polarisation. `mask` is 0 (used), 1 (merged into the classes but not used to
orient) or 2 (ignored). All four have one size, with any number of axes; pixels are numbered as
`vec(x)` has them.
"""
function set_detector!(plan::Plan, x, y; correction = nothing, mask = nothing)
    eltype(mask) == Bool &&
        refuse("mask must hold 0 (used), 1 (merged only) or 2 (ignored), not Bool: give 2 * is_bad")
    given(T, name, values) = values === nothing ? C_NULL : packed(T, name, values, size(x))
    call(emc2d_set_detector, plan, length(x), given(Float64, "x", x), given(Float64, "y", y),
        given(Float64, "correction", correction), given(UInt8, "mask", mask))
    plan.detector_shape = size(x)
    return plan
end

# The size that `set_detector!` was given, or flat if a file brought the detector.
function detector_shape(plan::Plan)
    n_pixels = fact(plan, :n_pixels)
    return prod(plan.detector_shape) == n_pixels ? plan.detector_shape : (n_pixels,)
end

# How many detector images an array holds. Each is flat, or has the detector's size.
function count_images(plan::Plan, name, values)
    detector, found = detector_shape(plan), size(values)
    flat, image = (prod(detector),), found[1:(end - 1)]
    image in (flat, detector) && return last(found)
    found in (flat, detector) && return 1
    # A flat detector says nothing about the axes of an image.
    detector == flat && length(image) > 1 && (prod(image),) == flat && return last(found)
    # Without a detector, the library has the better message.
    flat == (0,) && return 0
    refuse("$name has the size $found, but needs one image of the detector's size $detector " *
           "for each index of its last axis")
end

count_type(::Type{<:Union{Bool, UInt8}}) = UInt8, EMC2D_U8
count_type(::Type{UInt16}) = UInt16, EMC2D_U16
count_type(::Type{<:Union{Int8, Int16, Int32}}) = Int32, EMC2D_I32
count_type(::Type{<:Union{Float16, Float32}}) = Float32, EMC2D_F32
# Wider integers too: it holds every count that the library accepts.
count_type(::Type) = Float64, EMC2D_F64

function give_frames(give_sparse, give_dense, plan::Plan, frames::AbstractArray)
    n_frames = count_images(plan, "frames", frames)
    if issparse(frames) && size(frames) == (fact(plan, :n_pixels), n_frames)
        columns = sparse(frames)
        offsets = Int64.(columns.colptr) .- 1
        stored = 1:last(offsets)
        pixels = Int32.(view(rowvals(columns), stored)) .- Int32(1)
        counts = packed(Int32, "frames", view(nonzeros(columns), stored))
        call(give_sparse, plan, n_frames, length(stored), offsets, pixels, counts)
    else
        T, code = count_type(eltype(frames))
        call(give_dense, plan, n_frames, code, packed(T, "frames", frames), length(frames))
    end
    return plan
end

"""
    set_frames!(plan, frames)

Replaces the frames, and keeps the classes. Give photon counts of any real type, as an array
`[pixel, frame]` or `[size(x)..., frame]`, or as a sparse matrix `[pixel, frame]`.
"""
set_frames!(plan::Plan, frames::AbstractArray) =
    give_frames(emc2d_set_frames_sparse, emc2d_set_frames_dense, plan, frames)

"""
    add_frames!(plan, frames)

Like [`set_frames!`](@ref), but appends, and the earlier frames keep their values.
"""
add_frames!(plan::Plan, frames::AbstractArray) =
    give_frames(emc2d_add_frames_sparse, emc2d_add_frames_dense, plan, frames)

"""
    set_backgrounds!(plan, images)

Replaces the background images, which are shaped like dense frames. An empty array removes them.
"""
function set_backgrounds!(plan::Plan, images::AbstractArray)
    count = isempty(images) ? 0 : count_images(plan, "images", images)
    call(emc2d_set_backgrounds, plan, count, packed(Float64, "images", images), length(images))
    return plan
end

"""
    read_files!(plan, photon_files...; settings...)

Reads frames, and the detector and backgrounds that come with them, as the command does. The
keywords are its input flags, such as `detector = "det.h5"` or `beam_centre = (3, -1.5)`.
"""
function read_files!(plan::Plan, photon_files::AbstractString...; settings...)
    text(value) = value isa Union{Tuple, AbstractVector} ? join(value, ",") : string(value)
    lines = join("$name = $(text(value))\n" for (name, value) in settings if value !== nothing)
    call(emc2d_read_files, plan, length(photon_files), String[photon_files...], lines)
    return plan
end

"""
    read_classes!(plan, path)

Sets the classes from a result file, a Dragonfly model or raw float64.
"""
read_classes!(plan::Plan, path::AbstractString) = (call(emc2d_read_classes, plan, path); plan)
