"""Arrow tables as blocks of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bigpca.readers.source import Block
from bigpca.readers.tables.columns import FLOAT, TEXT, Column, TablePlan, ragged, with_gaps


def is_list(arrow_type: Any) -> bool:
    from pyarrow import types

    tests = (types.is_list, types.is_large_list, types.is_fixed_size_list)
    return any(test(arrow_type) for test in tests)


def _numbers(array: Any) -> np.ndarray:
    """An arrow array's values, nulls as NaN; a view where the type allows."""
    from pyarrow import types

    if types.is_decimal(array.type):  # arrow's direct cast is not always the nearest float
        array = array.cast("string").cast("float64")
    elif array.null_count and not types.is_floating(array.type):
        array = array.cast("float64", safe=False)
    return array.to_numpy(zero_copy_only=False)


def _lists(array: Any, column: Column, table: str, top: int) -> np.ndarray:
    array = getattr(array, "storage", array)
    lengths = array.value_lengths().fill_null(column.width).to_numpy()
    if len(odd := np.flatnonzero(lengths != column.width)):
        raise ragged(table, column, top + odd[0], lengths[odd[0]])
    values = _numbers(array.flatten()).reshape(-1, column.width or 0)
    if not array.null_count:
        return values
    rows = np.full((len(array), values.shape[1]), np.nan, with_gaps(values.dtype))
    rows[array.is_valid().to_numpy(zero_copy_only=False)] = values
    return rows


def _labels(array: Any, dtype: np.dtype) -> np.ndarray:
    if dtype == TEXT:
        return np.array(["" if item is None else str(item) for item in array.to_pylist()], TEXT)
    values = array.to_numpy(zero_copy_only=False) if dtype.kind == "M" else _numbers(array)
    return values.astype(dtype, copy=False)


def _pieces(plan: TablePlan, rows: Any, column: Column, top: int) -> Iterator[np.ndarray]:
    data = rows.column(column.name)
    for array in getattr(data, "chunks", [data]):
        if column.width is None:
            yield _numbers(array)[:, None]
        else:
            yield _lists(array, column, plan.name, top)
        top += len(array)


def _are_plain(plan: TablePlan, rows: Any) -> bool:
    """Whether arrow can join the features by itself, without the GIL and a loop in Python."""
    import pyarrow

    if not isinstance(rows, pyarrow.RecordBatch) or plan.schema.dtype.itemsize < 4:
        return False
    types = dict(zip(rows.schema.names, rows.schema.types, strict=True))
    wanted = pyarrow.from_numpy_dtype(plan.schema.dtype)
    return plan.schema.dtype.kind == "f" and all(
        types[f.column.name] == wanted for f in plan.features
    )


def arrow_block(plan: TablePlan, rows: Any, top: int, labels: bool) -> Block:
    """The block for an arrow table or batch whose first row is row `top` of the input."""
    first, dtype = plan.features[0], plan.schema.dtype
    if len(plan.features) == 1 and first.column.width is not None:
        pieces = [piece[:, first.elements] for piece in _pieces(plan, rows, first.column, top)]
        values = (pieces[0] if len(pieces) == 1 else np.vstack(pieces)).astype(dtype, copy=False)
    elif _are_plain(plan, rows):
        names = [feature.column.name for feature in plan.features]
        values = rows.select(names).to_tensor(null_to_nan=True, row_major=False).to_numpy()
    else:
        mostly_lists = plan.schema.n_features > 2 * len(plan.features)
        values = np.empty((len(rows), plan.schema.n_features), dtype, "C" if mostly_lists else "F")
        for column, place, elements in plan.features:
            row = 0
            for piece in _pieces(plan, rows, column, top):
                values[row : row + len(piece), place] = piece[:, elements]
                row += len(piece)
    weights = labelled = None
    if plan.weights:
        weights = _numbers(rows.column(plan.weights.name)).astype(FLOAT, copy=False)
    if labels and plan.index:
        labelled = _labels(rows.column(plan.index.name), plan.index.dtype)
    return Block(values, weights, labelled)
