"""The calls that need no plan."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _declarations as declared
from ._arrays import Reals, pointer, reals
from ._library import ArgumentError, c_text, check, fetch_text, library

_POLARISATIONS = {
    "x": declared.EMC2D_POLARISATION_X,
    "y": declared.EMC2D_POLARISATION_Y,
    "none": declared.EMC2D_POLARISATION_NONE,
}


def describe(table: Literal["options", "facts", "arrays", "devices"]) -> list[dict[str, str]]:
    """The rows of one of the library's tables, such as each option's name, default and help."""
    lines = fetch_text(library.emc2d_list, c_text(table)).splitlines()
    titles, *rows = (line.split("\t") for line in lines)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def compute_correction(
    x: ArrayLike,
    y: ArrayLike,
    z: ArrayLike,
    area: float,
    polarisation: Literal["x", "y", "none"] = "x",
) -> Reals:
    """Each pixel's solid angle times its polarisation factor, for `Plan.set_detector`.

    The sample is at the origin and the beam runs along z, which may be one number for all pixels.
    The positions and a pixel's `area` share one unit of length.
    """
    if polarisation not in _POLARISATIONS:
        raise ArgumentError(f"polarisation is {polarisation!r}, but must be 'x', 'y' or 'none'")
    x = reals("x", x)
    y = reals("y", y, x.shape)
    z = reals("z", np.full(x.shape, z) if np.ndim(z) == 0 else z, x.shape)
    out = np.empty(x.shape)
    check(
        library.emc2d_compute_correction(
            x.size, *map(pointer, (x, y, z)), area, _POLARISATIONS[polarisation], pointer(out)
        )
    )
    return out
