"""What one task does: read a partition, prepare its rows, and hand them to some folds."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.arithmetic import GPU_TILE_BYTES, Arithmetic
from bigpca.linalg.matrices import densified, tiles
from bigpca.linalg.preparation import BadValue, Preparation, Prepared, check_weights
from bigpca.readers.dataset import Dataset, Partition, Span
from bigpca.readers.source import Block

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1 << 15  # with few features, a row's outputs are what fills the cache

_disappointed: deque[str] = deque(maxlen=64)  # passes in which this process has met a gap


def batch_rows(row_bytes: int, sparse: bool, on_gpu: bool = False) -> int:
    """Rows that stay in cache while they are prepared, unless the kernels need more of them."""
    size = GPU_TILE_BYTES if on_gpu else 4 * BATCH_BYTES if sparse else BATCH_BYTES
    most = size if on_gpu else BATCH_ROWS
    return max(min(size // row_bytes, most), min(256, max(16, (32 << 20) // row_bytes)))


class BadCell(Exception):
    """A `BadValue`, placed in its source."""

    def __init__(self, source: int, cause: BadValue) -> None:
        super().__init__(source, cause)
        self.source, self.cause = source, cause


class Batch(NamedTuple):
    """Consecutive rows of a source. `rows` and `weights` are for the `kept` ones only."""

    source: int
    start: int
    size: int
    rows: Any
    kept: np.ndarray | None
    weights: np.ndarray | None
    labels: np.ndarray | None

    def weighty(self) -> "Batch":
        """Without the rows of weight 0, which are scored but not fitted."""
        if self.weights is None or self.weights.all():
            return self
        positive = self.weights > 0
        kept = np.ones(self.size, bool) if self.kept is None else self.kept.copy()
        kept[kept] = positive
        return self._replace(rows=self.rows[positive], kept=kept, weights=self.weights[positive])


class Fold(ABC):
    """Turns batches into a value that has `merge` (or is an array to add, or None).

    A fold is a picklable recipe. `run` is a generator that is sent each batch, then None, and
    returns the value; one fold serves many partitions at once.
    """

    can_prove_finite: ClassVar[bool] = False

    @property
    def wants_labels(self) -> bool:
        return False

    @property
    def device(self) -> str:
        return getattr(self, "arithmetic", Arithmetic()).device

    @abstractmethod
    def run(self, partition: Partition) -> Any: ...

    def proves_finite(self, value: Any) -> bool:
        """Whether this value shows that none of the rows held a NaN or an infinity."""
        return False

    def settle(self, value: Any) -> Any:
        """What the driver does with the value so far, after each merge."""
        return value


def merged(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, tuple):
        return tuple(map(merged, first, second))
    return first + second if isinstance(first, np.ndarray) else first.merge(second)


@dataclass(frozen=True)
class Tally:
    rows: int = 0
    blank_rows: int = 0
    dropped_rows: int = 0
    gaps: np.ndarray | None = None  # cells dropped or filled, for each analysed column
    lengths: tuple[tuple[int, int], ...] = ()  # of the sources whose length was unknown
    heads: tuple[tuple[int, str], ...] = ()  # digests of the sources' first rows

    def merge(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.blank_rows + other.blank_rows,
            self.dropped_rows + other.dropped_rows,
            merged(self.gaps, other.gaps),
            self.lengths + other.lengths,
            self.heads + other.heads,
        )


@dataclass(frozen=True)
class Feed:
    """Called with a partition, it returns the tally followed by each fold's value.

    With no folds, it only counts the rows of whole sources.
    """

    dataset: Dataset
    preparation: Preparation
    folds: tuple[Fold, ...]
    keep_gaps: bool = False  # for folds that look at the gaps themselves
    row_bytes: int = 0  # of a row's outputs, if they and not the input should size a batch
    hope: str | None = None  # names a pass whose short tasks are first tried unchecked

    def __call__(
        self,
        partition: Partition,
        bound: Mapping[int, Any] | None = None,
        tick: Callable[[int], None] | None = None,
    ) -> tuple[Any, ...]:
        # Looking for gaps takes a twentieth of a pass, and a fold's value may show there were none.
        if self.hope and self.hope not in _disappointed:
            unchecked = replace(self, preparation=replace(self.preparation, checked=True))
            values = unchecked._fold(partition, bound, tick)
            if self.folds[0].proves_finite(values[1]):
                return values
            _disappointed.append(self.hope)
            if tick:
                tick(-values[0].rows)
            del values
        return self._fold(partition, bound, tick)

    def _fold(
        self,
        partition: Partition,
        bound: Mapping[int, Any] | None,
        tick: Callable[[int], None] | None,
    ) -> tuple[Any, ...]:
        runs = [fold.run(partition) for fold in self.folds]
        values: dict[int, Any] = {}

        def send(batch: Batch | None) -> None:
            for number, run in enumerate(runs):
                try:
                    run.send(batch)
                except StopIteration as finished:
                    values.setdefault(number, finished.value)

        send(None)  # starts the generators
        tally = Tally()
        for span in partition.spans:
            for batch, part in self._batches(span, (bound or {}).get(span.source)):
                tally = tally.merge(part)
                if batch is not None:
                    send(batch)
                    if tick:
                        tick(batch.size)
                if runs and len(values) == len(runs):  # they have seen enough
                    return (tally, *(values[number] for number in range(len(runs))))
        send(None)
        return (tally, *(values[number] for number in range(len(runs))))

    def _batches(self, span: Span, bound: Any) -> Iterator[tuple[Batch | None, Tally]]:
        dataset, row = self.dataset, span.start
        if not self.folds:
            length = dataset.reader(span.source, bound).count_rows()
            yield None, Tally(length, lengths=((span.source, length),))
            return
        labels = any(fold.wants_labels for fold in self.folds)
        on_gpu = any(fold.device != "cpu" for fold in self.folds)
        sparse = dataset.schema.density is not None
        height = batch_rows(self.row_bytes or dataset.schema.row_bytes, sparse, on_gpu)
        for block in dataset.blocks(span, labels, bound):
            size = block.values.shape[0]
            for place, values in tiles(block.values, height):
                start = row + place.start
                try:
                    prepared, weights = self._prepared(block, place, values)
                except BadValue as bad:
                    cause = BadValue(start + bad.row, bad.column, bad.value, bad.in_blank)
                    raise BadCell(span.source, cause) from None
                count, kept = values.shape[0], prepared.rows.shape[0]
                head = ((span.source, _digest(values)),) if start == 0 and dataset.is_stored else ()
                blank = prepared.blank_rows
                names = None if block.labels is None else block.labels[place]
                yield (
                    Batch(span.source, start, count, prepared.rows, prepared.kept, weights, names),
                    Tally(count, blank, count - kept - blank, prepared.gaps, (), head),
                )
            row += size
        if span.stop is None:
            yield None, Tally(lengths=((span.source, row),))
        elif row < span.stop:
            raise InputError(f"{dataset.name} changed while it was read: rows are missing.")

    def _prepared(self, block: Block, place: slice, values: Any) -> tuple[Prepared, Any]:
        if self.keep_gaps:
            prepared = Prepared(self.preparation.select(values), None)
        else:
            prepared = self.preparation.apply(values)
        if block.weights is None:
            return prepared, None
        weights = block.weights[place]
        if self.keep_gaps:  # a blank row may lack its weight too; the main pass checks the others
            return prepared, np.nan_to_num(np.asarray(weights, float), posinf=0).clip(0)
        return prepared, check_weights(weights, prepared.kept)


def _digest(values: Any) -> str:
    first = np.ascontiguousarray(densified(values[:1]), np.float64)
    return hashlib.sha256(first.data).hexdigest()[:16]


def merge_all(values: Iterable[Any]) -> Any:
    return functools.reduce(merged, values, None)
