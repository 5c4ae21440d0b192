"""The pass at the heart of PCA: the rows' mean and scatter matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.reducer import Demands, Reducer
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings
from bigpca.linalg.moments import Moments
from bigpca.linalg.products import product_rows
from bigpca.linalg.scatter import Accumulator, new_accumulator
from bigpca.matrices import densified, tiles
from bigpca.readers.partitions import Partition
from bigpca.types import Matrix


@dataclass(frozen=True)
class MomentsReducer(Reducer[Moments | None, Accumulator | None]):
    """The moments of the rows, or None if there are none."""

    arithmetic: Arithmetic
    diagonal_only: bool = False  # the variances, for data too wide for the whole matrix
    choose_float32: Callable[[Matrix], bool] | None = None  # each task asks, with its first rows

    def start(self, partition: Partition) -> None:
        return None  # which accumulator suits depends on the first rows

    def add(self, state: Accumulator | None, batch: Batch) -> Accumulator | None:
        batch = batch.without_zero_weights()
        accumulator = state or self._accumulator_for(batch.rows)
        accumulator.add(batch.rows, batch.weights)
        return accumulator

    def _accumulator_for(self, rows: Matrix) -> Accumulator:
        arithmetic = self.arithmetic
        if self.choose_float32:
            arithmetic = replace(arithmetic, float32=self.choose_float32(rows))
        return new_accumulator(rows, arithmetic, self.diagonal_only)

    def finish(self, state: Accumulator | None) -> Moments | None:
        return state.moments() if state else None

    def merge(self, first: Moments | None, second: Moments | None) -> Moments | None:
        with no_float_warnings():  # an overflow is found in the total
            return first.merge(second) if first and second else first or second

    @property
    def demands(self) -> Demands:
        return Demands(gpu=self.arithmetic.device != "cpu")

    @property
    def can_prove_finite(self) -> bool:
        return True

    def proves_finite(self, value: Moments | None) -> bool:
        return value is not None and bool(np.isfinite(value.offset).all())


def dense_tiles(batch: Batch) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
    """A batch in dense tiles small enough to copy in float64: first row, rows and weights."""
    height = product_rows(batch.rows.shape[1], Arithmetic())
    for place, tile in tiles(batch.rows, height):
        yield place.start, densified(tile), None if batch.weights is None else batch.weights[place]
