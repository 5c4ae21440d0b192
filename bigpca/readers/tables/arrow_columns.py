"""The columns of Arrow data, from its schema and its first cells."""

import math
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.limits import check_limit
from bigpca.readers.tables import spark_vectors
from bigpca.readers.tables.arrow_cells import ArrowColumn
from bigpca.readers.tables.arrow_numpy import to_numbers
from bigpca.readers.tables.arrow_table import ArrowTable
from bigpca.readers.tables.arrow_types import (
    extension_name,
    field_dtype,
    is_bfloat16,
    is_list,
    label_dtype,
    leaf_types,
    number_dtype,
    plain_array,
    storage_type,
    value_type,
)
from bigpca.readers.tables.columns import FLOAT64, TEXT, TableColumn, dtype_with_nan

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

NUMBER_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
PLAIN_DTYPES = {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, NUMBER_CODES)}
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
PROBED_ROWS = 64  # read at a time, in search of a list that is not empty
LONGEST_LIST = 1 << 24  # each element gets a name, before the memory is planned


def describe(table: ArrowTable, field: pa.Field, table_name: str) -> list[ArrowColumn]:
    """The columns in one of a table's fields: itself, or the members of a struct with numbers."""
    if (dtype := PLAIN_DTYPES.get(field.type.id)) is not None:  # a table can have 100,000 of them
        return [_numbers(table, field.name, dtype, (field.name,))]
    columns = list(_columns_in(table, field, (field.name,)))
    for described in columns:
        what = f'values in a cell of column "{described.column.name}"'
        check_limit(math.prod(described.shape), LONGEST_LIST, what, table_name)
    return columns


def constant_column(name: str, value: pa.Scalar) -> ArrowColumn:
    """A label that has one value in all rows."""
    dtype = number_dtype(value.type)
    if dtype is None:
        dtype = label_dtype(value.type)
    elif not value.is_valid:
        dtype = dtype_with_nan(dtype)
    return ArrowColumn(TableColumn(name, dtype, is_label=True), constant=value)


def blank_like(other: ArrowColumn) -> ArrowColumn:
    """A column of nulls, of the kind that it is in another file."""
    column = other.column
    if column.first_values:
        column = column._replace(first_values=lambda count: np.empty(0))
    if column.dtype.kind in "biuf":
        column = column._replace(dtype=dtype_with_nan(column.dtype))
    arrow_type = pa.string() if column.dtype == TEXT else pa.from_numpy_dtype(column.dtype)
    if column.list_length:
        arrow_type = pa.list_(arrow_type)
    return ArrowColumn(column, is_vector=other.is_vector, constant=pa.nulls(1, arrow_type)[0])


def _columns_in(table: ArrowTable, field: pa.Field, path: tuple[str, ...]) -> Iterator[ArrowColumn]:
    if extension_name(field) == "arrow.variable_shape_tensor":  # a struct of `data` and `shape`
        yield _column(table, storage_type(field.type).field("data"), (*path, "data"), path)
    elif _is_struct_with_numbers(field):
        for member in field.type:
            yield from _columns_in(table, member, (*path, member.name))
    else:
        yield _column(table, field, path, path)


def _is_struct_with_numbers(field: pa.Field) -> bool:
    """An extension, such as pandas' intervals, is one value although a struct stores it."""
    if not pa.types.is_struct(field.type) or extension_name(field):
        return False
    if spark_vectors.is_vector(field.type):
        return False
    leaves = [value_type(leaf) for leaf in leaf_types(field.type) if not pa.types.is_null(leaf)]
    return any(number_dtype(leaf) is not None for leaf in leaves)


