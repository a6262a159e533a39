% Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them.
rand('twister', 0);
[x, y] = ndgrid(-15.5:15.5);
kinds = 1 + mod(0:399, 2)';  % odd frames have two lobes, even frames three
phases = (1 + kinds') .* (atan2(y(:), x(:)) + 2 * pi * rand(1, numel(kinds)));
counts = sparse(rand(size(phases)) < 0.1 * (1 + cos(phases)));

plan = emc2d.Plan(2, 36, 'seed', 1);  % classes, rotations
plan.set_detector(x, y);
plan.set_frames(counts);  % (pixel, frame)
plan.converge(100, @(plan) disp(plan.get('log_likelihood')));
labels = plan.assignments();
images = plan.classes();  % (x, y, class)

right = max(sum(labels == kinds), sum(labels ~= kinds));  % the classes come in any order
fprintf('%d of %d frames are in the right class\n', right, numel(kinds));
assert(right >= 0.95 * numel(kinds));
