"""A stored sparse matrix in compressed-row form."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid, linked_revision
from bigpca.readers.arrays.cursor import Cursor, cursor_bytes, read_range
from bigpca.readers.arrays.matrices import canonical
from bigpca.readers.damage import damaged
from bigpca.readers.schema import Schema, check_numeric
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Source, Stamp

WINDOW = 1 << 16  # rows whose pointers are held at once
POINTER_BYTES = 32  # for each of those rows: an int64, and the copies made while checking it
SORTING_BYTES = 12  # for each value, while the indices of a block are sorted
CHUNKS_PER_STEP = 4  # two readers both decode the chunk in which a cut falls


def bounded_edges(pointers: np.ndarray, limit: int) -> list[int]:
    """Cuts of running totals into parts of at most `limit`, or else of one entry."""
    edges = [0]
    while edges[-1] < len(pointers) - 1:
        start = edges[-1]
        farthest = int(np.searchsorted(pointers, int(pointers[start]) + limit, "right")) - 1
        edges.append(max(start + 1, farthest))
    return edges


def index_dtype(largest: int) -> np.dtype:
    """The smaller of scipy's two index types that can hold this number."""
    return np.dtype(np.int32 if largest <= np.iinfo(np.int32).max else np.int64)


class CompressedArrays(NamedTuple):
    """The three stored 1-d arrays of a compressed sparse matrix, named as in scipy."""

    data: Grid
    indices: Grid
    indptr: Grid


class _RowsHolding(NamedTuple):
    """The rows in which some of the stored values lie."""

    start: int
    stop: int
    most_in_a_row: int


