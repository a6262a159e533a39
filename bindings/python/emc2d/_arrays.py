"""Any array as the contiguous one that C takes, with nothing lost or misread on the way."""

import ctypes
import math
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _declarations as declared
from ._library import ArgumentError

Shape = tuple[int, ...]
Reals = NDArray[np.float64]

_COUNT_TYPES: dict[DTypeLike, int] = {
    np.uint8: declared.EMC2D_U8,
    np.uint16: declared.EMC2D_U16,
    np.int32: declared.EMC2D_I32,
    np.float32: declared.EMC2D_F32,
    np.float64: declared.EMC2D_F64,
}


class SparseFrames(NamedTuple):
    """Frame `d` owns `pixels[offsets[d]:offsets[d + 1]]` and those `counts`, in any order."""

    offsets: ArrayLike
    pixels: ArrayLike
    counts: ArrayLike


class SparseMatrix(Protocol):
    """Any of SciPy's sparse arrays and matrices."""

    def tocsr(self) -> Any: ...  # noqa: ANN401


Batch = ArrayLike | SparseFrames | SparseMatrix
Frames = Batch | Iterable[Batch]


def int64(name: str, value: SupportsIndex) -> int:
    """ctypes would wrap a larger integer round without a word."""
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ArgumentError(f"{name} is {number}, which does not fit in 64 bits")
    return number


def pointer(array: NDArray[Any] | None) -> object:
    """It keeps the array alive."""
    if array is None:
        return None
    return array.ctypes.data_as(ctypes.POINTER(np.ctypeslib.as_ctypes_type(array.dtype)))


def _numbers(name: str, values: object) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise ArgumentError(f"{name} has masked values; fill them, or use the detector's mask")
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise ArgumentError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _packed(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    return np.require(array, dtype, ["C", "A"])


def reals(name: str, values: object, shape: Shape | None = None) -> Reals:
    array = _packed(_numbers(name, values), np.float64)
    if shape is not None:
        check_shape(name, array.shape, shape)
    return array


def integers(name: str, values: object, dtype: type[np.integer[Any]]) -> NDArray[Any]:
    array = _numbers(name, values)
    with np.errstate(invalid="ignore"):
        narrowed = _packed(array, dtype)
    if not np.can_cast(array.dtype, dtype) and (changed := np.flatnonzero(narrowed != array)).size:
        raise ArgumentError(
            f"{name}: element {changed[0]} is {array.flat[changed[0]]}, "
            f"which is no {narrowed.dtype}"
        )
    return narrowed


def mask_values(mask: object, shape: Shape) -> NDArray[Any]:
    if _numbers("mask", mask).dtype == bool:
        raise ArgumentError(
            "mask holds booleans, but must hold 0 (used), 1 (merged only) or 2 (ignored): "
            "give 2 * is_bad"
        )
    values = integers("mask", mask, np.uint8)
    check_shape("mask", values.shape, shape)
    return values


def check_shape(name: str, found: Shape, needed: Shape) -> None:
    if found != needed:
        raise ArgumentError(f"{name} has the shape {found}, but needs {needed}")


def count_images(name: str, found: Shape, detector: Shape) -> int:
    """How many detector images an array holds. Each is flat, or has the detector's shape."""
    flat = (math.prod(detector),)
    if found[1:] in (flat, detector):
        return found[0]
    if found in (flat, detector):
        return 1
    # A flat detector says nothing about the axes of an image.
    if detector == flat and len(found) > 2 and (math.prod(found[1:]),) == flat:
        return found[0]
    # Without a detector, the library has the better message.
    if flat == (0,):
        return 0
    raise ArgumentError(
        f"{name} has the shape {found}, but needs one image of the detector's shape {detector} "
        "for each index of its first axis"
    )


def dense_arguments(frames: object, detector: Shape) -> tuple[object, ...]:
    array = _numbers("frames", frames)
    n_frames = count_images("frames", array.shape, detector)
    # Wider integers go as float64, which holds every count that the library accepts.
    dtype = next((kind for kind in _COUNT_TYPES if np.can_cast(array.dtype, kind)), np.float64)
    counts = _packed(array, dtype)
    return n_frames, _COUNT_TYPES[dtype], pointer(counts), counts.size


def sparse_arguments(frames: object, detector: Shape) -> tuple[object, ...] | None:
    """None for frames that are dense."""
    if hasattr(frames, "tocsr"):
        rows = frames.tocsr()
        if detector != (0,):
            check_shape("each row of frames", rows.shape[-1:], (math.prod(detector),))
        frames = SparseFrames(rows.indptr, rows.indices, rows.data)
    if not isinstance(frames, SparseFrames):
        return None
    offsets = integers("offsets", frames.offsets, np.int64)
    pixels = integers("pixels", frames.pixels, np.int32)
    counts = integers("counts", frames.counts, np.int32)
    check_shape("offsets", offsets.shape, (max(offsets.size, 1),))
    check_shape("pixels", pixels.shape, (pixels.size,))
    check_shape("counts", counts.shape, pixels.shape)
    return offsets.size - 1, pixels.size, pointer(offsets), pointer(pixels), pointer(counts)
