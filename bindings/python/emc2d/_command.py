"""The `emc2d` command as a child process. src/cli/caller.rs is the other end."""

import importlib.metadata
import logging
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ._functions import describe
from ._handle import warn
from ._library import _KINDS, ArgumentError, Error, c_text, error, library
from ._plan import FilePath

# The flags that come once for each of their values. The others take a list with commas.
_REPEATED = "where", "column", "photons"
# The flags that take no value.
_SWITCHES = "overwrite", "resume", "quiet"
_log = logging.getLogger("emc2d")


def _folders() -> Iterator[Path]:
    """Where cargo, a prefix and pip put the command that was built with the library."""
    beside = Path(library._name).absolute().parent
    yield from (beside, beside.parent / "bin")
    for package in importlib.metadata.distributions(name="emc2d", path=[str(beside.parent)]):
        yield from (
            Path(file.locate()).parent for file in package.files or () if file.stem == "emc2d"
        )


def _program() -> str:
    for folder in _folders():
        if found := shutil.which(str(folder / "emc2d")):
            return found
    raise error("unsupported", f"the emc2d command was not installed with {library._name}")


def _word(name: str, value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(c_text(value))
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return str(value)
    raise ArgumentError(f"{name} takes numbers, text or paths, not {type(value).__name__}")


def _values(value: object) -> list[object]:
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.ndim < 2 else [value]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return [value]


def paths_of(files: object) -> list[str]:
    return [_word("a list of files", path) for path in _values(files)]


def _flags(keywords: Mapping[str, object]) -> Iterator[str]:
    options = {row["name"] for row in describe("options")}
    for name, value in keywords.items():
        flag = "--" + name.removesuffix("_").replace("_", "-")
        if name in _SWITCHES and isinstance(value, bool | np.bool_):
            yield from [flag] if value else []
        elif name in options and isinstance(value, bool | np.bool_):
            yield f"{flag}={int(value)}"
        elif value is not None:
            words = [_word(name, each) for each in _values(value)]
            yield from (
                f"{flag}={word}" for word in (words if name in _REPEATED else [",".join(words)])
            )


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Lets a run save its last whole iteration, unless Ctrl-C comes again."""
    try:
        child.terminate()
        child.communicate()
    finally:
        child.kill()
        child.wait()


def _listen(child: subprocess.Popen[bytes], after_iteration: Callable[[], object]) -> Error | None:
    """Passes on what the child says, and gives its failure.

    Its exit status cannot tell, since a host that ignores SIGCHLD always gets 0.
    """
    is_done, failure, other_lines = False, None, []
    for line in child.stderr or ():
        text = line.decode(errors="replace").removesuffix("\n").replace("\0", "\n")
        match text.split(" ", 2):
            case ["emc2d", "note", note]:
                _log.info("%s", note)
            case ["emc2d", "warning", warning]:
                warn(warning)
            case ["emc2d", "iteration", _]:
                after_iteration()
            case ["emc2d", "error", coded]:
                code, message = coded.split(" ", 1)
                failure = error(_KINDS[int(code)], message)
            case ["emc2d", "done", _]:
                is_done = True
            case _ if text:
                other_lines.append(text)
    if is_done or failure:
        return failure
    status = child.wait()
    how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
    kind = "cancelled" if -status in (signal.SIGINT, signal.SIGTERM) else "internal"
    return error(kind, "\n".join([f"the emc2d command {how}", *other_lines]))


def call(
    job: str,
    files: FilePath | Iterable[FilePath],
    keywords: Mapping[str, object],
    after_iteration: Callable[[], object] = lambda: None,
) -> str:
    """Runs `emc2d JOB FLAGS FILES`, and gives its standard output."""
    line = [_program(), job, *_flags(keywords), "--", *paths_of(files)]
    pipe, environment = subprocess.PIPE, os.environ | {"EMC2D_CALLER": "python"}
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(line, stdin=pipe, stdout=output, stderr=pipe, env=environment) as child,
    ):
        try:
            failure = _listen(child, after_iteration)
        except BaseException:
            _stop(child)
            raise
        if failure:
            raise failure
        output.seek(0)
        return output.read().decode(errors="replace")
