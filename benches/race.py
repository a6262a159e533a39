#!/usr/bin/env python3
"""Race emc2d against an installed Dragonfly, and print a Markdown table.

Both programs get the same frames from `emc2d simulate`, start from the true classes, and make two
iterations at a fixed beta on the same number of threads. In the `soft` regime most states carry
weight, as early in a run; `sharp` is as late in one. A time is that of the second iteration, by
the program's own clock: Dragonfly's from one run, emc2d's the median of several. Accuracy is the
share of frames in their true class afterwards. Needs NumPy and h5py.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from common import dragonfly_config, execute, new_parser, print_head, print_row, program

BETAS = {"soft": 0.002, "sharp": 1.0}
ITERATIONS = 2


@dataclass(frozen=True)
class Workload:
    """Each field is a flag of `emc2d simulate`."""

    frames: int
    radius: int
    classes: int
    rotations: int
    photons: int
    background_photons: int = 0
    pixels_a_voxel: int = 1


WORKLOADS = {
    "tiny": Workload(1_500, 24, 3, 36, 400),
    "sparse": Workload(40_000, 48, 8, 120, 100),
    "typical": Workload(10_000, 64, 16, 180, 2_000),
    "background": Workload(8_192, 90, 16, 64, 1_500, background_photons=1_000, pixels_a_voxel=3),
    "wide": Workload(5_000, 128, 50, 180, 5_000, pixels_a_voxel=2),
}


@dataclass(frozen=True)
class Lap:
    seconds: float
    accuracy: float


def accuracy(folder: Path, found: NDArray[np.integer]) -> float:
    """The classes need no matching, since both programs start from the true ones."""
    with h5py.File(folder / "truth.h5") as truth:
        return float(np.mean(found == truth["class"][()]))


def run_dragonfly(program: str, folder: Path, beta: float, threads: int) -> Lap:
    config, output = dragonfly_config(folder, beta=beta, start_model_file="true_classes.h5")
    execute(folder, program, "-c", str(config), "-t", str(threads), str(ITERATIONS))
    last_row = (output / "log").read_text().splitlines()[-1].split()
    with h5py.File(output / f"output_{ITERATIONS:03}.h5") as result:
        return Lap(float(last_row[1]), accuracy(folder, result["occupancies"][()].argmax(axis=1)))


def run_emc2d(program: str, folder: Path, load: Workload, **options: object) -> Lap:
    if load.background_photons:
        options["background"] = "background.h5"
    (folder / "result.h5").unlink(missing_ok=True)
    execute(
        folder,
        *(program, "run", "photons.emc", "-o", "result.h5"),
        detector="detector.h5",
        start="true_classes.h5",
        classes=load.classes,
        rotations=load.rotations,
        iterations=ITERATIONS,
        backend="cpu",
        split_merge=0,
        **options,
    )
    with h5py.File(folder / "result.h5") as result:
        return Lap(
            float(result["history/seconds"][-1]), accuracy(folder, result["frames/class"][()])
        )


def race(folder: Path, load: Workload, args: argparse.Namespace) -> Iterator[list[str]]:
    """A row for each regime and engine, against one run of Dragonfly for each regime."""
    execute(folder, args.emc2d, "simulate", str(folder), seed=args.seed, **asdict(load))
    for regime in args.regimes:
        beta = BETAS[regime]
        theirs = run_dragonfly(args.dragonfly, folder, beta, args.threads)
        for engine in args.engines:
            laps = [
                run_emc2d(args.emc2d, folder, load, beta=beta, threads=args.threads, engine=engine)
                for _ in range(args.repeats)
            ]
            seconds = statistics.median(lap.seconds for lap in laps)
            times = [f"{theirs.seconds:.2f}", f"{seconds:.3f}", f"{theirs.seconds / seconds:.1f}"]
            yield [regime, engine, *times, f"{theirs.accuracy:.4f}", f"{laps[0].accuracy:.4f}"]


def parse_arguments() -> argparse.Namespace:
    parser = new_parser(__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--regimes", nargs="+", choices=BETAS, default=list(BETAS))
    parser.add_argument("--engines", nargs="+", default=["auto"], help="auto, direct, harmonic")
    parser.add_argument("--repeats", type=int, default=3, help="runs of emc2d for each row")
    parser.add_argument("--dragonfly", type=program, default="dragonfly.emc")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    titles = ["Workload", "Frames", "Regime", "Engine", "Dragonfly, s", "emc2d, s", "Times faster"]
    titles += ["Dragonfly's accuracy", "emc2d's accuracy"]
    print_head(args, titles)
    for name in args.workloads:
        load = replace(WORKLOADS[name], frames=args.frames or WORKLOADS[name].frames)
        with tempfile.TemporaryDirectory(prefix="emc2d-race-") as folder:
            for row in race(Path(folder), load, args):
                print_row([name, f"{load.frames:,}", *row])


if __name__ == "__main__":
    main()
