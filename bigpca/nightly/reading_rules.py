"""Old rows that may be read differently today, and the model that a `--refit` starts from.

A new version may mask a value that an earlier one took for data. So those rows are read once more,
to see whether they have the same moments.
"""

from dataclasses import replace

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.engine.journal import Stage
from bigpca.errors import InputError
from bigpca.nightly.blank_features import features_with_weight, masked_for_gaps
from bigpca.nightly.changes import Changes, within_window
from bigpca.nightly.moves import sources_by_name
from bigpca.nightly.old_rows import OldRows
from bigpca.options import Options
from bigpca.pca.fit import fit
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import refuse_unwritten_rows
from bigpca.pca.ledger import rows_in, spans_of
from bigpca.pca.request import request_fit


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
    if options.baseline and old.preprocessing.learned_flags and not changes.under_other_rules:
        return old  # the baseline can judge only rows that went through the same steps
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
