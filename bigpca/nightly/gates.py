"""The gates that keep an update from learning a fault."""

from bigpca.nightly.held_rows import HeldRows
from bigpca.nightly.step import UpdateOutcome
from bigpca.options import Options
from bigpca.summaries import GatedSummary, UpdateSummary

MOST_DROPPED = 0.5  # of the rows; with --missing drop-rows, one dead sensor would silence the gate


def outlier_gate(summary: GatedSummary, options: Options) -> str | None:
    """Why the gate on outliers trips, if it does."""
    limit = options.max_outliers
    if limit is None:
        return None
    if reason := _too_many_outliers(summary.get("outlier_fraction", 0), limit):
        return reason
    if (dropped := summary.get("dropped_fraction", 0)) > max(limit, MOST_DROPPED):
        worst = next(iter(summary["missing_by_column"]))
        return f"{dropped:.1%} of the rows cannot be judged: they lack values, mostly of {worst!r}"
    return None


def _too_many_outliers(share: float, limit: float | None) -> str | None:
    if limit is None or share <= limit:
        return None
    return f"{share:.1%} of the rows are outliers, above --max-outliers {limit:g}"


def _drift_gate(summary: UpdateSummary, limit: float | None) -> str | None:
    angle = summary["drift"]["max_principal_angle"] if "drift" in summary else 0
    if limit is None or angle <= limit:
        return None
    return f"the components would turn by {angle:.3g}°, above --max-drift {limit:g}"


def update_gates(summary: UpdateSummary, options: Options, held: HeldRows | None) -> str | None:
    """Why the new rows may not enter the model, if they may not."""
    reason = (
        outlier_gate(summary, options)
        # A fault can also arrive in place of old rows.
        or _too_many_outliers(summary.get("reread_outlier_fraction", 0), options.max_outliers)
        or _drift_gate(summary, options.max_drift)
    )
    if reason or held is None:
        return reason
    is_loosened = _is_looser(options.max_outliers, held.max_outliers) or _is_looser(
        options.max_drift, held.max_drift
    )
    return None if is_loosened else held.reason


def _is_looser(now: float | None, then: float | None) -> bool:
    return now is not None and then is not None and now > then


def holding(
    outcome: UpdateOutcome, reason: str, options: Options, earlier: HeldRows | None
) -> HeldRows:
    """The hold on the new rows. A gate that is left out tonight stays on record as it was."""
    assert outcome.fitted.ledger is not None
    sources = outcome.fitted.ledger.sources
    max_outliers, max_drift = options.max_outliers, options.max_drift
    if earlier:
        max_outliers = earlier.max_outliers if max_outliers is None else max_outliers
        max_drift = earlier.max_drift if max_drift is None else max_drift
    return HeldRows(
        rows=outcome.new_rows,
        stamps={rows.source: sources[rows.source].stamp for rows in outcome.new_rows},
        reason=reason,
        max_outliers=max_outliers,
        max_drift=max_drift,
    )
