"""Coordinates in the form that a result stores, and in the form that people read."""

import warnings
from dataclasses import replace

import numpy as np

from bigpca.errors import require
from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.arrays.decoded import decoded
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.values import descriptive_attrs
from bigpca.readers.schema import NUMERIC_KINDS, Coordinate
from bigpca.readers.text import as_text
from bigpca.readers.times import decode_times


def read_coordinate(name: str, variable: CfVariable) -> Coordinate:
    """Unpacked and masked, since each format has its own way to record that. Times stay numbers."""
    values = variable.grid.read_all()
    dims = variable.dims or ()
    if values.dtype.kind in NUMERIC_KINDS:
        encoding = variable.encoding
        # Masking makes floats, which would round int64 times, so it is done only where needed.
        # An axis has no missing values, whatever its fill value.
        if dims == (name,) or not np.isin(values, encoding.fill_values).any():
            encoding = replace(encoding, fill_values=())
        values = decoded(SlicedGrid(values), encoding).read_all()
    elif values.dtype.kind not in "Mm":  # numpy's dates and durations
        values = as_text(values)
    return Coordinate(dims, values, descriptive_attrs(variable.attrs))


def with_dates(coordinate: Coordinate) -> np.ndarray:
    """A coordinate's values, with times as dates where xarray can make those."""
    if not coordinate.is_time:
        return coordinate.values
    require("xarray", "xarray")  # its absence is an error, unlike that of cftime below
    try:
        with warnings.catch_warnings(action="ignore"):
            times = decode_times(coordinate)
    except (ValueError, ImportError, OverflowError):
        return coordinate.values
    is_numpy_date = times.dtype.kind == "M"  # those of other calendars are cftime's objects
    return times if is_numpy_date else times.astype(str)
