"""The features that make up the error and T² of one row, or of the flagged rows."""

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.errors import InputError
from bigpca.monitoring.findings import RowSums
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.flagged import flagged_sums
from bigpca.pca.inputs import prepared_for_model, refuse_unwritten_rows
from bigpca.pca.row_labels import label_of_row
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
        raise InputError(
            f"the model leaves row {row} out: it has missing values, or --select or --min-nonzero "
            "passes over it. Choose another row."
        )

    model, location = fitted.model, dataset.sources[source].location
    sums = RowSums.of(model, found.rows[:1], np.ones(1))
    return {
        **_explanation(sums, found.rows[0], top, fitted),
        "row": row,
        "label": found.label or label_of_row(dataset, source, row_in_file),
        "file": str(location) if location else None,
        "row_in_file": row_in_file,
    }


def explain_flagged(
    dataset: Dataset, top: int, fitted: FittedModel, options: Options, executor: Executor
) -> Explanation:
    """The `top` features of the chosen rows that are flagged, by their summed contributions."""
    refuse_unwritten_rows(dataset, options)
    n_scored, sums = flagged_sums(dataset, fitted, options, executor)
    count = round(sums.weight)
    means = _in_input_units(sums.values / (count or 1), fitted)
    return {
        **_explanation(sums, means, top if count else 0, fitted),
        "outlier": count > 0,
        "n_outliers": count,
        "outlier_fraction": count / (n_scored or 1),
    }


def _in_input_units(analysed: np.ndarray, fitted: FittedModel) -> np.ndarray:
    standardization = fitted.model.standardization
    return analysed * standardization.scale + standardization.mean


def _explanation(sums: RowSums, values: np.ndarray, top: int, fitted: FittedModel) -> Explanation:
    """Of rows with these sums and these mean values (d,), which it does not name."""
    explained = (sums.scores / (sums.weight or 1)) @ fitted.model.components
    reconstructed = _in_input_units(explained, fitted)
    columns, limits = np.flatnonzero(fitted.features.active), fitted.limits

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

    explanation = Explanation(
        row=None,
        label=None,
        file=None,
        row_in_file=None,
        reconstruction_error=float(sums.error.sum()),
        t2=float(sums.t2.sum()),
        q_limit=limits.q,
        t2_limit=limits.t2,
        outlier=bool(limits.exceeded(sums.error.sum(), sums.t2.sum())),
        error_contributions=ranked(sums.error),
        t2_contributions=ranked(sums.t2),
    )
    if limits.no_limit_reason:
        explanation["no_limit_reason"] = limits.no_limit_reason
    return explanation
