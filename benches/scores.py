"""How near a result is to the truth of `emc2d simulate`. docs/performance.md defines each score."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from scipy.optimize import linear_sum_assignment

BLANK, SINGLE = 0, 1
# The share of a true class that one found class must hold, and of that class that must be true.
RECOVERED = 0.8
SPOKES = 1440


@dataclass(frozen=True)
class Found:
    """Each frame's class, or -1 if it has none, and the classes' images."""

    labels: NDArray[np.int64]
    images: NDArray[np.float64]


def on_rings(image: NDArray[np.float64]) -> NDArray[np.float64]:
    """Amplitudes by ring and spoke, weighted so that equal areas count alike."""
    centre = len(image) // 2
    radii = np.linspace(0.15, 0.9, centre)[:, None] * (centre - 1)
    angles = np.linspace(0, 2 * np.pi, SPOKES, endpoint=False)
    places = [centre + radii * np.cos(angles), centre + radii * np.sin(angles)]
    return np.asarray(map_coordinates(np.sqrt(image.clip(0)), places, order=1) * np.sqrt(radii))


def image_error(found: NDArray[np.float64], true: NDArray[np.float64]) -> float:
    """The relative distance at the best angle and scale, which is the sine between the two."""
    a, b = on_rings(found), on_rings(true)
    overlaps = np.fft.irfft(np.sum(np.fft.rfft(a) * np.fft.rfft(b).conj(), axis=0))
    cosine = overlaps.max() / max(np.linalg.norm(a) * np.linalg.norm(b), np.finfo(float).tiny)
    return float(np.sqrt(max(0.0, 1 - cosine**2)))


def of_mixture(found: Found, truth: NDArray[np.int64], true: NDArray[np.float64]) -> dict[str, str]:
    # A last row for the frames of no true class, and a last column for those given none.
    table = np.zeros((len(true) + 1, len(found.images) + 1))
    np.add.at(table, (truth, found.labels), 1)
    rows, columns = linear_sum_assignment(table[:-1, :-1], maximize=True)
    right = table[rows, columns]
    larger = np.maximum(table.sum(axis=1)[rows], table.sum(axis=0)[columns])
    n_recovered = np.sum((right >= RECOVERED * larger) & (right > 0))
    scores = {
        "Classes recovered": f"{n_recovered} of {len(true)}",
        "Accuracy": f"{right.sum() / table[:-1].sum():.3f}",
    }
    # An automatic run may choose other voxels, whose rings would not match the true ones.
    if found.images.shape[1:] == true.shape[1:]:
        errors = [image_error(found.images[j], true[i]) for i, j in zip(rows, columns, strict=True)]
        scores["Image error"] = f"{np.median(errors):.3f}"
    return scores


def f1_of_singles(labels: NDArray[np.int64], is_single: NDArray[np.bool_]) -> float:
    """Of the selection that keeps each class in which most frames are single hits."""
    kept = [label for label in np.unique(labels) if is_single[labels == label].mean() > 0.5]
    selected = np.isin(labels, kept) & (labels >= 0)
    return float(2 * np.sum(selected & is_single) / max(1, selected.sum() + is_single.sum()))


def score(folder: Path, found: Found) -> dict[str, str]:
    """Those of the scores that the folder's truth allows, by their titles."""
    with h5py.File(folder / "truth.h5") as file:
        truth = {name: dataset[()] for name, dataset in file.items()}
    if "class" in truth:
        with h5py.File(folder / "true_classes.h5") as file:
            scores = of_mixture(found, truth["class"], file["intens"][()])
    else:
        is_single = (truth["kind"] == SINGLE) & (truth["spoilt"] == 0)
        scores = {"F1 of singles": f"{f1_of_singles(found.labels, is_single):.3f}"}
    if BLANK in truth.get("kind", []):
        scores["Blanks told"] = f"{np.mean(found.labels[truth['kind'] == BLANK] < 0):.3f}"
    return scores
