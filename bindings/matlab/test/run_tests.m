function run_tests()
    % emc2d.Plan against the C program's answer, in the file that EMC2D_MIXTURE names.
    % Some tests use functions that only Octave has, and the last ends the process.
    data = read_mixture();
    two_ranks_one_of_which_stops_both(data);
    same_classes_as_c(data);
    x_is_the_first_index_of_an_image();
    every_form_of_frames_is_the_same(data);
    a_mistake_is_named_and_changes_nothing(data);
    options_warnings_and_help(data);
    progress_and_files(data);
    the_finaliser_ends_the_workers(data);
    a_callback_cancels(data);
    ctrl_c_leaves_the_plan_whole(data);
end

function data = read_mixture()
    numbers = sscanf(fileread(getenv('EMC2D_MIXTURE')), '%f');
    [n_pixels, n_frames, side] = deal(numbers(1), numbers(2), numbers(3));
    parts = mat2cell(numbers(4:end), [n_pixels, n_pixels, n_pixels * n_frames, n_frames, 3 * side^2]);
    [i, j, t] = ndgrid(1:side, 1:side, 1:3);
    data = struct('x', reshape(parts{1}, 12, 15), 'y', reshape(parts{2}, 12, 15), ...
                  'counts', reshape(parts{3}, n_pixels, n_frames), 'labels', parts{4} + 1, ...
                  'classes', parts{5}(((t - 1) * side + i - 1) * side + j));
end

function plan = start(data)
    plan = emc2d.Plan(3, 24, 'backend', 'cpu', 'threads', 2, 'seed', 7);
    plan.set_detector(data.x, data.y);
    plan.set_frames(data.counts);
end

function finish(plan, data)
    assert(plan.converge(100) && isequal(plan.classes(), data.classes));
end

function refused(mistake, kind, words)
    try
        mistake();
    catch failure
        assert(strcmp(failure.identifier, ['emc2d:' kind]) && any(strfind(failure.message, words)), ...
               '%s gave %s: %s', func2str(mistake), failure.identifier, failure.message);
        return
    end
    error('%s was accepted', func2str(mistake));
end

function sums = exchange(values, out, in)
    fwrite(out, values, 'double');
    fflush(out);
    sums = values + fread(in, numel(values), 'double');
end

% It comes first, since a plan's threads would not survive the fork.
function two_ranks_one_of_which_stops_both(data)
    [in{1}, out{2}] = pipe();
    [in{2}, out{1}] = pipe();
    child = fork();
    rank = double(child == 0);
    cellfun(@fclose, [in(2 - rank), out(2 - rank)]);
    shares = {1:50, 51:150};
    plan = start(data);
    plan.set_sum_callback(rank, 2, @(values) exchange(values, out{rank + 1}, in{rank + 1}));
    plan.set_frames(data.counts(:, shares{rank + 1}));
    plan.iterate(9, @(plan) rank == 1 && plan.get('iteration') == 2);
    if rank == 1
        kill(getpid(), SIG().KILL);
    end
    waitpid(child);
    alone = start(data);
    alone.iterate(2);
    assert(abs(plan.get('log_likelihood') / alone.get('log_likelihood') - 1) < 1e-4);
    refused(@() alone.set_sum_callback(0, 2, @(values) emc2d.describe('mine')), 'argument', 'mine');
    refused(@() alone.set_sum_callback(0, 2, @(values) 'text'), 'device', 'sum callback');
    refused(@() alone.set_communicator(0), 'unsupported', 'MPI');
    finish(alone, data);
end

function same_classes_as_c(data)
    plan = start(data);
    finish(plan, data);
    [labels, angles, probabilities] = plan.assignments();
    assert(isequal(labels, data.labels) && all(probabilities > 0.9));
    [likeliest, turns] = plan.posterior(3, 5:6);
    assert(isequal(likeliest(1, :)', labels(5:6)) && isequal(turns(1, :)', angles(5:6)));
    [~, best] = max(plan.array('occupancy'));
    assert(isequal(best(:), labels));
    [~, best] = max(max(plan.log_likelihoods(2:9)));
    assert(isequal(best(:), labels(2:9)));
    assert(isequal(plan.array('class_duplicate_of'), zeros(3, 1)));
    plan.set_frames(data.counts(:, 2:end));
    plan.label();
    assert(isequal(plan.array('label'), labels(2:end)) && isequal(plan.classes(), data.classes));
    assert(isequal(plan.counts(1), reshape(data.counts(:, 2), size(data.x))));
