"""What one task does: read a partition and reduce it, count its rows, or call a function."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from bigpca.engine.batches import Batch, BatchReader, PreparedDataset, ScanCounts, batch_rows
from bigpca.engine.executors.work import Task, Tick, Work
from bigpca.engine.reducers.reducer import ReducerOf
from bigpca.filesystem import Location
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition

if TYPE_CHECKING:
    from dask.delayed import Delayed

T = TypeVar("T")

PARSING_FLOPS = 700  # take as long as parsing one cell of text

_passes_with_missing_values: deque[str] = deque(maxlen=64)  # as far as this process has seen


class Reduced(NamedTuple, Generic[T]):
    counts: ScanCounts
    value: T


@dataclass(frozen=True)
class PartitionTask(Task[Partition, Reduced[T]]):
    rows: PreparedDataset
    reducer: ReducerOf[T]
    # Names a pass whose tasks first try without the search for missing values. That search takes
    # a twentieth of a pass, and the reducer's value shows whether it was needed.
    unchecked_pass_id: str | None = None
    is_backwards: bool = False  # the partitions are taken from the last to the first

    def run(self, item: Partition, computed: Mapping[int, object], tick: Tick) -> Reduced[T]:
        if self.unchecked_pass_id and self.unchecked_pass_id not in _passes_with_missing_values:
            unchecked = replace(self.rows, steps=self.rows.steps.letting_missing_through())
            reduced = self._reduce(unchecked, item, computed, tick)
            if self.reducer.proves_finite(reduced.value):
                return reduced
            _passes_with_missing_values.append(self.unchecked_pass_id)
            tick(-reduced.counts.rows)
            del reduced
        return self._reduce(self.rows, item, computed, tick)

    def _reduce(
        self,
        rows: PreparedDataset,
        partition: Partition,
        computed: Mapping[int, object],
        tick: Tick,
    ) -> Reduced[T]:
        reducer, demands, schema = self.reducer, self.reducer.demands, rows.dataset.schema
        row_bytes, is_sparse = demands.row_bytes or schema.row_bytes, schema.density is not None
        if is_sparse and rows.steps.dense_width:
            row_bytes = max(row_bytes, rows.steps.dense_width * schema.dtype.itemsize)
            is_sparse = False
        height = batch_rows(row_bytes, sparse=is_sparse, on_gpu=demands.gpu)
        reader = BatchReader(rows, height, demands.labels)
        state = reducer.start(partition)
        for source, spans in groupby(partition.spans, lambda span: span.source):
            for batch in reader.read(list(spans), computed.get(source)):
                state = reducer.add(state, batch)
                tick(batch.size)
                if reducer.has_enough(state):
                    return Reduced(reader.counts, reducer.finish(state))
        return Reduced(reader.counts, reducer.finish(state))

    def merge(self, first: Reduced[T], second: Reduced[T]) -> Reduced[T]:
        if self.is_backwards:  # reducers merge in the order of the rows
            first, second = second, first
        value = self.reducer.merge(first.value, second.value)
        return Reduced(first.counts.merge(second.counts), value)

    def rows_in(self, value: Reduced[T]) -> int:
        return value.counts.rows

    @property
    def may_skip_finite_check(self) -> bool:
        """Whether missing values are unlikely, and would be sure to show in the value."""
        dataset, missing = self.rows.dataset, self.rows.steps.missing
        if not self.reducer.can_prove_finite or missing is None or missing.policy != "error":
            return False
        if dataset.weights or dataset.weights_column:  # rows of weight 0 are not reduced
            return False
        return dataset.schema.dtype in (np.float32, np.float64) and dataset.schema.density is None


HeldPartition: TypeAlias = tuple[Partition, Sequence[Batch]]


@dataclass(frozen=True)
class HeldBatchesTask(Task[HeldPartition, T]):
    """Reduces batches that need no reading."""

    reducer: ReducerOf[T]

    def run(self, item: HeldPartition, computed: Mapping[int, object], tick: Tick) -> T:
        partition, batches = item
        state = self.reducer.start(partition)
        for batch in batches:
            state = self.reducer.add(state, batch)
            tick(batch.size)
        return self.reducer.finish(state)

    def merge(self, first: T, second: T) -> T:
        return self.reducer.merge(first, second)


def held_partitions(batches: Sequence[Batch], count: int) -> list[HeldPartition]:
    """At most so many groups of consecutive batches."""
    groups, first_row, length = [], 0, math.ceil(len(batches) / count)
    for start in range(0, len(batches), length):
        group = batches[start : start + length]
        groups.append((Partition(tuple(batch.span for batch in group), first_row), group))
        first_row += sum(batch.size for batch in group)
    return groups


@dataclass(frozen=True)
class CountTask(Task[Partition, dict[int, int]]):
    """The lengths of whole sources, which some formats can tell without parsing their values."""

    dataset: Dataset

    def run(self, item: Partition, computed: Mapping[int, object], tick: Tick) -> dict[int, int]:
        return {
            span.source: self.dataset.reader(span.source, computed.get(span.source)).count_rows()
            for span in item.spans
        }

    def merge(self, first: dict[int, int], second: dict[int, int]) -> dict[int, int]:
        return first | second

    def rows_in(self, value: dict[int, int]) -> int:
        return sum(value.values())


class CallableTask(Task[Callable[[], None], None]):
    """Calls its item."""

    def run(self, item: Callable[[], None], computed: Mapping[int, object], tick: Tick) -> None:
        item()

    def merge(self, first: None, second: None) -> None:
        return None


def work_on_partitions(
    task: Task[Partition, T],
    dataset: Dataset,
    partitions: Sequence[Partition],
    concurrency: int,
    shared: Sequence[Location] = (),
) -> Work[Partition, T]:
    sources = dataset.sources

    def dask_blocks(partition: Partition) -> "dict[int, Delayed]":
        blocks = {span.source: sources[span.source].deferred for span in partition.spans}
        return {number: block for number, block in blocks.items() if block is not None}

    ends = {source.location for source in (sources[0], sources[-1]) if source.location}
    width = dataset.schema.n_features
    return Work(
        task=task,
        items=partitions,
        concurrency=concurrency,
        dependencies=dask_blocks,
        shared=[*ends, *shared],
        blas_share=width / (width + PARSING_FLOPS) if sources[0].is_threaded else 1,
    )
