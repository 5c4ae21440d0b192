"""Row outputs of an input whose length only reading tells, such as CSV files.

A task cannot write the result's chunks, since it does not know how many rows come before its own.
So it saves its outputs to scratch space in pieces, which are copied into chunks after the pass.
"""

import io
import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from bigpca.counting import ceil_div
from bigpca.engine.batches import Batch
from bigpca.engine.planning.memory import OUTPUT_CHUNK_BYTES
from bigpca.engine.reducers.reducer import Demands, Reducer, ReducerOf
from bigpca.engine.reducers.row_outputs import (
    Fragment,
    RowFunction,
    RowOutputReducer,
    RowSink,
    RowTotals,
    RowWriter,
)
from bigpca.errors import ScratchError
from bigpca.filesystem import Location
from bigpca.readers.partitions import Partition
from bigpca.readers.text import as_str
from bigpca.results.arrays import checksum, without_checksum
from bigpca.results.row_chunks import RowArray, ZarrSink

PIECE_BYTES = OUTPUT_CHUNK_BYTES  # a task holds a piece in place of the chunks that are planned for
PIECES_PER_COPY = 8  # two copying steps both read the piece in which they meet


class Piece(NamedTuple):
    """A file with the outputs of consecutive rows."""

    name: str
    n_rows: int


class SavedRows(NamedTuple):
    totals: RowTotals
    pieces: tuple[Piece, ...]  # in the order of the rows


class _PieceWriter(RowWriter, RowSink):
    """The sink of one task. For each batch it saves the outputs' names, and then each output."""

    def __init__(self, folder: Location, partition: Partition) -> None:
        self.pieces: list[Piece] = []
        self._folder, self._partition = folder, partition
        self._buffer, self._n_rows = io.BytesIO(), 0

    def writer(self, partition: Partition) -> RowWriter:
        return self

    def write(self, outputs: Mapping[str, np.ndarray]) -> None:
        for values in (np.array(list(outputs)), *outputs.values()):
            _save(self._buffer, values)
        self._n_rows += _row_count(outputs)
        if self._buffer.tell() >= PIECE_BYTES:
            self.close()

    def close(self) -> tuple[Fragment, ...]:
        if self._n_rows:
            span, data = self._partition.spans[0], self._buffer.getvalue()
            name = f"{span.source}.{span.start}.{len(self.pieces)}"  # a retry writes the same
            (self._folder / name).write(data, checksum(data))
            self.pieces.append(Piece(name, self._n_rows))
            self._buffer, self._n_rows = io.BytesIO(), 0
        return ()


def _save(file: io.BytesIO, values: np.ndarray) -> None:
    """Text goes as one JSON string, because numpy would pickle it."""
    if values.dtype.kind in "OT":
        text = json.dumps(values.tolist(), ensure_ascii=False, default=as_str)
        values = np.array(text.encode())
    np.save(file, values)


def _load(file: io.BytesIO) -> np.ndarray:
    values = np.load(file)
    return values if values.ndim else np.array(json.loads(values.item()), object)


def _batches(file: Location) -> Iterator[dict[str, np.ndarray]]:
    data = without_checksum(file.read())
    if data is None:  # scratch files are not synced, so a power cut can tear them
        raise ScratchError(f"the scratch file {file} is damaged. Run the command again.")
    buffer = io.BytesIO(data.data)
    while buffer.tell() < len(data):
        yield {name: _load(buffer) for name in _load(buffer).tolist()}


_State = tuple[_PieceWriter, ReducerOf[RowTotals], object]  # the last is that reducer's state


@dataclass(frozen=True)
class PieceReducer(Reducer[SavedRows, _State]):
    """Saves a function's outputs, and the rows' labels if asked, as pieces in `folder`."""

    function: RowFunction
    folder: Location
    with_labels: bool

    def start(self, partition: Partition) -> _State:
        writer = _PieceWriter(self.folder, partition)
        outputs = RowOutputReducer(self.function, writer)
        return writer, outputs, outputs.start(partition)

    def add(self, state: _State, batch: Batch) -> _State:
        writer, outputs, progress = state
        return writer, outputs, outputs.add(progress, batch)

    def finish(self, state: _State) -> SavedRows:
        writer, outputs, progress = state
        totals = outputs.finish(progress)  # which saves the last piece
        return SavedRows(totals, tuple(writer.pieces))

    def merge(self, first: SavedRows, second: SavedRows) -> SavedRows:
        return SavedRows(first.totals.merge(second.totals), first.pieces + second.pieces)

    @property
    def demands(self) -> Demands:
        return Demands(labels=self.with_labels, gpu=self.function.on_gpu)


def copying_steps(
    folder: Location, pieces: Sequence[Piece], sink: ZarrSink
) -> list[Callable[[], None]]:
    """Independent steps that fill the sink's arrays. Each has the chunks that begin in its rows."""
    arrays = sink.arrays
    edges = [0, *accumulate(piece.n_rows for piece in pieces)]
    n_rows, longest_chunk = edges[-1], max(array.chunk_rows for array in arrays.values())
    wanted_rows = PIECES_PER_COPY * max(piece.n_rows for piece in pieces)
    step_rows = longest_chunk * ceil_div(wanted_rows, longest_chunk)

    def next_chunk(row: int, array: RowArray) -> int:
        return min(n_rows, array.chunk_rows * ceil_div(row, array.chunk_rows))

    steps: list[Callable[[], None]] = []
    for start in range(0, n_rows, step_rows):
        owned = {
            name: range(next_chunk(start, array), next_chunk(start + step_rows, array))
            for name, array in arrays.items()
        }
        first = bisect_right(edges, start) - 1
        last = bisect_left(edges, max(rows.stop for rows in owned.values()))
        files = [folder / piece.name for piece in pieces[first:last]]
        steps.append(partial(_copy, files, edges[first], sink, owned))
    return steps


def _copy(
    files: Sequence[Location], first_row: int, sink: ZarrSink, owned: Mapping[str, range]
) -> None:
    """Write each array's `owned` rows, which are whole chunks, from pieces that hold them."""
    writers = {
        name: ZarrSink(sink.stage, {name: sink.arrays[name]}).writer(Partition((), rows.start))
        for name, rows in owned.items()
    }
    for file in files:
        for batch in _batches(file):
            for name, rows in owned.items():
                part = slice(max(0, rows.start - first_row), max(0, rows.stop - first_row))
                writers[name].write({output: values[part] for output, values in batch.items()})
            first_row += _row_count(batch)


def _row_count(outputs: Mapping[str, np.ndarray]) -> int:
    return len(next(iter(outputs.values())))
