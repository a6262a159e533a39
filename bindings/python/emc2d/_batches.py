"""Frames that are not all in memory, a batch at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ._arrays import Shape, SparseFrames, count_images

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
    image = tuple(getattr(frames[0], "shape", ()))[1:]
    return _is_sparse(frames[0]) or (image != () and math.prod(image) == math.prod(detector))


def _slices(dataset: Any, detector: Shape) -> Iterator[object]:  # noqa: ANN401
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


def batches(frames: object, detector: Shape) -> Iterator[object]:
    """At least one, each an array or sparse."""
    if isinstance(frames, np.ndarray) or _is_sparse(frames):
        yield frames
    elif hasattr(frames, "shape") and hasattr(frames, "__getitem__"):
        yield from _slices(frames, detector)
    elif isinstance(frames, Iterable) and _holds_batches(frames, detector):
        is_empty = True
        for part in frames:
            is_empty = False
            yield from batches(part, detector)
        if is_empty:
            yield SparseFrames([0], [], [])
    else:
        yield frames
