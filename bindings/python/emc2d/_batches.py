"""Frames that are not all in memory, a batch at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ._arrays import Shape, SparseFrames, count_images
from ._handle import warn

# The pixels that are read from a dataset at once, unless one of its chunks has more frames.
_BATCH_PIXELS = 1 << 22


def _is_sparse(frames: object) -> bool:
    return isinstance(frames, SparseFrames) or hasattr(frames, "tocsr")


def _holds_batches(frames: object, detector: Shape) -> bool:
    if not isinstance(frames, Sequence):
        return isinstance(frames, Iterable) and not hasattr(frames, "__array__")
    # A list may also spell out one array.
    if not frames:
        return False
    shape = tuple(getattr(frames[0], "shape", ()))
    is_stack = len(shape) > 1 and math.prod(shape[1:]) == math.prod(detector)
    return _is_sparse(frames[0]) or is_stack or _has_trains(shape, detector)


def _has_trains(shape: Shape, detector: Shape) -> bool:
    """Whether two axes or more count the images, as those of trains and pulses do."""
    n_pixels = math.prod(detector)
    if n_pixels in (0, math.prod(shape), math.prod(shape[1:])):
        return False
    images = (shape[first:] for first in range(2, len(shape)))
    return any(
        math.prod(image) == n_pixels and (image == detector or 1 in (len(image), len(detector)))
        for image in images
    )


def _slices(dataset: Any, detector: Shape) -> Iterator[object]:  # noqa: ANN401
    if _has_trains(tuple(dataset.shape), detector):
        yield from _each((dataset[train] for train in range(dataset.shape[0])), detector)
        return
    n_frames = count_images("frames", tuple(dataset.shape), detector)
    if n_frames <= 1:
        yield dataset
        return
    # HDF5 decompresses a chunk whole, however little of it is asked for.
    chunks = getattr(dataset, "chunks", None)
    chunk = chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1
    step = chunk * max(1, _BATCH_PIXELS // (chunk * math.prod(detector)))
    for first in range(0, n_frames, step):
        yield dataset[first : first + step]


def _each(parts: Iterable[object], detector: Shape) -> Iterator[object]:
    is_empty = True
    for part in parts:
        is_empty = False
        yield from batches(part, detector)
    if is_empty:
        warn("frames gave no batch, and so no frame; a generator can be read only once")
        yield SparseFrames([0], [], [])


def batches(frames: object, detector: Shape) -> Iterator[object]:
    """At least one, each an array or sparse."""
    is_whole = isinstance(frames, np.ndarray) and not _has_trains(frames.shape, detector)
    if is_whole or _is_sparse(frames):
        yield frames
    elif hasattr(frames, "shape") and hasattr(frames, "__getitem__"):
        yield from _slices(frames, detector)
    elif isinstance(frames, Iterable) and _holds_batches(frames, detector):
        yield from _each(frames, detector)
    else:
        yield frames
