"""Rows with a label that has few categories: the scores, coloured by it."""

from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np

from bigpca.readers.anndata.annotations import file_names
from bigpca.readers.text import with_padded_numbers
from bigpca.reporting import canvas
from bigpca.reporting.bins import CELLS, Density
from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ERROR, FIRST_SCORE, ReportData
from bigpca.reporting.row_coordinates import RowCoordinate
from bigpca.reporting.row_kinds.kind import RowKind

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CATEGORIES = 20  # no more colours can be told apart
FEWEST_ROWS = 3  # for each category, on average; or they are the rows' names
LABELS = 3  # the most that are drawn


def _categories(coordinate: RowCoordinate, n_rows: int) -> np.ndarray | None:
    """The values (c,) in ascending order, if they are few, and are text or whole numbers."""
    found: set[str | float] = set()
    for piece in coordinate.pieces():
        values = piece if coordinate.is_text else np.unique(piece[np.isfinite(piece)])
        found.update(values.tolist())
        if len(found) > CATEGORIES:
            return None
    is_measured = not coordinate.is_text and any(float(value) % 1 for value in found)
    if is_measured or "units" in coordinate.attrs or not 2 <= len(found) <= n_rows / FEWEST_ROWS:
        return None
    if coordinate.is_text:
        return np.array(sorted(map(str, found), key=with_padded_numbers), object)
    return np.array(sorted(found), object)


class _Label:
    """The density of each category's rows, on each pair of components."""

    def __init__(self, data: ReportData, coordinate: RowCoordinate, categories: np.ndarray) -> None:
        self.coordinate, self._categories = coordinate, categories
        self._codes = coordinate.batches(self._code)
        # Rows whose label is NaN make one more category.
        self.densities = [data.score_densities() for _ in range(len(categories) + 1)]

    def _code(self, values: np.ndarray) -> np.ndarray:
        codes = np.full(len(values), len(self._categories))
        for code, category in enumerate(self._categories):
            codes[values == category] = code
        return codes

    def add(self, columns: list[np.ndarray]) -> None:
        codes = np.where(np.isnan(columns[ERROR]), -1, next(self._codes))
        for code in np.unique(codes[codes >= 0]).tolist():
            rows = np.flatnonzero(codes == code)
            chosen = [column[rows] for column in columns]
            for density in self.densities[code]:
                density.add(chosen)

    def names(self) -> list[str]:
        if files := file_names(self.coordinate.attrs):
            names = [files[number] for number in self._categories]
        else:
            names = [f"{c:.0f}" if isinstance(c, float) else str(c) for c in self._categories]
        return [name or "no label" for name in (*names, "")]


def _colours(count: int) -> np.ndarray:
    """RGBA (count + 1, 4): strong colours first, then pale ones, and black for no label."""
    paired = canvas.matplotlib.colormaps["tab20"](np.arange(CATEGORIES))
    return np.vstack([np.vstack([paired[::2], paired[1::2]])[:count], (0, 0, 0, 1)])


def _draw(axes: "Axes", densities: list[Density], colours: np.ndarray, titles: list[str]) -> None:
    """One density for each category, on one or two components."""
    counts = np.array([density.counts for density in densities], float)
    cell_axes = tuple(range(1, counts.ndim))
    shares = counts / counts.sum(axis=cell_axes, keepdims=True).clip(1)
    grid = densities[0].axes
    canvas.set_axis(axes, "x", grid[0], titles[0])
    if len(grid) == 1:
        edges = grid[0].at(np.linspace(0, 1, CELLS // 4 + 1))
        for share, colour in zip(shares, colours, strict=True):
            if share.any():
                axes.stairs(share.reshape(-1, 4).sum(axis=1), edges, color=colour, linewidth=1.4)
        axes.set_ylabel("share of the category's rows")
        canvas.percent_ticks(axes.yaxis)
        return
    canvas.set_axis(axes, "y", grid[1], titles[1])
    # By share and not by count, or the largest category would hide those that it mixes with.
    cells = np.argwhere(shares.any(axis=0))
    across, up = np.random.default_rng(0).permutation(cells).T  # so that no side lies on top
    axes.scatter(
        grid[0].centres[across],
        grid[1].centres[up],
        s=canvas.dot_size(len(cells)),
        c=colours[shares.argmax(axis=0)[across, up]],
        linewidths=0,
        rasterized=True,
    )


class Labels(RowKind):
    key, title = "labels", "Scores by label"
    needs = f"a label of the rows with 2 to {CATEGORIES} categories, such as a table's --index"

    def __init__(self, data: ReportData, labels: list[_Label]) -> None:
        self._data, self._labels = data, labels
        grids = [d.counts for label in labels for each in label.densities for d in each]
        self.nbytes = sum(grid.nbytes for grid in grids)
        self.nbytes += sum(label.coordinate.held_bytes for label in labels)
        self.read_bytes = max(label.coordinate.read_bytes for label in labels)

    @classmethod
    def recognise(cls, data: ReportData) -> Self | None:
        # An axis of an image counts its pixels, however few.
        is_flat = len(data.result.samples_document["dims"]) == 1
        found = (
            _Label(data, coordinate, categories)
            for coordinate in data.coordinates()
            if (is_flat or coordinate.is_text)
            and (categories := _categories(coordinate, data.result.n_rows)) is not None
        )
        labels = list(islice(found, LABELS))
        return cls(data, labels) if labels else None

    @property
    def caption(self) -> str:
        if self._data.fitted.model.n_components == 1:
            return "How each category's rows spread along the component."
        return "Where categories meet, a dot goes to the one with the largest share of its rows."

    def add(self, start: int, columns: list[np.ndarray]) -> None:
        for label in self._labels:
            label.add(columns)

    @canvas.styled()
    def scores(self) -> Chart:
        ratios, columns = self._data.fitted.model.variance_ratio, len(self._labels[0].densities[0])
        figure, axes = canvas.panels(len(self._labels) * columns, columns, height=4.4)
        figure.set_figwidth(canvas.WIDTH if columns > 1 else 0.7 * canvas.WIDTH)
        free_panels = iter(axes)
        for label in self._labels:
            colours = _colours(len(label.densities) - 1)
            for densities in zip(*label.densities, strict=True):
                panel = next(free_panels)
                titles = [
                    canvas.component_title(i - FIRST_SCORE, ratios) for i in densities[0].columns
                ]
                _draw(panel, list(densities), colours, titles)
            entries = [
                (f"{canvas.plain(name)} ({count:,})", colour)
                for name, colour, each in zip(label.names(), colours, label.densities, strict=True)
                if (count := each[0].counts.sum())
            ]
            canvas.colour_key(panel, canvas.plain(label.coordinate.name), entries)
        return figure
