"""explain: the features that make up one row's error and T²."""

from typing import Any

import numpy as np

from bigpca.engine.feed import Feed
from bigpca.engine.folds import FirstRowsFold
from bigpca.errors import InputError
from bigpca.jobs import inputs, passes
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.options import Options
from bigpca.readers.dataset import Dataset, Span
from bigpca.results.record import Fitted


def explain(data: Any, options: Options) -> Summary:
    with Job("explain", options) as job:
        fitted = job.open_result(options.model).fitted()
        if "n_components" in options.given:
            fitted = fitted.with_components(options.n_components)
        facts = explain_row(job, open_rows(job, data, fitted), fitted, options.row, options.top)
    return {**job.finished(facts), "rows_read": 1}


def open_rows(job: Job, data: Any, fitted: Fitted) -> Dataset:
    """A data set whose rows can be found by number."""
    dataset = inputs.open_for_model(job, data, fitted)
    fitted.features.columns_in(dataset.schema, dataset.name)
    job.start(dataset)
    return job.scanner.counted(dataset)


def explain_row(job: Job, dataset: Dataset, fitted: Fitted, row: int, top: int) -> Summary:
    if not 0 <= row < (dataset.n_rows or 0):
        raise InputError(f"--row {row} is out of range: {dataset.name} has {dataset.n_rows} rows.")
    offsets = np.array(dataset.offsets)
    source = int(np.searchsorted(offsets, row, side="right")) - 1
    start = row - int(offsets[source])
    one = dataset.only([Span(source, start, start + 1)])
    passes.check_absence(job, one)
    preparation = fitted.preparation(dataset.schema, dataset.name)
    with passes.naming_cells(job, dataset, preparation.missing):
        found = job.scanner.peek(
            Feed(one, preparation, (FirstRowsFold(1, labelled=True),)), 1, bool
        )
    if found is None:
        raise InputError(f"row {row} has missing values, so the model leaves it out.")
    values = found.rows[0]
    errors, t2, expected = fitted.model.contributions(values)
    columns = np.flatnonzero(fitted.features.active)

    def ranked(shares: np.ndarray) -> list[Summary]:
        return [
            {
                "feature": fitted.features.label(index),
                "column": int(columns[index]),
                "contribution": float(shares[index]),
                "share": float(shares[index] / (shares.sum() or 1)),
                "value": float(values[index]),
                "reconstructed": float(expected[index]),
            }
            for index in np.argsort(-shares, kind="stable")[:top].tolist()
        ]

    limits = fitted.limits
    complete = fitted.model.n_components == len(errors)
    errors *= not complete
    return {
        "row": row,
        "label": None if found.label is None else str(found.label),
        "file": str(location) if (location := dataset.sources[source].location) else None,
        "row_in_file": start,
        "reconstruction_error": float(errors.sum()),
        "t2": float(t2.sum()),
        "q_limit": limits.q,
        "t2_limit": limits.t2,
        "outlier": bool(limits.exceeded(errors.sum(), t2.sum())),
        "error_contributions": ranked(errors),
        "t2_contributions": ranked(t2),
    }
