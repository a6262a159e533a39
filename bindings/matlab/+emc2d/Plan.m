classdef Plan < handle
    % EMC2D.PLAN  Sort sparse X-ray photon frames into classes by 2D EMC.
    %   PLAN = EMC2D.PLAN(N_CLASSES, N_ROTATIONS, NAME, VALUE, ...) makes a plan with those options.
    %   With 0 for either number the run is automatic, and the fact 'choices' says what it chose.
    %   PLAN = EMC2D.PLAN(PATH, NAME, VALUE, ...) loads a result file. Given the same frames, the plan
    %   goes on with the run.
    %
    %   Indices count from 1, and a frame that takes no part has class 0. Class images are
    %   (x, y, class). Every other array has C's axes in reverse, such as (pixel, frame). Inputs are
    %   copied. An error has an identifier such as 'emc2d:argument', and the plan survives it.
    %
    %   Input
    %     plan.set_detector(x, y, 'correction', c, 'mask', m)  positions from the beam, of any one size
    %     plan.set_frames(counts)        (pixel, frame), full or sparse, or (size(x)..., frame)
    %     plan.add_frames(counts)        appends a batch
    %     plan.set_backgrounds(images)   shaped like frames; [] removes them
    %     plan.read_files(files, name, value, ...)   reads as the command does, with its input flags
    %     plan.read_classes(path)
    %   Running. Ctrl-C stops at once, and the plan can go on from its last whole iteration.
    %     plan.iterate(n, progress)      progress(plan), if given, ends the run by returning true
    %     converged = plan.converge(max_iterations, progress)
    %     plan.label()                   fits new frames to the classes, which stay as they are
    %     plan.cancel()                  in a callback, ends the run with the error emc2d:cancelled
    %     plan.save(path)
    %     delete(plan)                   frees it now, and not when its last variable is cleared
    %   Results. frames is a range such as 1:10, and may be left out.
    %     images = plan.classes()
    %     [classes, angles, probabilities] = plan.assignments()
    %     [classes, angles, probabilities] = plan.posterior(n_states, frames)   (state, frame)
    %     values = plan.log_likelihoods(frames)                                 (rotation, class, frame)
    %     counts = plan.counts(frame),  counts = plan.expected_counts(frame)
    %   As one rank of several, counted from 0. These, iterate, converge and save are then collective.
    %     plan.set_sum_callback(rank, n_ranks, add_up)   sums = add_up(values) adds over the ranks
    %     plan.set_communicator(fortran_handle)          needs a library that was built with MPI
    %   By name; emc2d.describe('options'), ('facts') and ('arrays') list the names.
    %     plan.set(name, value, ...),  value = plan.get(name)
    %     plan.set_array(name, values),  values = plan.array(name)

    properties (Access = private, Transient = true)
        id = 0
        detector_size = [0, 1]
        is_cancelled = false
    end

    methods
        function plan = Plan(varargin)
            if exist('emc2d_mex', 'file') ~= 3
                error('emc2d:state', 'the MEX file is missing; run emc2d.build first');
            end
            if nargin >= 1 && ischar(emc2d.internal.chars(varargin{1}))
                plan.id = emc2d_mex('load', char(varargin{1}));
                plan.set(varargin{2:end});
            elseif nargin >= 2
                plan.id = emc2d_mex('create', emc2d.internal.whole('n_classes', varargin{1}), ...
                                    emc2d.internal.whole('n_rotations', varargin{2}));
                plan.set(varargin{3:end});
            else
                error('emc2d:argument', 'give n_classes and n_rotations, or the path of a result file');
            end
        end

        function delete(plan)
            % DELETE  Free the plan.
            if plan.id ~= 0
                emc2d_mex('destroy', plan.id);
            end
        end

        function set(plan, varargin)
            % SET  Set options from pairs of a name and a value.
            for pair = emc2d.internal.pairs(varargin)
                [name, value] = pair{:};
                if isinteger(value)
                    value = emc2d.internal.whole(name, value);
                elseif ~ischar(value)
                    value = emc2d.internal.reals(name, value, 1);
                end
                emc2d_mex('set', plan.id, name, value);
            end
        end

        function value = get(plan, name)
            % GET  Read an option or a fact.
            value = emc2d_mex('get', plan.id, emc2d.internal.chars(name));
        end

        function set_detector(plan, x, y, varargin)
            % SET_DETECTOR  Set the pixels' positions, in the unit of the option voxel_size.
            %   'correction' is solid angle times polarisation. 'mask' is 0 (used), 1 (merged into the
            %   classes but not used to orient) or 2 (ignored). Pixels are numbered as x(:) has them.
            given = struct('correction', [], 'mask', []);
            for pair = emc2d.internal.pairs(varargin)
                [name, value] = pair{:};
                if ~isfield(given, name)
                    error('emc2d:argument', 'the names are correction and mask, not %s', name);
                elseif strcmp(name, 'mask') && (islogical(value) || ~all(ismember(value(:), 0:2)))
                    error('emc2d:argument', ['mask must hold the numbers 0 (used), 1 (merged only) ' ...
                                             'or 2 (ignored); for a logical one, give 2 * is_bad']);
                end
                given.(name) = emc2d.internal.reals(name, value, size(x));
            end
            emc2d_mex('set_detector', plan.id, emc2d.internal.reals('x', x), ...
                      emc2d.internal.reals('y', y, size(x)), given.correction, uint8(given.mask));
            plan.detector_size = size(x);
        end

        function set_frames(plan, frames)
            % SET_FRAMES  Replace the frames with photon counts of any real class, and keep the classes.
            plan.give_frames(frames, false);
        end

        function add_frames(plan, frames)
            % ADD_FRAMES  Append frames. The earlier ones keep their values.
            plan.give_frames(frames, true);
        end

        function set_backgrounds(plan, images)
            % SET_BACKGROUNDS  Replace the background images, which are shaped like frames.
            count = int64(0);
            if ~isempty(images)
                count = plan.count_images('images', images);
            end
            emc2d_mex('set_backgrounds', plan.id, count, emc2d.internal.reals('images', images));
        end

        function read_files(plan, photon_files, varargin)
            % READ_FILES  Read frames, and the detector and backgrounds that come with them.
            %   The pairs are the command's input flags, such as 'detector', 'det.h5', 'bin', 2.
            lines = '';
            for pair = emc2d.internal.pairs(varargin)
                [name, value] = pair{:};
                if ~ischar(value)
                    value = regexprep(sprintf('%.17g,', emc2d.internal.reals(name, value)), ',$', '');
                end
                lines = sprintf('%s%s = %s\n', lines, name, value);
            end
            photon_files = emc2d.internal.chars(photon_files);
            if ischar(photon_files)
                photon_files = {photon_files};
            end
            emc2d_mex('read_files', plan.id, photon_files, lines);
        end

        function read_classes(plan, path)
            % READ_CLASSES  Set the classes from a result file, a Dragonfly model or raw float64.
            emc2d_mex('read_classes', plan.id, emc2d.internal.chars(path));
        end

        function save(plan, path)
            % SAVE  Write the result file, which is also a checkpoint.
            emc2d_mex('save', plan.id, emc2d.internal.chars(path));
        end

        function iterate(plan, n_iterations, varargin)
            % ITERATE  Make so many iterations, or one, each over all frames.
            if nargin < 2
                n_iterations = 1;
            end
            plan.repeat('iterate', emc2d.internal.whole('n_iterations', n_iterations), varargin{:});
        end

        function converged = converge(plan, max_iterations, varargin)
            % CONVERGE  Iterate until converged or for max_iterations, and say whether it converged.
            plan.repeat('converge', emc2d.internal.whole('max_iterations', max_iterations), varargin{:});
            converged = plan.get('converged') ~= 0;
        end

        function label(plan)
            % LABEL  Fit the frames to the classes, which stay as they are.
            %   plan.array('label') then has each frame's class, or 0 for a blank one.
            emc2d_mex('label', plan.id);
        end

        function cancel(plan)
            % CANCEL  From a progress function or add_up, end the run with the error emc2d:cancelled.
            plan.is_cancelled = true;
            emc2d_mex('cancel', plan.id);
        end

        function set_sum_callback(plan, rank, n_ranks, add_up)
            % SET_SUM_CALLBACK  Make the plan one rank of several, each with its own frames.
            %   add_up(values) returns the sum of a column over the ranks, the same bits on all of them.
            %   [] in its place makes the plan a lone one again.
            if ~isempty(add_up) && ~isa(add_up, 'function_handle')
                error('emc2d:argument', 'add_up must be a function handle, or []');
            end
            emc2d_mex('set_sum_callback', plan.id, emc2d.internal.whole('rank', rank), ...
                      emc2d.internal.whole('n_ranks', n_ranks), add_up);
        end

        function set_communicator(plan, fortran_handle)
            % SET_COMMUNICATOR  Like SET_SUM_CALLBACK, through the MPI that the library was built with.
            emc2d_mex('set_communicator', plan.id, emc2d.internal.whole('fortran_handle', fortran_handle));
        end

        function images = classes(plan)
            % CLASSES  The class images, (x, y, class).
            images = plan.array('classes');
        end

        function [classes, angles, probabilities] = assignments(plan)
            % ASSIGNMENTS  Each frame's likeliest class, its best angle in radians, and its probability.
            [classes, angles, probabilities] = emc2d_mex('get_assignments', plan.id, int64(plan.get('n_frames')));
            classes = double(classes) + 1;
        end

        function [classes, angles, probabilities] = posterior(plan, n_states, varargin)
            % POSTERIOR  The likeliest pairs of class and angle, (state, frame).
            [first, count] = plan.span(varargin{:});
            n_states = emc2d.internal.whole('n_states', n_states);
            [classes, angles, probabilities] = emc2d_mex('get_posterior', plan.id, first, count, ...
                                                         n_states, n_states * count);
            classes = reshape(double(classes) + 1, n_states, count);
            angles = reshape(angles, n_states, count);
            probabilities = reshape(probabilities, n_states, count);
        end

        function values = log_likelihoods(plan, varargin)
            % LOG_LIKELIHOODS  (rotation, class, frame), without the term log(count!).
            [first, count] = plan.span(varargin{:});
            shape = [plan.get('n_rotations'), plan.get('n_classes'), double(count)];
            values = reshape(emc2d_mex('get_log_likelihoods', plan.id, first, count, int64(prod(shape))), shape);
        end

        function values = counts(plan, frame)
            % COUNTS  The photons at each pixel of a frame, in the detector's size.
            values = plan.fetch_image('get_counts', frame);
        end

        function counts = expected_counts(plan, frame)
            % EXPECTED_COUNTS  What the model expects at each pixel of a frame, in the detector's size.
            counts = plan.fetch_image('get_expected_counts', frame);
        end

        function values = array(plan, name)
            % ARRAY  A copy of an array, such as 'fluence' or 'occupancy'.
            name = emc2d.internal.chars(name);
            shape = plan.array_size(name);
            values = reshape(emc2d_mex('get_array', plan.id, name, int64(prod(shape))), [shape, 1]);
            if numel(shape) == 3
                % C has y as an image's fastest index.
                values = permute(values, [2, 1, 3]);
            elseif any(strcmp(name, {'label', 'class_duplicate_of'}))
                values = values + 1;
            end
        end

        function set_array(plan, name, values)
            % SET_ARRAY  Set an array from values of the size that ARRAY gives.
            name = emc2d.internal.chars(name);
            if strcmp(name, 'backgrounds')
                plan.set_backgrounds(values);
                return
            end
            shape = plan.array_size(name);
            values = emc2d.internal.reals(name, values, shape);
            if numel(shape) == 3
                values = permute(values, [2, 1, 3]);
            end
            emc2d_mex('set_array', plan.id, name, values);
        end
    end

    methods (Access = private)
        function repeat(plan, step, limit, progress)
            % The library refuses a negative limit, and a plan that is not ready.
            emc2d_mex(step, plan.id, min(limit, 0));
            plan.is_cancelled = false;
            % One iteration a call, so that the progress function runs outside the library.
            while limit > 0
                limit = limit - 1;
                before = plan.get('iteration');
                emc2d_mex(step, plan.id, int64(1));
                if plan.get('iteration') == before
                    return
                end
                stop = nargin > 3 && emc2d.internal.says_stop(progress, plan);
                if emc2d_mex('vote', plan.id, int64(stop || plan.is_cancelled))
                    if plan.is_cancelled
                        error('emc2d:cancelled', 'cancelled after iteration %d', before + 1);
                    end
                    return
                end
            end
        end

        function counts = fetch_image(plan, getter, frame)
            first = plan.span(emc2d.internal.whole('frame', frame));
            shape = plan.image_size();
            counts = reshape(emc2d_mex(getter, plan.id, first, int64(prod(shape))), shape);
        end

        function give_frames(plan, frames, append)
            count = plan.count_images('frames', frames);
            if issparse(frames) && isequal(size(frames), [plan.get('n_pixels'), double(count)])
                emc2d_mex('sparse_frames', plan.id, int64(append), double(frames));
                return
            end
            if islogical(frames)
                frames = uint8(full(frames));
            elseif any(strcmp(class(frames), {'int8', 'int16'})) && isreal(frames)
                frames = int32(frames);
            elseif ~any(strcmp(class(frames), {'uint8', 'uint16', 'int32', 'single'})) || ~isreal(frames)
                frames = emc2d.internal.reals('frames', frames);
            end
            emc2d_mex('dense_frames', plan.id, int64(append), count, frames);
        end

        function shape = image_size(plan)
            % The size that set_detector was given, or a column if a file brought the detector.
            shape = plan.detector_size;
            if prod(shape) ~= plan.get('n_pixels')
                shape = [plan.get('n_pixels'), 1];
            end
        end

        function count = count_images(plan, name, values)
            % How many detector images an array holds. Each is a column, or has the detector's size.
            [detector, found] = deal(plan.image_size(), size(values));
            [n_pixels, image] = deal(prod(detector), found(1:end - 1));
            % A flat detector says nothing about the axes of an image.
            is_flat = max(detector) == n_pixels;
            if n_pixels == 0
                % Without a detector, the library has the better message.
                count = int64(0);
            elseif isequal(image, n_pixels) || isequal(image, detector) || (is_flat && prod(image) == n_pixels)
                count = int64(found(end));
            elseif isequal(found, detector) || isequal(found, [1, n_pixels])
                count = int64(1);
            else
                error('emc2d:argument', ['%s has the size %s, but needs one image of the detector''s size ' ...
                                         '%s for each index of its last axis'], name, mat2str(found), mat2str(detector));
            end
        end

        function shape = array_size(plan, name)
            shape = fliplr(double(emc2d_mex('get_shape', plan.id, name))');
        end

        function [first, count] = span(plan, frames)
            % The first frame as C counts it, and the number of frames.
            n_frames = plan.get('n_frames');
            if nargin < 2
                frames = 1:n_frames;
            end
            frames = emc2d.internal.reals('frames', frames);
            if any(diff(frames(:)) ~= 1) || ~all(ismember(frames(:), 1:n_frames))
                error('emc2d:argument', 'frames must be a range with a step of 1, within 1:%d', n_frames);
            end
            first = int64(min([frames(:) - 1; n_frames]));
            count = int64(numel(frames));
        end
    end
end
