# The package against the C program's answer, in the file that EMC2D_MIXTURE names.
using EMC2D, SparseArrays, Test

const NUMBERS = parse.(Float64, split(read(ENV["EMC2D_MIXTURE"], String)))
take(shape...) = reshape(splice!(NUMBERS, 1:prod(shape)), shape)
const N_PIXELS, N_FRAMES, SIDE = Int.(take(3))
const PANEL = (12, 15)
const X, Y, COUNTS = take(PANEL...), take(PANEL...), take(N_PIXELS, N_FRAMES)
const LABELS = take(N_FRAMES) .+ 1
const CLASSES = [NUMBERS[((t - 1) * SIDE + i - 1) * SIDE + j] for i in 1:SIDE, j in 1:SIDE, t in 1:3]

start() = set_frames!(set_detector!(Plan(3, 24; backend = :cpu, threads = 2, seed = 7), X, Y), COUNTS)
finishes_as_c_did(plan) = converge!(plan, 100) && classes(plan) == CLASSES
best(scores) = [argmax(vec(frame)) for frame in eachslice(scores; dims = ndims(scores))]

@testset "EMC2D" begin
    @testset "the same classes as C" begin
        plan = start()
        @test finishes_as_c_did(plan)
        found, likeliest = assignments(plan), posterior(plan, 3, 5:6)
        @test found.classes == LABELS == best(plan[:occupancy])
        @test likeliest.classes[1, :] == LABELS[5:6] && likeliest.angles[1, :] == found.angles[5:6]
        @test cld.(best(log_likelihoods(plan, 2:9)), 24) == LABELS[2:9]
        @test plan[:class_duplicate_of] == zeros(3)
        @test label!(set_frames!(plan, COUNTS[:, 2:end]))[:label] == LABELS[2:end]
        @test classes(plan) == CLASSES && EMC2D.counts(plan, 1) == reshape(COUNTS[:, 2], PANEL)
    end

    @testset "x is the first index of an image" begin
        x, y = [i for j in -3:3, i in -4:4], [j for j in -3:3, i in -4:4]
        plan = set_detector!(Plan(1, 1; prior = 0), x, y)
        iterate!(set_frames!(plan, @. ifelse(x == 3 && y == -1, 50, 1)), 3)
        centre = cld(plan[:image_size], 2)
        @test Tuple(argmax(classes(plan))) == (centre + 3, centre - 1, 1)
        images = ones(size(classes(plan)))
        images[centre - 2, centre + 1, 1] = 50
        plan[:classes] = images
        brightest = argmax(expected_counts(plan, 1))
        @test (x[brightest], y[brightest]) == (-2, 1)
    end

    @testset "every form of frames is the same" begin
        plan = start()
        expected = plan[:frames_checksum]
        for form in Any[UInt8.(COUNTS), UInt16.(COUNTS), Int8.(COUNTS), Int.(COUNTS), Float32.(COUNTS),
            permutedims(COUNTS)', view(repeat(COUNTS; inner = (2, 1)), 1:2:(2 * N_PIXELS), :),
            reshape(COUNTS, PANEL..., :), sparse(COUNTS), sparse(Int.(COUNTS'))']
            @test set_frames!(plan, COUNTS[:, 1] .> 0)[:frames_checksum] != expected
            @test set_frames!(plan, form)[:frames_checksum] == expected
        end
        set_detector!(plan, permutedims(X)', Y; correction = ones(Int, PANEL), mask = zeros(PANEL))
        add_frames!(set_frames!(plan, COUNTS[:, 1:10]), reshape(COUNTS[:, 11], PANEL))
        @test finishes_as_c_did(add_frames!(plan, sparse(COUNTS[:, 12:end])))
    end

    @testset "a mistake is named and changes nothing" begin
        plan = start()
        @test_throws "(150, 180)" set_frames!(plan, COUNTS')
        @test_throws "(150, 180)" set_frames!(plan, sparse(COUNTS)')
        @test_throws "(15, 12, 150)" set_frames!(plan, reshape(COUNTS, 15, 12, :))
        @test_throws r"holds -1.*counting from 0" set_frames!(plan, fill(Int8(-1), PANEL))
        @test_throws "no Int32" set_frames!(plan, sparse(COUNTS ./ 4))
        @test_throws "no Float64" set_frames!(plan, COUNTS .+ im)
        @test_throws "y has the size" set_detector!(plan, X, Y')
        @test_throws "Bool" set_detector!(plan, X, Y; mask = X .> 0)
        @test_throws "classes has the size" plan[:classes] = permutedims(CLASSES, (3, 1, 2))
        @test_throws "voxel_size" plan[:voxelsize] = 2
        @test_throws "1:150" expected_counts(plan, 0)
        @test_throws "cannot be copied" deepcopy(plan)
        @test_throws EMC2DError Plan(5000, 4)
        @test Plan()[:n_classes] == 0
        @test finishes_as_c_did(plan)
        close(plan)
        @test_throws EMC2DError(:state, "the plan is closed") iterate!(plan)
    end

    @testset "options, warnings and help" begin
        plan = start()
        plan[:beta], plan["split_merge"] = 1 // 4, false
        @test (plan[:beta], plan[:split_merge], plan[:backend]) === (0.25, 0, "cpu")
        @test set_backgrounds!(plan, COUNTS[:, 1:2])[:backgrounds] == COUNTS[:, 1:2]
        add_frames!(plan, zeros(PANEL))
        @test_logs (:warn, r"no photon") (:warn, r"background is noisy") iterate!(plan)
        @test last(assignments(plan).classes) == 0
        @test compute_correction([0, 3], [0, 0], 4, 2; polarisation = :y) ≈ [0.125, 0.064]
        @test last(EMC2D.describe(:devices)).backend == "cpu"
        @test EMC2D.version() == pkgversion(EMC2D)
        documented = [binding.var for binding in keys(Docs.meta(EMC2D))]
        @test isempty(setdiff(names(EMC2D), documented))
    end

    @testset "progress and files" begin
        plan, folder = start(), mktempdir()
        path = joinpath(folder, "result.h5")
        @test !converge!(plan, 100; progress = plan -> plan[:iteration] == 3) && plan[:iteration] == 3
        EMC2D.save(path, plan)
        @test finishes_as_c_did(set_frames!(EMC2D.load(path; threads = 2), COUNTS))
        @test classes(read_classes!(start(), path)) ≈ classes(plan) rtol = 1e-3
        run(pipeline(`emc2d simulate $folder --frames=9 --radius=8 --cxi`, devnull))
        photons = joinpath(folder, "frames.cxi")
        @test read_files!(plan, photons, photons; beam_centre = (0.5, 1))[:n_frames] == 18
    end

    @testset "two ranks, one of which stops both" begin
        channels = [Channel{Vector{Float64}}(1), Channel{Vector{Float64}}(1)]
        plans = [set_frames!(start(), COUNTS[:, own]) for own in (1:50, 51:N_FRAMES)]
        tasks = map(0:1, plans) do rank, plan
            @async begin
                set_sum_callback!(plan, rank, 2) do values
                    put!(channels[rank + 1], copy(values))
                    values .+= take!(channels[2 - rank])
                end
                iterate!(plan, 9; progress = plan -> rank == 1 && plan[:iteration] == 2)
            end
        end
        @test_throws "rank 1: cancelled" fetch(tasks[1])
        @test fetch(tasks[2])[:log_likelihood] ≈ iterate!(start(), 2)[:log_likelihood] rtol = 1e-4
        @test_throws DomainError set_sum_callback!(values -> sqrt(-1), start(), 0, 2)
        @test_throws "without MPI" set_communicator!(start(), 0)
    end

    @testset "Ctrl-C leaves the plan whole" begin
        Base.exit_on_sigint(false)
        plan = start()
        press = `sh -c "sleep 0.3; kill -INT $(getpid())"`
        progress = plan -> plan[:iteration] == 2 && run(press; wait = false)
        @test_throws InterruptException iterate!(plan, 10^9; progress)
        iterate!(plan)
        @test classes(plan) == classes(iterate!(start(), plan[:iteration]))
    end

    @testset "Ctrl-C does not wait for the iteration" begin
        x = repeat(-60:60, 1, 121)
        plan = set_detector!(Plan(64, 4096; backend = :cpu, engine = :direct, threads = 1), x, x')
        set_frames!(plan, ones(UInt8, size(x)..., 400))
        run(`sh -c "sleep 0.5; kill -INT $(getpid())"`; wait = false)
        @test_throws InterruptException iterate!(plan)
        @test plan[:iteration] == 0
    end

    @testset "another task cancels" begin
        plan = start()
        @test_throws "after iteration 1" iterate!(plan, 9; progress = plan -> wait(@async cancel!(plan)))
        @test finishes_as_c_did(cancel!(plan))
    end

    @testset "the finaliser ends the workers" begin
        before = readdir("/proc/self/task")
        plan = iterate!(start())
        workers = setdiff(readdir("/proc/self/task"), before)
        finalize(plan)
        @test !isempty(workers)
        @test timedwait(() -> isdisjoint(workers, readdir("/proc/self/task")), 10) == :ok
    end
end
