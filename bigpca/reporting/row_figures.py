"""Figures about the rows: their scores, errors and T²."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bigpca.reporting import canvas
from bigpca.reporting.bins import CELLS, Density
from bigpca.reporting.canvas import BLUE, PALE, RED, Chart
from bigpca.reporting.data import ERROR, FIRST_SCORE, T2, ReportData, RowSummary
from bigpca.reporting.worst import BadRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ERROR_LABEL, T2_LABEL = "reconstruction error", "T²"
DRAWN_ROWS = 3
CROWDED = 8  # rows in one cell, from which on the dots' colours give their counts
EMPTY_CELL = 0.5  # the count that stands for 0 on a logarithmic axis


class Densities(RowSummary):
    """Of all the rows that have scores."""

    def __init__(self, data: ReportData) -> None:
        self.data = data
        self.of_errors, self.of_scores = data.density(T2, ERROR), data.score_densities()

    @classmethod
    def filled(cls, data: ReportData) -> Self:
        densities = cls(data)
        data.summarise(densities)
        return densities

    def add(self, start: int, columns: list[np.ndarray]) -> None:
        skipped = np.isnan(columns[ERROR])
        kept = [column[~skipped] for column in columns] if skipped.any() else columns
        for density in (self.of_errors, *self.of_scores):
            density.add(kept)


class Course(NamedTuple):
    """The error or T² at some places (m,) along an axis."""

    places: np.ndarray
    mean: np.ndarray
    largest: np.ndarray | None  # None if each place has one row


def _limit_line(axes: "Axes", limit: float | None, vertical: bool = False) -> None:
    if limit is not None:
        draw = axes.axvline if vertical else axes.axhline
        draw(limit, color=RED, linewidth=1, linestyle="--", label="limit")


def _density(figure: Chart, axes: "Axes", density: Density, labels: list[str]) -> None:
    """Cells are drawn as dots, the rarest darkest, so that a cell with one row stands out."""
    across, up = np.nonzero(density.counts)
    counts = density.counts[across, up]
    order = np.argsort(counts, kind="stable")
    x, y = density.axes
    is_crowded = counts.max(initial=0) >= CROWDED
    canvas.set_axis(axes, "x", x, labels[0])
    canvas.set_axis(axes, "y", y, labels[1])
    dots = axes.scatter(
        x.centres[across[order]],
        y.centres[up[order]],
        s=canvas.dot_size(len(counts)),
        c=counts[order],
        cmap="viridis" if is_crowded else canvas.colors.ListedColormap([BLUE]),
        norm=canvas.colors.LogNorm(1, counts.max(initial=CROWDED)),
        linewidths=0,
        rasterized=True,
    )
    if is_crowded:
        colorbar = figure.colorbar(dots, label="rows", aspect=30, pad=0.02)
        canvas.round_log_ticks(colorbar.ax.yaxis, 1, float(counts.max()))


def _histogram(axes: "Axes", density: Density, label: str) -> None:
    """The counts of a density over one column."""
    [axis] = density.axes
    canvas.set_axis(axes, "x", axis, label)
    edges = axis.at(np.linspace(0, 1, CELLS + 1))
    axes.stairs(density.counts.clip(EMPTY_CELL), edges, baseline=EMPTY_CELL, fill=True, color=BLUE)
    axes.set(
        yscale="log", ylim=(EMPTY_CELL, 1.5 * density.counts.max(initial=CROWDED)), ylabel="rows"
    )
    canvas.log_ticks(axes.yaxis)


def _square_panels(count: int) -> tuple[Chart, list["Axes"]]:
    figure, axes = canvas.panels(count, columns=count, height=4.2)
    figure.set_figwidth(canvas.WIDTH if count > 1 else 0.6 * canvas.WIDTH)
    return figure, axes


@canvas.styled()
def scores(summary: Densities) -> Chart:
    """The density of the rows on the first components, two to a panel."""
    densities, ratios = summary.of_scores, summary.data.fitted.model.variance_ratio
    figure, axes = _square_panels(len(densities))
    for panel, density in zip(axes, densities, strict=True):
        labels = [canvas.component_title(i - FIRST_SCORE, ratios) for i in density.columns]
        if len(labels) == 1:
            _histogram(panel, density, labels[0])
        else:
            _density(figure, panel, density, labels)
    return figure


@canvas.styled()
def error_against_t2(summary: Densities) -> Chart:
    """The density of the rows over T² and the reconstruction error, with the limits."""
    figure, [axes] = _square_panels(1)
    _density(figure, axes, summary.of_errors, [T2_LABEL, ERROR_LABEL])
    _limit_line(axes, summary.data.limits[ERROR])
    _limit_line(axes, summary.data.limits[T2], vertical=True)
    return figure


def _row_axis(data: ReportData) -> tuple[int, str]:
    """The first row's number and the axis' name. An update's rows need not be consecutive."""
    last = data.result.n_rows - 1
    if last < 0:
        return 0, "row"
    first = data.row_number(0)
    if data.row_number(last) - first == last:
        return first, "row"
    return 0, "position among the scored rows"


def control_chart(
    data: ReportData, courses: list[Course], worst_places: np.ndarray, among: str
) -> Chart:
    """The error above T², with their limits and the worst rows. `among` says which rows merge."""
    worst_values = data.survey.worst.statistics
    figure, axes = canvas.panels(2, columns=1, height=2.3, sharex=True)
    for i, name in enumerate((ERROR_LABEL, T2_LABEL)):
        panel, (places, mean, largest), limit = axes[i], courses[i], data.limits[i]
        canvas.set_axis(panel, "y", data.survey.axes[i], name)
        if largest is not None:
            canvas.curve(panel, places, largest, PALE, f"largest {among}")
        canvas.curve(panel, places, mean, BLUE, "each row" if largest is None else "their mean")
        if limit is not None:
            past = worst_values[i] > limit
            panel.plot(
                worst_places[past], worst_values[i][past], ".", color=RED, label="the worst rows"
            )
        _limit_line(panel, limit)
        panel.margins(x=0.01)
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    return figure


@canvas.styled()
def error_along_rows(data: ReportData) -> Chart:
    """The reconstruction error and T² in the order of the rows, with their limits."""
    first, label = _row_axis(data)
    courses = []
    for trace in data.survey.traces:
        largest = trace.statistics.largest if trace.length > 1 else None
        courses.append(
            Course(first + trace.starts + trace.length // 2, trace.statistics.mean, largest)
        )
    worst_places = first + data.survey.worst.positions
    figure = control_chart(data, courses, worst_places, f"of every {trace.length:,} rows")
    figure.axes[-1].set_xlabel(label)
    canvas.whole_number_ticks(figure.axes[-1].xaxis)
    return figure


@canvas.styled()
def contributions(rows: list[BadRow]) -> Chart:
    """The features that make the first few of these rows stand out."""
    rows = rows[:DRAWN_ROWS]
    figure, axes = canvas.panels(len(rows), columns=DRAWN_ROWS, height=2.6)
    for panel, row in zip(axes, rows, strict=True):
        shares = np.array([entry["share"] for entry in row.features])
        canvas.bars(panel, [entry["feature"] for entry in row.features], shares)
        share_of = "the error" if row.by_error else "T²"
        panel.set(title=f"row {row.number}", xlabel=f"share of {share_of}")
        panel.locator_params(axis="x", nbins=3)
        canvas.percent_ticks(panel.xaxis)
    return figure
