"""The parts of a command's summary."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from bigpca.engine.feed import Tally
from bigpca.engine.row_folds import Scored
from bigpca.jobs import remarks
from bigpca.jobs.fitting import Fit
from bigpca.jobs.job import Job
from bigpca.readers.dataset import Dataset
from bigpca.results.record import Fitted

Summary = dict[str, Any]
LISTED = 100  # columns


def of_model(fitted: Fitted) -> Summary:
    model, limits = fitted.model, fitted.limits
    mean_error = float(model.mean_errors[model.n_components])
    summary = {
        "n_samples": model.count,
        "n_features": len(fitted.features.active),
        "n_components": model.n_components,
        "explained_variance": model.variance.tolist(),
        "explained_variance_ratio": model.variance_ratio.tolist(),
        "total_variance": model.total_variance,
        "mean_reconstruction_error": mean_error,
        "total_reconstruction_error": mean_error * model.weight,
        "masked_columns": int(np.count_nonzero(~fitted.features.active)),
        "solver": fitted.solver,
        "model_id": fitted.model_id,
        "q_limit": limits.q,
        "t2_limit": limits.t2,
        "alpha": limits.alpha,
        "limits_method": limits.method,
    }
    if model.weight != model.count:
        summary["total_weight"] = model.weight
    if limits.calibrated_at:
        age = datetime.now(UTC) - datetime.fromisoformat(limits.calibrated_at)
        summary["limits_age_days"] = round(age.total_seconds() / 86400, 2)
    return summary


def of_scores(scored: Scored) -> Summary:
    return {
        "n_samples": scored.count,
        "mean_reconstruction_error": scored.error / scored.weight if scored.weight else None,
        "total_reconstruction_error": scored.error,
        **of_outliers(scored),
    }


def of_outliers(scored: Scored) -> Summary:
    share = scored.outliers / scored.count if scored.count else 0.0
    return {"n_outliers": scored.outliers, "outlier_fraction": share}


def of_reading(job: Job, dataset: Dataset, fitted: Fitted, tally: Tally) -> Summary:
    """What was left out or filled in, with a remark on each."""
    features, gaps = fitted.features, {}
    if tally.gaps is not None:
        worst = np.argsort(-tally.gaps, kind="stable")[: min(LISTED, np.count_nonzero(tally.gaps))]
        gaps = {features.label(column): int(tally.gaps[column]) for column in worst}
    masked = int(np.count_nonzero(~features.active))
    cells = 0 if tally.gaps is None else int(tally.gaps.sum())
    filled = cells if fitted.settings["missing"] == "mean" else 0
    unused = max(source.schema.n_features for source in dataset.sources) - features.input_width
    notes = {
        "Columns left out because they hold NaN or have weight 0": masked,
        "Rows left out because they are NaN in every column": tally.blank_rows,
        "Rows left out because they have missing values": tally.dropped_rows,
        "Missing values replaced by their column's mean": filled,
        "Columns of the input that are not in the model, and were ignored": max(0, unused),
    }
    job.remarks += [f"{note}: {count:,}." for note, count in notes.items() if count]
    job.remarks += remarks.on_reading(dataset, fitted)
    return {
        "skipped_rows": tally.blank_rows + tally.dropped_rows,
        "dropped_fraction": tally.dropped_rows / (tally.rows - tally.blank_rows or 1),
        "missing_cells": cells,
        "missing_by_column": gaps,
        "absent_chunks": job.absent_chunks,
        "label_columns": list(dataset.schema.label_columns),
    }


def of_fit(job: Job, dataset: Dataset, fit: Fit) -> Summary:
    job.remarks += remarks.on_fit(dataset, fit.fitted, fit.rising)
    reading = of_reading(job, dataset, fit.fitted, fit.tally)
    return {**of_model(fit.fitted), "solver_reason": fit.reason, **reading}
