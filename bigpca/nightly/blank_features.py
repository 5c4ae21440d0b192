"""Features that a model masks because they were blank, and that may have got values since."""

from dataclasses import replace

import numpy as np

from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.errors import InputError
from bigpca.nightly.changes import Changes
from bigpca.options import Options
from bigpca.pca.census import Census, CensusReducer
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import rows_in, spans_of, without
from bigpca.pca.request import choose_features
from bigpca.readers.dataset import Dataset
from bigpca.readers.text import some_of
from bigpca.steps.columns import SelectColumns
from bigpca.steps.nodata import MarkNodata
from bigpca.steps.preprocessing import RowSteps

BLANK_PASS = Pass[Census | None](Stage.JOB, "blank features", label="checking blank features")


def features_to_take_in(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> list[str]:
    """Blank features that have values now. An error, if a refit would cost rows or the baseline."""
    names = _features_with_first_values(old, changes, options, executor)
    has_lost_rows = changes.vanished or any(part.has_lost_rows for part in changes.ledger.segments)
    if not names or (options.missing == "mean" and not has_lost_rows and not options.baseline):
        return names
    advice = "Fit the rows that are there with --refit, or start a new model with --exclude."
    if options.missing == "error":
        advice = (
            "Give --refit with --missing mean or drop-rows, or take the blank rows out of the "
            "input first. Or start a new model with --exclude."
        )
    raise InputError(
        f"the new rows have values for {some_of(names)}, which the model leaves out as blank in "
        f"all its rows.\n{advice}"
    )


def masked_for_gaps(old: FittedModel, dataset: Dataset, options: Options) -> np.ndarray:
    """Which features (d,) the model masks for their missing values, and not for a weight of 0."""
    masked = ~old.features.active
    if not masked.any() or not old.options.feature_weights:
        return masked
    weighted = features_with_weight(dataset, options)
    if weighted is None or len(weighted) != len(masked):
        return np.zeros_like(masked)
    return masked & weighted


def features_with_weight(dataset: Dataset, options: Options) -> np.ndarray | None:
    """None if the weights cannot be had again: a model stores only its active features'."""
    if options.feature_weights is True:  # which stands for values that were not given tonight
        return None
    try:
        return choose_features(dataset, options).features.active
    except InputError:
        return None


def _features_with_first_values(
    old: FittedModel, changes: Changes, options: Options, executor: Executor
) -> list[str]:
    """Those that were blank so far, and have values in the new or changed rows."""
    dataset = changes.dataset
    changed = [
        rows for rows in rows_in(changes.ledger.segments) if rows.source in changes.rewritten
    ]
    spans = [*changes.new, *spans_of(without(changed, changes.vanished), dataset)]
    # With drop-columns the old gaps would mask them in any fit.
    if not spans or options.missing == "drop-columns":
        return []
    if not (masked := masked_for_gaps(old, dataset, options)).any():
        return []
    blank = replace(old.features, active=masked)
    try:
        columns = blank.columns_in(dataset.schema, dataset.name)
    except InputError:  # the files need not have what the model masks
        return []
    steps = old.preprocessing.row_steps(columns).steps
    as_stored = RowSteps(tuple(s for s in steps if isinstance(s, MarkNodata | SelectColumns)))
    rows = PreparedDataset(dataset.only(spans), as_stored, is_input=False)
    schedule = executor.reading_schedule(rows.dataset)
    census = executor.reduce(rows, CensusReducer(), schedule, BLANK_PASS).value
    return [blank.label(int(index)) for index in np.flatnonzero(census.present)] if census else []
