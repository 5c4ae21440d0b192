"""A look at the first rows."""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.moments import dense_tiles
from bigpca.engine.reducers.reducer import Demands, RunningReducer
from bigpca.readers.partitions import Partition


@dataclass(frozen=True)
class FirstRows:
    """The first rows that are not wholly NaN, and where the very first of them lies."""

    rows: np.ndarray  # dense
    source: int
    row: int
    label: str | None


@dataclass(frozen=True)
class FirstRowsReducer(RunningReducer[FirstRows | None]):
    count: int
    with_label: bool = False

    def start(self, partition: Partition) -> None:
        return None

    def add(self, state: FirstRows | None, batch: Batch) -> FirstRows | None:
        for top, tile, _ in dense_tiles(batch):
            wanted = self.count - (len(state.rows) if state else 0)
            chosen = np.flatnonzero(~np.isnan(tile).all(axis=1))[:wanted]
            if len(chosen):
                first = top + int(chosen[0])
                label = None if batch.labels is None else str(batch.labels[first])
                found = FirstRows(tile[chosen], batch.source, batch.start + first, label)
                state = self.merge(state, found)
            if self.has_enough(state):
                break
        return state

    def has_enough(self, state: FirstRows | None) -> bool:
        return state is not None and len(state.rows) >= self.count

    def merge(self, first: FirstRows | None, second: FirstRows | None) -> FirstRows | None:
        if first and second:
            return replace(first, rows=np.concatenate([first.rows, second.rows]))
        return first or second

    @property
    def demands(self) -> Demands:
        return Demands(labels=self.with_label)