class CsrSource(Source):
    """`name` says where the matrix is, for messages."""

    def __init__(
        self, arrays: CompressedArrays, shape: tuple[int, int], name: str, location: Location | None
    ) -> None:
        self.data, self.indices, self.indptr = arrays
        self.shape = shape
        self.name = name
        self.location = location
        self.revision = linked_revision(arrays)
        n_rows, n_features = shape
        self.n_rows = n_rows
        self.n_values = self._count_values()
        dtype = check_numeric(self.data.dtype, name)
        density = self.n_values / max(1, n_rows * n_features)
        self.schema = Schema.plain(dtype, n_features, density=density)

        values_per_step = CHUNKS_PER_STEP * max(self.data.chunks[0], self.indices.chunks[0])
        rows_per_step = math.ceil(values_per_step * n_rows / max(1, self.n_values))
        self.step = max(1, min(n_rows, rows_per_step))

        self.value_bytes = dtype.itemsize + self.indices.dtype.itemsize
        self.block_values = BLOCK_BYTES // self.value_bytes
        self.cursor_bytes = sum(map(cursor_bytes, arrays)) + POINTER_BYTES * WINDOW
        # The last block, the next, and the copy that sorts its indices.
        largest_block = min(self.n_values, max(self.block_values, n_features))
        self.read_bytes = self.cursor_bytes + largest_block * (2 * self.value_bytes + SORTING_BYTES)
        self._absence = self._find_absence()

    def _count_values(self) -> int:
        """How many values the pointers claim, once the three arrays are seen to agree."""
        n_rows = self.shape[0]
        if self.indptr.shape != (n_rows + 1,) or self.data.shape != self.indices.shape:
            raise damaged(
                self.name, f"its data, indices and indptr do not fit its shape, {self.shape}"
            )
        claimed, stored = self._pointer(n_rows), self.data.shape[0]
        if claimed > stored or (claimed <= 0 and stored > 0):
            raise damaged(self.name, f"it holds {stored} values, not {claimed}")
        return claimed

    def _pointer(self, row: int) -> int:
        return int(read_range(self.indptr, row, row + 1)[0])

    def pointers(self, start: int, stop: int) -> np.ndarray:
        """Where each of these rows begins among the values, and where the last one ends."""
        pointers = read_range(self.indptr, start, stop + 1).astype(np.int64)
        if (np.diff(pointers, prepend=0, append=self.n_values) < 0).any():
            raise damaged(self.name, f"its indptr falls between entries {start} and {stop}")
        return pointers

    def _windows(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
        """The first row and the pointers of each window of these rows."""
        for first in range(start, stop, WINDOW):
            yield first, self.pointers(first, min(first + WINDOW, stop))

    def matrices(self, pointers: np.ndarray, edges: Sequence[int]) -> Iterator[csr_array]:
        """The rows between each pair of edges, which are positions in `pointers`, as stored."""
        n_features = self.shape[1]
        data = Cursor(self.data, int(pointers[0]), int(pointers[-1]))
        indices = Cursor(self.indices, int(pointers[0]), int(pointers[-1]))
        for start, stop in itertools.pairwise(edges):
            indptr = pointers[start : stop + 1] - pointers[start]
            count = int(indptr[-1])
            columns = indices.take(count)
            # Compiled code trusts the indices, and would write outside its arrays.
            if count and (columns.min() < 0 or columns.max() >= n_features):
                raise damaged(self.name, f"it has indices outside 0 to {n_features - 1}")
            dtype = index_dtype(max(count, n_features))
            columns = columns.astype(dtype, copy=False)
            yield csr_array(
                (data.take(count), columns, indptr.astype(dtype)), shape=(stop - start, n_features)
            )

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        for _, pointers in self._windows(start, self.shape[0] if stop is None else stop):
            for matrix in self.matrices(pointers, bounded_edges(pointers, self.block_values)):
                yield Block(canonical(matrix))

    def absence(self) -> Absence:
        return self._absence

    def _find_absence(self) -> Absence:
        """zarr leaves out a chunk of zeros, which only rarely is what these arrays hold."""
        n_rows, n_features = self.shape
        for start, stop in self.indptr.absence(0).rows:
            # Pointers are 0 only before the first value, and one row must account for the next.
            if start > 0 or self._pointer(min(stop, n_rows)) > n_features:
                raise self._unwritten("indptr", start, stop)

        absent_data = self.data.absence(0)
        for start, stop in self.indices.absence(0).rows:
            if any(low <= start and stop <= high for low, high in absent_data.rows):
                continue  # their values are absent too, which is reported below
            # Indices are all 0 only if no row has a second value.
            if self._rows_holding(start, stop).most_in_a_row > 1:
                raise self._unwritten("indices", start, stop)

        affected = [self._rows_holding(start, stop) for start, stop in absent_data.rows]
        ranges = [(rows.start, rows.stop) for rows in affected if rows.start < rows.stop]
        return Absence(ranges, absent_data.chunks)

    def _rows_holding(self, first_value: int, stop_value: int) -> _RowsHolding:
        start, stop, most = self.shape[0], 0, 0
        for first_row, pointers in self._windows(0, self.shape[0]):
            counts = np.diff(pointers.clip(first_value, stop_value))
            rows = first_row + np.flatnonzero(counts)
            if len(rows):
                start = min(start, int(rows[0]))
                stop = int(rows[-1]) + 1
                most = max(most, int(counts.max()))
        return _RowsHolding(start, stop, most)

    def _unwritten(self, array: str, start: int, stop: int) -> InputError:
        return InputError(
            f"{self.name} has no stored chunk for {array}[{start}:{stop}].\n"
            "Let the job that writes it finish, or restore it from a copy."
        )

    def stamp(self, n_rows: int | None) -> Stamp | None:
        rows = self.shape[0] if n_rows is None else min(n_rows, self.shape[0])
        n_values = self._pointer(rows)
        stamps = [
            self.data.stamp(0, n_values),
            self.indices.stamp(0, n_values),
            self.indptr.stamp(0, rows + 1),
        ]
        return super().stamp(n_rows) if None in stamps else {"parts": stamps}
