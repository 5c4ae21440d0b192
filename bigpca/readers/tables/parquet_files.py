"""Parquet files, read by pyarrow."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source
from bigpca.readers.tables.arrow_blocks import arrow_block, is_list
from bigpca.readers.tables.columns import (
    FLOAT,
    TEXT,
    Column,
    TablePlan,
    check_unique,
    plan_table,
    with_gaps,
)

pa = require("pyarrow", "tables")
pq = require("pyarrow.parquet", "tables")

# A reader holds a page and a dictionary of each column. These writers end both near 1 MB;
# others, such as DuckDB and fastparquet, may write a row group's whole column as one page.
SMALL_PAGE_WRITERS = ("parquet-cpp", "parquet-mr", "parquet-rs")
PAGE_BYTES = 2 << 20
TALLEST_BLOCK = 1 << 16


def _buffer_bytes(location: Location) -> int:
    return 1 << 20 if location.is_remote else 1 << 16


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    try:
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


def _number_dtype(arrow_type: Any) -> np.dtype | None:
    types = pa.types
    if types.is_decimal(arrow_type):
        return FLOAT
    if types.is_null(arrow_type):
        return np.dtype(np.float32)
    if any(test(arrow_type) for test in (types.is_integer, types.is_floating, types.is_boolean)):
        return pa.array([], arrow_type).to_numpy(zero_copy_only=False).dtype
    return None


def _label_dtype(arrow_type: Any) -> np.dtype:
    if pa.types.is_timestamp(arrow_type):
        return np.dtype(f"datetime64[{arrow_type.unit}]")
    return np.dtype("datetime64[s]") if pa.types.is_date(arrow_type) else TEXT


def _leaves(file: Any) -> dict[str, list[int]]:
    """The stored columns under each column of the table."""
    leaves = defaultdict(list)
    for leaf, path in enumerate(file.reader.column_paths):
        leaves[path[0]].append(leaf)
    return leaves


def _may_have_nulls(groups: Sequence[Any], leaf: int) -> bool:
    records = (group.column(leaf).statistics for group in groups if group.num_rows)
    return any(not record or not record.has_null_count or record.null_count for record in records)


def _list_width(file: Any, name: str, list_type: Any) -> int:
    if pa.types.is_fixed_size_list(list_type):
        return list_type.list_size
    for batch in file.iter_batches(64, columns=[name], use_threads=False):
        array = getattr(batch.column(name), "storage", batch.column(name))
        if width := next(filter(None, array.value_lengths().to_pylist()), 0):
            return width
    return 0


def _plan(file: Any, groups: Sequence[Any], selection: Selection, table: str) -> TablePlan:
    schema, leaves = file.schema_arrow, _leaves(file)
    check_unique(schema.names, table)
    pandas = schema.pandas_metadata or {}
    indexes = [name for name in pandas.get("index_columns", ()) if name in schema.names]
    # Categories that are numbers are stored as plain numbers.
    categorical = {
        column.get("field_name")
        for column in pandas.get("columns", ())
        if column.get("pandas_type") == "categorical"
    }
    columns = []
    for field in schema:
        name, stored = field.name, getattr(field.type, "storage_type", field.type)
        dtype = _number_dtype(stored.value_type if is_list(stored) else field.type)
        width = _list_width(file, name, stored) if dtype and is_list(stored) else None
        if dtype is None or width == 0:
            columns.append(Column(name, _label_dtype(field.type), is_label=True))
            continue
        if dtype.kind != "f" and (field.nullable or width):
            dtype = with_gaps(dtype) if _may_have_nulls(groups, leaves[name][0]) else dtype
        is_label = name in indexes or name in categorical or name.startswith("__index_level_")
        columns.append(Column(name, dtype, is_label, width))
    # dask stores the row numbers of every partition under this name.
    row_names = indexes[0] if len(indexes) == 1 and indexes != ["__null_dask_index__"] else None
    return plan_table(columns, selection, table, row_names=row_names)


class ParquetSource(Source):
    location: Location
    selects_columns = True

    def __init__(self, location: Location, file: Any, selection: Selection) -> None:
        metadata = file.metadata
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        self.location, self.plan = location, _plan(file, groups, selection, str(location))
        self.schema = self.plan.schema
        self.edges = [0, *accumulate(group.num_rows for group in groups)]
        self.n_rows, self.step = self.edges[-1], max(group.num_rows for group in groups)

        # Lists are decoded whole, with two 16-bit levels beside each element.
        decoded = self.schema.row_bytes + sum(
            (column.width or 1) * (column.dtype.itemsize + (4 if column.width else 1))
            for column, _, _ in self.plan.features
        )
        decoded += 256 * (self.schema.label_dtype == TEXT)
        self.height = max(1, min(2 * BLOCK_BYTES // decoded, TALLEST_BLOCK, self.n_rows))
        largest, leaves = max(groups, key=lambda group: group.total_byte_size), _leaves(file)
        needed = [leaf for name in self.plan.needed(labels=True) for leaf in leaves[name]]
        pages = [largest.column(leaf).total_uncompressed_size for leaf in needed]
        if (metadata.created_by or "").startswith(SMALL_PAGE_WRITERS):
            pages = [min(size, PAGE_BYTES) for size in pages]
        self.read_bytes = (
            5 * self.height * decoded  # two blocks, and freed buffers that the allocator keeps
            + sum(2 * size + min(size, _buffer_bytes(location)) + 8192 for size in pages)
            + 12 * metadata.serialized_size
        )

    def cuts(self) -> Sequence[int]:
        return sorted(set(self.edges))[:-1]

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.edges[-1] if stop is None else min(stop, self.edges[-1])
        if start >= stop:
            return
        groups = range(bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop))
        top, columns = self.edges[groups[0]], self.plan.needed(labels)
        with _opened(self.location) as file:
            for batch in file.iter_batches(self.height, groups, columns, use_threads=False):
                first, last = max(start, top), min(stop, top + len(batch))
                if first < last:
                    rows = batch.slice(first - top, last - first)
                    yield arrow_block(self.plan, rows, first, labels)
                top += len(batch)
                if top >= stop:
                    return


def open_parquet(location: Location, selection: Selection) -> Sequence[Source]:
    require("pyarrow", "tables")
    """The file's source; none if it has no rows, since only rows show how long its lists are."""
    with _opened(location) as file:
        return [ParquetSource(location, file, selection)] if file.metadata.num_rows else []
