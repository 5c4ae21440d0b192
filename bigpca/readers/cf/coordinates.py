"""Coordinates in the form that a result stores, and in the form that people read."""

import math
import warnings

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.arrays.decoded import decoded
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.values import descriptive_attrs
from bigpca.readers.schema import NUMERIC_KINDS, Coordinate
from bigpca.readers.text import as_text
from bigpca.readers.times import decode_times

MOST_UNWRITTEN_VALUES = 10**7  # of a coordinate. zarr leaves out a short one that is all zeros.


def read_coordinate(name: str, variable: CfVariable) -> Coordinate:
    """Unpacked and masked, since each format has its own way to record that. Times stay numbers."""
    _refuse_unwritten(name, variable.grid)
    values = variable.grid.read_all()
    dims = variable.dims or ()
    if values.dtype.kind in NUMERIC_KINDS:
        encoding = variable.encoding.without_range()  # longitudes often overstep theirs
        # Masking makes floats, which would round int64 times, so it is done only where needed.
        # An axis has no missing values, whatever its fill value.
        if dims == (name,) or not encoding.is_missing(values).any():
            encoding = encoding.without_masks()
        values = decoded(SlicedGrid(values), encoding).read_all()
    elif values.dtype.kind not in "Mm":  # numpy's dates and durations
        values = as_text(values)
    return Coordinate(dims, values, descriptive_attrs(variable.attrs))


def _refuse_unwritten(name: str, grid: Grid) -> None:
    """A coordinate is held in memory, so its claimed length must be backed by stored values."""
    size = math.prod(grid.shape)
    if size <= MOST_UNWRITTEN_VALUES:
        return
    n_unwritten = grid.absence(0).chunks * math.prod(grid.chunks)
    if n_unwritten > MOST_UNWRITTEN_VALUES:
        raise InputError(
            f"the coordinate {name!r} claims {size:,} values, and has no stored chunk for "
            f"{min(size, n_unwritten):,}.\nLet the job that writes it finish, or correct its shape."
        )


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
