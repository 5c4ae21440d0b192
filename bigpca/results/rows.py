"""Writing row outputs from many tasks at once, so that no chunk has two writers.

A task writes the chunks that it covers whole. Chunks are sized to fit the tasks, but where files of
odd lengths make that impossible, the ragged ends go back to the driver, which joins them.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.results.arrays import ArraySpec


@dataclass(frozen=True)
class RowArray:
    """An array with a value, or a grid of values, for each row."""

    spec: ArraySpec
    axes: tuple[int, ...]  # where the sample axes, then the others, lie in the stored array
    slab_rows: int  # for each index of the first sample axis
    output: str  # the name under which tasks give its values
    columns: slice | None = None  # its share of those

    @property
    def chunk_rows(self) -> int:
        return self.spec.chunks[self.axes[0]] * self.slab_rows

    @property
    def n_rows(self) -> int:
        return self.spec.shape[self.axes[0]] * self.slab_rows

    def store(self, folder: Location, start: int, rows: np.ndarray) -> None:
        shaped = rows.reshape(-1, *(self.spec.shape[axis] for axis in self.axes[1:]))
        ordered = shaped.transpose(np.argsort(self.axes))
        key, buffers = self.spec.encode(ordered, start // self.chunk_rows, self.axes[0])
        (folder / key).write(*buffers)


def chunk_length(unit: int, index_bytes: int, limit: int) -> int:
    """Indices in a chunk of at most `limit` bytes: a divisor of `unit`, unless those are tiny."""
    most = max(1, min(unit, limit // index_bytes))
    fewest = math.ceil(unit / most)
    return next((unit // n for n in range(fewest, 8 * fewest) if unit % n == 0), most)


@dataclass(frozen=True)
class Fragment:
    name: str
    start: int
    rows: np.ndarray


@dataclass(frozen=True)
class Leftovers:
    fragments: tuple[Fragment, ...] = ()

    def merge(self, other: "Leftovers") -> "Leftovers":
        return Leftovers(self.fragments + other.fragments)


class _Column:
    """Collects consecutive rows of one array into chunks."""

    def __init__(self, name: str, array: RowArray, folder: Location, start: int) -> None:
        self.name, self.array, self.folder, self.start = name, array, folder / name, start
        self.buffer: Any = None
        self.filled = 0
        self.fragments: list[Fragment] = []

    def write(self, rows: np.ndarray) -> None:
        array, height = self.array, self.array.chunk_rows
        if self.buffer is None:
            self.buffer = np.empty((height, *rows.shape[1:]), array.spec.dtype)
        while len(rows):
            room = min(height - self.start % height, array.n_rows - self.start) - self.filled
            if room <= 0:
                raise InputError("the input changed while it was read: it has more rows.")
            part, rows = rows[:room], rows[room:]
            self._put(part)
            if len(part) == room:
                self.flush(whole=self.start % height == 0)

    def _put(self, rows: np.ndarray) -> None:
        try:
            with np.errstate(over="raise", under="ignore"):
                self.buffer[self.filled : self.filled + len(rows)] = rows
        except FloatingPointError:
            raise InputError(
                f"{self.name} reach {np.nanmax(np.abs(rows)):.3g}, which {self.buffer.dtype} "
                "cannot hold.\nChoose a wider --dtype."
            ) from None
        self.filled += len(rows)

    def flush(self, whole: bool) -> None:
        if whole:
            self.array.store(self.folder, self.start, self.buffer[: self.filled])
        elif self.filled:
            self.fragments.append(
                Fragment(self.name, self.start, self.buffer[: self.filled].copy())
            )
        self.start, self.filled = self.start + self.filled, 0


class RowWriter:
    def __init__(self, sink: "RowSink", first_row: int) -> None:
        self._columns = [_Column(n, a, sink.folder, first_row) for n, a in sink.arrays.items()]

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        for column in self._columns:
            rows, share = arrays[column.array.output], column.array.columns
            if rows.dtype.kind == "M":
                rows = rows.astype(str) if column.array.spec.dtype == object else time_counts(rows)
            column.write(rows if share is None else rows[:, share])

    def close(self) -> Leftovers:
        for column in self._columns:
            column.flush(whole=False)
        return Leftovers(tuple(f for column in self._columns for f in column.fragments))


TIME_ATTRS = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


def time_counts(times: np.ndarray) -> np.ndarray:
    return times.astype("M8[us]").view(np.int64)


@dataclass(frozen=True)
class RowSink:
    folder: Location
    arrays: Mapping[str, RowArray]

    def writer(self, first_row: int) -> RowWriter:
        return RowWriter(self, first_row)

    def settle(self, leftovers: Leftovers | None) -> Leftovers:
        """Write the chunks that the fragments so far complete, and return the rest."""
        rest: list[Fragment] = []
        fragments = sorted(
            leftovers.fragments if leftovers else (), key=lambda f: (f.name, f.start)
        )
        for (name, chunk), group in itertools.groupby(
            fragments, lambda f: (f.name, f.start // self.arrays[f.name].chunk_rows)
        ):
            array, parts = self.arrays[name], list(group)
            start = chunk * array.chunk_rows
            if sum(len(p.rows) for p in parts) == min(array.chunk_rows, array.n_rows - start):
                array.store(self.folder / name, start, np.concatenate([p.rows for p in parts]))
            else:
                rest += parts
        return Leftovers(tuple(rest))
