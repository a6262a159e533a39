# The shared library, its errors, and the calls that need no plan.

libemc2d::String = ""

function __init__()
    name = (Sys.iswindows() ? "emc2d." : "libemc2d.") * dlext
    # Installed, this folder is PREFIX/share/emc2d/julia/src.
    prefix = normpath(@__DIR__, "..", "..", "..", "..")
    folders = ["lib", "lib64", "lib/$(Sys.ARCH)-linux-gnu", "bin"]
    beside = filter(isfile, joinpath.(prefix, folders, name))
    global libemc2d = get(ENV, "EMC2D_LIBRARY", isempty(beside) ? name : first(beside))
    try
        dlopen(libemc2d)
    catch cause
        error("$(sprint(showerror, cause))\nSet EMC2D_LIBRARY to the path of $name.")
    end
end

"""
A failed call, which the plan survives. Its `kind` is `:argument`, `:state`, `:memory`, `:device`,
`:file`, `:cancelled`, `:busy`, `:unsupported` or `:internal`, and its `message` names the cause.
"""
struct EMC2DError <: Exception
    kind::Symbol
    message::String
end

Base.showerror(io::IO, failure::EMC2DError) = print(io, "EMC2DError: ", failure.message)

const KINDS = Dict(
    getglobal(EMC2D, name) => Symbol(lowercase(chopprefix(String(name), "EMC2D_ERROR_"))) for
    name in names(EMC2D; all = true) if startswith(String(name), "EMC2D_ERROR_")
)

refuse(message) = throw(EMC2DError(:argument, message))

function check(code)
    code == EMC2D_OK && return
    message = unsafe_string(emc2d_last_error())
    note = occursin(r"(frames?|pixel|element) -?\d", message) ? " (counting from 0)" : ""
    throw(EMC2DError(get(KINDS, code, :internal), message * note))
end

# `ask(room, capacity, needed)` makes the call and checks it.
function fetch_text(ask)
    needed = Ref{Int64}(0)
    ask(C_NULL, 0, needed)
    room = Vector{UInt8}(undef, needed[])
    ask(room, length(room), C_NULL)
    return String(room[1:(end - 1)])
end

"The library's version."
version() = VersionNumber(unsafe_string(emc2d_version()))

"""
    describe(table)

A named tuple for each of the library's `:options`, `:facts`, `:arrays` or `:devices`, such as each
option's name, default and help. An array's axes are given in C's order.
"""
function describe(table::Union{Symbol, AbstractString})
    text = fetch_text((room...) -> check(emc2d_list(String(table), room...)))
    titles, rows... = split.(eachline(IOBuffer(text)), '\t')
    return [(; (Symbol.(titles) .=> String.(row))...) for row in rows]
end

"""
    compute_correction(x, y, z, area; polarisation = :x)

Each pixel's solid angle times its polarisation factor, for [`set_detector!`](@ref). The sample is
at the origin and the beam runs along `z`, which may be one number for all pixels. The positions
and a pixel's `area` share one unit of length. `polarisation` is `:x`, `:y` or `:none`.
"""
function compute_correction(x, y, z, area::Real; polarisation::Symbol = :x)
    codes = (x = EMC2D_POLARISATION_X, y = EMC2D_POLARISATION_Y, none = EMC2D_POLARISATION_NONE)
    haskey(codes, polarisation) || refuse("polarisation is :$polarisation, not :x, :y or :none")
    shape = size(x)
    depths = z isa Real ? fill(z, shape) : z
    positions = packed.(Float64, ("x", "y", "z"), (x, y, depths), Ref(shape))
    out = Array{Float64}(undef, shape)
    check(emc2d_compute_correction(length(x), positions..., area, codes[polarisation], out))
    return out
end
