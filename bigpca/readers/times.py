"""Times, between CF's numbers with units and dates. xarray does the converting."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.schema import Coordinate
from bigpca.readers.text import as_text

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


def first_date(coordinate: Coordinate) -> str:
    """Its first number as an ISO date, or else with its units. This spares importing xarray."""
    cftime = require("cftime", "xarray")
    first, units = coordinate.values.flat[0], str(coordinate.attrs.get("units"))
    try:
        with warnings.catch_warnings(action="ignore"):
            date = cftime.num2date(first, units, calendar_of(coordinate))
        return str(date.isoformat(timespec="microseconds"))
    except (ValueError, TypeError, OverflowError, AttributeError):
        return f"{first} {units}"


def encode_times(dims: tuple[str, ...], times: np.ndarray) -> "xarray.Variable":
    """Dates or durations as numbers, in units that hold each exactly. Other values stay."""
    xarray = require("xarray", "xarray")
    variable = xarray.Variable(dims, times)
    for coder in (xarray.coders.CFDatetimeCoder(), xarray.coders.CFTimedeltaCoder()):
        variable = coder.encode(variable)
    return variable


def join_coordinates(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """One coordinate from its parts in many files, in the first's units if they all agree."""
    encodings = {(str(part.attrs.get("units")), calendar_of(part)) for part in parts}
    if len(encodings) > 1:
        return _join_in_common_units(parts, axis)
    values = np.concatenate([part.values for part in parts], axis)
    if values.dtype == object and any(part.values.dtype != object for part in parts):
        values = as_text(values)  # numbers in one file and text in another
    return replace(parts[0], values=values)


def _join_in_common_units(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """Times in different units are joined as dates, and encoded again."""
    first = parts[0]
    described = (f"{part.attrs.get('units')!r} ({calendar_of(part)})" for part in parts)
    units = ", ".join(dict.fromkeys(described))
    problem = f"the files give {first.dims[axis]} in different units or calendars ({units})"
    advice = "Write them with the same units and calendar."
    calendars = {calendar_of(part).replace("proleptic_gregorian", "standard") for part in parts}
    if len(calendars) > 1:
        raise InputError(f"{problem}. {advice}")
    try:
        times = [decode_times(part) for part in parts]
        if any(values.dtype.kind not in TIME_KINDS for values in times):
            raise InputError(f"{problem}. {advice}")
        encoded = encode_times(first.dims, np.concatenate(times, axis))
    except InputError:  # which is a ValueError too
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{problem}, and xarray cannot convert them. {advice}") from error
    attrs = {**first.attrs, **encoded.attrs}  # its units and calendar
    return Coordinate(first.dims, encoded.values, attrs)
