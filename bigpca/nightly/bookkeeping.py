"""What a model records of an update: the sources that it has seen, and how far it moved."""

import time
from collections.abc import Mapping
from dataclasses import replace

from bigpca.engine.batches import ScanCounts
from bigpca.engine.reducers.row_outputs import RowTotals
from bigpca.monitoring import drift
from bigpca.pca.fitted import FittedModel
from bigpca.pca.history import UpdateRecord
from bigpca.pca.ledger import (
    Ledger,
    SourceSnapshot,
    completed_snapshots,
)
from bigpca.readers.dataset import Dataset
from bigpca.readers.repeats import refuse_repeated_table_rows
from bigpca.readers.shared_times import TimeRange, open_time_range
from bigpca.summaries import Drift


def with_time_ranges(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset, new: Mapping[int, TimeRange]
) -> dict[str, SourceSnapshot]:
    """With the times of the new rows. It is an error if another table holds those rows too."""
    sources, ranges = dict(snapshots), {}
    if not new:
        return sources
    for number, source in enumerate(dataset.sources):
        if snapshot := sources.get(name := str(source.location)):
            if number in new:
                times = new[number].including(snapshot.time_range)
            elif snapshot.time_range:
                times = snapshot.time_range
            elif found := open_time_range(dataset, number):
                times = found
            else:
                continue
            sources[name], ranges[number] = replace(snapshot, time_range=times), times
    refuse_repeated_table_rows(dataset, ranges, among=new)
    return sources


def completed_ledger(
    fitted: FittedModel,
    snapshots: Mapping[str, SourceSnapshot],
    dataset: Dataset,
    counts: ScanCounts,
) -> Ledger:
    """With the snapshots from before the reading, completed by what it found."""
    assert fitted.ledger is not None
    sources, segments = completed_snapshots(snapshots, dataset, counts), fitted.ledger.segments
    # A source that is gone matters only while the model may hold its rows, or has skipped them.
    if not any(segment.has_lost_rows for segment in segments):
        sources = {name: s for name, s in sources.items() if s.is_skipped or not s.is_gone}
    return Ledger(segments, sources)


def with_drift(old: FittedModel, new: FittedModel, scored: RowTotals) -> tuple[FittedModel, Drift]:
    """The new model with this update in its history, and how far it has moved."""
    before, angles = old.model, drift.principal_angles(old.model, new.model)
    moved = Drift(
        max_principal_angle=float(angles.max(initial=0)),
        mean_principal_angle=float(angles.sum() / (len(angles) or 1)),
        mean_shift=drift.mean_shift(before, new.model),
        new_rows_error=scored.error / (scored.weight or 1),
        expected_error=float(before.mean_errors[before.n_components]),
        principal_angles=angles.tolist(),
    )
    record = UpdateRecord(
        time=time.time(),
        rows_added=scored.count,
        n_samples=new.model.count,
        max_principal_angle=moved["max_principal_angle"],
        mean_principal_angle=moved["mean_principal_angle"],
        mean_shift=moved["mean_shift"],
        new_rows_error=moved["new_rows_error"],
        expected_error=moved["expected_error"],
        outlier_fraction=scored.outliers / (scored.count or 1),
    )
    return new.recording(record), moved
