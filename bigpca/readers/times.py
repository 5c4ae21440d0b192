"""Times, between CF's numbers with units and dates. xarray does the converting."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.schema import Coordinate

if TYPE_CHECKING:
    import xarray

TIME_KINDS = "MmO"  # numpy's letters for dates, durations, and objects such as cftime's dates


def calendar_of(coordinate: Coordinate) -> str:
    """The coordinate's calendar, under one name for those that CF spells in two ways."""
    name = str(coordinate.attrs.get("calendar", "standard")).lower()
    synonyms = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
    return synonyms.get(name, name)


def decode_times(coordinate: Coordinate) -> np.ndarray:
    """The values as dates or durations, if the units are those of either."""
    xarray = require("xarray", "xarray")
    stored = xarray.Variable(coordinate.dims, coordinate.values, dict(coordinate.attrs))
    decoded = xarray.decode_cf(xarray.Dataset({"_": stored}), decode_timedelta=True)
    return decoded["_"].values


def encode_times(dims: tuple[str, ...], times: np.ndarray) -> "xarray.Variable":
    """Dates or durations as numbers, in units that hold each exactly. Other values stay."""
    xarray = require("xarray", "xarray")
    variable = xarray.Variable(dims, times)
    for coder in (xarray.coders.CFDatetimeCoder(), xarray.coders.CFTimedeltaCoder()):
        variable = coder.encode(variable)
    return variable
