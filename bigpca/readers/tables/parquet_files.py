"""Parquet files, read by pyarrow."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source
from bigpca.readers.tables.arrow_blocks import arrow_block
from bigpca.readers.tables.columns import TEXT
from bigpca.readers.tables.parquet_columns import leaf_columns, plan_parquet

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
else:
    pa = require("pyarrow", "tables")
    pq = require("pyarrow.parquet", "tables")

MOST_BLOCK_ROWS = 1 << 16
LOCAL_BUFFER_BYTES = 1 << 16  # of each column's stream
REMOTE_BUFFER_BYTES = 1 << 20  # larger, as each refill is a request

# The terms of a reader's memory.
# It holds a page and a dictionary of each column. These writers end both near 1 MB; others, such
# as fastparquet, may write a row group's whole column as one page.
SMALL_PAGE_WRITERS = ("parquet-cpp", "parquet-mr", "parquet-rs")
SMALL_PAGE_BYTES = 2 << 20
COLUMN_READER_BYTES = 8192
BLOCK_COPIES = 5  # two blocks, and freed buffers that the allocator keeps
PARSED_METADATA_GROWTH = 12  # over its size in the file
TEXT_LABEL_BYTES = 256
LIST_LEVEL_BYTES = 4  # two 16-bit levels beside each element of a list
VALIDITY_BYTES = 1  # beside any other value


def open_parquet(location: Location, selection: Selection) -> Sequence[Source]:
    """The file's source; none if it has no rows, since only rows show how long its lists are."""
    require("pyarrow", "tables")  # the check at import runs only once in a process
    with _opened(location) as file:
        return [ParquetSource(location, file, selection)] if file.metadata.num_rows else []


class ParquetSource(Source):
    """One file, which can be cut between row groups. Each group is streamed, however large."""

    location: Location
    selects_columns = True

    def __init__(self, location: Location, file: pq.ParquetFile, selection: Selection) -> None:
        metadata = file.metadata
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        self.location = location
        self.plan = plan_parquet(file, groups, selection, str(location))
        self.schema = self.plan.schema
        self.group_edges = [0, *accumulate(group.num_rows for group in groups)]
        self.n_rows = self.group_edges[-1]
        self.step = max(group.num_rows for group in groups)

        row_bytes = self._decoded_row_bytes()
        # A row counts twice, as arrow holds it and in the block.
        self.block_rows = max(1, min(2 * BLOCK_BYTES // row_bytes, MOST_BLOCK_ROWS, self.n_rows))
        self.read_bytes = (
            BLOCK_COPIES * self.block_rows * row_bytes
            + self._column_readers_bytes(file, groups)
            + PARSED_METADATA_GROWTH * metadata.serialized_size
        )

    def _decoded_row_bytes(self) -> int:
        """One row in a block and in arrow's batch, where lists are decoded whole."""
        total = self.schema.row_bytes
        for column, _, _ in self.plan.features:
            if column.list_length:
                total += column.list_length * (column.dtype.itemsize + LIST_LEVEL_BYTES)
            else:
                total += column.dtype.itemsize + VALIDITY_BYTES
        if self.schema.label_dtype == TEXT:
            total += TEXT_LABEL_BYTES
        return total

    def _column_readers_bytes(
        self, file: pq.ParquetFile, groups: Sequence[pq.RowGroupMetaData]
    ) -> int:
        """The pages, dictionaries and buffers that reading the largest row group holds."""
        largest = max(groups, key=lambda group: group.total_byte_size)
        has_small_pages = (file.metadata.created_by or "").startswith(SMALL_PAGE_WRITERS)
        leaves = leaf_columns(file.schema_arrow)
        total = 0
        for name in self.plan.names_to_read(labels=True):
            for leaf in leaves[name]:
                page = largest.column(leaf).total_uncompressed_size
                if has_small_pages:
                    page = min(page, SMALL_PAGE_BYTES)
                total += 2 * page + min(page, _buffer_bytes(self.location)) + COLUMN_READER_BYTES
        return total

    def cuts(self) -> Sequence[int]:
        return sorted(set(self.group_edges))[:-1]  # an empty row group repeats an edge

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        edges = self.group_edges
        stop = edges[-1] if stop is None else min(stop, edges[-1])
        if start >= stop:
            return
        groups = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        batch_start = edges[groups[0]]
        names = self.plan.names_to_read(labels)
        with _opened(self.location) as file:
            for batch in file.iter_batches(self.block_rows, groups, names, use_threads=False):
                batch_stop = batch_start + len(batch)
                first, last = max(start, batch_start), min(stop, batch_stop)
                if first < last:
                    rows = batch.slice(first - batch_start, last - first)
                    yield arrow_block(self.plan, rows, first, labels)
                if batch_stop >= stop:
                    return
                batch_start = batch_stop


def _buffer_bytes(location: Location) -> int:
    return REMOTE_BUFFER_BYTES if location.is_remote else LOCAL_BUFFER_BYTES


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    """The open file. pyarrow's failures inside the block leave as errors of ours."""
    try:
        # pyarrow reads a file of its own without the GIL.
        with location.open() if location.is_remote else pa.OSFile(str(location)) as file:
            # Without these two settings, pyarrow holds whole row groups, however large.
            yield pq.ParquetFile(file, pre_buffer=False, buffer_size=_buffer_bytes(location))
    except BigpcaError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{location} does not exist.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(
            f"cannot read {location} as Parquet: {error}\nCheck that the file is complete."
        ) from error
