# A plan as one rank of several.

"""
    set_sum_callback!(sum!, plan, rank, n_ranks)

Makes the plan `rank`, counted from 0 as in MPI, of `n_ranks` that each hold some of the frames.
`sum!(values)` must replace each value with its sum over the ranks, the same bits on all of them, as
`MPI.Allreduce!(values, +, comm)` does. `nothing` in its place makes the plan a lone one again.

Every rank must make this call, and from then on each call of `iterate!`, `converge!` and `save`.
"""
function set_sum_callback!(sum!, plan::Plan, rank::Integer, n_ranks::Integer)
    callback = sum! === nothing ? C_NULL : @emc2d_sum_callback(sum_over_ranks)
    call(plan) do pointer
        before, plan.sum! = plan.sum!, sum!
        code = emc2d_set_sum_callback(pointer, rank, n_ranks, callback, pointer_from_objref(plan))
        code == EMC2D_OK || (plan.sum! = before)
        return code
    end
    return plan
end

"""
    set_communicator!(plan, fortran_handle)

Like [`set_sum_callback!`](@ref), for a library that was built with the MPI that the program uses.
"""
set_communicator!(plan::Plan, fortran_handle::Integer) =
    (call(emc2d_set_communicator, plan, fortran_handle); plan)
