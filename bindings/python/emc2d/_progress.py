"""What a run does after each iteration, for each kind of `progress`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ._library import ArgumentError


@runtime_checkable
class Bar(Protocol):
    """What is used of tqdm's."""

    def update(self, n: int, /) -> object: ...


@contextlib.contextmanager
def watcher(progress: object, total: int | None) -> Iterator[Callable[[Any], bool]]:
    """A function that is given the plan, and says whether to stop."""
    with contextlib.ExitStack() as own:
        if progress is True:
            from tqdm.auto import tqdm

            progress = own.enter_context(tqdm(total=total, desc="emc2d"))
        if not (callable(progress) or isinstance(progress, Bar) or not progress):
            raise ArgumentError(f"progress is {progress!r}, but must be True, a bar or a function")

        def wants_stop(plan: object) -> bool:
            if callable(progress):
                # Only True itself, since `lambda plan: file.write(...)` returns a number.
                verdict = progress(plan)
                return isinstance(verdict, bool | np.bool_) and bool(verdict)
            if isinstance(progress, Bar):
                progress.update(1)
            return False

        yield wants_stop
