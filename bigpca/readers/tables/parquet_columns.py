"""The columns of a Parquet file, from its metadata and the first of its lists."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.source import Selection
from bigpca.readers.tables.arrow_blocks import to_numbers
from bigpca.readers.tables.arrow_types import (
    is_list,
    label_dtype,
    number_dtype,
    storage_array,
    storage_type,
)
from bigpca.readers.tables.columns import TableColumn, check_unique, dtype_with_nan
from bigpca.readers.tables.table_plan import TablePlan, plan_table

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq
else:
    pa = require("pyarrow", "tables")
    pq = require("pyarrow.parquet", "tables")

UNNAMED_INDEX_PREFIX = "__index_level_"  # pandas' name for an index that has none
DASK_ROW_NUMBERS = "__null_dask_index__"  # they start again in every partition
PROBED_ROWS = 64  # read at a time, in search of a list that is not empty


def plan_parquet(
    file: pq.ParquetFile, groups: Sequence[pq.RowGroupMetaData], selection: Selection, name: str
) -> TablePlan:
    """The plan for the file `name`, whose row groups are `groups`."""
    schema = file.schema_arrow
    check_unique(schema.names, name)
    leaves = leaf_columns(schema)
    indexes = _pandas_indexes(schema)
    numeric_labels = {*indexes, *_pandas_categoricals(schema)}
    columns = []
    for field in schema:
        column = _describe(file, field)
        may_need_nan = column.dtype.kind in "biu" and (field.nullable or column.list_length)
        if may_need_nan and _may_have_nulls(groups, leaves[field.name][0]):
            column = column._replace(
                dtype=dtype_with_nan(column.dtype), holds_integers=column.dtype.kind in "iu"
            )
        if field.name in numeric_labels or field.name.startswith(UNNAMED_INDEX_PREFIX):
            column = column._replace(is_label=True)
        columns.append(column)
    has_index = len(indexes) == 1 and indexes[0] != DASK_ROW_NUMBERS
    return plan_table(columns, selection, name, default_index=indexes[0] if has_index else None)


def leaf_columns(schema: pa.Schema) -> dict[str, range]:
    """For each column, the positions of the flat columns that Parquet stores it in.

    Parquet keeps them in the schema's order. Their dotted paths would not tell whose they are,
    since a name may hold a dot.
    """
    leaves = {}
    start = 0
    for field in schema:
        stop = start + _count_leaves(field.type)
        leaves[field.name] = range(start, stop)
        start = stop
    return leaves


def _count_leaves(arrow_type: pa.DataType) -> int:
    stored = storage_type(arrow_type)
    if not stored.num_fields:
        return 1
    return sum(_count_leaves(stored.field(i).type) for i in range(stored.num_fields))


def _describe(file: pq.ParquetFile, field: pa.Field) -> TableColumn:
    """A column as its type shows it, nulls aside."""
    stored = storage_type(field.type)
    if is_list(stored):
        dtype = number_dtype(stored.value_type)
        if dtype is not None and (length := _list_length(file, field.name, stored)):
            return TableColumn(field.name, dtype, list_length=length)
    elif (dtype := number_dtype(field.type)) is not None:
        return TableColumn(field.name, dtype, first_values=partial(_first_values, file, field.name))
    return TableColumn(field.name, label_dtype(field.type), is_label=True)


def _first_values(file: pq.ParquetFile, name: str, count: int) -> np.ndarray:
    batch = next(file.iter_batches(count, columns=[name], use_threads=False))
    return to_numbers(batch.column(name))


def _list_length(file: pq.ParquetFile, name: str, list_type: pa.DataType) -> int:
    """The length of a column's first list that is not empty; 0 if it has none."""
    if pa.types.is_fixed_size_list(list_type):
        return list_type.list_size
    for batch in file.iter_batches(PROBED_ROWS, columns=[name], use_threads=False):
        for length in storage_array(batch.column(name)).value_lengths().to_pylist():
            if length:
                return length
    return 0


def _may_have_nulls(groups: Sequence[pq.RowGroupMetaData], leaf: int) -> bool:
    """False only if every row group's statistics rule nulls out."""
    for group in groups:
        if group.num_rows:
            statistics = group.column(leaf).statistics
            if statistics is None or not statistics.has_null_count or statistics.null_count:
                return True
    return False


def _pandas_indexes(schema: pa.Schema) -> list[str]:
    """The columns that were a pandas frame's index. A RangeIndex is stored as no column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in indexes if name in schema.names]


def _pandas_categoricals(schema: pa.Schema) -> list[str]:
    """Only pandas' metadata tells categories that are numbers from plain numbers."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return [c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"]
