"""Makes noisy frames of two kinds of particle at random angles, and has emc2d sort them."""

import sys

import numpy as np

import emc2d

random = np.random.default_rng(0)
x, y = np.mgrid[-15.5:16, -15.5:16]
kinds = np.arange(400) % 2  # even frames have two lobes, odd frames three
angles = random.uniform(0, 2 * np.pi, kinds.size)
phases = (2 + kinds[:, None, None]) * (np.arctan2(y, x) + angles[:, None, None])
counts = random.poisson(0.1 * (1 + np.cos(phases)))

with emc2d.Plan(n_classes=2, n_rotations=36, seed=1) as plan:
    plan.set_detector(x, y)
    plan.set_frames(counts)  # [frame, *x.shape]
    plan.converge(progress=True)
    labels = plan.assignments().classes
    images = plan.classes()  # [class, x, y]

right = max(np.sum(labels == kinds), np.sum(labels != kinds))  # the classes come in any order
print(f"{right} of {kinds.size} frames are in the right class")
sys.exit(int(right < 0.95 * kinds.size))
