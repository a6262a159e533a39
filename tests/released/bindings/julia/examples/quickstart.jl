# Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them.
using EMC2D, Random, SparseArrays

Random.seed!(0)
x = [i - 16.5 for i in 1:32, j in 1:32]
y = [j - 16.5 for i in 1:32, j in 1:32]
kinds = mod1.(1:400, 2)  # odd frames have two lobes, even frames three
frame(kind, angle) = @. rand() < 0.1 * (1 + cos((1 + kind) * (atan(y, x) + angle)))
counts = sparse(stack(vec(frame(kind, 2π * rand())) for kind in kinds))

plan = Plan(2, 36; seed = 1)  # classes, rotations
set_detector!(plan, x, y)
set_frames!(plan, counts)  # [pixel, frame]
converge!(plan, 100; progress = plan -> println(plan[:log_likelihood]))
labels = assignments(plan).classes
images = classes(plan)  # [x, y, class]
close(plan)

right = max(sum(labels .== kinds), sum(labels .!= kinds))  # the classes come in any order
println("$right of $(length(kinds)) frames are in the right class")
right >= 0.95 * length(kinds) || error("too few frames are in the right class")
