"""A stored sparse matrix in compressed-column form, which cannot be read by rows.

It is converted in memory if it fits there, and otherwise copied to scratch space.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from bigpca.counting import ceil_div
from bigpca.filesystem import Location
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.csr import WINDOW, CsrSource, bounded_edges, index_dtype
from bigpca.readers.arrays.matrices import canonical
from bigpca.readers.arrays.scratch import read_scratch
from bigpca.readers.schema import Schema
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp

PART_VALUES = 1 << 20  # in one scratch file
BLOCK_VALUES = 1 << 19  # in one block of the copy
BANDS_PER_BLOCK = 16  # on average: where rows are fuller, a block takes fewer
BANDS_AT_ONCE = 256  # whose offsets are held
ENTRY_BYTES = 56  # a value with its row and column, in all the forms it takes on the way
OFFSET_BYTES = 8  # an int64
POINTER_BYTES = 3 * OFFSET_BYTES  # for each row and column, while converting


class CscSource(Source):
    """`transpose` is the same stored arrays, read as a matrix (d, n) in compressed-row form."""

    def __init__(self, transpose: CsrSource) -> None:
        n_features, n_rows = transpose.shape
        self.transpose = transpose
        self.location = transpose.location
        self.revision = transpose.revision
        self.schema = Schema.plain(
            transpose.schema.dtype, n_features, density=transpose.schema.density
        )
        self.n_rows = n_rows
        self.step = max(1, n_rows)  # any cut would convert the whole matrix again

        fixed_bytes = transpose.cursor_bytes + POINTER_BYTES * (n_rows + n_features)
        both_forms_bytes = 2 * transpose.n_values * transpose.value_bytes
        blocks_bytes = min(3 * BLOCK_BYTES, 2 * both_forms_bytes)
        self.read_bytes = fixed_bytes + both_forms_bytes + blocks_bytes
        copying_bytes = fixed_bytes + ENTRY_BYTES * max(PART_VALUES, n_rows, n_features)
        self.relayout_bytes = copying_bytes if copying_bytes < self.read_bytes else None

    def columns_as_csr(self, start: int, stop: int) -> csr_array:
        """These columns, (n, stop - start)."""
        pointers = self.transpose.pointers(start, stop)
        [columns] = self.transpose.matrices(pointers, [0, stop - start])
        return columns.T.tocsr()

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        matrix = self.columns_as_csr(0, self.schema.n_features)
        stop = matrix.shape[0] if stop is None else stop
        pointers = matrix.indptr[start : stop + 1].astype(np.int64)
        for low, high in itertools.pairwise(bounded_edges(pointers, self.transpose.block_values)):
            yield Block(canonical(matrix[start + low : start + high]))

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return self.transpose.stamp(None)  # any row may lie in any chunk

    def absence(self) -> Absence:
        absent = self.transpose.absence()
        every_row = (0, self.transpose.shape[1])  # an absent column is part of each
        return Absence([every_row] if absent.rows else [], absent.chunks)

    def relayout(self, scratch: Location) -> Relayout:
        pointers = self.transpose.pointers(0, self.schema.n_features)
        column_ranges = list(itertools.pairwise(bounded_edges(pointers, PART_VALUES)))
        copy = _CopyByRows(self, scratch, n_files=len(column_ranges))
        steps = [
            partial(copy.fill, number, start, stop)
            for number, (start, stop) in enumerate(column_ranges)
        ]
        return Relayout(steps, copy)


class _CopyByRows(Source):
    """One file for each range of columns, holding its (row, column, value) entries by rows.

    A band is a fixed number of rows. Each file begins with the offset of every band among its
    entries, so any range of bands is one range of bytes in each file.
    """

    def __init__(self, original: CscSource, folder: Location, n_files: int) -> None:
        n_features, n_rows = original.transpose.shape
        self.original = original
        self.folder = folder
        self.n_files = n_files
        self.schema = original.schema
        self.location = original.location
        self.n_rows: int = n_rows

        rows_per_block = BLOCK_VALUES * n_rows // max(1, original.transpose.n_values)
        self.band_rows = max(1, min(rows_per_block, WINDOW) // BANDS_PER_BLOCK)
        self.step = self.band_rows * BANDS_PER_BLOCK
        offsets_bytes = 2 * OFFSET_BYTES * BANDS_AT_ONCE * n_files  # the last ones and the next
        self.read_bytes = ENTRY_BYTES * max(BLOCK_VALUES, n_features) + offsets_bytes

        self._header_bytes = OFFSET_BYTES * (ceil_div(n_rows, self.band_rows) + 1)
        # Summing duplicate integers makes floats of them.
        value = np.float64 if self.schema.dtype.kind in "iu" else self.schema.dtype
        index = index_dtype(max(n_rows, n_features))
        self._entry_dtype = np.dtype([("row", index), ("column", index), ("value", value)])

    def fill(self, file_number: int, start: int, stop: int) -> None:
        """Write the file that holds the columns from `start` to `stop`."""
        part = canonical(self.original.columns_as_csr(start, stop))
        entries = np.empty(part.nnz, self._entry_dtype)
        entries["row"], entries["column"] = part.tocoo(copy=False).coords
        entries["column"] += start
        entries["value"] = part.data
        header = np.append(part.indptr[: -1 : self.band_rows], part.nnz).astype(np.int64)
        (self.folder / str(file_number)).write(header.data, entries.view(np.uint8).data)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.n_rows if stop is None else stop
        if stop <= start:
            return
        stop_band = ceil_div(stop, self.band_rows)
        for first_band in range(start // self.band_rows, stop_band, BANDS_AT_ONCE):
            offsets = self._read_offsets(first_band, min(BANDS_AT_ONCE, stop_band - first_band))
            for low, high in itertools.pairwise(bounded_edges(offsets.sum(axis=0), BLOCK_VALUES)):
                rows = range(
                    (first_band + low) * self.band_rows, (first_band + high) * self.band_rows
                )
                matrix = self._read_rows(rows, offsets[:, low], offsets[:, high])
                if rows.start < start or stop < rows.stop:
                    matrix = matrix[max(0, start - rows.start) : stop - rows.start]
                yield Block(canonical(matrix))

    def _read_offsets(self, first_band: int, n_bands: int) -> np.ndarray:
        """Where these bands begin in each file, and where the last ends: (n_files, n_bands + 1)."""
        starts = [OFFSET_BYTES * first_band] * self.n_files
        sizes = [OFFSET_BYTES * (n_bands + 1)] * self.n_files
        return self._gather(starts, sizes).view(np.int64).reshape(self.n_files, n_bands + 1)

    def _read_rows(self, rows: range, begins: np.ndarray, ends: np.ndarray) -> csr_array:
        """The rows whose entries lie between these offsets (n_files,) in each file."""
        entry_bytes = self._entry_dtype.itemsize
        starts = self._header_bytes + entry_bytes * begins
        sizes = entry_bytes * (ends - begins)
        entries = self._gather(starts.tolist(), sizes.tolist()).view(self._entry_dtype)
        places = (entries["row"] - rows.start, np.ascontiguousarray(entries["column"]))
        return csr_array((entries["value"], places), shape=(len(rows), self.schema.n_features))

    def _gather(self, starts: Sequence[int], sizes: Sequence[int]) -> np.ndarray:
        """A range of bytes from each file, end to end."""
        requests = [
            Request(str(number), start, size)
            for number, (start, size) in enumerate(zip(starts, sizes, strict=True))
            if size
        ]
        out = np.empty(sum(sizes), np.uint8)
        filled = 0
        for data in read_scratch(self.folder, requests):
            out[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
            filled += len(data)
        return out

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return self.original.stamp(n_rows)
