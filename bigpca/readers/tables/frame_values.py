"""The columns of a pandas frame as numpy arrays."""

import numpy as np
import pandas as pd

from bigpca.readers.tables.columns import TEXT, TableColumn, list_length_error

FRAME_NAME = "the data frame"  # in messages


def numpy_dtype_of(dtype: object) -> np.dtype | None:
    """The numpy dtype under a pandas dtype; None if there is none."""
    if isinstance(dtype, np.dtype):
        return dtype
    if isinstance(dtype, pd.SparseDtype):
        return dtype.subtype
    # pandas' reference does not list this attribute, but it is the only one that gives the width
    # of both the nullable dtypes (Int32) and arrow's (int32[pyarrow]).
    return getattr(dtype, "numpy_dtype", None)


def to_numbers(series: pd.Series, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return series.to_numpy(dtype, na_value=np.nan)
    return series.to_numpy(dtype)


def to_utc_times(series: pd.Series) -> np.ndarray:
    """Times without a zone, which numpy cannot hold. Those that had one are in UTC."""
    return pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_localize(None).to_numpy()


def to_labels(series: pd.Series, dtype: np.dtype) -> np.ndarray:
    if dtype == TEXT:
        cells = zip(series, series.isna(), strict=True)
        return np.array(["" if is_missing else str(cell) for cell, is_missing in cells], TEXT)
    if dtype.kind == "M":
        return to_utc_times(series).astype(dtype)
    return to_numbers(series, dtype)


def cell_array(cell: object) -> np.ndarray:
    """A list, any library's array, a sparse row of scipy, or a vector of pyspark."""
    to_dense = getattr(cell, "toarray", None) or getattr(cell, "toArray", None)
    return np.asarray(to_dense() if to_dense else cell)


def to_list_matrix(series: pd.Series, column: TableColumn, first_row: int) -> np.ndarray:
    """Equally long lists as a matrix (n, length). A missing list is a row of NaN."""
    assert column.list_length is not None
    values = np.full((len(series), column.list_length), np.nan, column.dtype)
    for row, (cell, is_missing) in enumerate(zip(series, series.isna(), strict=True)):
        if is_missing:
            continue
        numbers = cell_array(cell).ravel()
        if numbers.size != column.list_length:
            raise list_length_error(FRAME_NAME, column, first_row + row, numbers.size)
        values[row] = numbers
    return values


def index_as_series(index: pd.Index) -> pd.Series:
    """One label for each row: the levels of a MultiIndex are joined into a text."""
    if index.nlevels > 1:
        index = index.to_flat_index().map(lambda levels: ", ".join(map(str, levels)))
    return pd.Series(index)
