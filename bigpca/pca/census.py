"""A pass that finds which columns have missing values, and the means of the other values."""

from dataclasses import dataclass

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.moments import dense_tiles
from bigpca.engine.reducers.reducer import RunningReducer
from bigpca.linalg.arithmetic import TINY
from bigpca.readers.partitions import Partition


@dataclass(frozen=True, kw_only=True)
class Census:
    rows: int  # that are not NaN throughout
    present: np.ndarray  # (d,) finite values in each column
    weight: np.ndarray  # (d,) of those
    mean: np.ndarray  # (d,) of those

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray | None) -> "Census":
        weights = np.ones(len(rows)) if weights is None else weights
        is_finite = np.isfinite(rows)
        # Sums are taken about each column's first finite value, so that an offset costs no digits.
        first = np.nan_to_num(rows[is_finite.argmax(axis=0), np.arange(rows.shape[1])], posinf=0)
        sums = weights @ np.where(is_finite, rows - first.astype(np.float64), 0)
        weight = weights @ is_finite
        return cls(
            rows=int((~np.isnan(rows).all(axis=1)).sum()),
            present=is_finite.sum(axis=0),
            weight=weight,
            mean=np.where(weight > 0, first + sums / weight.clip(TINY), 0),
        )

    def merge(self, other: "Census") -> "Census":
        weight = self.weight + other.weight
        return Census(
            rows=self.rows + other.rows,
            present=self.present + other.present,
            weight=weight,
            mean=self.mean + (other.mean - self.mean) * (other.weight / weight.clip(TINY)),
        )


class CensusReducer(RunningReducer[Census | None]):
    def start(self, partition: Partition) -> None:
        return None

    def add(self, state: Census | None, batch: Batch) -> Census | None:
        for _, tile, weights in dense_tiles(batch):
            state = self.merge(state, Census.of(tile, weights))
        return state

    def merge(self, first: Census | None, second: Census | None) -> Census | None:
        return first.merge(second) if first and second else first or second
