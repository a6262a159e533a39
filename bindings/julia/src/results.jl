# The model, and how each frame fits it.

function array_size(plan::Plan, name)
    axes, n_axes = zeros(Int64, 4), Ref{Int64}(0)
    call(emc2d_get_shape, plan, name, axes, n_axes)
    return Tuple(axes[n_axes[]:-1:1])
end

function fetch_reals(export_, plan::Plan, shape, arguments...)
    out = Array{Float64}(undef, shape)
    call(export_, plan, arguments..., out, length(out))
    return out
end

# C has y as an image's fastest index, and Julia has x.
swap_x_and_y(values) = ndims(values) == 3 ? permutedims(values, (2, 1, 3)) : values

function fetch_array(plan::Plan, name::String)
    values = swap_x_and_y(fetch_reals(emc2d_get_array, plan, array_size(plan, name), name))
    return name in ("label", "class_duplicate_of") ? values .+ 1 : values
end

function Base.setindex!(plan::Plan, values::AbstractArray, name::Name)
    String(name) == "backgrounds" && return set_backgrounds!(plan, values)
    ordered = swap_x_and_y(packed(Float64, name, values, array_size(plan, name)))
    call(emc2d_set_array, plan, name, ordered, length(ordered))
end

function fetch_states(export_, plan::Plan, shape, arguments...)
    out = (classes = zeros(Int32, shape), angles = zeros(shape), probabilities = zeros(shape))
    call(export_, plan, arguments..., out..., prod(shape))
    out.classes .+= 1
    return out
end

all_frames(plan::Plan) = 1:fact(plan, :n_frames)

# The first frame as C counts it, and the number of frames.
function span(plan::Plan, frames::AbstractUnitRange)
    frames ⊆ all_frames(plan) || refuse("frames $frames were asked for, of $(all_frames(plan))")
    return isempty(frames) ? (0, 0) : (first(frames) - 1, length(frames))
end

"""
    classes(plan)

The class images, `[x, y, class]`.
"""
classes(plan::Plan) = fetch_array(plan, "classes")

"""
    assignments(plan) -> (; classes, angles, probabilities)

Each frame's likeliest class, that class's best angle in radians, and the class's probability.
A frame that takes no part has class 0.
"""
assignments(plan::Plan) = fetch_states(emc2d_get_assignments, plan, (fact(plan, :n_frames),))

"""
    posterior(plan, n_states[, frames]) -> (; classes, angles, probabilities)

The likeliest pairs of class and angle, `[state, frame]`, of all frames or of a range.
"""
function posterior(plan::Plan, n_states::Integer, frames::AbstractUnitRange = all_frames(plan))
    start, count = span(plan, frames)
    fetch_states(emc2d_get_posterior, plan, (max(n_states, 0), count), start, count, n_states)
end

"""
    log_likelihoods(plan[, frames])

`[rotation, class, frame]` for all frames or for a range, without the term log(count!).
"""
function log_likelihoods(plan::Plan, frames::AbstractUnitRange = all_frames(plan))
    start, count = span(plan, frames)
    shape = (fact(plan, :n_rotations), fact(plan, :n_classes), count)
    return fetch_reals(emc2d_get_log_likelihoods, plan, shape, start, count)
end

fetch_image(export_, plan::Plan, frame) =
    fetch_reals(export_, plan, detector_shape(plan), span(plan, frame:frame)[1])

"""
    EMC2D.counts(plan, frame)

The photons at each pixel of a frame, in the detector's size.
"""
counts(plan::Plan, frame::Integer) = fetch_image(emc2d_get_counts, plan, frame)

"""
    expected_counts(plan, frame)

What the model expects at each pixel of a frame, in the detector's size.
"""
expected_counts(plan::Plan, frame::Integer) = fetch_image(emc2d_get_expected_counts, plan, frame)
