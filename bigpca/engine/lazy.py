"""A function of the rows as an array: a lazy dask one, or one filled in memory."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigpca.engine import host
from bigpca.engine.feed import BadCell, Feed, Fold
from bigpca.engine.folds import Run
from bigpca.engine.row_folds import spread
from bigpca.engine.scanner import cell_error, work_of
from bigpca.filesystem.buffers import recycling
from bigpca.readers.dataset import Partition


@dataclass(frozen=True)
class MapFold(Fold):
    """What `function(rows, room)` writes: into `out`, or else returned for each partition."""

    function: Callable[[Any, np.ndarray], object]
    empty: np.ndarray  # the outputs of no rows
    out: np.ndarray | None = None

    def room(self, n_rows: int) -> np.ndarray:
        return np.empty((n_rows, *self.empty.shape[1:]), self.empty.dtype)

    def fill(self, room: np.ndarray, rows: Any, kept: np.ndarray | None) -> np.ndarray:
        if kept is None:
            self.function(rows, room)
        else:
            room[:] = spread(self.fill(self.room(rows.shape[0]), rows, None), kept)
        return room

    def run(self, partition: Partition) -> Run:
        if partition.n_rows is None:
            parts = [self.empty]
            while batch := (yield):
                parts.append(self.fill(self.room(batch.size), batch.rows, batch.kept))
            return np.concatenate(parts)
        room = self.room(partition.n_rows) if self.out is None else self.out[partition.first_row :]
        top = 0
        while batch := (yield):
            self.fill(room[top : top + batch.size], batch.rows, batch.kept)
            top += batch.size
        return room if self.out is None else None


@dataclass(frozen=True)
class _Block:
    feed: Feed
    advice: str

    def __call__(self, partition: Partition, bound: Any) -> np.ndarray:
        try:
            with host.blas_threads(1), recycling():  # dask already runs a task on every core
                return self.feed(partition, bound)[1]
        except BadCell as bad:
            raise cell_error(bad, self.feed.dataset, self.advice) from None


def lazy_rows(feed: Feed, task_rows: int, advice: str) -> Any:
    """The dask array of a feed's one `MapFold`."""
    import dask.array

    [fold] = feed.folds
    assert isinstance(fold, MapFold)
    partitions, name = feed.dataset.partitions(task_rows), f"bigpca-{uuid.uuid4().hex}"
    if not partitions:
        return dask.array.from_array(fold.empty)
    graph = work_of(feed, partitions, 1).graph(name, f"{name}-task")
    graph[f"{name}-task"] = _Block(feed, advice)
    trailing = fold.empty.shape[1:]
    for number in range(len(partitions) if trailing else 0):
        graph[name, number, 0] = graph.pop((name, number))
    lengths = tuple(partition.n_rows for partition in partitions)
    chunks = (tuple(np.nan if n is None else n for n in lengths), *((size,) for size in trailing))
    return dask.array.Array(graph, name, chunks, meta=fold.empty)
