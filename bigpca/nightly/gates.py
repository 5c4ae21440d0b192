"""The gates that keep an update from learning a fault."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bigpca.engine.reducers.row_outputs import RowTotals
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import no_float_warnings
from bigpca.monitoring import drift
from bigpca.monitoring.findings import Flagged
from bigpca.nightly.dead_feed import DeadFeed, dead_feed, has_emptied
from bigpca.nightly.erosion import MOST_EROSION, erosion_of
from bigpca.nightly.influence import (
    LARGEST_RATIO,
    MOST_INFLUENCE,
    Influence,
    influence_of,
    influence_of_change,
    weight_of_flagged,
)
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.spread import Spread
from bigpca.nightly.step import UpdateOutcome
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.summaries import GatedSummary, GateFigures, MovedFeature, UpdateSummary

MOST_DROPPED = 0.5  # of the rows; with --missing drop-rows, one dead sensor would silence the gate
LISTED_FEATURES = 5
SMALLEST_BLAME = 0.25  # of the first feature's, for another to be named beside it


class Trip(NamedTuple):
    """Why a gate trips."""

    reason: str
    features: tuple[str, ...] = ()  # that carry the trouble, the worst first
    row: int | None = None  # among the new rows, at which it began
    is_of_changes: bool = False  # old rows that changed trip it, whatever the new ones do


def outlier_gate(summary: GatedSummary, options: Options) -> str | None:
    """Why the gate on outliers trips, if it does."""
    limit = options.max_outliers
    if limit is not None and (reason := summary.get("no_limit_reason")):
        raise InputError(
            f"--max-outliers needs control limits, and the model has none: {reason}.\n"
            "The result was written. Fit the model to more rows, or set its limits with calibrate."
        )
    return _too_many_outliers(summary.get("outlier_fraction", 0), limit) or _too_many_dropped(
        summary, limit
    )


def _too_many_outliers(share: float, limit: float | None, of: str = "") -> str | None:
    if limit is None or share <= limit:
        return None
    return f"{share:.1%} of the rows are outliers{of}, above --max-outliers {limit:g}"


def _too_many_dropped(summary: GatedSummary, limit: float | None) -> str | None:
    dropped = summary.get("dropped_fraction", 0)
    if limit is None or dropped <= max(limit, MOST_DROPPED):
        return None
    worst = next(iter(summary["missing_by_column"]))
    return f"{dropped:.1%} of the rows cannot be judged: they lack values, mostly of {worst!r}"


def require_limits(fitted: FittedModel, options: Options) -> None:
    """Either gate judges the flagged rows, so it is an error if the model can flag none."""
    if options.has_gate:
        fitted.limits.require("--max-drift" if options.max_outliers is None else "--max-outliers")


def gate_figures(step: UpdateStep, outcome: UpdateOutcome) -> GateFigures:
    """For the summary: how the new rows look to the model and to its baseline."""
    figures, scored, baseline = GateFigures(), outcome.scored, step.baseline
    if outcome.new_mean is not None:
        spread = Spread.of(baseline or step.old)
        deviation = np.where(spread.varies, np.sqrt(spread.variance), 1)
        with no_float_warnings():  # a sentinel's may overflow
            shifts = (outcome.new_mean - spread.mean) / deviation
        shifts = np.nan_to_num(shifts, nan=LARGEST_RATIO).clip(-LARGEST_RATIO, LARGEST_RATIO)
        figures["moved_most"] = [
            MovedFeature(feature=step.old.features.label(index), shift=float(shifts[index]))
            for index in np.argsort(-np.abs(shifts), kind="stable")[:LISTED_FEATURES]
        ]
    if scored.findings and scored.count and step.options.has_gate:
        figures["influence"] = _influence(step, outcome).ratio
        if baseline:
            figures["baseline_outlier_fraction"] = scored.findings.flagged[1].count / scored.count
            angles = drift.principal_angles(baseline.model, outcome.fitted.model)
            figures["baseline_angle"] = float(angles.max(initial=0))
    return figures


def _influence(step: UpdateStep, outcome: UpdateOutcome) -> Influence:
    assert outcome.scored.findings is not None
    if outcome.is_swamped:
        weight = weight_of_flagged(outcome.scored, step.old)
        return Influence(min(1 + weight, LARGEST_RATIO), "the total variance")
    flagged = outcome.scored.findings.flagged[0]
    return influence_of(flagged.sums, step.old, outcome.fitted)


def update_gates(step: UpdateStep, outcome: UpdateOutcome, summary: UpdateSummary) -> Trip | None:
    """Why the new rows may not enter the model, if they may not."""
    if not step.options.has_gate:
        return None
    for judge in filter(None, (step.old, step.baseline)):
        require_limits(judge, step.options)
    of_new = _feed_gate(step, outcome, summary)
    if not (of_new or step.accepts_flagged):
        of_new = _flagged_gate(step, outcome, summary)
    of_changes = changed_rows_gate(step, outcome)
    if of_new and of_changes:  # a decision will take both, so the alert has to tell of both
        features = tuple(dict.fromkeys([*of_new.features, *of_changes.features]))
        return Trip(
            f"{of_new.reason}; {of_changes.reason}", features, of_new.row, is_of_changes=True
        )
    if of_new or of_changes or step.accepts_flagged:  # a turn would be on their account
        return of_new or of_changes
    return _drift_gate(step, outcome, summary)


def _feed_gate(step: UpdateStep, outcome: UpdateOutcome, summary: UpdateSummary) -> Trip | None:
    findings, old = outcome.scored.findings, step.old
    if has_emptied(outcome.counts, old):
        share = outcome.counts.filtered_rows / outcome.counts.rows
        return Trip(f"the feed is dead: --min-nonzero leaves out {share:.1%} of the rows")
    dead = dead_feed(findings.runs, outcome.counts, old, outcome.ledger) if findings else None
    if dead is None:
        return None
    # A run begins with the last live reading. If that ends a file, the next file is to blame.
    if dead.row + 1 in accumulate(rows.stop - rows.start for rows in outcome.new_rows[:-1]):
        dead = dead._replace(row=dead.row + 1)
    if reason := _too_many_dropped(summary, MOST_DROPPED):
        lacking = summary["missing_by_column"]
        return Trip(reason, _leading(list(lacking), np.array([*lacking.values()])), dead.row)
    return _dead_trip(dead, old)


def _dead_trip(dead: DeadFeed, old: FittedModel) -> Trip:
    return Trip(
        f"the feed is dead: {len(dead.features):,} of the {dead.n_varying:,} features that used "
        "to vary are blank, filled in or frozen",
        tuple(map(old.features.label, dead.features[:LISTED_FEATURES])),
        dead.row,
    )


def _swamping(rows: str, scored: RowTotals, outcome: UpdateOutcome) -> Trip | None:
    """For an outcome without a next model: whether it is these rows that left it none."""
    old = outcome.fitted
    # The new and the changed rows together outweigh the model, so one of them has half its weight.
    if scored.findings is None or weight_of_flagged(scored, old) <= 0.5:
        return None
    flagged = scored.findings.flagged[0]
    features = _leading_features(flagged.sums.squares, old)
    reason = f"{rows} would distort the model: they swamp the variance of {features[0]!r}"
    return Trip(reason, features, flagged.onset.row)


def _flagged_gate(step: UpdateStep, outcome: UpdateOutcome, summary: UpdateSummary) -> Trip | None:
    findings, limit = outcome.scored.findings, step.options.max_outliers
    if findings is None or not outcome.scored.count:
        return None
    if outcome.is_swamped:
        return _swamping("the flagged rows", outcome.scored, outcome)
    reason = _too_many_outliers(summary["outlier_fraction"], limit)
    reason = reason or _too_much(_influence(step, outcome), MOST_INFLUENCE, "the flagged rows")
    rows = "the flagged rows, with those of earlier nights,"
    if reason := reason or _too_much(erosion_of(step, outcome), MOST_EROSION, rows):
        return _blaming(reason, findings.flagged[0], step.old, step.old)
    share = summary.get("baseline_outlier_fraction", 0)
    if step.baseline and (reason := _too_many_outliers(share, limit, " by the baseline")):
        return _blaming(reason, findings.flagged[1], step.baseline, step.old)
    return None


def _too_much(influence: Influence, most: float, rows: str) -> str | None:
    if influence.ratio <= most:
        return None
    return (
        f"{rows} would distort the model: they multiply {influence.on} by "
        f"{influence.ratio:,.3g}, above {most:g}"
    )


def changed_rows_gate(step: UpdateStep, outcome: UpdateOutcome) -> Trip | None:
    """A fault can also arrive in place of old rows. Those have no place among the new ones."""
    trip = None if step.accepts_changes else _changed_rows_trip(step, outcome)
    return trip and trip._replace(row=None, is_of_changes=True)


def _changed_rows_trip(step: UpdateStep, outcome: UpdateOutcome) -> Trip | None:
    changed, old, rows = outcome.changed, step.old, "the rows that changed"
    if not (changed and changed.scored and (findings := changed.scored.findings)):
        return None
    if outcome.is_swamped and (trip := _swamping(rows, changed.scored, outcome)):
        return trip
    if dead := dead_feed(findings.runs, changed.counts, old, outcome.ledger):
        trip = _dead_trip(dead, old)
        return Trip(f"in the files that changed, {trip.reason}", trip.features)
    judges = (("", old), (" by the baseline", step.baseline))
    for flagged, (by, judge) in zip(findings.flagged, judges, strict=False):
        share = flagged.count / (changed.scored.count or 1)
        if judge and (reason := _too_many_outliers(share, step.options.max_outliers, by)):
            return _blaming(f"in the files that changed, {reason}", flagged, judge, old)
    influence = influence_of_change(findings.flagged[0].sums, old, outcome.fitted)
    if reason := _too_much(influence, MOST_INFLUENCE, rows):
        return _blaming(reason, findings.flagged[0], old, old)
    return None


def _drift_gate(step: UpdateStep, outcome: UpdateOutcome, summary: UpdateSummary) -> Trip | None:
    limit, findings = step.options.max_drift, outcome.scored.findings
    angles = (
        ("", step.old, summary["drift"]["max_principal_angle"] if "drift" in summary else 0),
        (" from the baseline's", step.baseline, summary.get("baseline_angle", 0)),
    )
    for number, (whence, before, angle) in enumerate(angles):
        if before and limit is not None and angle > limit:
            return Trip(
                f"the components would turn by {angle:.3g}°{whence}, above --max-drift {limit:g}",
                _turned_most(before, outcome.fitted),
                (findings.flagged[number].onset.row or 0) if findings else None,
            )
    return None


def _blaming(reason: str, flagged: Flagged, judge: FittedModel, named: FittedModel) -> Trip:
    """With the features that take the flagged rows furthest past the judge's limits."""
    sums, limits = flagged.sums, judge.limits
    blame = sums.error / (limits.q or 1) + sums.t2 / (limits.t2 or 1)
    return Trip(reason, _leading_features(blame, named), flagged.onset.row)


def _turned_most(before: FittedModel, after: FittedModel) -> tuple[str, ...]:
    return _leading_features(drift.turn_by_feature(before.model, after.model), after)


def _leading_features(blame: np.ndarray, fitted: FittedModel) -> tuple[str, ...]:
    worst = np.argsort(-blame, kind="stable")[:LISTED_FEATURES]
    return _leading([fitted.features.label(index) for index in worst], blame[worst])


def _leading(names: list[str], blame: np.ndarray) -> tuple[str, ...]:
    """Those of the names, which come worst first, that are worth naming."""
    count = int(np.count_nonzero((blame > 0) & (blame >= SMALLEST_BLAME * blame[0])))
    return tuple(names[: min(count, LISTED_FEATURES)])
