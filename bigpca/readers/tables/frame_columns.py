"""The columns of a pandas frame, from its dtypes and, for Python objects, its cells."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bigpca.errors import InputError
from bigpca.readers.schema import Coordinate, check_numeric
from bigpca.readers.source import Selection
from bigpca.readers.tables.columns import DATETIME, FLOAT64, TEXT, TableColumn, dtype_with_nan
from bigpca.readers.tables.frame_values import (
    FRAME_NAME,
    cell_array,
    index_as_series,
    numpy_dtype_of,
    to_numbers,
    to_utc_times,
)
from bigpca.readers.tables.table_plan import TablePlan, plan_table
from bigpca.readers.tables.text_columns import would_be_read

# What `infer_dtype` calls Python objects that are numbers.
NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
PROBED_ROWS = 100  # of a text column, to see whether it was meant as numbers


def plan_frame(
    frame: pd.DataFrame,
    selection: Selection,
    *,
    first_rows: Callable[[int], pd.DataFrame],
    use_index: bool,
    assume_missing: bool,
) -> TablePlan:
    """The plan for a frame. `assume_missing` is for an empty one that stands for unseen rows.

    `first_rows` gives at least that many of the frame's first rows, or all.
    """
    names = [str(name) for name in frame.columns]
    columns = []
    for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        first_values = partial(_first_values, first_rows, position)
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # no Series: frames can be wide
            columns.append(TableColumn(name, dtype.newbyteorder("="), first_values=first_values))
            continue
        rows = first_rows(PROBED_ROWS) if is_told_by_cells(dtype) else frame
        series = rows.iloc[:, position]
        column = _describe(name, series, assume_missing)
        if column.dtype == TEXT and is_told_by_cells(dtype) and would_be_read(name, selection):
            _check_no_bad_number(name, series)
            column = column._replace(first_values=partial(_first_texts, series))
        if column.dtype.kind in "biuf" and column.list_length is None:
            column = column._replace(first_values=first_values)
        columns.append(column)

    index_name = None
    if use_index:
        index_name = "sample" if frame.index.name is None else str(frame.index.name)
        while index_name in names:
            index_name += "_index"
        index = _describe(index_name, index_as_series(frame.index), assume_missing)
        index_dtype = TEXT if index.list_length else index.dtype
        columns.append(TableColumn(index_name, index_dtype, is_label=True))

    has_names = all(isinstance(name, str) for name in frame.columns)
    plan = plan_table(columns, selection, FRAME_NAME, has_names=has_names, default_index=index_name)
    for column, _, _ in plan.features:
        check_numeric(column.dtype, f'column "{column.name}" of {FRAME_NAME}')
    return plan if has_names else _with_column_numbers(plan, frame.columns)


def is_told_by_cells(dtype: np.dtype | pd.api.extensions.ExtensionDtype) -> bool:
    """Whether only its cells tell if a column holds text, lists or numbers."""
    return dtype.kind in "OU" and not isinstance(dtype, pd.CategoricalDtype)


def _with_column_numbers(plan: TablePlan, columns: pd.Index) -> TablePlan:
    """Numbers other than pandas' default, such as wavelengths, are the features' coordinate."""
    is_default = np.array_equal(columns, np.arange(len(columns)))
    if is_default or columns.dtype.kind not in "iuf" or len(plan.features) < plan.schema.n_features:
        return plan
    by_name = {str(number): number for number in columns}
    numbers = np.array([by_name[feature.column.name] for feature in plan.features])
    coords = {"feature": Coordinate(("feature",), numbers)}
    return replace(plan, schema=replace(plan.schema, coords=coords))


def _first_values(
    first_rows: Callable[[int], pd.DataFrame], position: int, count: int
) -> np.ndarray:
    cells = first_rows(count).iloc[:, position]
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return cells.to_numpy()[:count]
    # A dask partition may break its declared dtypes, which is reported when it is read.
    return to_numbers(pd.to_numeric(cells.iloc[:count], errors="coerce"), FLOAT64)


def _first_texts(series: pd.Series, count: int) -> np.ndarray:
    return series.iloc[:count].to_numpy(TEXT)


def _describe(name: str, series: pd.Series, assume_missing: bool) -> TableColumn:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return TableColumn(name, TEXT, is_label=True)
    if dtype.kind == "M":
        return TableColumn(name, to_utc_times(series.iloc[:0]).dtype, is_label=True)
    # Complex numbers count here, to be refused by name if they are chosen.
    if dtype.kind in "biufc" and (plain := numpy_dtype_of(dtype)) is not None:
        is_nullable = not isinstance(dtype, np.dtype)
        if is_nullable and (assume_missing or series.hasnans):
            plain = dtype_with_nan(plain)
        return TableColumn(name, plain.newbyteorder("="), holds_integers=dtype.kind in "iu")
    return _describe_objects(name, series)


def _describe_objects(name: str, series: pd.Series) -> TableColumn:
    """A column whose dtype does not tell what it holds."""
    inferred = pd.api.types.infer_dtype(series)
    if inferred in NUMBER_OBJECTS:
        return TableColumn(name, FLOAT64, holds_integers=inferred == "integer")
    if inferred in ("date", "datetime"):
        return TableColumn(name, DATETIME, is_label=True)
    if inferred != "string":
        present = series.dropna()
        if len(present) and _is_number_list(first := next(iter(present))):
            dtypes = {getattr(cell, "dtype", FLOAT64) for cell in present}  # a list has none
            if not all(isinstance(dtype, np.dtype) for dtype in dtypes):  # as in torch
                dtypes = {cell_array(first).dtype}
            dtype = dtype_with_nan(np.result_type(*dtypes))
            return TableColumn(name, dtype, list_length=cell_array(first).size)
        if inferred.startswith("mixed") and _reads_as_number(present).all():
            return TableColumn(name, FLOAT64)
    return TableColumn(name, TEXT, is_label=True)


def _is_number_list(cell: object) -> bool:
    """A flat list, or any library's array. One of several axes is read in C order."""
    if isinstance(cell, list | tuple):
        if any(isinstance(item, list | tuple | np.ndarray) for item in cell):
            return False
    elif not any(hasattr(cell, name) for name in ("__array__", "toarray", "toArray")):
        return False
    values = cell_array(cell)
    return values.ndim > 0 and values.size > 0 and values.dtype.kind in "biuf"


def _reads_as_number(series: pd.Series) -> np.ndarray:
    """For each cell, whether its text is a number."""
    return pd.to_numeric(series.astype(str), errors="coerce").notna().to_numpy()


def _check_no_bad_number(name: str, series: pd.Series) -> None:
    """One bad cell makes pandas hold a whole column of numbers as text."""
    is_present = series.notna().to_numpy()
    probe = series.iloc[np.flatnonzero(is_present)[:PROBED_ROWS]]
    if not len(probe) or _reads_as_number(probe).mean() < 0.5:
        return
    is_bad = is_present & ~_reads_as_number(series)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(
            f'{FRAME_NAME} holds "{series.iloc[row]}" at row {row}, column "{name}", among numbers.'
            "\nCorrect the cell, or name the column in exclude or as the index if it is a label."
        )
