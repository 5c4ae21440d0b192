"""Parquet files, read by pyarrow."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables.arrow_source import arrow_sources
from bigpca.readers.tables.arrow_table import ArrowTable, slices_of
from bigpca.readers.tables.arrow_types import leaf_types

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
else:
    pa = require("pyarrow", "tables")
    pq = require("pyarrow.parquet", "tables")

LOCAL_BUFFER_BYTES = 1 << 16  # of each column's stream
REMOTE_BUFFER_BYTES = 1 << 20  # larger, as each refill is a request
MOST_ROWS_PER_BYTE = 1 << 16  # of a row group. Constant columns reach a few thousand.

# The terms of a reader's memory.
# It holds a page and a dictionary of each column. These writers end both near 1 MB; others, such
# as fastparquet, may write a row group's whole column as one page.
SMALL_PAGE_WRITERS = ("parquet-cpp", "parquet-mr", "parquet-rs")
SMALL_PAGE_BYTES = 2 << 20
VALUES_PER_PAGE_CHECK = 1024  # those writers look at a page's size only this often
COLUMN_READER_BYTES = 8192
PARSED_METADATA_GROWTH = 12  # over its size in the file
DECODED_VALUE_BYTES = 12  # a float64 and its levels, however few bits stored it


def open_parquet(location: Location, selection: Selection) -> Sequence[Source]:
    return arrow_sources(partial(opened_parquet, location), location, selection)


@contextmanager
def opened_parquet(location: Location) -> Iterator["ParquetTable"]:
    """The open file. pyarrow's failures inside the block leave as errors of ours."""
    buffer_bytes = REMOTE_BUFFER_BYTES if location.is_remote else LOCAL_BUFFER_BYTES
    try:
        # pyarrow reads a file of its own without the GIL.
        with location.open() if location.is_remote else pa.OSFile(str(location)) as file:
            file_bytes = file.seek(0, 2)
            # Without these two settings, pyarrow holds whole row groups, however large.
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=buffer_bytes)
            table = ParquetTable(parquet, buffer_bytes)
            table.check_claims(file_bytes, location)
            yield table
    except BigpcaError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{location} does not exist.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(
            f"cannot read {location} as Parquet: {error}\nCheck that the file is complete."
        ) from error


class ParquetTable(ArrowTable):
    """One file, which can be cut between row groups. Each group is streamed, however large."""

    def __init__(self, file: pq.ParquetFile, buffer_bytes: int) -> None:
        self.file = file
        self.buffer_bytes = buffer_bytes
        metadata = file.metadata
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        self.schema = file.schema_arrow
        self.groups = [group for group in groups if group.num_rows]
        self.group_edges = [0, *accumulate(group.num_rows for group in groups)]
        self.n_rows = self.group_edges[-1]

    def check_claims(self, file_bytes: int, name: object) -> None:
        """Refuse counts of rows that the file cannot hold, or that contradict each other."""
        claimed = self.file.metadata.num_rows
        is_sound = all(
            0 < group.num_rows <= group.column(0).num_values
            and group.column(0).total_compressed_size <= file_bytes
            for group in self.groups
            if group.num_columns
        )
        if not is_sound or claimed > self.n_rows or self.n_rows > MOST_ROWS_PER_BYTE * file_bytes:
            raise InputError(
                f"the metadata of {name} claims {max(claimed, self.n_rows):,} rows, which its "
                f"{file_bytes:,} bytes do not hold. The file is damaged: write it again."
            )

    @cached_property
    def leaves(self) -> dict[str, range]:
        return leaf_columns(self.schema)

    def _chunks(self, name: str) -> Iterator[tuple[int, list[pq.ColumnChunkMetaData]]]:
        """For each row group, its rows and the stored parts of a column."""
        for group in self.groups:
            yield group.num_rows, [group.column(leaf) for leaf in self.leaves[name]]

    def batches(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        edges = self.group_edges
        groups = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        row = edges[groups[0]]
        for batch in self.file.iter_batches(batch_rows, groups, names, use_threads=False):
            yield from slices_of(batch, row, start, stop, batch_rows)
            row += len(batch)
            if row >= stop:
                return

    def cuts(self) -> Sequence[int]:
        return sorted(set(self.group_edges))[:-1]  # an empty row group repeats an edge

    def may_have_nulls(self, name: str) -> bool:
        field = self.schema.field(name)
        if not field.nullable and not field.type.num_fields and pa.types.is_primitive(field.type):
            return False
        return any(_null_count(c) != 0 for _, chunks in self._chunks(name) for c in chunks)

    def is_blank(self, name: str) -> bool:
        if pa.types.is_null(self.schema.field(name).type):
            return True
        return all(
            _null_count(chunk) == chunk.num_values == rows
            for rows, chunks in self._chunks(name)
            for chunk in chunks
        )

    def cell_bytes(self, name: str) -> int:
        return max(
            math.ceil(sum(map(_decoded_bytes, chunks)) / rows)
            for rows, chunks in self._chunks(name)
        )

    def reader_bytes(self, names: Sequence[str]) -> int:
        """The metadata, and the pages, dictionaries and buffers of the largest row group."""
        metadata = self.file.metadata
        largest = max(self.groups, key=lambda group: group.total_byte_size)
        has_small_pages = (metadata.created_by or "").startswith(SMALL_PAGE_WRITERS)
        total = PARSED_METADATA_GROWTH * metadata.serialized_size
        for name in names:
            for leaf in self.leaves[name]:
                chunk = largest.column(leaf)
                page = chunk.total_uncompressed_size
                if has_small_pages:
                    value_bytes = page // max(chunk.num_values, 1)
                    page = min(page, SMALL_PAGE_BYTES + 2 * VALUES_PER_PAGE_CHECK * value_bytes)
                total += 2 * page + min(page, self.buffer_bytes) + COLUMN_READER_BYTES
        return total


def leaf_columns(schema: pa.Schema) -> dict[str, range]:
    """For each column, the positions of the flat columns that Parquet stores it in.

    Parquet keeps them in the schema's order. Their dotted paths would not tell whose they are,
    since a name may hold a dot.
    """
    leaves = {}
    start = 0
    for field in schema:
        stop = start + len(leaf_types(field.type))
        leaves[field.name] = range(start, stop)
        start = stop
    return leaves


def _null_count(chunk: pq.ColumnChunkMetaData) -> int | None:
    statistics = chunk.statistics
    return statistics.null_count if statistics is not None and statistics.has_null_count else None


def _decoded_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    return max(chunk.total_uncompressed_size, chunk.num_values * DECODED_VALUE_BYTES)
