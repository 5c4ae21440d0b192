"""A stored sparse matrix in compressed-row form."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.cursor import Cursor, cursor_bytes, read_range
from bigpca.readers.arrays.grids import Grid
from bigpca.readers.arrays.matrices import canonical
from bigpca.readers.damage import damaged
from bigpca.readers.schema import Schema, check_numeric
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Source, Stamp

WINDOW = 1 << 16  # rows whose pointers are held at once
CHUNKS_PER_STEP = 4  # two readers both decode the chunk in which a cut falls


def bounded_edges(pointers: np.ndarray, limit: int) -> list[int]:
    """Cuts of running totals into parts of at most `limit`, or else of one entry."""
    edges = [0]
    while (top := edges[-1]) < len(pointers) - 1:
        reach = int(np.searchsorted(pointers, int(pointers[top]) + limit, "right")) - 1
        edges.append(max(top + 1, reach))
    return edges


class CsrSource(Source):
    """`name` says where the matrix is, for messages."""

    def __init__(
        self, parts: Sequence[Grid], shape: tuple[int, int], name: str, location: Location | None
    ) -> None:
        self.data, self.indices, self.indptr = parts
        self.shape, self.name, self.location = shape, name, location
        self.n_rows, width = shape
        if self.indptr.shape != (shape[0] + 1,) or self.data.shape != self.indices.shape:
            raise damaged(name, f"its data, indices and indptr do not fit its shape, {shape}")
        self.n_values = self._pointer(shape[0])
        if self.n_values > self.data.shape[0] or (self.n_values <= 0 < self.data.shape[0]):
            raise damaged(name, f"it holds {self.data.shape[0]} values, not {self.n_values}")
        dtype = check_numeric(self.data.dtype, name)
        self.schema = Schema.plain(dtype, width, density=self.n_values / (shape[0] * width or 1))
        self.value_bytes = dtype.itemsize + self.indices.dtype.itemsize
        self.block_values = BLOCK_BYTES // self.value_bytes
        chunk = max(self.data.chunks[0], self.indices.chunks[0])
        rows = math.ceil(CHUNKS_PER_STEP * chunk * shape[0] / (self.n_values or 1))
        self.step = max(1, min(shape[0], rows))
        self.cursor_bytes = sum(map(cursor_bytes, parts)) + 32 * WINDOW
        # The last block, the next, and the copy that sorts its indices.
        largest = min(self.n_values, max(self.block_values, width))
        self.read_bytes = self.cursor_bytes + largest * (2 * self.value_bytes + 12)
        self._absence = self._find_absence()

    def _pointer(self, row: int) -> int:
        return int(read_range(self.indptr, row, row + 1)[0])

    def pointers(self, start: int, stop: int) -> np.ndarray:
        """Where each of these rows begins among the values, and where the last one ends."""
        pointers = read_range(self.indptr, start, stop + 1).astype(np.int64)
        if (np.diff(pointers, prepend=0, append=self.n_values) < 0).any():
            raise damaged(self.name, f"its indptr falls between entries {start} and {stop}")
        return pointers

    def _windows(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        for top in range(start, stop, WINDOW):
            yield top, self.pointers(top, min(top + WINDOW, stop))

    def matrices(self, pointers: np.ndarray, edges: Sequence[int]) -> Iterator[Any]:
        """The rows between each pair of edges, which are positions in `pointers`, as stored."""
        span, width = (int(pointers[0]), int(pointers[-1])), self.shape[1]
        data, indices = Cursor(self.data, *span), Cursor(self.indices, *span)
        for top, bottom in itertools.pairwise(edges):
            indptr = pointers[top : bottom + 1] - pointers[top]
            count = int(indptr[-1])
            columns = indices.take(count)
            # Compiled code trusts the indices, and would write outside its arrays.
            if count and not 0 <= columns.min() <= columns.max() < width:
                raise damaged(self.name, f"it has indices outside 0 to {width - 1}")
            index = np.int32 if max(count, width) < 2**31 else np.int64
            columns = columns.astype(index, copy=False)
            yield csr_array(
                (data.take(count), columns, indptr.astype(index)), (bottom - top, width)
            )

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        for _, pointers in self._windows(start, self.shape[0] if stop is None else stop):
            for matrix in self.matrices(pointers, bounded_edges(pointers, self.block_values)):
                yield Block(canonical(matrix))

    def _rows_holding(self, start: int, stop: int) -> tuple[int, int, int]:
        """The range of rows that hold these values, and the most of them that one row holds."""
        first, last, most = self.shape[0], 0, 0
        for top, pointers in self._windows(0, self.shape[0]):
            counts = np.diff(pointers.clip(start, stop))
            if len(rows := top + np.flatnonzero(counts)):
                first, last = min(first, int(rows[0])), int(rows[-1]) + 1
                most = max(most, int(counts.max()))
        return first, last, most

    def _unwritten(self, part: str, start: int, stop: int) -> InputError:
        return InputError(
            f"{self.name} has no stored chunk for {part}[{start}:{stop}].\n"
            "Let the job that writes it finish, or restore it from a copy."
        )

    def _find_absence(self) -> Absence:
        """zarr leaves out a chunk of zeros, which only rarely is what these arrays hold."""
        data, indices = self.data.absence(0), self.indices.absence(0)
        for start, stop in self.indptr.absence(0).rows:
            if start or self._pointer(min(stop, self.shape[0])) > self.shape[1]:
                raise self._unwritten("indptr", start, stop)
        for start, stop in indices.rows:
            harmless = any(low <= start and stop <= high for low, high in data.rows)
            if not harmless and self._rows_holding(start, stop)[2] > 1:  # all in column 0?
                raise self._unwritten("indices", start, stop)
        rows = [self._rows_holding(*span)[:2] for span in data.rows]
        return Absence([(first, last) for first, last in rows if first < last], data.chunks)

    def absence(self) -> Absence:
        return self._absence

    def stamp(self, n_rows: int | None) -> Stamp | None:
        rows = self.shape[0] if n_rows is None else min(n_rows, self.shape[0])
        count = self._pointer(rows)
        lengths = {self.data: count, self.indices: count, self.indptr: rows + 1}
        stamps = [grid.stamp(0, length) for grid, length in lengths.items()]
        return super().stamp(n_rows) if None in stamps else {"parts": stamps}
