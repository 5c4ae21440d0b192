"""A CSV file's first lines, read so that an absurd file is refused before it fills the memory."""

import re
from typing import NamedTuple

from bigpca.errors import BudgetError
from bigpca.filesystem import Location
from bigpca.readers.limits import MOST_CSV_COLUMNS, check_limit
from bigpca.readers.tables.compression import decompressed
from bigpca.readers.tables.csv_chunks import LongLineError, row_chunks
from bigpca.readers.tables.csv_delimiter import DELIMITERS

# The layout is judged by the whole rows in this many bytes, or by this many lines if that is more.
HEAD_BYTES = 1 << 14
HEAD_LINES = 40
# Very long lines have to do with fewer.
LARGE_HEAD_BYTES = 8 << 20
LARGE_HEAD_LINES = 10

HEAD_COPIES = 8  # as bytes, lines and text, while the layout is found
ARROW_COLUMN_BYTES = 32768  # what a reader holds for each column, however few the rows
# Up to this, the planner is left to refuse the job, since it knows all that the job needs.
HARMLESS_BYTES = 256 << 20
QUOTED_TEXT = re.compile(rb'"[^"]*"')


class CsvHead(NamedTuple):
    text: bytes
    is_whole_file: bool


def read_head(location: Location, memory: int | None) -> CsvHead:
    """Whole rows from the start of a file. `memory` is the budget, if one was given."""
    chunks: list[bytes] = []
    n_bytes = n_lines = n_columns = 0
    with decompressed(location) as file:
        try:
            for chunk in row_chunks(file, HEAD_BYTES):
                chunks.append(chunk)
                n_bytes += len(chunk)
                _check_budget(location, HEAD_COPIES * n_bytes, memory, "very long lines")
                lines = chunk.splitlines()
                n_lines += len(lines)
                if len(longest := max(lines, key=len)) > HEAD_BYTES:
                    n_columns = max(n_columns, _count_cells(longest))
                    check_limit(n_columns, MOST_CSV_COLUMNS, "cells in a line", location)
                    need = ARROW_COLUMN_BYTES * n_columns
                    _check_budget(location, need, memory, f"{n_columns:,} columns")
                # Half, because a chunk is cut back to the end of a row.
                if n_bytes >= HEAD_BYTES // 2 and n_lines >= HEAD_LINES:
                    return CsvHead(b"".join(chunks), is_whole_file=False)
                if n_bytes >= LARGE_HEAD_BYTES and n_lines >= LARGE_HEAD_LINES:
                    return CsvHead(b"".join(chunks), is_whole_file=False)
        except LongLineError as error:
            error.line += n_lines
            raise
    return CsvHead(b"".join(chunks), is_whole_file=True)


def _count_cells(line: bytes) -> int:
    """Roughly, since the delimiter is not known yet."""
    if line.count(b'"') <= 4 * MOST_CSV_COLUMNS:  # or the search itself would fill the memory
        line = QUOTED_TEXT.sub(b"", line)
    n_delimiters = max(line.count(delimiter.encode()) for delimiter in DELIMITERS)
    if n_delimiters:
        return n_delimiters + 1
    return sum(line.count(b"%d " % digit) for digit in range(10)) + 1  # numbers between spaces


def _check_budget(location: Location, need: int, memory: int | None, cause: str) -> None:
    if memory is not None and need > max(memory, HARMLESS_BYTES):
        raise BudgetError(
            f"{location} has {cause}, and reading it takes more than {need // 10**6:,} MB.\n"
            "Raise --memory, or store the values as zarr or .npy."
        )
