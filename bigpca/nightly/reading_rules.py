"""Old rows that may not be what the model took them for, checked against its moments.

A new version may mask a value that an earlier one took for data, and a file that seems to have
moved may be another. So those rows are read once more, to see whether they have the same moments.
"""

from dataclasses import replace

import numpy as np

from bigpca.engine.bad_cells import BadCellError
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.moments import Moments
from bigpca.nightly.blank_features import features_with_weight, masked_for_gaps
from bigpca.nightly.changes import Changes, within_window
from bigpca.nightly.moves import sources_by_name
from bigpca.options import Options
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import digest
from bigpca.pca.inputs import prepared_for_model, refuse_unwritten_rows
from bigpca.pca.ledger import RowRange, Segment, rows_in, spans_of
from bigpca.pca.request import request_fit

SAME_RTOL = 1e-5  # ten times the promised accuracy of moments from float32
FILLED_RTOL = 0.5  # --missing mean fills in today's mean, not that of the night in question


class OldRows:
    """Takes the means and variances of rows as a model reads them, each range only once."""

    def __init__(
        self, old: FittedModel, changes: Changes, options: Options, executor: Executor
    ) -> None:
        self._old, self._dataset = old, changes.dataset
        self._options, self._executor = options, executor
        self._found: dict[tuple[RowRange, ...], Moments | None] = {}
        self._has_gaps = np.zeros(old.model.width, bool)
        self.were_refused = False  # some of the rows that were asked for

    def moments(self, ranges: tuple[RowRange, ...]) -> Moments | None:
        if ranges not in self._found:
            self._found[ranges] = self._read(ranges)
        return self._found[ranges]

    def _read(self, ranges: tuple[RowRange, ...]) -> Moments | None:
        dataset, executor = self._dataset.only(spans_of(ranges, self._dataset)), self._executor
        try:
            refuse_unwritten_rows(dataset, self._options)
        except InputError:
            self.were_refused = True
            return None
        rows = prepared_for_model(dataset, self._options, self._old)
        reducer = MomentsReducer(Arithmetic(), diagonal_only=True)
        key = Pass[Moments | None](
            Stage.JOB, f"old rows {digest(ranges)}", label="checking old rows"
        )
        try:
            counts, found = executor.reduce(rows, reducer, executor.reading_schedule(dataset), key)
        except BadCellError:
            self.were_refused = True
            return None
        if counts.missing_counts is not None:
            self._has_gaps |= counts.missing_counts > 0
        return found

    def are_as_stored(self, found: Moments | None, segment: Segment) -> bool:
        stored = segment.moments
        if stored is None or segment.has_lost_rows:  # there is nothing to compare with
            return True
        if found is None or found.count != stored.count:
            return False
        is_filled = self._has_gaps & (self._options.missing == "mean")
        tolerance = np.where(is_filled, FILLED_RTOL, SAME_RTOL)
        deviation, found_deviation = (np.sqrt(m.diagonal / m.weight) for m in (stored, found))
        allowed = tolerance * deviation + np.finfo(np.float32).eps * abs(stored.mean)
        same_mean = abs(found.mean - stored.mean) <= allowed
        same_deviation = abs(found_deviation - deviation) <= allowed
        return bool((same_mean & same_deviation).all())


def refuse_other_values(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> None:
    """Stop if the model's rows no longer have the moments that it stores."""
    reader = OldRows(old, changes, options, executor)
    for segment in changes.old_segments(options.keep_vanished, refit=False):
        if not (names := changes.under_other_rules & {rows.source for rows in segment.rows}):
            continue
        found = reader.moments(segment.rows)
        # The model got through these rows once, so a refusal is a difference too.
        if reader.were_refused or not reader.are_as_stored(found, segment):
            rules = sources_by_name(changes.dataset)[min(names)].reading_rules
            raise InputError(
                "this version of bigpca reads the model's old rows differently than the one that "
                f"added them ({', '.join(rules) or 'unwritten rows'}, as in {min(names)}).\n"
                "Fit them again with --refit."
            )


def fitted_afresh(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> FittedModel:
    """What stands in for the old model in a `--refit`, with that one's history.

    It has the masks, fills and learned steps that a fit from scratch would. The old components
    and limits judge the new rows, unless they are of other features or values.
    """
    dataset = changes.dataset
    depends_on_gaps = options.missing in ("mean", "drop-columns")
    depends_on_gaps |= bool(masked_for_gaps(old, dataset, options).any())
    has_other_values = changes.under_other_rules or old.preprocessing.learned_flags
    if not (has_other_values or depends_on_gaps):
        return old
    if old.options.feature_weights and features_with_weight(dataset, options) is None:
        if has_other_values:
            raise InputError("--refit needs the model's --feature-weights. Give them again.")
        return old
    new = () if options.skip else changes.new
    segments = changes.old_segments(options.keep_vanished, refit=True)
    model_rows = rows_in(within_window(segments, options.window if new else None))
    dataset = dataset.only(sorted([*spans_of(model_rows, dataset), *new]))
    refuse_unwritten_rows(dataset, options)
    fresh = fit(request_fit(dataset, options, executor, will_grow=True), executor).fitted
    executor.journal.discard_stage(Stage.FIT)
    stand_in = replace(old, preprocessing=replace(fresh.preprocessing, options=old.options))
    if np.array_equal(fresh.features.active, old.features.active) and not has_other_values:
        return stand_in
    return replace(
        stand_in,
        model=fresh.model,
        control_limits=fresh.limits,
        solver=fresh.solver,
        ledger=fresh.ledger,  # for its moments; the next ledger is made from the changes
    )
