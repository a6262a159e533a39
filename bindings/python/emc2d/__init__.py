"""Sorts sparse X-ray photon frames into classes by 2D EMC.

From files, the command's jobs are functions, and its flags their keywords:

    result = emc2d.run(["run1.cxi", "run2.cxi"], output="result.h5")
    table = emc2d.select(result, classes=[0, 3])

From arrays, make a `Plan`, give it a detector and frames, iterate, and fetch:

    with emc2d.Plan(n_classes, n_rotations, seed=1) as plan:
        plan.set_detector(x, y)
        plan.set_frames(counts)
        plan.converge(200)
        labels = plan.assignments().classes

Indices count from 0, the frame is the first axis, and class images are `[class, x, y]`.
`describe("options")` lists the keyword options.
"""

from ._arrays import SparseFrames
from ._functions import compute_correction, describe
from ._jobs import classify, compare, inspect, report, run, select
from ._library import ArgumentError, Error, FileError, library
from ._plan import Plan, States
from ._result import Result

__all__ = [
    "ArgumentError",
    "Error",
    "FileError",
    "Plan",
    "Result",
    "SparseFrames",
    "States",
    "classify",
    "compare",
    "compute_correction",
    "describe",
    "inspect",
    "report",
    "run",
    "select",
]
__version__: str = library.emc2d_version().decode()
