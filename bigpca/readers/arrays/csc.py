"""A stored sparse matrix in compressed-column form, which cannot be read by rows."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigpca.filesystem import Location
from bigpca.filesystem.location import Request
from bigpca.readers.arrays.csr import WINDOW, CsrSource, bounded_edges
from bigpca.readers.arrays.matrices import canonical
from bigpca.readers.arrays.scratch import read_scratch
from bigpca.readers.schema import Schema
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp

PART_VALUES = 1 << 20  # in one scratch file
BLOCK_VALUES = 1 << 19  # in one block of the copy
BANDS_PER_BLOCK = 16  # on average: where rows are fuller, a block takes fewer
BANDS_AT_ONCE = 256
ENTRY_BYTES = 56  # a value with its row and column, in all the forms it takes on the way


class CscSource(Source):
    """`columns` reads the matrix's transpose."""

    def __init__(self, columns: CsrSource) -> None:
        self.columns, self.location = columns, columns.location
        width, height = columns.shape
        self.schema = Schema.plain(columns.schema.dtype, width, density=columns.schema.density)
        self.n_rows, self.step = height, height or 1
        fixed = columns.cursor_bytes + 24 * (height + width)
        converting = 2 * columns.n_values * columns.value_bytes
        self.read_bytes = fixed + converting + min(3 * BLOCK_BYTES, 2 * converting)
        thin = fixed + ENTRY_BYTES * max(PART_VALUES, height, width)
        self.relayout_bytes = thin if thin < self.read_bytes else None

    def by_rows(self, start: int, stop: int) -> Any:
        """These columns in compressed-row form."""
        (part,) = self.columns.matrices(self.columns.pointers(start, stop), [0, stop - start])
        return part.T.tocsr()

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        matrix = self.by_rows(0, self.schema.n_features)
        pointers = matrix.indptr[start : None if stop is None else stop + 1].astype(np.int64)
        edges = bounded_edges(pointers, self.columns.block_values)
        for top, bottom in itertools.pairwise(edges):
            yield Block(canonical(matrix[start + top : start + bottom]))

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return self.columns.stamp(None)  # any row may lie in any chunk

    def absence(self) -> Absence:
        found = self.columns.absence()
        return Absence([(0, self.columns.shape[1])] if found.rows else [], found.chunks)

    def relayout(self, scratch: Location) -> Relayout:
        pointers = self.columns.pointers(0, self.schema.n_features)
        spans = list(itertools.pairwise(bounded_edges(pointers, PART_VALUES)))
        copy = _Transposed(self, scratch, len(spans))
        return Relayout([partial(copy.fill, i, *span) for i, span in enumerate(spans)], copy)


class _Transposed(Source):
    """One file for each range of columns: where each band of rows begins, then its entries.

    Any range of bands is then one range of bytes in each file.
    """

    def __init__(self, original: CscSource, folder: Location, n_parts: int) -> None:
        self.original, self.folder, self.n_parts = original, folder, n_parts
        self.schema, self.location = original.schema, original.location
        self.n_rows = self.height = original.columns.shape[1]
        rows = BLOCK_VALUES * self.height // (original.columns.n_values or 1)
        self.band = max(1, min(rows, WINDOW) // BANDS_PER_BLOCK)
        self.step = self.band * BANDS_PER_BLOCK
        self.read_bytes = ENTRY_BYTES * max(BLOCK_VALUES, self.schema.n_features)
        self.read_bytes += 16 * BANDS_AT_ONCE * n_parts
        self._header_bytes = 8 * (-(-self.height // self.band) + 1)
        # Summing duplicate integers makes floats of them.
        value = np.float64 if self.schema.dtype.kind in "iu" else self.schema.dtype
        index = np.int32 if max(original.columns.shape) < 2**31 else np.int64
        self._entry = np.dtype([("row", index), ("column", index), ("value", value)])

    def fill(self, number: int, start: int, stop: int) -> None:
        part = canonical(self.original.by_rows(start, stop))
        entries = np.empty(part.nnz, self._entry)
        entries["row"], entries["column"] = part.tocoo(copy=False).coords
        entries["column"] += start
        entries["value"] = part.data
        header = np.append(part.indptr[: -1 : self.band], part.nnz).astype(np.int64)
        (self.folder / str(number)).write(header.data, entries.view(np.uint8).data)

    def _gather(self, starts: Sequence[int], sizes: Sequence[int], dtype: Any) -> np.ndarray:
        """A range of bytes from each file, end to end."""
        ranges = enumerate(zip(starts, sizes, strict=True))
        requests = [Request(str(i), int(start), int(size)) for i, (start, size) in ranges if size]
        out, filled = np.empty(sum(sizes), np.uint8), 0
        for data in read_scratch(self.folder, requests):
            out[filled : filled + len(data)] = np.frombuffer(data, np.uint8)
            filled += len(data)
        return out.view(dtype)

    def _matrix(self, begins: Any, ends: Any, top: int, bottom: int) -> Any:
        size = self._entry.itemsize
        starts, sizes = self._header_bytes + size * begins, size * (ends - begins)
        entries = self._gather(starts, sizes, self._entry)
        place = (entries["row"] - top, np.ascontiguousarray(entries["column"]))
        return csr_array((entries["value"], place), (bottom - top, self.schema.n_features))

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.height if stop is None else stop
        if stop <= start:
            return
        last = -(-stop // self.band)
        for first in range(start // self.band, last, BANDS_AT_ONCE):
            count = min(BANDS_AT_ONCE, last - first) + 1
            offsets = self._gather([8 * first] * self.n_parts, [8 * count] * self.n_parts, np.int64)
            offsets = offsets.reshape(self.n_parts, count)
            for low, high in itertools.pairwise(bounded_edges(offsets.sum(0), BLOCK_VALUES)):
                top, bottom = (first + low) * self.band, (first + high) * self.band
                matrix = self._matrix(offsets[:, low], offsets[:, high], top, bottom)
                if top < start or stop < bottom:
                    matrix = matrix[max(0, start - top) : stop - top]
                yield Block(canonical(matrix))

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return self.original.stamp(n_rows)
