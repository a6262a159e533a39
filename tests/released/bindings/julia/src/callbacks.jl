# The callbacks that the library makes into Julia.

plan_of(context::Ptr{Cvoid}) = unsafe_pointer_to_objref(context)

# Logging can throw, so it waits for a place where that is safe.
function note_warning(message::Cstring, context::Ptr{Cvoid})
    push!(plan_of(context).warnings, unsafe_string(message))
    return nothing
end

function log_warnings(plan)
    while !isempty(plan.warnings)
        message = popfirst!(plan.warnings)
        @warn message
    end
end

# No exception may cross the library, so one is held until the call has returned.
function shielded(body, plan)
    try
        return Cint(body() === :stop)
    catch failure
        plan.held = Some(failure)
        return Cint(1)
    end
end

function after_iteration(::Ptr{Cvoid}, ::Int64, context::Ptr{Cvoid})
    plan = plan_of(context)
    shielded(plan) do
        # A Ctrl-C that was pressed during the iteration is thrown here.
        reenable_sigint() do
            log_warnings(plan)
            plan.progress !== nothing && plan.progress(plan) === true && (plan.held = :stop)
        end
    end
end

function sum_over_ranks(values::Ptr{Float64}, length::Int64, context::Ptr{Cvoid})
    plan = plan_of(context)
    shielded(plan) do
        # The library's own memory must not outlive this call.
        own = copy(unsafe_wrap(Array, values, length))
        plan.sum!(own)
        copyto!(unsafe_wrap(Array, values, length), own)
    end
end