end

function x_is_the_first_index_of_an_image()
    [x, y] = meshgrid(-4:4, -3:3);
    plan = emc2d.Plan(1, 1, 'prior', 0);
    plan.set_detector(x, y);
    plan.set_frames(1 + 49 * (x == 3 & y == -1));
    plan.iterate(3);
    images = plan.classes();
    centre = ceil(size(images, 1) / 2);
    assert(images(centre + 3, centre - 1, 1) == max(images(:)));
    images(:) = 1;
    images(centre - 2, centre + 1, 1) = 50;
    plan.set_array('classes', images);
    expected = plan.expected_counts(1);
    assert(expected(x == -2 & y == 1) == max(expected(:)));
end

function every_form_of_frames_is_the_same(data)
    [plan, counts] = deal(start(data), data.counts);
    expected = plan.get('frames_checksum');
    types = {'uint8', 'int8', 'uint16', 'int16', 'uint32', 'int32', 'int64', 'single'};
    forms = cellfun(@(type) cast(counts, type), types, 'UniformOutput', false);
    for form = [forms, {sparse(counts), reshape(counts, 12, 15, [])}]
        plan.set_frames(counts(:, 1) > 0);
        assert(~strcmp(plan.get('frames_checksum'), expected));
        plan.set_frames(form{1});
        assert(strcmp(plan.get('frames_checksum'), expected));
    end
    plan.set_detector(data.x(:)', data.y(:), 'correction', ones(180, 1, 'single'), 'mask', zeros(1, 180));
    plan.set_frames(counts(:, 1:10));
    plan.add_frames(counts(:, 11)');
    plan.add_frames(sparse(counts(:, 12:end)));
    finish(plan, data);
end

function a_mistake_is_named_and_changes_nothing(data)
    [plan, counts, x, y] = deal(start(data), data.counts, data.x, data.y);
    refused(@() plan.set_frames(counts'), 'argument', '[150 180]');
    refused(@() plan.set_frames(sparse(counts')), 'argument', '[150 180]');
    refused(@() plan.set_frames(reshape(counts, 15, 12, [])), 'argument', '[15 12 150]');
    refused(@() plan.set_frames(-ones(180, 1, 'int8')), 'argument', 'counting from 0');
    refused(@() plan.set_frames(sparse(7, 2, 0.5, 180, 3)), 'argument', 'frames(7, 2) is 0.5');
    refused(@() plan.set_frames(counts + 1i), 'argument', 'real numbers');
    refused(@() plan.set_frames(char(counts)), 'argument', 'real numbers');
    refused(@() plan.set_detector(x, y'), 'argument', 'y has the size');
    refused(@() plan.set_detector(x, y, 'mask', x > 0), 'argument', 'logical');
    refused(@() plan.set_detector(x, y, 'mask', 0 * x - 1), 'argument', 'mask');
    refused(@() plan.set_array('classes', permute(data.classes, [3, 1, 2])), 'argument', 'has the size');
    refused(@() plan.set('voxelsize', 2), 'argument', 'voxel_size');
    refused(@() plan.set('seed'), 'argument', 'pairs');
    refused(@() plan.set('seed', [1, 2]), 'argument', 'has the size');
    refused(@() plan.iterate(1.5), 'argument', 'whole number');
    refused(@() plan.expected_counts(0), 'argument', '1:150');
    refused(@() plan.classes(), 'state', 'no classes');
    refused(@() plan.read_files('absent.emc'), 'file', 'absent.emc');
    refused(@() emc2d.Plan(5000, 4), 'argument', 'n_classes');
    refused(@() emc2d_mex('iterate'), 'argument', 'not for direct use');
    finish(plan, data);
    delete(plan);
    refused(@() plan.iterate(), 'state', 'deleted');
end

function options_warnings_and_help(data)
    plan = start(data);
    plan.set('beta', single(0.25), 'split_merge', false, 'seed', intmax('int64'));
    assert(plan.get('beta') == 0.25 && plan.get('split_merge') == 0 && plan.get('seed') == intmax('int64'));
    plan.set_backgrounds(data.counts(:, 1:2));
    assert(isequal(plan.array('backgrounds'), data.counts(:, 1:2)));
    plan.add_frames(zeros(12, 15));
    assert(any(strfind(evalc('plan.iterate()'), 'no photon')));
    labels = plan.assignments();
    assert(labels(end) == 0);
    assert(norm(emc2d.compute_correction([0, 3], [0, 0], 4, 2, 'y') - [0.125, 0.064]) < 1e-15);
    options = emc2d.describe('options');
    assert(strcmp(options(strcmp({options.name}, 'symmetry')).default, '1'));
    devices = emc2d.describe('devices');
    assert(strcmp(devices(end).backend, 'cpu') && isempty(devices(end).problem));
    assert(~isempty(regexp(emc2d.version(), '^\d+\.\d+\.\d+', 'once')));
    assert(any(strfind(evalc('help emc2d.Plan'), 'plan.set_frames')));
end

function progress_and_files(data)
    [plan, folder] = deal(start(data), tempname(pwd()));
    assert(system(['emc2d simulate "' folder '" --frames=9 --radius=8 --cxi >/dev/null']) == 0);
    assert(~plan.converge(100, @(plan) plan.get('iteration') == 3) && plan.get('iteration') == 3);
    path = fullfile(folder, 'result.h5');
    plan.save(path);
    loaded = emc2d.Plan(path, 'threads', 2);
    loaded.set_frames(data.counts);
    finish(loaded, data);
    loaded.read_classes(path);
    assert(norm(reshape(loaded.classes() - plan.classes(), [], 1), Inf) < 1e-3);
    photons = fullfile(folder, 'frames.cxi');
    plan.read_files({photons, photons}, 'beam_centre', [0.5, 1]);
    assert(plan.get('n_frames') == 18);
end

function the_finaliser_ends_the_workers(data)
    before = readdir('/proc/self/task');
    plan = start(data);
    plan.iterate();
    workers = setdiff(readdir('/proc/self/task'), before);
    % A plan outlives the clearing of its MEX file.
    clear('emc2d_mex');
    assert(~isempty(workers) && plan.get('iteration') == 1);
    clear('plan');
    % The kernel may list a thread for a moment after it has been joined.
    for attempt = 1:1000
        if isempty(intersect(workers, readdir('/proc/self/task')))
            return
        end
        pause(0.01);
    end
    error('the workers outlived their plan');
end

function a_callback_cancels(data)
    plan = start(data);
    refused(@() plan.iterate(9, @(plan) plan.cancel()), 'cancelled', 'after iteration 1');
    plan.cancel();
    finish(plan, data);
end

function ctrl_c_leaves_the_plan_whole(data)
    plan = start(data);
    plan.iterate();
    % Ctrl-C ends a script, so only the clean-up can look at the plan.
    unwind_protect
        system(sprintf('sleep 0.3; kill -INT %d', getpid()), false, 'async');
        plan.iterate(1e9);
    unwind_protect_cleanup
        plan.iterate();
        undisturbed = start(data);
        undisturbed.iterate(plan.get('iteration'));
        assert(plan.get('iteration') > 2 && isequal(plan.classes(), undisturbed.classes()));
        ctrl_c_does_not_wait_for_the_iteration();
    end_unwind_protect
end

function ctrl_c_does_not_wait_for_the_iteration()
    [x, y] = ndgrid(-60:60);
    plan = emc2d.Plan(64, 4096, 'backend', 'cpu', 'engine', 'direct', 'threads', 1);
    plan.set_detector(x, y);
    plan.set_frames(ones([size(x), 400], 'uint8'));
    unwind_protect
        system(sprintf('sleep 0.3; kill -INT %d', getpid()), false, 'async');
        plan.iterate();
    unwind_protect_cleanup
        assert(plan.get('iteration') == 0 && isempty(strfind(lasterr(), 'was cancelled')));
        disp('all Octave tests passed');
        exit(0);
    end_unwind_protect
end
