"""The features that make up one row's error and T²."""

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import prepared_for_model, refuse_unwritten_rows
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.summaries import Contribution, Explanation


def with_row_numbers(dataset: Dataset, fitted: FittedModel, executor: Executor) -> Dataset:
    """The data set with its rows counted, once it is known to have the model's features."""
    fitted.check_features(dataset)
    return executor.counted(dataset)


def explain_row(
    dataset: Dataset, row: int, top: int, fitted: FittedModel, options: Options, executor: Executor
) -> Explanation:
    """The `top` features of a row of a data set whose lengths are known."""
    if not 0 <= row < (dataset.n_rows or 0):
        raise InputError(f"--row {row} is out of range: {dataset.name} has {dataset.n_rows} rows.")
    offsets = np.array(dataset.offsets)
    source = int(np.searchsorted(offsets, row, side="right")) - 1
    row_in_file = row - int(offsets[source])
    only_that_row = dataset.only([Span(source, row_in_file, row_in_file + 1)])
    refuse_unwritten_rows(only_that_row, options)
    rows = prepared_for_model(only_that_row, options, fitted)
    found = executor.first_rows(rows, 1, with_label=True)
    if found is None:
        raise InputError(f"row {row} has missing values, so the model leaves it out.")

    values = found.rows[0]
    errors, t2, reconstructed = fitted.model.contributions(values)
    if fitted.model.n_components == len(values):  # nothing is discarded, so the rest is rounding
        errors = np.zeros_like(errors)
    columns = np.flatnonzero(fitted.features.active)

    def ranked(parts: np.ndarray) -> list[Contribution]:
        return [
            Contribution(
                feature=fitted.features.label(index),
                column=int(columns[index]),
                contribution=float(parts[index]),
                share=float(parts[index] / (parts.sum() or 1)),
                value=float(values[index]),
                reconstructed=float(reconstructed[index]),
            )
            for index in np.argsort(-parts, kind="stable")[:top].tolist()
        ]

    limits, location = fitted.limits, dataset.sources[source].location
    return Explanation(
        row=row,
        label=found.label,
        file=str(location) if location else None,
        row_in_file=row_in_file,
        reconstruction_error=float(errors.sum()),
        t2=float(t2.sum()),
        q_limit=limits.q,
        t2_limit=limits.t2,
        outlier=bool(limits.exceeded(errors.sum(), t2.sum())),
        error_contributions=ranked(errors),
        t2_contributions=ranked(t2),
    )
