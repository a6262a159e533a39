"""What the benchmarks share: running the two programs, and printing a Markdown table."""

from __future__ import annotations

import argparse
import configparser
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def execute(folder: Path, *command: str, **flags: object) -> str:
    """Runs a command in a folder and gives its output; `a_b=1` becomes `--a-b=1`."""
    words = [*command, *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items())]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def dragonfly_config(folder: Path, **keys: object) -> tuple[Path, Path]:
    """A copy of the folder's config.ini with further keys, and the new folder that it writes to."""
    output = Path(tempfile.mkdtemp(prefix="dragonfly-", dir=folder))
    keys.update(output_folder=f"{output}/", log_file=output / "log")
    config = configparser.ConfigParser(interpolation=None)
    config.read(folder / "config.ini")
    config["emc"].update({name: str(value) for name, value in keys.items()})
    with open(folder / "dragonfly.ini", "w") as file:
        config.write(file)
    return folder / "dragonfly.ini", output


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    return found[1] if found else platform.machine()


def program(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"cannot find the program {name}")
    return str(Path(found).absolute())


def new_parser(description: str | None) -> argparse.ArgumentParser:
    built = Path(__file__).parent.parent / "target/release/emc2d"
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--emc2d", type=program, default=str(built))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--frames", type=int, help="instead of each workload's own number")
    parser.add_argument("--seed", type=int, default=0, help="of the simulation")
    return parser


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(args: argparse.Namespace, titles: list[str]) -> None:
    version = execute(Path.cwd(), args.emc2d, "--version").strip()
    print(f"{version} on {processor()}, {platform.system()}, {args.threads} threads each.\n")
    print_row(titles)
    print_row(["---"] * len(titles))