def _column(
    table: ArrowTable, field: pa.Field, path: tuple[str, ...], name_parts: tuple[str, ...]
) -> ArrowColumn:
    name = ".".join(name_parts)
    if len(name_parts) > 1 and table.schema.get_field_index(name) >= 0:
        name = "/".join(name_parts)  # a top-level column has the dotted name
    as_label = TableColumn(name, label_dtype(value_type(field.type)), is_label=True)
    label = ArrowColumn(as_label, path, is_encoded=value_type(field.type) != field.type)
    if spark_vectors.is_vector(field.type):
        size = _first_vector_size(table, label)
        column = TableColumn(name, FLOAT64, list_length=size)
        return ArrowColumn(column, path, shape=(size,), is_vector=True) if size else label

    element, depth = field, 0
    while is_list(storage_type(element.type)):
        element, depth = storage_type(element.type).value_field, depth + 1
    dtype = field_dtype(element)
    if field.type in TEXT_TYPES:
        first_texts = partial(_first_texts, table, label)
        return label._replace(column=as_label._replace(first_values=first_texts))
    if dtype is None:
        return label
    shape = _cell_shape(table, label, field.type, depth)
    if 0 in shape:
        return label
    is_encoded = number_dtype(element.type) is None
    return _numbers(table, name, dtype, path, shape, is_bfloat16(element), is_encoded)


def _numbers(
    table: ArrowTable,
    name: str,
    dtype: np.dtype,
    path: tuple[str, ...],
    shape: tuple[int, ...] = (),
    is_bfloat16: bool = False,
    is_encoded: bool = False,
) -> ArrowColumn:
    """A column of numbers, whose `dtype` leaves nulls aside."""

    def first_values(count: int) -> np.ndarray:
        batches = table.batches(path[:1], 0, min(count, table.n_rows), count)
        cells = ArrowColumn(
            TableColumn(name, dtype), path, is_bfloat16=is_bfloat16, is_encoded=is_encoded
        ).cells
        return np.concatenate([to_numbers(cells(batch, 0, "")).copy() for batch in batches])

    needs_nan = dtype.kind != "f" and table.may_have_nulls(path[0])
    column = TableColumn(
        name,
        dtype_with_nan(dtype) if needs_nan else dtype,
        list_length=math.prod(shape) if shape else None,
        first_values=None if shape else first_values,
        holds_integers=dtype.kind in "iu",
    )
    return ArrowColumn(column, path, shape, is_bfloat16=is_bfloat16, is_encoded=is_encoded)


def _first_texts(table: ArrowTable, column: ArrowColumn, count: int) -> np.ndarray:
    batch = next(table.batches(column.path[:1], 0, min(count, table.n_rows), count))
    return np.array(column.stored_cells(batch).to_pylist(), object)


def _probed_cells(table: ArrowTable, column: ArrowColumn) -> Iterator[pa.Array]:
    """A column's cells from the top, a few at a time."""
    if not table.is_blank(column.path[0]):
        for batch in table.batches(column.path[:1], 0, table.n_rows, PROBED_ROWS):
            yield column.stored_cells(batch)


def _first_vector_size(table: ArrowTable, column: ArrowColumn) -> int:
    """The size of a column's first vector; 0 if it has none."""
    for vectors in _probed_cells(table, column):
        sizes = spark_vectors.vector_sizes(vectors)
        if (sizes > 0).any():
            return int(sizes[sizes > 0][0])
    return 0


def _cell_shape(
    table: ArrowTable, column: ArrowColumn, arrow_type: pa.DataType, depth: int
) -> tuple[int, ...]:
    """The length of the first list that is not empty, at each depth; 0 where there is none."""
    shape = []
    for level in range(depth):
        lists = storage_type(arrow_type)
        if pa.types.is_fixed_size_list(lists):
            shape.append(lists.list_size)
        else:
            shape.append(_first_length(table, column, level))
        arrow_type = lists.value_type
    return tuple(shape)


def _first_length(table: ArrowTable, column: ArrowColumn, level: int) -> int:
    for lists in _probed_cells(table, column):
        for _ in range(level):
            lists = plain_array(lists.flatten())
        for length in lists.value_lengths().to_pylist():
            if length:
                return length
    return 0
