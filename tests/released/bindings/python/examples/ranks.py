"""Each rank makes its own frames, and all sort them together: mpirun -n 3 python ranks.py"""

import sys

import numpy as np
from mpi4py import MPI

import emc2d

world = MPI.COMM_WORLD
random = np.random.default_rng(world.rank)
x, y = np.mgrid[-15.5:16, -15.5:16]
kinds = np.array_split(np.arange(400) % 2, world.size)[world.rank]  # two lobes or three
turned = np.arctan2(y, x) + random.uniform(0, 2 * np.pi, (kinds.size, 1, 1))
own_counts = random.poisson(0.1 * (1 + np.cos((2 + kinds[:, None, None]) * turned)))

with emc2d.Plan(n_classes=2, n_rotations=36) as plan:
    plan.set_communicator(MPI.COMM_WORLD)
    plan.set_detector(x, y)
    plan.set_frames(own_counts)
    plan.converge(100)
    agree = world.allreduce(int(np.sum(plan.assignments().classes == kinds)))

right = max(agree, 400 - agree)  # the classes come in any order
if world.rank == 0:
    print(f"{right} of 400 frames are in the right class")
sys.exit(int(right < 380))
