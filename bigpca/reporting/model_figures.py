"""Figures that need no rows: the spectrum, and the drift across updates."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError
from bigpca.pca.fitted import FittedModel
from bigpca.pca.history import UpdateRecord
from bigpca.reporting import canvas
from bigpca.reporting.canvas import BLUE, GREY, MARKED, RED, Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOG_RANGE = 100  # values that span more than this factor get a logarithmic axis


def _log_scale_if_steep(panel: "Axes", values: np.ndarray) -> None:
    positive = values[values > 0]
    if len(positive) and positive.max() > LOG_RANGE * positive.min():
        panel.set_yscale("log", nonpositive="mask")
        canvas.log_ticks(panel.yaxis)


def _against_k(panel: "Axes", title: str, values: np.ndarray, k: int) -> None:
    """Values (m,) for 1 to m components, with a line at the k that are stored."""
    canvas.curve(panel, np.arange(1, len(values) + 1), values, BLUE)
    panel.axvline(k, color=RED, linewidth=1, linestyle="--", label=f"stored: k = {k}")
    panel.set(title=title, xlabel="components, k")
    if len(values) > max(MARKED, 10 * k):  # or the kept components would crowd the left edge
        panel.set_xscale("log")
        canvas.log_ticks(panel.xaxis)
    else:
        canvas.whole_number_ticks(panel.xaxis)


@canvas.styled()
def spectrum(fitted: FittedModel) -> Chart:
    """Each component's variance, the variance kept and the mean error, against k."""
    model, k = fitted.model, fitted.model.n_components
    kept_shares = np.cumsum(model.spectrum) / (model.total_variance or 1)
    mean_errors = model.mean_errors[1:]
    figure, (variance, kept, error) = canvas.panels(3, columns=3, height=3)

    _log_scale_if_steep(variance, model.spectrum)
    _against_k(variance, "Variance of the k-th component", model.spectrum, k)

    _against_k(kept, "Variance kept", kept_shares, k)
    kept.set_ylim(0, 1.03)
    canvas.percent_ticks(kept.yaxis)
    kept.legend(loc="lower right")

    _log_scale_if_steep(error, mean_errors)
    _against_k(error, "Mean reconstruction error", mean_errors, k)
    return figure


def _against_updates(
    panel: "Axes", title: str, values: np.ndarray, expected: np.ndarray | None = None
) -> None:
    """Values (u,) for updates 1 to u, and what was expected (u,) of them."""
    updates = np.arange(1, len(values) + 1)
    if expected is not None:
        panel.plot(updates, expected, color=GREY, linestyle="--", linewidth=1, label="expected")
        panel.legend(loc="lower right")
    canvas.curve(panel, updates, values, BLUE)
    panel.set(title=title, ylim=(0, 1.1 * panel.get_ylim()[1]))
    canvas.whole_number_ticks(panel.xaxis)


@canvas.styled()
def drift(fitted: FittedModel) -> Chart:
    """How the new rows fitted and how far the model moved, at each update."""
    if len(fitted.history) < 2:
        raise InputError("the model has not been updated yet. Drift shows from the second update.")
    columns = np.array(fitted.history[1:], float).T
    history = dict(zip(UpdateRecord._fields, columns, strict=True))
    n_limits = 2 if fitted.limits.q > 0 else 1  # either limit can flag a row
    false_alarms = 1 - (1 - fitted.limits.alpha) ** n_limits
    figure, (error, outliers, angle, shift) = canvas.panels(4, columns=2, height=2.3, sharex=True)
    _against_updates(
        error,
        "Mean error of the new rows",
        history["new_rows_error"],
        expected=history["expected_error"],
    )
    _against_updates(
        outliers,
        "Outliers among the new rows",
        history["outlier_fraction"],
        expected=np.full_like(history["outlier_fraction"], false_alarms),
    )
    canvas.percent_ticks(outliers.yaxis)
    _against_updates(
        angle, "Largest turn of the components, degrees", history["max_principal_angle"]
    )
    _against_updates(
        shift, "Shift of the mean, in units of the rows' spread", history["mean_shift"]
    )
    for panel in (angle, shift):
        panel.set_xlabel("update")
    return figure
