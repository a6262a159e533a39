"""The plan."""

from __future__ import annotations

import contextlib
import ctypes
import numbers
import os
from collections.abc import Callable, Iterable
from typing import NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from ._arrays import Frames, Reals, Shape, int64, pointer
from ._batches import batches
from ._handle import Handle
from ._library import ArgumentError, Error, c_text, error, fetch_text, library
from ._progress import Bar, watcher

FilePath = str | os.PathLike[str]
Option = int | float | str
Progress = bool | Bar | Callable[["Plan"], object]


class Communicator(Protocol):
    """What is used of mpi4py's."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def Allreduce(self, sendbuf: Reals, recvbuf: Reals) -> None: ...


class States(NamedTuple):
    """Classes, angles in radians, and probabilities. A frame that takes no part has class -1."""

    classes: NDArray[np.int32]
    angles: Reals
    probabilities: Reals


class Plan:
    """One classification: its detector, frames, options and model.

    It sorts frames into `n_classes` classes, trying `n_rotations` angles of each. With 0 for
    either the run is automatic, and the fact `choices` says what it chose. The keywords are
    options, as for `set`. Inputs are copied. The plan is freed by `close`, at the end of a `with`
    block, or when nothing refers to it. Other threads run while it works.
    """

    def __init__(self, n_classes: int = 0, n_rotations: int = 0, **options: Option) -> None:
        sizes = int64("n_classes", n_classes), int64("n_rotations", n_rotations)
        self._start(Handle(library.emc2d_plan_create, *sizes), options)

    @classmethod
    def load(cls, path: FilePath, **options: Option) -> Plan:
        """The plan in a result file. Given the same frames, it goes on with the run."""
        plan = cls.__new__(cls)
        plan._start(Handle(library.emc2d_load, c_text(path)), options)
        return plan

    def _start(self, handle: Handle, options: dict[str, Option]) -> None:
        self._handle: Handle | None = handle
        self._detector_shape: Shape = (0,)
        self.set(**options)

    def close(self) -> None:
        """Frees the plan now. Closing it again does nothing."""
        self._handle = None

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a plan cannot be copied or pickled; use save and Plan.load")

    def __repr__(self) -> str:
        if self._handle is None:
            return "<emc2d.Plan, closed>"
        facts = "n_classes", "n_rotations", "n_frames", "iteration"
        return f"<emc2d.Plan {', '.join(f'{name}={self.get(name)}' for name in facts)}>"

    def _live(self) -> Handle:
        if (handle := self._handle) is None:
            raise error("state", "the plan is closed")
        return handle

    def _call(self, function: Callable[..., int], *arguments: object) -> None:
        self._live().call(function, *arguments)

    def set(self, **options: Option) -> None:
        """Sets options, such as `set(symmetry=2, backend="cpu")`; see `describe("options")`."""
        for name, value in options.items():
            if isinstance(value, str):
                self._call(library.emc2d_set_text, c_text(name), c_text(value))
            elif isinstance(value, numbers.Integral | np.bool_):
                self._call(library.emc2d_set_int, c_text(name), int64(name, int(value)))
            elif isinstance(value, numbers.Real):
                self._call(library.emc2d_set_real, c_text(name), float(value))
            else:
                raise ArgumentError(f"{name} must be a number or text, not {type(value).__name__}")

    def get(self, name: str) -> Option:
        """An option or a fact, in its own type; see `describe("facts")`."""
        with contextlib.suppress(ArgumentError):
            return self._int(name)
        with contextlib.suppress(ArgumentError):
            real = ctypes.c_double()
            self._call(library.emc2d_get_real, c_text(name), real)
            return real.value
        return fetch_text(library.emc2d_get_text, self._live(), c_text(name))

    def _int(self, name: str) -> int:
        value = ctypes.c_int64()
        self._call(library.emc2d_get_int, c_text(name), value)
        return value.value

    def set_detector(
        self,
        x: ArrayLike,
        y: ArrayLike,
        correction: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        """Sets the pixels' positions from the beam axis, in the unit of the option `voxel_size`.

        `correction` is solid angle times polarisation. `mask` is 0 (used), 1 (merged into the
        classes but not used to orient) or 2 (ignored). All four have one shape, with any number
        of axes; pixels are numbered as `x.ravel()` has them.
        """
        x = arrays.reals("x", x)
        given = (
            x,
            arrays.reals("y", y, x.shape),
            None if correction is None else arrays.reals("correction", correction, x.shape),
            None if mask is None else arrays.mask_values(mask, x.shape),
        )
        self._call(library.emc2d_set_detector, x.size, *map(pointer, given))
        self._detector_shape = x.shape

    def _detector(self) -> Shape:
        """The shape that `set_detector` was given, or flat if a file brought the detector."""
        n_pixels = self._int("n_pixels")
        return self._detector_shape if np.prod(self._detector_shape) == n_pixels else (n_pixels,)

    def set_frames(self, frames: Frames) -> None:
        """Replaces the frames, and keeps the classes.

        Give photon counts as an array `[frame, pixel]` or `[frame, *x.shape]` of any real type,
        as a SciPy sparse array `[frame, pixel]`, or as `SparseFrames`. An h5py dataset, or an
        iterable of any of these, is read a batch at a time. If a batch is refused, the plan holds
        those before it.
        """
        self._stream(frames, replaces=True)

    def add_frames(self, frames: Frames) -> None:
        """Like `set_frames`, but appends, and the earlier frames keep their values."""
        self._stream(frames, replaces=False)

    def _stream(self, frames: Frames, replaces: bool) -> None:
        setters = library.emc2d_set_frames_sparse, library.emc2d_set_frames_dense
        adders = library.emc2d_add_frames_sparse, library.emc2d_add_frames_dense
        for place, batch in enumerate(batches(frames, self._detector())):
            try:
                self._give(batch, *(setters if replaces and place == 0 else adders))
            except Error as failure:
                if place == 0:
                    raise
                where = f"in the batch after the plan's {self._int('n_frames')} frames"
                raise error(failure.kind, f"{where}: {failure}") from None

    def _give(self, frames: object, sparse: Callable[..., int], dense: Callable[..., int]) -> None:
        if arguments := arrays.sparse_arguments(frames, self._detector()):
            self._call(sparse, *arguments)
        else:
            self._call(dense, *arrays.dense_arguments(frames, self._detector()))

    def set_backgrounds(self, images: ArrayLike | None) -> None:
        """Replaces the background images, shaped like dense frames. None removes them."""
        values = np.empty(0) if images is None else arrays.reals("images", images)
        count = arrays.count_images("images", values.shape, self._detector()) if values.size else 0
        self._call(library.emc2d_set_backgrounds, count, pointer(values), values.size)

    def read_files(
        self, photon_files: FilePath | Iterable[FilePath] = (), **settings: object
    ) -> None:
        """Reads frames, and the detector and backgrounds that come with them, as the command does.

        The keywords are its input flags, such as `detector="det.h5"` or `beam_centre=(3, -1.5)`.
        """
        files = [photon_files] if isinstance(photon_files, str | os.PathLike) else photon_files
        paths = [c_text(path) for path in files]
        lines = "".join(
            f"{name} = {','.join(map(str, np.ravel(np.array(value, object))))}\n"
            for name, value in settings.items()
            if value is not None
        )
        pointers = (ctypes.c_char_p * len(paths))(*paths)
        self._call(library.emc2d_read_files, len(paths), pointers, c_text(lines))

    def read_classes(self, path: FilePath) -> None:
        """Sets the classes from a result file, a Dragonfly model or raw float64."""
        self._call(library.emc2d_read_classes, c_text(path))

    def save(self, path: FilePath) -> None:
        """Writes the result file, which is also a checkpoint."""
        self._live().run(library.emc2d_save, c_text(path))

    def iterate(self, n_iterations: int = 1, progress: Progress | None = None) -> None:
        """Makes so many iterations, each over all frames.

        `progress=True` shows a bar, and a bar of your own, such as tqdm's, is updated. A function
        `progress(plan)` runs after each iteration, may read and save the plan, and ends the run by
        returning True. Ctrl-C raises KeyboardInterrupt at once, and the plan can go on from its
        last whole iteration.
        """
        limit = int64("n_iterations", n_iterations)
        self._run(library.emc2d_iterate, limit, progress, total=limit)

    def converge(self, max_iterations: int = 1000, progress: Progress | None = None) -> bool:
        """Like `iterate`, but stops once converged, and says whether it is."""
        limit = int64("max_iterations", max_iterations)
        self._run(library.emc2d_converge, limit, progress, total=None)
        return bool(self._int("converged"))

    def label(self) -> None:
        """Fits the frames to the classes, which stay as they are, and ready for the next frames.

        `array("label")` then has each frame's class, or -1 for a blank one.
        """
        self._live().run(library.emc2d_label)

    def cancel(self) -> None:
        """From any thread, ends the running call with an `Error` of the kind "cancelled".

        The plan holds its last whole iteration. When no call is running, this does nothing.
        """
        self._live().cancel()

    def _run(
        self, function: Callable[..., int], limit: int, progress: Progress | None, total: int | None
    ) -> None:
        with watcher(progress, total) as wants_stop:
            self._live().run(function, limit, wants_stop=lambda: wants_stop(self))

    def set_communicator(self, communicator: Communicator | int) -> None:
        """Makes the plan one rank of an mpi4py communicator. Each rank gives only its own frames.

        Every rank must make this call, and from then on each call of `iterate`, `converge` and
        `save`. An integer is a Fortran handle, for a library that was built with the same MPI.
        """
        if isinstance(communicator, int):
            handle = arrays.integers("communicator", communicator, np.int32).item()
            self._call(library.emc2d_set_communicator, handle)
        else:
            self.set_sum_callback(
                communicator.Get_rank(),
                communicator.Get_size(),
                lambda values: communicator.Allreduce(values.copy(), values),
            )

    def set_sum_callback(
        self, rank: int, n_ranks: int, add_up: Callable[[Reals], object] | None
    ) -> None:
        """Like `set_communicator`, over any transport. None makes the plan a lone one again.

        `add_up(values)` must replace each value with its sum over the ranks, the same bits on all.
        """

        def relay(values: ctypes._Pointer[ctypes.c_double], length: int, _: object) -> None:
            # A copy, since a traceback could keep the array for longer than the library does.
            own = np.ctypeslib.as_array(values, (length,)).copy()
            if add_up:
                add_up(own)
            np.ctypeslib.as_array(values, (length,))[:] = own

        place = int64("rank", rank), int64("n_ranks", n_ranks)
        self._live().set_sum_callback(*place, relay if add_up else None)

    def classes(self) -> Reals:
        """The class images, `[class, x, y]`."""
        return self._fetch(self._shape("classes"), library.emc2d_get_classes)

    def assignments(self) -> States:
        """Each frame's likeliest class, that class's best angle, and the class's probability."""
        return self._states((self._int("n_frames"),), library.emc2d_get_assignments)

    def posterior(self, n_states: int, frames: range | None = None) -> States:
        """The likeliest pairs of class and angle, `[frame, state]`, of all frames or a range."""
        first, count = self._span(frames)
        shape = count, max(int64("n_states", n_states), 0)
        return self._states(shape, library.emc2d_get_posterior, first, count, n_states)

    def log_likelihoods(self, frames: range | None = None) -> Reals:
        """`[frame, class, rotation]` for all frames or a range, without the term log(count!)."""
        first, count = self._span(frames)
        shape = count, self._int("n_classes"), self._int("n_rotations")
        return self._fetch(shape, library.emc2d_get_log_likelihoods, first, count)

    def pixel_positions(self) -> tuple[Reals, Reals]:
        """Each pixel's x and y, in the detector's shape."""
        shape = self._detector()
        return self.array("pixel_x").reshape(shape), self.array("pixel_y").reshape(shape)

    def counts(self, frame: int) -> Reals:
        """The photons at each pixel of a frame, in the detector's shape."""
        return self._fetch(self._detector(), library.emc2d_get_counts, int64("frame", frame))

    def expected_counts(self, frame: int) -> Reals:
        """What the model expects at each pixel of a frame, in the detector's shape."""
        index = int64("frame", frame)
        return self._fetch(self._detector(), library.emc2d_get_expected_counts, index)

    def array(self, name: str) -> Reals:
        """A copy of an array, such as "fluence" or "occupancy"; see `describe("arrays")`."""
        return self._fetch(self._shape(name), library.emc2d_get_array, c_text(name))

    def set_array(self, name: str, values: ArrayLike) -> None:
        """Sets an array from values of the shape that `array` gives."""
        if name == "backgrounds":
            return self.set_backgrounds(values)
        values = arrays.reals(name, values, self._shape(name))
        return self._call(library.emc2d_set_array, c_text(name), pointer(values), values.size)

    def _span(self, frames: range | None) -> tuple[int, int]:
        if frames is None:
            return 0, self._int("n_frames")
        if not isinstance(frames, range) or frames.step != 1:
            raise ArgumentError(f"frames is {frames!r}, but must be a range with a step of 1")
        return int64("the first frame", frames.start), len(frames)

    def _shape(self, name: str) -> Shape:
        axes, n_axes = (ctypes.c_int64 * 4)(), ctypes.c_int64()
        self._call(library.emc2d_get_shape, c_text(name), axes, n_axes)
        return tuple(axes[: n_axes.value])

    def _fetch(self, shape: Shape, function: Callable[..., int], *arguments: object) -> Reals:
        out = np.empty(shape)
        self._call(function, *arguments, pointer(out), out.size)
        return out

    def _states(self, shape: Shape, function: Callable[..., int], *arguments: object) -> States:
        classes, angles, shares = np.empty(shape, np.int32), np.empty(shape), np.empty(shape)
        outputs = pointer(classes), pointer(angles), pointer(shares)
        self._call(function, *arguments, *outputs, classes.size)
        return States(classes, angles, shares)
