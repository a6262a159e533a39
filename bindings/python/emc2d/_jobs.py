"""The command's jobs, from files to files. Each is done by the command, in a process of its own."""

import contextlib
import csv
import io
from collections.abc import Iterable
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from ._command import call, paths_of
from ._library import ArgumentError
from ._plan import FilePath
from ._progress import Bar, watcher
from ._result import Result

Files = FilePath | Iterable[FilePath]
Table = dict[str, NDArray[Any]]


class _Text(str):
    """A prompt and a notebook show it as it is printed."""

    def __repr__(self) -> str:
        return str(self)


def _iterated(
    job: str, files: Files | None, output: FilePath, progress: bool | Bar, flags: dict[str, object]
) -> Result:
    photons = [] if files is None else paths_of(files)
    # To the command, no files mean those of the result, as after a glob that matched nothing.
    if files is not None and not photons:
        raise ArgumentError("the list of photon files is empty")
    if callable(progress):
        raise ArgumentError("a job has no plan to show a function, so progress is True or a bar")
    with watcher(progress, total=None) as update:
        call(job, photons, flags | {"output": output}, lambda: update(None))
    return Result(output)


def run(
    files: Files | None = None, *, output: FilePath, progress: bool | Bar = False, **flags: object
) -> Result:
    """Classifies the frames of photon files. Without `classes` and `rotations` it chooses them.

    The keywords are the flags of `emc2d run`, such as `detector="det.h5"` or `resume=True`.
    `from_=result` goes on from a result: with more files, or with the frames of `keep=[0, 3]`.
    Ctrl-C saves the last whole iteration and raises KeyboardInterrupt.
    """
    return _iterated("run", files, output, progress, flags)


def classify(
    files: Files | None = None,
    *,
    model: FilePath,
    output: FilePath,
    progress: bool | Bar = False,
    **flags: object,
) -> Result:
    """Labels the frames of photon files by the classes of a result, as `emc2d classify` does."""
    return _iterated("classify", files, output, progress, flags | {"model": model})


def inspect(files: Files, **flags: object) -> str:
    """Says what the frames show before any run: faults, centre, hit rate, and the run's choices.

    The keywords are the flags of `emc2d inspect`; `output="frames.html"` writes a page too.
    """
    return _Text(call("inspect", files, flags))


def report(result: FilePath, *, output: FilePath, **flags: object) -> None:
    """Writes the HTML page to choose classes from, as `emc2d report` does."""
    call("report", result, flags | {"output": output})


def compare(first: FilePath, second: FilePath, **flags: object) -> str:
    """Matches the classes of two results and says how far they agree, as `emc2d compare` does."""
    return _Text(call("compare", [first, second], flags))


@overload
def select(result: FilePath, *, output: None = None, **flags: object) -> Table: ...
@overload
def select(result: FilePath, *, output: FilePath, **flags: object) -> None: ...
def select(result: FilePath, *, output: FilePath | None = None, **flags: object) -> Table | None:
    """Gives the table of the chosen frames as an array for each column, or writes `output`.

    The keywords are the flags of `emc2d select`, such as `classes=[0, 3]`,
    `where="model_error<0.2"`, `also=other_result` and `format="dragonfly"`.
    """
    if output is None and flags.get("format") not in (None, "csv"):
        raise ArgumentError(f"the format {flags['format']!r} needs an output")
    text = call("select", result, flags | {"output": output})
    if output is not None:
        return None
    columns = zip(*csv.reader(io.StringIO(text, newline="")), strict=True)
    return {name: _column(name, cells) for name, *cells in columns}


def _column(name: str, cells: list[str]) -> NDArray[Any]:
    # Whole numbers first, since a train's ID may have more digits than a float holds.
    for kind in () if name == "file" else (np.int64, np.uint64, np.float64):
        with contextlib.suppress(ValueError, OverflowError):
            return np.array(cells, kind)
    return np.array(cells, str)
