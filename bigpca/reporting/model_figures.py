"""Figures that need no rows: the spectrum, and the drift across updates."""

import numpy as np

from bigpca.errors import InputError
from bigpca.reporting import canvas
from bigpca.reporting.canvas import BLUE, GREY, RED, Chart
from bigpca.results.record import HISTORY_FIELDS, Fitted

MARKED = 60  # with more points than this, markers would merge


@canvas.styled()
def spectrum(fitted: Fitted) -> Chart:
    model, k = fitted.model, fitted.model.n_components
    counts = np.arange(1, len(model.spectrum) + 1)
    curves = {
        "Variance of the k-th component": model.spectrum,
        "Variance kept": np.cumsum(model.spectrum) / (model.total_variance or 1),
        "Mean reconstruction error": model.mean_errors[1:],
    }
    figure, axes = canvas.panels(3, 3, 3)
    for panel, (title, values) in zip(axes, curves.items(), strict=True):
        positive = values[values > 0]
        if panel is not axes[1] and len(positive) and positive.max() > 100 * positive.min():
            panel.set_yscale("log", nonpositive="mask")
            canvas.logarithmic(panel.yaxis)
        panel.plot(counts, values, color=BLUE, marker="." if len(counts) <= MARKED else "")
        panel.axvline(k, color=RED, linewidth=1, linestyle="--", label=f"stored: k = {k}")
        panel.set(title=title, xlabel="components, k")
        if len(counts) > max(MARKED, 10 * k):  # or the kept components would crowd the left edge
            panel.set_xscale("log")
            canvas.logarithmic(panel.xaxis)
        else:
            canvas.whole_numbers(panel.xaxis)
    axes[1].set_ylim(0, 1.03)
    canvas.percent(axes[1].yaxis)
    axes[1].legend(loc="lower right")
    return figure


@canvas.styled()
def drift(fitted: Fitted) -> Chart:
    if len(fitted.history) < 2:
        raise InputError("the model has not been updated yet. Drift shows from the second update.")
    fields = dict(zip(HISTORY_FIELDS, fitted.history[1:].T, strict=True))
    updates = np.arange(1, len(fitted.history))
    titles = {
        "new_rows_error": "Mean error of the new rows",
        "outlier_fraction": "Outliers among the new rows",
        "max_principal_angle": "Largest turn of the components, degrees",
        "mean_shift": "Shift of the mean, in units of the rows' spread",
    }
    figure, axes = canvas.panels(4, 2, 2.3, sharex=True)
    tests = 1 + (fitted.limits.q > 0)  # either limit can flag a row
    alarms = 1 - (1 - fitted.limits.alpha) ** tests
    expected = (fields["expected_error"], np.full(len(updates), alarms))
    for panel, values in zip(axes, expected, strict=False):
        panel.plot(updates, values, color=GREY, linestyle="--", linewidth=1, label="expected")
        panel.legend(loc="lower right")
    for panel, (name, title) in zip(axes, titles.items(), strict=True):
        panel.plot(updates, fields[name], color=BLUE, marker="." if len(updates) <= MARKED else "")
        panel.set(title=title, ylim=(0, 1.1 * panel.get_ylim()[1]))
        canvas.whole_numbers(panel.xaxis)
    canvas.percent(axes[1].yaxis)
    for panel in axes[2:]:
        panel.set_xlabel("update")
    return figure
