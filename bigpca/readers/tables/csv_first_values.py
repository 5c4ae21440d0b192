"""The first values of a CSV file's columns, by which identifiers and dates are recognised."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from bigpca.filesystem import Location
from bigpca.readers.tables.compression import decompressed
from bigpca.readers.tables.csv_chunks import row_chunks
from bigpca.readers.tables.csv_number_format import NumberFormat, find_number_format
from bigpca.readers.tables.csv_rows import CsvRow, LineError, split_rows

READ_BYTES = 1 << 16


@dataclass(frozen=True)
class CsvStart:
    """The rows of a file from its first, of which the `head` has been read already."""

    location: Location
    delimiter: str
    data_offset: int
    head: Sequence[CsvRow]
    is_all: bool  # the file has no other rows

    def first_values(self, position: int, count: int) -> np.ndarray:
        """A column's first `count` values, or all; NaN for a cell that is no number."""
        rows = self.head if self.is_all or count <= len(self.head) else self.rows()
        return np.array([self._value(row, position) for row in islice(rows, count)], float)

    def first_texts(self, position: int, count: int) -> np.ndarray:
        """A column's first cells, as far as the head holds them."""
        rows = [row for row in self.head[:count] if position < row.width]
        return np.array([row.cells[position] for row in rows], object)

    def _value(self, row: CsvRow, position: int) -> float | None:
        try:
            cell = row.cells[position]
            # Counts are spared the search for a format.
            return float(cell) if cell.isdecimal() else self._number_format.to_number(cell)
        except (ValueError, IndexError):
            return None

    @cached_property
    def _number_format(self) -> NumberFormat:
        """Judged by all columns, since the features are not chosen yet."""
        positions = range(max(row.width for row in self.head))
        try:
            return find_number_format(self.head, positions, self.delimiter, NumberFormat())
        except LineError:
            return NumberFormat()

    def rows(self) -> Iterator[CsvRow]:
        with decompressed(self.location) as file:
            file.read(self.data_offset)
            try:
                for chunk in row_chunks(file, READ_BYTES):
                    yield from split_rows(chunk.splitlines(keepends=True), self.delimiter)
            except LineError:  # which the first pass reports, with its line
                return
