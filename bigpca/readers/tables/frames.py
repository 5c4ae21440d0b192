"""pandas and dask frames. Neither pyarrow nor DuckDB is needed for pandas."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.arrays.deferred import DeferredSource
from bigpca.readers.schema import check_numeric
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source
from bigpca.readers.tables.columns import (
    FLOAT,
    TEXT,
    Column,
    TablePlan,
    plan_table,
    ragged,
    with_gaps,
)

pd = require("pandas", "tables")

TABLE = "the data frame"
NUMBER_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
PROBED_ROWS = 100


def _first_list(series: Any) -> np.ndarray | None:
    first = next(iter(series.dropna().iloc[:1]), None)
    values = np.asarray(first) if isinstance(first, list | tuple | np.ndarray) else np.array("")
    return values if values.ndim == 1 and values.size and values.dtype.kind in "biuf" else None


def _parses(series: Any) -> np.ndarray:
    return pd.to_numeric(series.astype(str), errors="coerce").notna().to_numpy()


def _describe(name: str, series: Any, has_gaps: bool | None) -> Column:
    """`has_gaps` is None where the series itself can tell."""
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return Column(name, TEXT, is_label=True)
    if dtype.kind == "M":
        return Column(name, _dates(series.iloc[:0]).dtype, is_label=True)
    if dtype.kind in "biufc":
        if isinstance(dtype, np.dtype):
            return Column(name, dtype.newbyteorder("="))
        plain = np.dtype(getattr(dtype, "numpy_dtype", None) or dtype.subtype)
        return Column(name, with_gaps(plain) if has_gaps or series.hasnans else plain)
    inferred = pd.api.types.infer_dtype(series)
    if inferred in NUMBER_OBJECTS:
        return Column(name, FLOAT)
    if inferred in ("date", "datetime"):
        return Column(name, np.dtype("datetime64[us]"), is_label=True)
    if inferred != "string" and (first := _first_list(series)) is not None:
        lists = series.dropna()
        kinds = {getattr(item, "dtype", FLOAT) for item in lists}
        return Column(name, with_gaps(np.result_type(*kinds)), width=len(first))
    if inferred.startswith("mixed") and _parses(series.dropna()).all():
        return Column(name, FLOAT)
    return Column(name, TEXT, is_label=True)


def _check_not_spoilt(name: str, series: Any) -> None:
    """One bad cell makes pandas hold a whole column of numbers as text."""
    present = series.notna().to_numpy()
    probe = series[present].iloc[:PROBED_ROWS]
    if not len(probe) or _parses(probe).mean() < 0.5:
        return
    bad = present & ~_parses(series)
    if bad.any():
        row = int(bad.argmax())
        raise InputError(
            f'{TABLE} holds "{series.iloc[row]}" at row {row}, column "{name}", among numbers.\n'
            "Correct the cell, or name the column in exclude or as the index if it is a label."
        )


def _dates(values: Any) -> np.ndarray:
    return pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None).to_numpy()


def _labels(series: Any, dtype: np.dtype) -> np.ndarray:
    if dtype == TEXT:
        pairs = zip(series, series.isna(), strict=True)
        return np.array(["" if missing else str(item) for item, missing in pairs], TEXT)
    return _dates(series).astype(dtype) if dtype.kind == "M" else _numbers(series, dtype)


def _numbers(series: Any, dtype: np.dtype) -> np.ndarray:
    return series.to_numpy(dtype, **({"na_value": np.nan} if dtype.kind == "f" else {}))


def _lists(series: Any, column: Column, top: int) -> np.ndarray:
    values = np.full((len(series), column.width or 0), np.nan, column.dtype)
    for row, (item, missing) in enumerate(zip(series, series.isna(), strict=True)):
        if not missing:
            if np.shape(item) != (column.width,):
                raise ragged(TABLE, column, top + row, np.size(item))
            values[row] = item
    return values


def _index_values(index: Any) -> Any:
    if index.nlevels > 1:
        index = index.to_flat_index().map(lambda levels: ", ".join(map(str, levels)))
    return pd.Series(index)


def _plan(frame: Any, selection: Selection, use_index: bool, has_gaps: bool | None) -> TablePlan:
    names = [str(name) for name in frame.columns]
    columns = []
    spared = {*selection.exclude, selection.index}
    for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # no Series: frames can be wide
            columns.append(Column(name, dtype.newbyteorder("=")))
            continue
        series = frame.iloc[:, position]
        columns.append(column := _describe(name, series, has_gaps))
        is_text = column.dtype == TEXT and not isinstance(dtype, pd.CategoricalDtype)
        is_read = selection.whole_rows or name in (selection.columns or [name])
        if is_text and is_read and name not in spared:
            _check_not_spoilt(name, series)
    row_names = None
    if use_index:
        row_names = "sample" if frame.index.name is None else str(frame.index.name)
        while row_names in names:
            row_names += "_index"
        index = _describe(row_names, _index_values(frame.index), has_gaps)
        columns.append(Column(row_names, TEXT if index.width else index.dtype, is_label=True))
    named = all(isinstance(name, str) for name in frame.columns)
    plan = plan_table(columns, selection, TABLE, named=named, row_names=row_names)
    for column, _, _ in plan.features:
        check_numeric(column.dtype, f'column "{column.name}" of {TABLE}')
    return plan


class FrameSource(Source):
    in_memory = selects_columns = True

    def __init__(self, plan: TablePlan, frame: Any) -> None:
        self.plan, self.schema, self.frame = plan, plan.schema, frame
        self.positions = {str(name): i for i, name in enumerate(frame.columns)}
        self.kept = [self.positions[feature.column.name] for feature in plan.features]
        dtypes = frame.dtypes.iloc[self.kept]
        self.is_plain = all(isinstance(d, np.dtype) and d.kind != "O" for d in set(dtypes))
        self.n_rows, self.step = len(frame), 1
        row_bytes = self.schema.row_bytes + 128 * (self.schema.label_dtype == TEXT)
        self.height = max(1, BLOCK_BYTES // row_bytes)
        self.read_bytes = 4 * row_bytes * max(1, min(self.height, len(frame)))

    def _series(self, rows: Any, column: Column) -> Any:
        position = self.positions.get(column.name)
        return _index_values(rows.index) if position is None else rows.iloc[:, position]

    def _values(self, rows: Any, top: int) -> np.ndarray:
        dtype = self.schema.dtype
        if self.is_plain:  # a view, if the frame is one array
            whole = len(self.kept) == rows.shape[1]
            return (rows if whole else rows.iloc[:, self.kept]).to_numpy(dtype)
        values = np.empty((len(rows), self.schema.n_features), dtype, "F")
        for column, place, elements in self.plan.features:
            series = self._series(rows, column)
            if column.width is None:
                values[:, place.start] = _numbers(series, dtype)
            else:
                values[:, place] = _lists(series, column, top)[:, elements]
        return values

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = len(self.frame) if stop is None else min(stop, len(self.frame))
        weights, index = self.plan.weights, self.plan.index if labels else None
        for top in range(start, stop, self.height):
            rows = self.frame.iloc[top : min(top + self.height, stop)]
            yield Block(
                self._values(rows, top),
                _numbers(self._series(rows, weights), FLOAT) if weights else None,
                _labels(self._series(rows, index), index.dtype) if index else None,
            )


def _as_frame(data: Any) -> Any:
    if not hasattr(data, "dtypes"):
        raise InputError(f"the input is a {type(data).__name__}. PCA needs a data frame.")
    if data.ndim == 1:
        raise InputError("the input is a Series. If it is one feature, pass its `to_frame()`.")
    return data


def pandas_sources(frame: Any, selection: Selection) -> Sequence[Source]:
    index = _as_frame(frame).index
    is_default = index.name is None and index.equals(pd.RangeIndex(len(frame)))
    return [FrameSource(_plan(frame, selection, not is_default, has_gaps=None), frame)]


def _partition(plan: TablePlan, frame: Any) -> Source:
    """dask's dtypes are a promise that it does not check, and casting to them could round."""
    held = dict(zip(map(str, frame.columns), frame.dtypes, strict=True))
    for column, _, _ in plan.features:
        dtype = held.get(column.name)
        plain = getattr(dtype, "numpy_dtype", dtype)
        if not (isinstance(plain, np.dtype) and np.can_cast(plain, plan.schema.dtype)):
            raise InputError(
                f'column "{column.name}" of the dask frame is declared as {column.dtype}, but a '
                f"partition holds {dtype}. Correct the frame's `meta`, or cast it with `astype`."
            )
    return FrameSource(plan, frame)


class _DeferredTable(DeferredSource):
    selects_columns = True


def dask_frame_sources(frame: Any, selection: Selection) -> Sequence[Source]:
    empty = _as_frame(frame)._meta
    # Unnamed integers are mostly row numbers that start again in each partition.
    is_default = empty.index.name is None and empty.index.dtype.kind == "i"
    plan = _plan(empty, selection, not is_default, has_gaps=True)
    reader = partial(_partition, plan)
    return [_DeferredTable(part, reader, plan.schema, None) for part in frame.to_delayed()]
