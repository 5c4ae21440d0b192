"""Writing row outputs from many tasks at once, so that no chunk has two writers.

A task writes the chunks that it covers whole. Chunks are sized to fit the tasks, but where files of
odd lengths make that impossible, the ragged ends go back to the driver, which joins them.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bigpca.engine.reducers.reducer import Demands
from bigpca.engine.reducers.row_outputs import LABELS, Fragment, RowSink, RowWriter, copy_output
from bigpca.engine.workspace import MARKER
from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.filesystem.syncing import start_syncing
from bigpca.readers.partitions import Partition
from bigpca.results.arrays import ArraySpec

TIME_ATTRS = {"units": "microseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


@dataclass(frozen=True, kw_only=True)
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
        start_syncing(folder / key)


def chunk_length(unit: int, index_bytes: int, limit: int) -> int:
    """Indices in a chunk of at most `limit` bytes: a divisor of `unit`, unless those are tiny."""
    most = max(1, min(unit, limit // index_bytes))
    fewest = math.ceil(unit / most)
    return next((unit // n for n in range(fewest, 8 * fewest) if unit % n == 0), most)


class _ChunkBuffer:
    """Collects consecutive rows of one array, and writes each chunk that they fill."""

    def __init__(self, name: str, array: RowArray, stage: Location, start: int) -> None:
        self.array = array
        self.fragments: list[Fragment] = []
        self._name, self._folder = name, stage / name
        self._start, self._filled = start, 0  # the buffer's first row, and how many it holds
        self._buffer = np.empty(0)  # made when the first rows show their shape

    def write(self, rows: np.ndarray) -> None:
        array, height = self.array, self.array.chunk_rows
        if not len(self._buffer):
            self._buffer = np.empty((height, *rows.shape[1:]), array.spec.dtype)
        while len(rows):
            to_chunk_end = min(height - self._start % height, array.n_rows - self._start)
            rows_left = to_chunk_end - self._filled
            if rows_left <= 0:
                raise InputError("the input changed while it was read: it has more rows.")
            part, rows = rows[:rows_left], rows[rows_left:]
            copy_output(self._name, part, self._buffer[self._filled : self._filled + len(part)])
            self._filled += len(part)
            if len(part) == rows_left:
                self.flush(is_whole_chunk=self._start % height == 0)

    def flush(self, is_whole_chunk: bool) -> None:
        rows = self._buffer[: self._filled]
        if is_whole_chunk:
            self.array.store(self._folder, self._start, rows)
        elif self._filled:
            self.fragments.append(Fragment(self._name, self._start, rows.copy()))
        self._start, self._filled = self._start + self._filled, 0


class _ZarrWriter(RowWriter):
    def __init__(self, sink: "ZarrSink", first_row: int) -> None:
        self._buffers = [
            _ChunkBuffer(name, array, sink.stage, first_row) for name, array in sink.arrays.items()
        ]

    def write(self, outputs: Mapping[str, np.ndarray]) -> None:
        if LABELS not in outputs:  # they are too long, and a later pass writes them
            self._buffers = [each for each in self._buffers if each.array.output != LABELS]
        for buffer in self._buffers:
            array = buffer.array
            rows = outputs[array.output]
            if rows.dtype.kind == "M":  # as text, if other files' labels are no dates
                rows = rows.astype(str) if array.spec.dtype == object else _microseconds(rows)
            buffer.write(rows if array.columns is None else rows[:, array.columns])

    def close(self) -> tuple[Fragment, ...]:
        for buffer in self._buffers:
            buffer.flush(is_whole_chunk=False)
        return tuple(fragment for buffer in self._buffers for fragment in buffer.fragments)


def _microseconds(times: np.ndarray) -> np.ndarray:
    return times.astype("M8[us]").view(np.int64)


@dataclass(frozen=True)
class ZarrSink(RowSink):
    stage: Location
    arrays: Mapping[str, RowArray]
    most_label_bytes: float = math.inf

    @property
    def demands(self) -> Demands:
        has_labels = any(array.output == LABELS for array in self.arrays.values())
        return Demands(labels=has_labels, shared=(self.stage.parent / MARKER,))

    def writer(self, partition: Partition) -> RowWriter:
        return _ZarrWriter(self, partition.first_row or 0)

    def write_complete_chunks(self, fragments: tuple[Fragment, ...]) -> tuple[Fragment, ...]:
        def chunk_of(fragment: Fragment) -> tuple[str, int]:
            return fragment.name, fragment.start // self.arrays[fragment.name].chunk_rows

        rest: list[Fragment] = []
        in_order = sorted(fragments, key=lambda fragment: (fragment.name, fragment.start))
        for (name, chunk), group in itertools.groupby(in_order, chunk_of):
            array, parts = self.arrays[name], list(group)
            start = chunk * array.chunk_rows
            if sum(len(part.rows) for part in parts) == min(array.chunk_rows, array.n_rows - start):
                array.store(self.stage / name, start, np.concatenate([part.rows for part in parts]))
            else:
                rest += parts
        return tuple(rest)
