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
from bigpca.sources.dataset import Partition


@dataclass(frozen=True)
class MapFold(Fold):
    """`function(rows)`, written into `out`, or else returned for each partition."""

    function: Callable[[Any], np.ndarray]
    empty: np.ndarray  # the outputs of no rows
    out: np.ndarray | None = None

    def run(self, partition: Partition) -> Run:
        parts, top = [self.empty], partition.first_row or 0
        while batch := (yield):
            values = spread(
                self.function(batch.rows).astype(self.empty.dtype, copy=False), batch.kept
            )
            if self.out is None:
                parts.append(values)
            else:
                self.out[top : top + batch.size] = values
            top += batch.size
        return np.concatenate(parts) if self.out is None else None


@dataclass(frozen=True)
class _Block:
    feed: Feed
    advice: str

    def __call__(self, partition: Partition, bound: Any) -> np.ndarray:
        try:
            with host.blas_threads(1):  # dask already runs a task on every core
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
    lengths = tuple(feed.dataset.only(partition.spans).n_rows for partition in partitions)
    chunks = (tuple(np.nan if n is None else n for n in lengths), *((size,) for size in trailing))
    return dask.array.Array(graph, name, chunks, meta=fold.empty)
