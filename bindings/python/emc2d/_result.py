"""A result file."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ._arrays import Reals
from ._command import call
from ._plan import FilePath, Option, Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """What a run found. It opens without the frames, and a notebook shows it as a gallery.

    It serves wherever the path of its file does. Its arrays are those that the file had when it
    was opened; the jobs and the gallery read the file again.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).absolute()
        self._plan = Plan.load(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[type[Result], tuple[Path]]:
        return type(self), (self.path,)

    def __repr__(self) -> str:
        sizes = f"{self.get('n_frames')} frames, {self.get('n_classes')} classes"
        return f"<emc2d.Result {self.path}: {sizes}>"

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            gallery = Path(folder, "classes.html")
            call("export", self.path, {"output": gallery})
            return gallery.read_text("utf-8")

    def classes(self) -> Reals:
        """The class images, `[class, x, y]`."""
        return self._plan.classes()

    def labels(self) -> NDArray[np.int32]:
        """Each frame's class, or -1 for one that is blank, spoilt or takes no part."""
        return self.array("label").astype(np.int32)

    def array(self, name: str) -> Reals:
        """An array, such as "model_error" or "class_size_nm"; see `describe("arrays")`."""
        return self._plan.array(name)

    def get(self, name: str) -> Option:
        """An option or a fact, such as "choices"; see `describe("facts")`."""
        return self._plan.get(name)

    def plot(self, columns: int = 6) -> Figure:
        """The classes as a figure, on one logarithmic scale. Only this needs matplotlib."""
        from matplotlib import colors, pyplot

        images = np.ma.masked_where(self.array("coverage") <= 0, self.classes())
        lit = images.compressed()[images.compressed() > 0]
        low, high = np.quantile(lit, [0.03, 0.999]) if lit.size else (0.1, 1)
        low = np.clip(low, 1e-5 * high, 0.1 * high)
        scale, rows = colors.LogNorm(low, high), -(-len(images) // columns)
        palette = pyplot.get_cmap("magma").with_extremes(bad="0.3")
        figure = pyplot.figure(figsize=(2 * columns, 2.1 * rows), layout="constrained")
        for number, count in enumerate(self.array("class_counts")):
            axes = figure.add_subplot(rows, columns, number + 1, xticks=[], yticks=[])
            image = np.ma.maximum(images[number].T, low)
            drawn = axes.imshow(image, palette, scale, origin="lower")
            axes.set_title(f"{number}: {count:,.0f} frames", fontsize="medium")
        figure.colorbar(drawn, ax=figure.axes, label="photons a pixel", aspect=12 * rows)
        return figure
