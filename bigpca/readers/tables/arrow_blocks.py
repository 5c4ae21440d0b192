"""Arrow tables as blocks of rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from bigpca.errors import require
from bigpca.readers.source import Block
from bigpca.readers.tables.arrow_numpy import is_valid, list_lengths, to_numbers
from bigpca.readers.tables.arrow_types import storage_array
from bigpca.readers.tables.columns import (
    FLOAT64,
    TEXT,
    TableColumn,
    dtype_with_nan,
    list_length_error,
)
from bigpca.readers.tables.table_plan import TablePlan
from bigpca.types import Matrix

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


def arrow_block(
    plan: TablePlan, rows: pa.Table | pa.RecordBatch, first_row: int, labels: bool
) -> Block:
    """The block of these rows. `first_row` is their place in the input, for messages."""
    return block_with(_feature_values(plan, rows, first_row), plan, rows, labels)


def block_with(
    values: Matrix, plan: TablePlan, rows: pa.Table | pa.RecordBatch, labels: bool
) -> Block:
    """The block of these rows, whose features (n, d) have been taken already."""
    weights = row_labels = None
    if plan.weights:
        weights = to_numbers(rows.column(plan.weights.name)).astype(FLOAT64, copy=False)
    if labels and plan.index:
        row_labels = _labels(rows.column(plan.index.name), plan.index.dtype)
    return Block(values, weights, row_labels)


def _feature_values(plan: TablePlan, rows: pa.Table | pa.RecordBatch, first_row: int) -> np.ndarray:
    """The features (n, d), with as little copying as the columns allow."""
    dtype, n_features = plan.schema.dtype, plan.schema.n_features
    if len(plan.features) == 1 and plan.features[0].column.list_length is not None:
        # One column of lists is stored row by row already.
        column, _, elements = plan.features[0]
        chunks = [chunk[:, elements] for chunk in _column_chunks(plan, rows, column, first_row)]
        values = chunks[0] if len(chunks) == 1 else np.vstack(chunks)
        return values.astype(dtype, copy=False)
    if _can_make_tensor(plan, rows):
        names = [feature.column.name for feature in plan.features]
        return rows.select(names).to_tensor(null_to_nan=True, row_major=False).to_numpy()

    # Lists are copied fastest into rows, and single numbers into columns.
    is_mostly_lists = n_features > 2 * len(plan.features)
    order: Literal["C", "F"] = "C" if is_mostly_lists else "F"
    values = np.empty((len(rows), n_features), dtype, order)
    for column, place, elements in plan.features:
        row = 0
        for chunk in _column_chunks(plan, rows, column, first_row):
            values[row : row + len(chunk), place] = chunk[:, elements]
            row += len(chunk)
    return values


def _can_make_tensor(plan: TablePlan, rows: pa.Table | pa.RecordBatch) -> bool:
    """Whether arrow can join the features by itself, without the GIL and a loop in Python."""
    if not isinstance(rows, pa.RecordBatch) or plan.schema.dtype not in (np.float32, np.float64):
        return False
    types = dict(zip(rows.schema.names, rows.schema.types, strict=True))
    wanted = pa.from_numpy_dtype(plan.schema.dtype)
    return all(types[feature.column.name] == wanted for feature in plan.features)


def _column_chunks(
    plan: TablePlan, rows: pa.Table | pa.RecordBatch, column: TableColumn, first_row: int
) -> Iterator[np.ndarray]:
    """A matrix (rows, elements of a cell) for each of arrow's chunks of a column."""
    cells = rows.column(column.name)
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    for chunk in chunks:
        if column.list_length is None:
            yield to_numbers(chunk)[:, None]
        else:
            lists = storage_array(chunk)
            lengths = list_lengths(lists, of_null=column.list_length)
            if len(wrong := np.flatnonzero(lengths != column.list_length)):
                row = int(wrong[0])
                raise list_length_error(plan.table_name, column, first_row + row, lengths[row])
            yield list_matrix(lists, to_numbers(lists.flatten()), column.list_length)
        first_row += len(chunk)


def list_matrix(lists: pa.Array, numbers: np.ndarray, length: int) -> np.ndarray:
    """The `numbers` of equally long lists as a matrix (n, length). A null list is a row of NaN."""
    present = numbers.reshape(-1, length)
    if not lists.null_count:
        return present
    values = np.full((len(lists), length), np.nan, dtype_with_nan(present.dtype))
    values[is_valid(lists)] = present
    return values


def _labels(array: pa.Array | pa.ChunkedArray, dtype: np.dtype) -> np.ndarray:
    if dtype == TEXT:
        return np.array(["" if item is None else str(item) for item in array.to_pylist()], TEXT)
    return to_numbers(array).astype(dtype, copy=False)
