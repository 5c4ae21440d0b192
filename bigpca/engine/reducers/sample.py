"""The sample of rows that sets the control limits."""

from collections.abc import Callable
from dataclasses import dataclass

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.reducer import RunningReducer
from bigpca.monitoring.sample import RowSample, row_keys
from bigpca.readers.partitions import Partition
from bigpca.types import Matrix

SOURCE_STRIDE = 2**40 + 1  # more than any source has rows, so that every row has its own key


def _whole(rows: Matrix) -> Matrix:
    return rows


@dataclass(frozen=True)
class SampleReducer(RunningReducer[RowSample]):
    empty: RowSample
    keep: Callable[[Matrix], Matrix] = _whole  # what to keep of the chosen rows
    rows_before: int = 0  # of a sample that this one is to join, so that the keys go on from there

    def start(self, partition: Partition) -> RowSample:
        return self.empty

    def add(self, state: RowSample, batch: Batch) -> RowSample:
        batch = batch.without_zero_weights()
        keys = row_keys(self.rows_before + batch.source * SOURCE_STRIDE + batch.start, batch.size)
        if batch.kept is not None:
            keys = keys[batch.kept]
        return state.add(keys, batch.rows, batch.weights, self.keep)

    def merge(self, first: RowSample, second: RowSample) -> RowSample:
        return first.merge(second)
