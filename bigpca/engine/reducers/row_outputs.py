"""Outputs for every row: a function computes them, and a sink takes them.

The commands' sink is a zarr store, and the estimator's an array.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.reducer import Demands, Reducer
from bigpca.errors import InputError
from bigpca.monitoring.findings import Findings
from bigpca.readers.partitions import Partition
from bigpca.types import Matrix

# Outputs that come from the input, whatever the function.
LABELS = "labels"
ROW_NUMBERS = "row"


class Fragment(NamedTuple):
    """Rows of an output that a task hands back, because it cannot write them by itself."""

    name: str
    start: int
    rows: np.ndarray


@dataclass(frozen=True)
class RowTotals:
    count: int = 0  # rows that have outputs
    weight: float = 0.0
    error: float = 0.0  # the weighted sum of their reconstruction errors
    outliers: int = 0
    is_finite: bool = True  # every statistic was
    fragments: tuple[Fragment, ...] = ()
    label_bytes: int = 0  # the mean size of a text label, in the batch where that was largest
    findings: Findings | None = None  # if the rows were inspected for the gates

    def merge(self, other: "RowTotals") -> "RowTotals":
        ours, theirs = self.findings, other.findings
        return RowTotals(
            count=self.count + other.count,
            weight=self.weight + other.weight,
            error=self.error + other.error,
            outliers=self.outliers + other.outliers,
            is_finite=self.is_finite and other.is_finite,
            fragments=self.fragments + other.fragments,
            label_bytes=max(self.label_bytes, other.label_bytes),
            findings=ours.merge(theirs) if ours and theirs else ours or theirs,
        )


class RowFunction(ABC):
    """Picklable, and safe to share between threads."""

    can_prove_finite = False  # as for a reducer

    @property
    def on_gpu(self) -> bool:
        return False

    @abstractmethod
    def __call__(
        self, rows: Matrix, weights: np.ndarray | None, out: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], RowTotals]:
        """The outputs (n, ...) of prepared rows (n, d) by their names, and their totals.

        `out`, if given, is where the only output will end up. Computing it there saves a copy.
        """


class RowWriter(ABC):
    """Takes the outputs of one partition's rows, in order."""

    @abstractmethod
    def write(self, outputs: Mapping[str, np.ndarray]) -> None: ...

    @abstractmethod
    def close(self) -> tuple[Fragment, ...]: ...

    def destination(self, n_rows: int) -> np.ndarray | None:
        """Where the next rows will be written, if that is one array."""
        return None


class RowSink(ABC):
    """Where row outputs go. Picklable."""

    # It is not given the labels of a batch in which they are larger than this on average.
    most_label_bytes: float = math.inf

    @property
    def demands(self) -> Demands:
        return Demands()

    @abstractmethod
    def writer(self, partition: Partition) -> RowWriter: ...

    def write_complete_chunks(self, fragments: tuple[Fragment, ...]) -> tuple[Fragment, ...]:
        """On the driver: write what can be written of the fragments so far; return the rest."""
        return fragments


class _State(NamedTuple):
    writer: RowWriter | None
    totals: RowTotals


@dataclass(frozen=True)
class RowOutputReducer(Reducer[RowTotals, _State]):
    function: RowFunction
    sink: RowSink | None  # None for the totals alone
    source_offsets: tuple[int, ...] | None = None  # given if the rows are to be numbered
    row_bytes: int = 0  # as in `Demands`
    inspect: Callable[[Batch, Mapping[str, np.ndarray]], Findings] | None = None  # and its outputs

    def start(self, partition: Partition) -> _State:
        return _State(self.sink.writer(partition) if self.sink else None, RowTotals())

    def add(self, state: _State, batch: Batch) -> _State:
        writer = state.writer
        out = writer.destination(batch.size) if writer and batch.kept is None else None
        outputs, totals = self.function(batch.rows, batch.weights, out)
        if self.inspect:
            totals = replace(totals, findings=self.inspect(batch, outputs))
        if writer and self.sink:
            if batch.kept is not None:
                outputs = {name: _spread(values, batch.kept) for name, values in outputs.items()}
            if batch.labels is not None:
                totals = replace(totals, label_bytes=mean_text_bytes(batch.labels))
                if totals.label_bytes <= self.sink.most_label_bytes:
                    outputs[LABELS] = batch.labels
            if self.source_offsets:
                first = self.source_offsets[batch.source] + batch.start
                outputs[ROW_NUMBERS] = np.arange(first, first + batch.size)
            writer.write(outputs)
        return _State(writer, state.totals.merge(totals))

    def finish(self, state: _State) -> RowTotals:
        return replace(state.totals, fragments=state.writer.close() if state.writer else ())

    def merge(self, first: RowTotals, second: RowTotals) -> RowTotals:
        return first.merge(second)

    def settle(self, total: RowTotals) -> RowTotals:
        if self.sink is None:
            return total
        return replace(total, fragments=self.sink.write_complete_chunks(total.fragments))

    @property
    def demands(self) -> Demands:
        of_sink = self.sink.demands if self.sink else Demands()
        return of_sink._replace(gpu=self.function.on_gpu, row_bytes=self.row_bytes)

    @property
    def can_prove_finite(self) -> bool:
        return self.function.can_prove_finite

    def proves_finite(self, value: RowTotals) -> bool:
        return self.can_prove_finite and value.is_finite


def mean_text_bytes(labels: np.ndarray) -> int:
    if labels.dtype != object:
        return 0
    return sum(map(sys.getsizeof, labels)) // max(1, len(labels))


def _spread(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Values of the kept rows as values of all rows. The others get NaN, or False."""
    blank = np.nan if values.dtype.kind == "f" else 0
    spread = np.full((len(kept), *values.shape[1:]), blank, values.dtype)
    spread[kept] = values
    return spread


def copy_output(name: str, values: np.ndarray, target: np.ndarray) -> None:
    """`target[...] = values`, unless its dtype would turn some of them into infinities."""
    try:
        with np.errstate(over="raise", under="ignore"):
            target[...] = values
    except FloatingPointError:
        raise InputError(
            f"{name} reach {np.nanmax(np.abs(values)):.3g}, which {target.dtype} cannot hold.\n"
            "Choose a wider --dtype."
        ) from None
