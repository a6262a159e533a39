"""
Sorts sparse X-ray photon frames into classes by 2D EMC.

Make a [`Plan`](@ref), give it a detector and frames, iterate, and fetch:

    plan = Plan(n_classes, n_rotations; seed = 1)
    set_detector!(plan, x, y)
    set_frames!(plan, counts)
    converge!(plan, 200)
    labels = assignments(plan).classes

Indices count from 1, the frame is the last axis, and class images are `[x, y, class]`.
`EMC2D.describe(:options)` lists the keyword options.
"""
module EMC2D

using Libdl: dlext, dlopen
using SparseArrays: issparse, nonzeros, rowvals, sparse

export Plan, EMC2DError, set_detector!, set_frames!, add_frames!, set_backgrounds!, read_files!
export read_classes!, iterate!, converge!, cancel!, classes, assignments, posterior, log_likelihoods
export label!, expected_counts, compute_correction, set_sum_callback!, set_communicator!

include("declarations.jl")
include("library.jl")
include("callbacks.jl")
include("plan.jl")
include("inputs.jl")
include("results.jl")
include("ranks.jl")

end
