#!/usr/bin/env python3
"""Time whole runs with default options, score them against the truth, and print a Markdown table.

Each workload is a line of flags for `emc2d simulate`. A run is timed from outside, from its start
until its result is written. With --dragonfly, that program gets the same project and threads, and
a row of its own. Needs NumPy, SciPy, h5py and GNU time.
"""

from __future__ import annotations

import argparse
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import h5py

from common import dragonfly_config, execute, new_parser, print_head, print_row, program
from scores import Found, score

# Frames, and the other flags. A run with given numbers moves no centre by default.
PLAIN = "--radius 40 --classes 8 --rotations 90 --photons 300"
FAULTS = "--hot-pixels 10 --flickering-pixels 6 --saturated-pixels 4 --flashes 0.02 --floods 0.005"
BEAMTIME = "--beamtime --centre-error 0"
WORKLOADS = {
    "plain": (4_000, PLAIN),
    "sparse": (40_000, "--radius 48 --classes 8 --rotations 120 --photons 100"),
    "typical": (10_000, "--radius 64 --classes 16 --rotations 180 --photons 2000"),
    "rare": (10_000, "--radius 48 --classes 12 --rotations 120 --photons 600 --rarest 0.03"),
    "background": (
        8_192,
        "--radius 90 --classes 16 --rotations 64 --photons 1500 --background-photons 1000"
        " --pixels-a-voxel 3",
    ),
    "faults": (4_000, f"{PLAIN} {FAULTS}"),
    "blanks": (16_000, f"{PLAIN} --background-photons 150 --blanks 0.75"),
    "bright": (
        12_000,
        f"{BEAMTIME} --radius 64 --classes 40 --rotations 120 --size 7 --photons 5000"
        " --background-photons 100",
    ),
    "faint": (
        20_000,
        f"{BEAMTIME} --radius 40 --classes 16 --rotations 60 --size 5 --photons 300"
        " --background-photons 300",
    ),
}
TITLES = ["Workload", "Frames", "Program", "Seconds", "Peak MB", "Iterations", "Classes"]
TITLES += ["Classes recovered", "Accuracy", "Image error", "F1 of singles", "Blanks told"]
# Dragonfly starts from its own choice of beta, and doubles it every ten iterations.
BETA_SCHEDULE = "2.0 10"


def timed(folder: Path, time: str, *command: str) -> dict[str, str]:
    # A child of this process would count this process's memory as its own.
    execute(folder, time, "--format=%e %M", "--output=time.txt", *command)
    seconds, kibibytes = (folder / "time.txt").read_text().split()
    return {"Seconds": f"{float(seconds):.1f}", "Peak MB": f"{int(kibibytes) * 1024 / 1e6:.0f}"}


def run_emc2d(folder: Path, seed: int, args: argparse.Namespace) -> dict[str, str]:
    given = "photons.emc --detector detector.h5" if args.automatic else "-c config.ini"
    flags = f"{given} -o result.h5 --overwrite --threads {args.threads} --seed {seed}"
    cells = timed(folder, args.time, args.emc2d, "run", *flags.split(), *shlex.split(args.flags))
    with h5py.File(folder / "result.h5") as result:
        labels = result.get("frames/label", result["frames/class"])[()]
        cells |= score(folder, Found(labels, result["classes"][()]))
        return cells | {
            "Program": f"emc2d, seed {seed}",
            "Iterations": str(result["iteration"][()]),
            "Classes": str(len(result["classes"])),
        }


def run_dragonfly(folder: Path, args: argparse.Namespace) -> dict[str, str]:
    config, output = dragonfly_config(folder, beta_schedule=BETA_SCHEDULE)
    count = args.dragonfly_iterations
    cells = timed(
        folder, args.time, args.dragonfly, "-c", str(config), "-t", str(args.threads), str(count)
    )
    with h5py.File(output / f"output_{count:03}.h5") as result:
        labels = result["occupancies"][()].argmax(axis=1)
        cells |= score(folder, Found(labels, result["intens"][()]))
    return cells | {"Program": "Dragonfly", "Iterations": str(count)}


def rows(folder: Path, name: str, args: argparse.Namespace) -> Iterator[dict[str, str]]:
    frames, flags = args.frames or WORKLOADS[name][0], WORKLOADS[name][1].split()
    folder.mkdir(parents=True, exist_ok=True)
    execute(
        folder, args.emc2d, "simulate", ".", "--overwrite", *flags, frames=frames, seed=args.seed
    )
    head = {"Workload": name, "Frames": f"{frames:,}"}
    for seed in range(args.repeats):
        yield head | run_emc2d(folder, seed, args)
    if args.dragonfly:
        yield head | run_dragonfly(folder, args)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--repeats", type=int, default=1, help="runs of emc2d, with seeds from 0")
    parser.add_argument("--flags", default="", help="for emc2d run, as in --flags='--damping 0.5'")
    parser.add_argument("--automatic", action="store_true", help="give only photons and detector")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave projects and results")
    parser.add_argument("--dragonfly", type=program, nargs="?", const="dragonfly.emc")
    parser.add_argument("--dragonfly-iterations", type=int, default=60)
    parser.add_argument("--time", type=program, default="time", help="GNU time")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {min(unknown)}")
    print_head(args, TITLES)
    for name in args.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory(prefix="emc2d-runs-") as scratch:
            for row in rows(Path(args.keep or scratch).absolute() / name, name, args):
                print_row([row.get(title, "") for title in TITLES])


if __name__ == "__main__":
    main()
