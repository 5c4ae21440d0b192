"""One row output as an array: filled in memory, or lazy through dask."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bigpca.engine import host
from bigpca.engine.bad_cells import BadCell, cell_error
from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executors.work import no_tick
from bigpca.engine.fetching import copies_of
from bigpca.engine.reducers.row_outputs import (
    Fragment,
    RowOutputReducer,
    RowSink,
    RowTotals,
    RowWriter,
    copy_output,
)
from bigpca.engine.tasks import PartitionTask, work_on_partitions
from bigpca.filesystem.buffers import recycling
from bigpca.readers.partitions import Partition

if TYPE_CHECKING:
    import dask.array


@dataclass(frozen=True)
class ArraySink(RowSink):
    """Writes an output into `whole`. Without that, each partition hands its rows back."""

    name: str
    row_shape: tuple[int, ...]
    dtype: np.dtype
    whole: np.ndarray | None = None

    def empty(self, n_rows: int) -> np.ndarray:
        return np.empty((n_rows, *self.row_shape), self.dtype)

    def writer(self, partition: Partition) -> RowWriter:
        if partition.n_rows is None:
            return _GrowingWriter(self)
        if self.whole is None:
            return _FillingWriter(self.name, self.empty(partition.n_rows), hands_back=True)
        return _FillingWriter(self.name, self.whole[partition.first_row :], hands_back=False)


class _FillingWriter(RowWriter):
    def __init__(self, name: str, array: np.ndarray, hands_back: bool) -> None:
        self._name, self._array, self._hands_back = name, array, hands_back
        self._filled = 0

    def destination(self, n_rows: int) -> np.ndarray:
        return self._array[self._filled : self._filled + n_rows]

    def write(self, outputs: Mapping[str, np.ndarray]) -> None:
        values = outputs[self._name]
        out = self.destination(len(values))
        if not np.may_share_memory(values, out):  # else they were computed in place
            copy_output(self._name, values, out)
        self._filled += len(values)

    def close(self) -> tuple[Fragment, ...]:
        return (Fragment(self._name, 0, self._array),) if self._hands_back else ()


class _GrowingWriter(RowWriter):
    """For a partition whose length only reading tells."""

    def __init__(self, sink: ArraySink) -> None:
        self._sink, self._parts = sink, [sink.empty(0)]

    def write(self, outputs: Mapping[str, np.ndarray]) -> None:
        values = outputs[self._sink.name]
        self._parts.append(self._sink.empty(len(values)))
        copy_output(self._sink.name, values, self._parts[-1])

    def close(self) -> tuple[Fragment, ...]:
        return (Fragment(self._sink.name, 0, np.concatenate(self._parts)),)


@dataclass(frozen=True)
class _LazyBlock:
    task: PartitionTask[RowTotals]

    def __call__(self, partition: Partition, computed: Mapping[int, object]) -> np.ndarray:
        try:
            with host.blas_threads(1), recycling():  # dask already runs a task on every core
                [fragment] = self.task.run(partition, computed, no_tick).value.fragments
        except BadCell as cell:
            raise cell_error(cell, self.task.rows.dataset, self.task.rows.missing_advice) from None
        return fragment.rows


def lazy_array(
    rows: PreparedDataset, reducer: RowOutputReducer, task_rows: int
) -> "dask.array.Array":
    """What the reducer writes to its `ArraySink`, with a dask block for each partition."""
    import dask.array

    sink, dataset = reducer.sink, rows.dataset
    assert isinstance(sink, ArraySink)
    for copy in copies_of(dataset):  # no job ends with a lazy array, so nothing could be removed
        copy.begin(None)
    partitions, name = dataset.partitions(task_rows), f"bigpca-{uuid.uuid4().hex}"
    if not partitions:
        return dask.array.from_array(sink.empty(0))
    task = PartitionTask(rows, reducer)
    graph = work_on_partitions(task, dataset, partitions, 1).graph(name, f"{name}-task")
    graph[f"{name}-task"] = _LazyBlock(task)
    if sink.row_shape:  # a block's key has an index for each axis
        for number in range(len(partitions)):
            graph[name, number, 0] = graph.pop((name, number))
    lengths = tuple(np.nan if part.n_rows is None else part.n_rows for part in partitions)
    chunks = (lengths, *((size,) for size in sink.row_shape))
    return dask.array.Array(graph, name, chunks, meta=sink.empty(0))
