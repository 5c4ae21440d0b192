"""Rows that are pixels: score images, a colour composite, and maps of the anomalies."""

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.readers.schema import Coordinate
from bigpca.reporting import canvas
from bigpca.reporting.bins import CellStatistics, Runs
from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ERROR, FIRST_SCORE, T2, ReportData
from bigpca.reporting.maps import Frame, map_dims
from bigpca.reporting.row_figures import ERROR_LABEL, T2_LABEL
from bigpca.reporting.row_kinds.kind import RowKind

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = 3  # red, green and blue
STRETCH = (2, 98)  # the percentiles that are black and white, as is usual in remote sensing
RING = "#00e5ff"  # in no part of the anomalies' colour map


def _stretch(image: np.ndarray) -> tuple[float, float]:
    """The values at which an image is black and white."""
    known = image[np.isfinite(image)]
    if not len(known):
        return 0, 1
    low, high = np.percentile(known, STRETCH).tolist()
    if low == high:  # a flat image, perhaps with a few spots
        low, high = known.min(), known.max()
    return (low, high) if low < high else (low - 1, high + 1)


class Pixels(RowKind):
    key, title = "pixels", "Score images"
    needs = "rows that are pixels, as --sample-dims y --sample-dims x gives"

    def __init__(self, data: ReportData, frame: Frame, axes: list[int]) -> None:
        """`axes` are the places of y and x among the sample axes."""
        self._data, self._frame, self._axes = data, frame, axes
        self._shape = data.result.samples_document["shape"]
        n_cells, n_columns = math.prod(frame.shape), min(data.n_columns, FIRST_SCORE + COLOURS)
        self._statistics = [CellStatistics(n_cells) for _ in range(n_columns)]
        self.nbytes = sum(each.nbytes for each in self._statistics)

    @classmethod
    def recognise(cls, data: ReportData) -> Self | None:
        """Two sample axes that are neither times nor names make an image."""
        samples = data.result.samples_document
        sizes = dict(zip(samples["dims"], samples["shape"], strict=True))
        own = {each.name: each for each in data.coordinates() if each.name == each.dim}
        others = [dim for dim, each in own.items() if each.is_text or each.is_time]
        dims = [dim for dim, size in sizes.items() if size > 1 and dim not in (*others, "time")]
        if len(dims) < 2:
            return None
        # Any reference system is stored with the features.
        coords = {**data.fitted.features.schema.coords, **data.corners()}
        for dim in own.keys() & dims:
            coords[dim] = Coordinate((dim,), data.result.read(own[dim].stored), own[dim].attrs)
        drawn = map_dims(dims, coords)
        frame = Frame.of({dim: sizes[dim] for dim in drawn}, coords)
        return cls(data, frame, [samples["dims"].index(dim) for dim in drawn])

    @property
    def caption(self) -> str:
        caption = f"Each image is stretched between its percentiles {STRETCH[0]} and {STRETCH[1]}."
        if math.prod(self._shape) > math.prod(self._frame.shape):
            caption += (
                " A cell stands for several rows. Here it shows their mean, and in the maps of "
                "the error and T² their largest value."
            )
        return f"{caption} Pixels that have no scores are left blank."

    def _indices(self, rows: np.ndarray) -> list[np.ndarray]:
        """The y and the x index (n,) of the rows at some positions (n,)."""
        shape = self._shape
        return [rows // math.prod(shape[axis + 1 :]) % shape[axis] for axis in self._axes]

    def add(self, start: int, columns: list[np.ndarray]) -> None:
        y, x = self._indices(np.arange(start, start + len(columns[ERROR])))
        y_step, x_step = self._frame.steps
        runs = Runs.of(y // y_step * self._frame.shape[1] + x // x_step)
        for statistics, values in zip(self._statistics, columns, strict=False):
            statistics.add(runs, values)

    def _panels(self, count: int) -> tuple[Chart, list["Axes"]]:
        return canvas.panels(count, min(count, 2), self._frame.panel_height)

    @canvas.styled()
    def scores(self) -> Chart:
        frame, ratios = self._frame, self._data.fitted.model.variance_ratio
        images = [each.mean.reshape(frame.shape) for each in self._statistics[FIRST_SCORE:]]
        norms = [canvas.colors.Normalize(*_stretch(image), clip=True) for image in images]
        has_composite = len(images) == COLOURS
        figure, axes = self._panels(len(images) + 1 if has_composite else len(images))
        if has_composite:
            colours = [norm(np.nan_to_num(i)) for norm, i in zip(norms, images, strict=True)]
            panel = axes.pop(0)
            frame.draw(panel, np.dstack([*colours, ~np.isnan(images[0])]), None, None)
            panel.set_title("components 0, 1 and 2 as red, green and blue")
        for index, panel in enumerate(axes):
            mesh = frame.draw(panel, images[index], "viridis", norms[index])
            frame.colour_bar(panel, mesh, "", extend="both")
            panel.set_title(canvas.component_title(index, ratios))
        return figure

    def _anomalies(self, panel: "Axes", column: int) -> None:
        """Each cell's largest value. Half of them are black, so that the few high ones glow."""
        frame, limit = self._frame, self._data.limits[column]
        image = self._statistics[column].largest.reshape(frame.shape)
        known = image[np.isfinite(image) & (image > 0)]
        low = float(np.median(known)) if len(known) else 1
        high = max(known.max(initial=0), 2 * low)
        norm = canvas.colors.LogNorm(low, high)
        mesh = frame.draw(panel, image.clip(low), "inferno", norm)
        bar = frame.colour_bar(panel, mesh, "")
        canvas.round_log_ticks(bar.ax.yaxis, low, high)
        if limit is None:
            return
        if low <= limit <= high:
            bar.ax.axhline(limit, color=RING, linewidth=2)
            bar.set_label("line: limit")
        # One cell is too small to be noticed, so the worst are drawn again as dots.
        worst = self._data.survey.worst
        shown = np.flatnonzero(worst.statistics[column] > limit)[::-1]  # the worst of all on top
        y, x = self._indices(worst.positions[shown])
        panel.scatter(
            frame.x.positions[x],
            frame.y.positions[y],
            s=55,
            color=mesh.to_rgba(worst.statistics[column, shown].clip(low)),
            edgecolors=RING,
            clip_on=False,
        )

    @canvas.styled()
    def errors(self) -> Chart:
        names = {ERROR: ERROR_LABEL, T2: T2_LABEL}
        if self._data.fitted.model.is_complete:  # then no row has any error
            del names[ERROR]
        figure, axes = self._panels(len(names))
        for panel, (column, name) in zip(axes, names.items(), strict=True):
            self._anomalies(panel, column)
            has_limit = self._data.limits[column] is not None
            panel.set_title(f"{name}; rings mark the worst pixels" if has_limit else name)
        return figure
