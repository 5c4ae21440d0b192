"""Old rows that are now read by other rules than when the model took them.

A new version may mask a value that an earlier one took for data. Moments of the two readings
must not be added up. So those rows are read once more, to see whether the rules matter to them.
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
from bigpca.nightly.changes import Changes
from bigpca.nightly.moves import sources_by_name
from bigpca.options import Options
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import prepared_for_model, refuse_unwritten_rows
from bigpca.pca.ledger import Segment, rows_in, spans_of
from bigpca.pca.request import request_fit

SAME_RTOL = 1e-5  # ten times the promised accuracy of moments from float32
FILLED_RTOL = 0.5  # --missing mean fills in today's mean, not that of the night in question


def refuse_other_values(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> None:
    """Stop if the model's rows no longer have the moments that it stores."""
    for number, segment in enumerate(changes.old_segments(options.keep_vanished, refit=False)):
        names = changes.under_other_rules & {rows.source for rows in segment.rows}
        key = Pass[Moments | None](Stage.JOB, "other rules", number, label="checking old rows")
        if names and not _reads_the_same(segment, old, changes, options, key, executor):
            rules = sources_by_name(changes.dataset)[min(names)].reading_rules
            raise InputError(
                "this version of bigpca reads the model's old rows differently than the one that "
                f"added them ({', '.join(rules) or 'unwritten rows'}, as in {min(names)}).\n"
                "Fit them again with --refit."
            )


def _reads_the_same(
    segment: Segment,
    old: FittedModel,
    changes: Changes,
    options: Options,
    key: Pass[Moments | None],
    executor: Executor,
) -> bool:
    dataset = changes.dataset.only(spans_of(segment.rows, changes.dataset))
    try:
        refuse_unwritten_rows(dataset, options)
    except InputError:
        return False
    rows, schedule = prepared_for_model(dataset, options, old), executor.reading_schedule(dataset)
    try:
        counts, found = executor.reduce(
            rows, MomentsReducer(Arithmetic(), diagonal_only=True), schedule, key
        )
    except BadCellError:  # the model got through these rows once
        return False
    stored = segment.moments
    if stored is None or segment.has_lost_rows:  # there is nothing to compare with
        return True
    if found is None or found.count != stored.count:
        return False
    tolerance = np.full(len(stored.mean), SAME_RTOL)
    if options.missing == "mean" and counts.missing_counts is not None:
        tolerance[counts.missing_counts > 0] = FILLED_RTOL
    deviation, found_deviation = (np.sqrt(m.diagonal / m.weight) for m in (stored, found))
    allowed = tolerance * deviation + np.finfo(np.float32).eps * abs(stored.mean)
    same_mean = abs(found.mean - stored.mean) <= allowed
    same_deviation = abs(found_deviation - deviation) <= allowed
    return bool((same_mean & same_deviation).all())


def fitted_afresh(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> FittedModel:
    """The model of its own rows as they are read now, which may mask other features.

    It stands in for the old one in a `--refit`, and keeps that one's ledger and history.
    """
    model_rows = rows_in(changes.old_segments(options.keep_vanished, refit=True))
    dataset = changes.dataset.only(spans_of(model_rows, changes.dataset))
    refuse_unwritten_rows(dataset, options)
    fresh = fit(request_fit(dataset, options, executor, will_grow=True), executor).fitted
    executor.journal.discard_stage(Stage.FIT)
    return replace(
        old,
        preprocessing=replace(fresh.preprocessing, options=old.options),
        model=fresh.model,
        control_limits=fresh.limits,
        solver=fresh.solver,
    )
