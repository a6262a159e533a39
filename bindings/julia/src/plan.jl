# A plan's life, its options and its iterations.

"""
    Plan(n_classes = 0, n_rotations = 0; options...)

One classification: its detector, frames, options and model. It sorts frames into `n_classes`
classes, trying `n_rotations` angles of each. With 0 for either the run is automatic, and
`plan[:choices]` says what it chose. Inputs are copied. The plan is freed by `close` or by
the garbage collector, which does not know how large it is.

`plan[:name]` reads an option, a fact or an array, and `plan[:name] = value` sets an option or an
array; see [`describe`](@ref). Class images are `[x, y, class]`. Every other array has C's axes in
reverse, such as `[class, frame]` for `plan[:occupancy]`.
"""
mutable struct Plan
    pointer::Ptr{Cvoid}
    detector_shape::Dims
    const warnings::Vector{String}
    progress::Any
    sum!::Any
    # `Some` of what a callback threw, or `:stop`, until the library has returned.
    held::Any
    # Held during a call, so that another task cannot free the plan under it.
    const lock::ReentrantLock

    function Plan(make::Function, options)
        made = Ref(C_NULL)
        check(make(made))
        plan = finalizer(destroy, new(made[], (0,), String[], nothing, nothing, nothing, ReentrantLock()))
        context = pointer_from_objref(plan)
        call(emc2d_set_log_callback, plan, @emc2d_log_callback(note_warning), context)
        call(emc2d_set_progress_callback, plan, @emc2d_progress_callback(after_iteration), context)
        call(emc2d_set_poll_callback, plan, @emc2d_poll_callback(look_for_ctrl_c), context)
        foreach(((name, value),) -> plan[name] = value, options)
        return plan
    end
end

Plan(n_classes::Integer = 0, n_rotations::Integer = 0; options...) =
    Plan(made -> emc2d_plan_create(n_classes, n_rotations, made), options)

"""
    EMC2D.load(path; options...)

The plan in a result file. Given the same frames, it goes on with the run.
"""
load(path::AbstractString; options...) = Plan(made -> emc2d_load(path, made), options)

"""
    EMC2D.save(path, plan)

Writes the result file, which is also a checkpoint.
"""
save(path::AbstractString, plan::Plan) = call(emc2d_save, plan, path)

function destroy(plan::Plan)
    pointer, plan.pointer = plan.pointer, C_NULL
    emc2d_plan_destroy(pointer)
end

# A cancel cannot wait for the plan's own lock, and must not meet a plan that is being freed.
const CLOSING = ReentrantLock()

Base.close(plan::Plan) = @lock plan.lock @lock CLOSING destroy(plan)
Base.isopen(plan::Plan) = plan.pointer != C_NULL
Base.deepcopy_internal(::Plan, ::IdDict) = refuse("a plan cannot be copied; use save and load")

function Base.show(io::IO, plan::Plan)
    isopen(plan) || return print(io, "Plan(closed)")
    facts = (:n_classes, :n_rotations, :n_frames, :iteration)
    print(io, "Plan(", join(("$name = $(plan[name])" for name in facts), ", "), ")")
end

function call(export_, plan::Plan, arguments...)
    trylock(plan.lock) || throw(EMC2DError(:busy, "the plan is busy with a call from another task"))
    task = current_task()
    # The library knows its caller by the thread, which a callback that yields must not change.
    was_sticky, task.sticky = task.sticky, true
    try
        isopen(plan) || throw(EMC2DError(:state, "the plan is closed"))
        # An InterruptException must not be thrown through the library's frames.
        disable_sigint() do
            code = GC.@preserve plan export_(plan.pointer, arguments...)
            held, plan.held = plan.held, nothing
            held isa Some && throw(something(held))
            held === :stop && code == EMC2D_ERROR_CANCELLED || check(code)
        end
    finally
        task.sticky = was_sticky
        unlock(plan.lock)
        log_warnings(plan)
    end
    return nothing
end

function scalar(export_, T, plan::Plan, name)
    value = Ref{T}(0)
    call(export_, plan, name, value)
    return value[]
end

fact(plan::Plan, name) = scalar(emc2d_get_int, Int64, plan, name)

const Name = Union{Symbol, AbstractString}

is_array(name::Name) = any(row -> row.name == String(name), describe(:arrays))

function Base.getindex(plan::Plan, name::Name)
    is_array(name) && return fetch_array(plan, String(name))
    for (export_, T) in ((emc2d_get_int, Int64), (emc2d_get_real, Float64))
        try
            return scalar(export_, T, plan, name)
        catch failure
            failure isa EMC2DError && failure.kind == :argument || rethrow()
        end
    end
    return fetch_text((room...) -> call(emc2d_get_text, plan, name, room...))
end

Base.setindex!(plan::Plan, value::Integer, name::Name) = call(emc2d_set_int, plan, name, value)
Base.setindex!(plan::Plan, value::Real, name::Name) = call(emc2d_set_real, plan, name, value)
Base.setindex!(plan::Plan, value::Name, name::Name) = call(emc2d_set_text, plan, name, value)

function run_with(progress, export_, plan::Plan, limit)
    call(plan) do pointer
        outer, plan.progress = plan.progress, progress
        code = export_(pointer, limit)
        plan.progress = outer
        return code
    end
    return plan
end

"""
    iterate!(plan, n_iterations = 1; progress = nothing)

Makes so many iterations, each over all frames. `progress(plan)` runs after each, may read and save
the plan, and ends the run by returning `true`. Ctrl-C throws an `InterruptException` at once,
and the plan can go on from its last whole iteration.
"""
iterate!(plan::Plan, n_iterations::Integer = 1; progress = nothing) =
    run_with(progress, emc2d_iterate, plan, n_iterations)

"""
    converge!(plan, max_iterations; progress = nothing)

Like [`iterate!`](@ref), but stops once converged, and says whether it is.
"""
converge!(plan::Plan, max_iterations::Integer; progress = nothing) =
    fact(run_with(progress, emc2d_converge, plan, max_iterations), :converged) != 0

"""
    label!(plan)

Fits the frames to the classes, which stay as they are. `plan[:label]` then has each frame's class,
or 0 for a blank one.
"""
label!(plan::Plan) = (call(emc2d_label, plan); plan)

"""
    cancel!(plan)

From any task or thread, ends the running call with an `EMC2DError` of the kind `:cancelled`. The
plan holds its last whole iteration. When no call is running, this does nothing.
"""
function cancel!(plan::Plan)
    @lock CLOSING isopen(plan) && GC.@preserve plan emc2d_cancel(plan.pointer)
    return plan
end
