"""Labelled arrays as an `xarray.Dataset`."""

import warnings
from typing import TYPE_CHECKING

import dask.array
import numpy as np

from bigpca.errors import require
from bigpca.results.arrays import StoredArray
from bigpca.results.labelled import Labelled
from bigpca.results.lazy_rows import LazyRows

if TYPE_CHECKING:
    import xarray as xr
else:
    xr = require("xarray", "xarray")

LONGEST_PLOTTED_LABEL = 64  # characters; numpy's text gives every label the room of the longest


def as_dataset(found: Labelled) -> xr.Dataset:
    variables = {name: _variable(array) for name, array in found.variables.items()}
    coordinates = {name: _coordinate(array) for name, array in found.coordinates.items()}
    return xr.Dataset(variables, coordinates, found.attrs)


def _variable(array: StoredArray) -> xr.Variable:
    values = array.values
    if isinstance(values, LazyRows):
        # A random name, since a path's content may change while a cluster remembers it. No slice
        # is fused into the read, which has to take all the scores of a row to rotate them.
        meta = np.empty((0,) * values.ndim, values.dtype)
        values = dask.array.from_array(values, values.chunks, name=False, getitem=_read, meta=meta)
    return xr.Variable(array.dims, values, array.attrs)


def _read(rows: LazyRows, region: tuple[slice, ...]) -> np.ndarray:
    return rows[region]


def _coordinate(array: StoredArray) -> xr.Variable:
    """In memory, with dates for times, and text of the dtype that xarray can plot."""
    variable = _variable(array).compute().copy()  # or else it may be a view of an estimator's
    if variable.dtype == object:
        is_short = max(map(len, variable.values.flat), default=0) <= LONGEST_PLOTTED_LABEL
        return variable.astype(str) if is_short else variable
    try:
        with warnings.catch_warnings(action="ignore"):
            return xr.decode_cf(xr.Dataset({"_": variable})).variables["_"].load()
    except (ValueError, OverflowError):  # such as months since a date; they stay numbers
        return variable
