"""The parts of a command's summary."""

from datetime import UTC, datetime, timedelta

import numpy as np

from bigpca.engine.batches import ScanCounts
from bigpca.engine.reducers.row_outputs import RowTotals
from bigpca.pca.fitted import FittedModel
from bigpca.readers.dataset import Dataset
from bigpca.summaries import ModelSummary, OutlierSummary, ReadingSummary, ScoreSummary

LISTED_COLUMNS = 100


def of_model(fitted: FittedModel) -> ModelSummary:
    model, limits = fitted.model, fitted.limits
    mean_error = float(model.mean_errors[model.n_components])
    summary = ModelSummary(
        n_samples=model.count,
        n_features=len(fitted.features.active),
        n_components=model.n_components,
        explained_variance=model.variance.tolist(),
        explained_variance_ratio=model.variance_ratio.tolist(),
        total_variance=model.total_variance,
        mean_reconstruction_error=mean_error,
        total_reconstruction_error=mean_error * model.weight,
        masked_columns=int(np.count_nonzero(~fitted.features.active)),
        solver=fitted.solver,
        model_id=fitted.model_id,
        q_limit=limits.q,
        t2_limit=limits.t2,
        alpha=limits.alpha,
        limits_method=limits.method,
    )
    if model.weight != model.count:
        summary["total_weight"] = model.weight
    if limits.no_limit_reason:
        summary["no_limit_reason"] = limits.no_limit_reason
    if limits.calibrated_at:
        age = datetime.now(UTC) - datetime.fromisoformat(limits.calibrated_at)
        summary["limits_age_days"] = round(age / timedelta(days=1), 2)
    return summary


def of_scores(totals: RowTotals) -> ScoreSummary:
    return {
        "n_samples": totals.count,
        "mean_reconstruction_error": totals.error / totals.weight if totals.weight else None,
        "total_reconstruction_error": totals.error,
        **of_outliers(totals),
    }


def of_outliers(totals: RowTotals) -> OutlierSummary:
    share = totals.outliers / totals.count if totals.count else 0.0
    return OutlierSummary(n_outliers=totals.outliers, outlier_fraction=share)


def of_reading(
    dataset: Dataset, fitted: FittedModel, counts: ScanCounts, absent_chunks: int
) -> ReadingSummary:
    missing = np.zeros(0, int) if counts.missing_counts is None else counts.missing_counts
    worst = np.argsort(-missing, kind="stable")[: min(LISTED_COLUMNS, np.count_nonzero(missing))]
    return ReadingSummary(
        skipped_rows=counts.skipped_rows,
        dropped_fraction=counts.dropped_rows
        / (counts.rows - counts.blank_rows - counts.filtered_rows or 1),
        missing_cells=int(missing.sum()),
        missing_by_column={fitted.features.label(column): int(missing[column]) for column in worst},
        absent_chunks=absent_chunks,
        label_columns=list(dataset.schema.label_columns),
    )
