"""A plan's pointer, and the callbacks that the library makes into Python."""

import contextlib
import ctypes
import inspect
import signal
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

from . import _declarations as declared
from ._library import Error, check, library


def warn(message: str) -> None:
    """It points at the line that called into the package."""
    frame, levels = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, levels = frame.f_back, levels + 1
    warnings.warn(message, RuntimeWarning, stacklevel=levels)


@contextlib.contextmanager
def _signals_held(cancel: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Holds Python's signal handlers back, and gives a function that runs those that are due.

    Otherwise Ctrl-C would raise its exception on the way into a callback, where ctypes drops it.
    Where Ctrl-C is sure to raise, it calls `cancel`. Other handlers may want the run to go on.
    """
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        found = {number: signal.getsignal(number) for number in signal.valid_signals()}
        handlers = {int(number): handler for number, handler in found.items() if callable(handler)}
    due: list[tuple[int, FrameType | None]] = []

    def hold(number: int, frame: FrameType | None) -> None:
        due.append((number, frame))
        if handlers[number] is signal.default_int_handler:
            cancel()

    def run_due() -> None:
        while due:
            number, frame = due.pop(0)
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield run_due
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        run_due()


class _ThisThread(threading.local):
    """Callbacks run on the thread that made the call."""

    def __init__(self) -> None:
        self.after_iteration: Callable[[], bool] = lambda: False
        self.raised: BaseException | None = None


_this_thread = _ThisThread()


def _shielded(body: Callable[..., object]) -> Callable[..., int]:
    """No exception can cross the library, so one waits until the call has returned."""

    def callback(*arguments: object) -> int:
        try:
            return int(body(*arguments) is True)
        except BaseException as exception:
            _this_thread.raised = exception
            return 1

    return callback


_PROGRESS = declared.emc2d_progress_callback(_shielded(lambda *_: _this_thread.after_iteration()))
# Python notices a signal only while it runs code, and any code will do.
_POLL = declared.emc2d_poll_callback(lambda *_: None)


class Handle:
    """It is freed with its last reference. A running call has one, so closing a plan is safe."""

    def __init__(self, make: Callable[..., int], *arguments: object) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        weakref.finalize(self, library.emc2d_plan_destroy, self._as_parameter_)
        check(make(*arguments, self._as_parameter_))
        self._warnings: dict[bytes, None] = {}
        self._sums: list[object] = []
        # It runs no Python code, so no signal handler can fire inside it.
        self._log = declared.emc2d_log_callback(self._warnings.__setitem__)
        self.call(library.emc2d_set_log_callback, self._log, None)
        self.call(library.emc2d_set_progress_callback, _PROGRESS, None)
        self.call(library.emc2d_set_poll_callback, _POLL, None)

    def cancel(self) -> None:
        check(library.emc2d_cancel(self))

    def set_sum_callback(self, rank: int, n_ranks: int, add_up: Callable[..., None] | None) -> None:
        kind = declared.emc2d_sum_callback
        callback = kind(_shielded(add_up)) if add_up else kind()
        # All are kept, since a Ctrl-C could leave it open which of them the library holds.
        self._sums.append(callback)
        self.run(library.emc2d_set_sum_callback, rank, n_ranks, callback, None)

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        try:
            check(function(self, *arguments))
        finally:
            self._warn()

    def _warn(self) -> None:
        for message in list(self._warnings):
            self._warnings.pop(message, None)
            warn(message.decode())

    def run(
        self,
        function: Callable[..., int],
        *arguments: object,
        wants_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Makes a call that may run Python code. `wants_stop` is asked after each iteration."""
        stopped = False

        def after_iteration() -> bool:
            nonlocal stopped
            run_due_handlers()
            self._warn()
            stopped = wants_stop()
            return stopped

        outer, _this_thread.after_iteration = _this_thread.after_iteration, after_iteration
        try:
            with _signals_held(self.cancel) as run_due_handlers:
                self.call(function, *arguments)
        except KeyboardInterrupt as pressed:
            raise pressed from None
        except Error as failure:
            if _this_thread.raised:
                raise _this_thread.raised from None
            if not (stopped and failure.kind == "cancelled"):
                raise
        finally:
            _this_thread.after_iteration, _this_thread.raised = outer, None
