"""The input that a result was scored from, found again and checked row by row."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.row_outputs import (
    Fragment,
    RowOutputReducer,
    RowSink,
    RowTotals,
    RowWriter,
)
from bigpca.errors import InputError
from bigpca.linalg.spectrum import SMALLEST_ROW_ERROR
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_for_scoring, prepared_for_model
from bigpca.pca.score import SENTINEL_T2, Output, Scorer, plan_scoring
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition
from bigpca.readers.source import Source
from bigpca.results.format import METADATA, SnapshotDocument
from bigpca.results.ledger_format import LEDGER
from bigpca.results.result import Result, StoredRows
from bigpca.types import Data

ADVICE = "Give --data the rows that were scored."
AGREEMENT = 1e-3  # well above the rounding of stored outputs
COMPARED: tuple[Output, ...] = ("reconstruction_error", "t2")
CHECKING_PASS = Pass[RowTotals](Stage.JOB, "checking pass", label="checking the input")


def open_scored_input(
    result: Result, fitted: FittedModel, options: Options
) -> tuple[Data, Dataset]:
    """`--data`, or else the input that the result names, if that has not been written to since."""
    if options.data is not None:
        return options.data, open_for_scoring(options.data, options, fitted)
    # The ledger of a fit lists every file, and the provenance only a few.
    snapshots: Mapping[str, SnapshotDocument] = {}
    if LEDGER in result:
        snapshots = json.loads(result.read(LEDGER).tobytes())["sources"]
    paths = list(dict.fromkeys(snapshots or result.attrs["provenance"]["inputs"]))
    if not paths or "..." in paths:
        what = "more files than it lists" if paths else "a Python object"
        raise InputError(
            f"--keep needs the input of {result.location}, which was {what}.\n{ADVICE}"
        )
    data = paths[0] if len(paths) == 1 else paths
    try:
        dataset = open_for_scoring(data, options, fitted)
    except InputError as error:
        reason = error.message.partition("\n")[0]
        raise InputError(f"--keep needs the result's input, but {reason}\n{ADVICE}") from error
    for source in dataset.sources:
        if _has_changed(source, snapshots.get(str(source.location)), result):
            raise InputError(
                f"{source.location} has changed since it was scored, so its columns may belong to "
                "other rows.\nScore it again. If its rows are the same, name it with --data."
            )
    return data, dataset


def _has_changed(source: Source, snapshot: SnapshotDocument | None, result: Result) -> bool:
    """`transform` records no stamps, so its input is judged by its time, where there is one."""
    if snapshot and snapshot["stamp"]:
        return not source.unchanged(snapshot["stamp"], snapshot["n_rows"])
    if source.location is None or source.location.is_remote or result.location.is_remote:
        return False
    written = os.stat(str(result.location / METADATA)).st_mtime_ns
    return os.stat(str(source.location)).st_mtime_ns > written


def check_same_rows(
    result: Result,
    dataset: Dataset,
    fitted: FittedModel,
    options: Options,
    executor: Executor,
    held: int,
) -> None:
    """Score the data set again. It is an error unless every row gets its stored error and T².

    `held` is the memory to leave free.
    """
    dataset = executor.counted(dataset)
    if dataset.n_rows != result.n_rows:
        raise InputError(
            f"{dataset.name} has {dataset.n_rows:,} rows, and {result.location} has "
            f"{result.n_rows:,}.\n{ADVICE}"
        )
    samples = result.samples(with_coordinates=False)
    stored = {name: result.rows(name, samples) for name in COMPARED}
    sink = _Comparison(stored, fitted.model.total_variance, dataset.name)
    held += executor.resources.threads * max(source.read_bytes for source in stored.values())
    schedule = plan_scoring(dataset, fitted, options, executor.resources, held)
    reducer = RowOutputReducer(Scorer.of(fitted, dataset, options, COMPARED), sink)
    executor.reduce(prepared_for_model(dataset, options, fitted), reducer, schedule, CHECKING_PASS)


def are_as_stored(found: np.ndarray, stored: np.ndarray, total_variance: float) -> np.ndarray:
    """Whether rows that were scored again have the errors and T² (2, ...) that a result holds."""
    (errors, t2), (stored_errors, stored_t2) = found, stored
    rounding = SMALLEST_ROW_ERROR * total_variance * (1 + stored_t2)
    with np.errstate(invalid="ignore"):
        agrees = np.abs(errors - stored_errors) <= AGREEMENT * stored_errors + rounding
        agrees &= np.abs(t2 - stored_t2) <= AGREEMENT * (1 + stored_t2)
    # A row that was left out, as by --select, has nothing to compare. A sentinel's was cut to fit.
    return agrees | np.isnan(stored_t2) | (stored_t2 > SENTINEL_T2)


@dataclass(frozen=True)
class _Comparison(RowSink):
    stored: Mapping[Output, StoredRows]
    total_variance: float
    input_name: str

    def writer(self, partition: Partition) -> RowWriter:
        return _Comparer(self, partition.first_row or 0)


class _Comparer(RowWriter):
    def __init__(self, sink: _Comparison, first_row: int) -> None:
        self._sink, self._row = sink, first_row

    def write(self, outputs: Mapping[str, np.ndarray]) -> None:
        start, stop = self._row, self._row + len(outputs["t2"])
        found = np.array([outputs[name] for name in COMPARED])
        stored = np.array([self._sink.stored[name].first_column(start, stop) for name in COMPARED])
        agrees = are_as_stored(found, stored, self._sink.total_variance)
        if not agrees.all():
            raise InputError(
                f"row {start + agrees.argmin():,} of {self._sink.input_name} is not the row that "
                f"was scored.\n{ADVICE}"
            )
        self._row = stop

    def close(self) -> tuple[Fragment, ...]:
        return ()
