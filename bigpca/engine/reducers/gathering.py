"""Reducers that bring a little of every row back to the driver."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.reducers.reducer import Demands, Reducer
from bigpca.engine.reducers.row_outputs import mean_text_bytes
from bigpca.readers.partitions import Partition
from bigpca.types import Matrix

T = TypeVar("T")

MOST_LABEL_BYTES = 128  # on average; longer ones are not kept


class Gathering(Reducer[tuple[T, ...], list[T]]):
    """Some items for each batch, in order."""

    @abstractmethod
    def items(self, batch: Batch) -> list[T]: ...

    def start(self, partition: Partition) -> list[T]:
        return []

    def add(self, state: list[T], batch: Batch) -> list[T]:
        state += self.items(batch)
        return state

    def finish(self, state: list[T]) -> tuple[T, ...]:
        return tuple(state)

    def merge(self, first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
        return first + second


@dataclass(frozen=True)
class MappedRowsReducer(Gathering[np.ndarray]):
    """A function from rows (n, d) to new values (n, ...), in a piece for each task."""

    function: Callable[[Matrix], np.ndarray]

    def items(self, batch: Batch) -> list[np.ndarray]:
        return [self.function(batch.rows)] if batch.rows.shape[0] else []

    def finish(self, state: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        return (np.concatenate(state),) if state else ()


class OutlineReducer(Gathering[Batch]):
    """The batches with no columns: which rows were kept, and their weights and labels."""

    def items(self, batch: Batch) -> list[Batch]:
        labels = batch.labels
        if labels is not None and mean_text_bytes(labels) > MOST_LABEL_BYTES:
            labels = None
        return [
            batch._replace(
                rows=np.empty((batch.rows.shape[0], 0)),
                weights=None if batch.weights is None else batch.weights.copy(),
                labels=None if labels is None else np.array(labels),
                variables={},
            )
        ]

    @property
    def demands(self) -> Demands:
        return Demands(labels=True)
