"""Figures about the rows: their scores, errors and T²."""

from typing import Any

import numpy as np

from bigpca.reporting import canvas
from bigpca.reporting.bins import CELLS, Density
from bigpca.reporting.canvas import BLUE, PALE, RED, Chart
from bigpca.reporting.data import FIRST_SCORE, ReportData
from bigpca.reporting.worst import BadRow

NAMES = ("reconstruction error", "T²")
LIMIT = {"color": RED, "linewidth": 1, "linestyle": "--"}
DRAWN_ROWS = 3


def _density(figure: Chart, axes: Any, density: Density, labels: list[str]) -> None:
    """Cells are drawn as dots, the rarest darkest, so that a cell with one row stands out."""
    across, up = np.nonzero(density.counts)
    counts = density.counts[across, up]
    order = np.argsort(counts, kind="stable")
    x, y = density.axes
    canvas.span(axes, "x", x, labels[0])
    canvas.span(axes, "y", y, labels[1])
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
        canvas.logarithmic(figure.colorbar(dots, label="rows", aspect=30, pad=0.02).ax.yaxis)


def _histogram(axes: Any, density: Density, label: str) -> None:
    [axis] = density.axes
    canvas.span(axes, "x", axis, label)
    edges = axis.at(np.linspace(0, 1, CELLS + 1))
    axes.stairs(density.counts.clip(0.5), edges, baseline=0.5, fill=True, color=BLUE)
    axes.set(yscale="log", ylim=(0.5, 1.5 * density.counts.max(initial=10)), ylabel="rows")
    canvas.logarithmic(axes.yaxis)


def _square_panels(count: int) -> tuple[Chart, list[Any]]:
    figure, axes = canvas.panels(count, count, 4.2)
    figure.set_figwidth(canvas.WIDTH if count > 1 else 0.6 * canvas.WIDTH)
    return figure, axes


@canvas.styled()
def scores(subject: ReportData) -> Chart:
    densities, ratios = subject.densities[1:], subject.fitted.model.variance_ratio
    figure, axes = _square_panels(len(densities))
    for panel, density in zip(axes, densities, strict=True):
        labels = [canvas.component_title(i - FIRST_SCORE, ratios) for i in density.columns]
        if len(labels) == 1:
            _histogram(panel, density, labels[0])
        else:
            _density(figure, panel, density, labels)
    return figure


@canvas.styled()
def error_against_t2(subject: ReportData) -> Chart:
    figure, [axes] = _square_panels(1)
    _density(figure, axes, subject.densities[0], [*reversed(NAMES)])
    axes.axhline(subject.fitted.limits.q, **LIMIT)
    axes.axvline(subject.fitted.limits.t2, **LIMIT)
    return figure


def _row_axis(subject: ReportData) -> tuple[int, str]:
    """The first row's number and the axis' name. An update's rows need not be consecutive."""
    last = subject.result.n_rows - 1
    first = subject.row_number(0) if last >= 0 else 0
    if last < 0 or subject.row_number(last) - first == last:
        return first, "row"
    return 0, "position among the scored rows"


@canvas.styled()
def error_along_rows(subject: ReportData) -> Chart:
    survey, limits = subject.survey, (subject.fitted.limits.q, subject.fitted.limits.t2)
    first, label = _row_axis(subject)
    worst = np.reshape(survey.worst.rows, (-1, 3))
    figure, axes = canvas.panels(2, 1, 2.3, sharex=True)
    for i, (panel, trace) in enumerate(zip(axes, survey.traces, strict=True)):
        rows = first + trace.starts + trace.length // 2
        canvas.span(panel, "y", survey.axes[i], NAMES[i])
        if trace.length > 1:
            named = f"largest of every {trace.length:,} rows"
            panel.plot(rows, trace.largest, color=PALE, linewidth=0.9, label=named)
        # Markers, since a line leaves out a row between two skipped ones.
        named = "their mean" if trace.length > 1 else "each row"
        panel.plot(rows, trace.mean, ".-", color=BLUE, linewidth=0.8, markersize=2, label=named)
        past = worst[worst[:, 1 + i] > limits[i]]
        panel.plot(first + past[:, 0], past[:, 1 + i], ".", color=RED, label="the worst rows")
        panel.axhline(limits[i], label="limit", **LIMIT)
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    axes[1].set_xlabel(label)
    canvas.whole_numbers(axes[1].xaxis)
    return figure


@canvas.styled()
def contributions(rows: list[BadRow]) -> Chart:
    rows = rows[:DRAWN_ROWS]
    figure, axes = canvas.panels(len(rows), DRAWN_ROWS, 2.6)
    for panel, row in zip(axes, rows, strict=True):
        shares = np.array([entry["share"] for entry in row.features])
        canvas.bars(panel, [entry["feature"] for entry in row.features], shares)
        share_of = "the error" if row.by_error else "T²"
        panel.set(title=f"row {row.number}", xlabel=f"share of {share_of}")
        canvas.percent(panel.xaxis)
    return figure
