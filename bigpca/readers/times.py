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
CALENDAR_PARTS = ("month", "dayofyear", "trend")  # the last is in days since 1970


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


def are_known(values: np.ndarray) -> np.ndarray:
    """Which of some numbers or dates are not missing. xarray writes NaT as the least int64."""
    return values != np.iinfo(np.int64).min if values.dtype == np.int64 else ~np.isnan(values)


def calendar_part(times: Coordinate, part: str) -> np.ndarray:
    """One of `CALENDAR_PARTS` (n,) in the times' own calendar, and NaN where there is no time."""
    is_known = are_known(times.values)
    parts = np.full(len(is_known), np.nan)
    distinct, places = np.unique(times.values[is_known], return_inverse=True)
    part_of = _part_of_dates if distinct.dtype.kind == "M" else _part_of_numbers
    parts[is_known] = part_of(replace(times, values=distinct), part)[places]
    return parts


def _part_of_dates(times: Coordinate, part: str) -> np.ndarray:
    dates, day = times.values, np.timedelta64(1, "D")
    if part == "month":
        return dates.astype("M8[M]").astype(int) % 12 + 1
    if part == "dayofyear":
        return (dates - dates.astype("M8[Y]")) // day + 1
    return (dates - np.datetime64("1970-01-01")) / day


def _part_of_numbers(times: Coordinate, part: str) -> np.ndarray:
    dates = as_dates(times)
    if part != "trend":
        return np.array([date.month if part == "month" else date.dayofyr for date in dates])
    cftime = require("cftime", "xarray")
    with warnings.catch_warnings(action="ignore"):
        has_year_zero = any(date.has_year_zero for date in dates) or None
        days = cftime.date2num(dates, "days since 1970-01-01", calendar_of(times), has_year_zero)
        return np.asarray(days, float)


def as_dates(times: Coordinate) -> np.ndarray:
    """Numbers (n,) with CF's units as cftime's dates."""
    cftime = require("cftime", "xarray")
    units, calendar = str(times.attrs["units"]), calendar_of(times)
    numbers = times.values
    if units.startswith("nanoseconds"):  # which xarray writes, and cftime lacks
        numbers, units = numbers / 1000, units.replace("nano", "micro")
    try:
        with warnings.catch_warnings(action="ignore"):
            # Climatologies count from year 0, which the standard calendar lacks.
            return cftime.num2date(
                numbers, units, calendar, has_year_zero=" 0000-" in units or None
            )
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read times in {units!r} ({calendar}) as dates: {error}") from None


def as_numbers(labels: Coordinate) -> Coordinate:
    """numpy's dates with CF's units, which are the same for any dates. Other labels stay."""
    if labels.values.dtype.kind != "M":
        return labels
    seconds = (labels.values - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    attrs = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
    return Coordinate(labels.dims, seconds, attrs)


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
