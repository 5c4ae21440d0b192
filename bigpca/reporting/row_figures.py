"""Figures about the rows: their scores, errors and T²."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.reporting import canvas
from bigpca.reporting.bins import CELLS, Density, Trace
from bigpca.reporting.canvas import BLUE, PALE, RED, Chart
from bigpca.reporting.data import FIRST_SCORE, ReportData
from bigpca.reporting.worst import BadRow

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ERROR_LABEL, T2_LABEL = "reconstruction error", "T²"
DRAWN_ROWS = 3
EMPTY_CELL = 0.5  # the count that stands for 0 on a logarithmic axis


def _limit_line(axes: "Axes", limit: float, vertical: bool = False) -> None:
    draw = axes.axvline if vertical else axes.axhline
    draw(limit, color=RED, linewidth=1, linestyle="--", label="limit")


def _density(figure: Chart, axes: "Axes", density: Density, labels: list[str]) -> None:
    """Cells are drawn as dots, the rarest darkest, so that a cell with one row stands out."""
    across, up = np.nonzero(density.counts)
    counts = density.counts[across, up]
    order = np.argsort(counts, kind="stable")
    x, y = density.axes
    canvas.set_axis(axes, "x", x, labels[0])
    canvas.set_axis(axes, "y", y, labels[1])
    dots = axes.scatter(
        x.centres[across[order]],
        y.centres[up[order]],
        s=24 if len(counts) < 500 else 12,
        c=counts[order],
        cmap="viridis",
        norm=canvas.matplotlib.colors.LogNorm(1, counts.max(initial=10)),
        linewidths=0,
        rasterized=True,
    )
    if counts.max(initial=0) > 1:
        colorbar = figure.colorbar(dots, label="rows", aspect=30, pad=0.02)
        canvas.log_ticks(colorbar.ax.yaxis)


def _histogram(axes: "Axes", density: Density, label: str) -> None:
    """The counts of a density over one column."""
    [axis] = density.axes
    canvas.set_axis(axes, "x", axis, label)
    edges = axis.at(np.linspace(0, 1, CELLS + 1))
    axes.stairs(density.counts.clip(EMPTY_CELL), edges, baseline=EMPTY_CELL, fill=True, color=BLUE)
    axes.set(yscale="log", ylim=(EMPTY_CELL, 1.5 * density.counts.max(initial=10)), ylabel="rows")
    canvas.log_ticks(axes.yaxis)


def _square_panels(count: int) -> tuple[Chart, list["Axes"]]:
    figure, axes = canvas.panels(count, columns=count, height=4.2)
    figure.set_figwidth(canvas.WIDTH if count > 1 else 0.6 * canvas.WIDTH)
    return figure, axes


@canvas.styled()
def scores(data: ReportData) -> Chart:
    """The density of the rows on the first components, two to a panel."""
    densities, ratios = data.densities[1:], data.fitted.model.variance_ratio
    figure, axes = _square_panels(len(densities))
    for panel, density in zip(axes, densities, strict=True):
        labels = [canvas.component_title(i - FIRST_SCORE, ratios) for i in density.columns]
        if len(labels) == 1:
            _histogram(panel, density, labels[0])
        else:
            _density(figure, panel, density, labels)
    return figure


@canvas.styled()
def error_against_t2(data: ReportData) -> Chart:
    """The density of the rows over T² and the reconstruction error, with the limits."""
    figure, [axes] = _square_panels(1)
    _density(figure, axes, data.densities[0], [T2_LABEL, ERROR_LABEL])
    _limit_line(axes, data.fitted.limits.q)
    _limit_line(axes, data.fitted.limits.t2, vertical=True)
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


def _trace(axes: "Axes", trace: Trace, first_row: int) -> None:
    """The mean of each stretch of rows, and the largest value if a stretch has several."""
    middles = first_row + trace.starts + trace.length // 2
    mean_label = "each row"
    if trace.length > 1:
        label = f"largest of every {trace.length:,} rows"
        axes.plot(middles, trace.largest, color=PALE, linewidth=0.9, label=label)
        mean_label = "their mean"
    # Markers, since a line leaves out a row between two skipped ones.
    axes.plot(middles, trace.mean, ".-", color=BLUE, linewidth=0.8, markersize=2, label=mean_label)


@canvas.styled()
def error_along_rows(data: ReportData) -> Chart:
    """The reconstruction error and T² in the order of the rows, with their limits."""
    survey, limits = data.survey, (data.fitted.limits.q, data.fitted.limits.t2)
    first, label = _row_axis(data)
    worst_positions, *worst_values = np.reshape(survey.worst.rows, (-1, 3)).T
    figure, axes = canvas.panels(2, columns=1, height=2.3, sharex=True)
    for i, name in enumerate((ERROR_LABEL, T2_LABEL)):
        panel, values = axes[i], worst_values[i]
        canvas.set_axis(panel, "y", survey.axes[i], name)
        _trace(panel, survey.traces[i], first)
        past = values > limits[i]
        rows = first + worst_positions[past]
        panel.plot(rows, values[past], ".", color=RED, label="the worst rows")
        _limit_line(panel, limits[i])
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    axes[1].set_xlabel(label)
    canvas.whole_number_ticks(axes[1].xaxis)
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
        canvas.percent_ticks(panel.xaxis)
    return figure
