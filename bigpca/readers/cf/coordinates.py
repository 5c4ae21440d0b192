"""Coordinates and attributes in the form that a result stores."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.arrays.grids import SlicedGrid
from bigpca.readers.cf.decoding import NO_PACKING, Labelled, decoded, fill_values, packing, whole
from bigpca.readers.schema import Coordinate

# Attributes that name other variables, which a result does not hold.
REFERENCES = (
    "bounds",
    "climatology",
    "grid_mapping",
    "cell_measures",
    "ancillary_variables",
    "formula_terms",
)
STORAGE = {"missing_value", "coordinates", "valid_range", "valid_min", "valid_max", *NO_PACKING}


def as_str(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_text(values: np.ndarray) -> np.ndarray:
    """An object array of str."""
    if values.dtype.kind in "UT":
        return values.astype(object)
    return np.array([as_str(v) for v in values.ravel().tolist()], object).reshape(values.shape)


def _is_json(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_json, value))
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int)


def descriptive(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that say what values mean, not how they were stored, as JSON values."""
    plain = {
        str(name): value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in attrs.items()
        if not str(name).startswith("_") and name not in STORAGE and name not in REFERENCES
    }
    return {name: value for name, value in plain.items() if _is_json(value)}


def read_coordinate(name: str, array: Labelled) -> Coordinate:
    """Unpacked and masked, since each format has its own way to record that. Times stay numbers."""
    values, dims = whole(array.grid), array.dims or ()
    if values.dtype.kind not in "biufMm":
        values = as_text(values)
    else:
        # An axis has no gaps, whatever its fill value, and floats would round int64 times.
        has_gaps = dims != (name,) and np.isin(values, fill_values(values.dtype, array.attrs)).any()
        attrs = array.attrs if has_gaps else packing(values.dtype, array.attrs)
        values = whole(decoded(SlicedGrid(values), attrs))
    return Coordinate(dims, values, descriptive(array.attrs))


def _calendar(coordinate: Coordinate) -> str:
    name = coordinate.attrs.get("calendar", "standard").lower()
    same = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
    return same.get(name, name)


def _in_common_units(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """xarray picks units that hold every time exactly."""
    xarray = require("xarray", "xarray")
    first = parts[0]
    kinds = (f"{part.attrs.get('units')!r} ({_calendar(part)})" for part in parts)
    units = ", ".join(dict.fromkeys(kinds))
    problem = f"the files give {first.dims[axis]} in different units or calendars ({units})"
    advice = "Write them with the same units and calendar."
    if len({_calendar(part).replace("proleptic_gregorian", "standard") for part in parts}) > 1:
        raise InputError(f"{problem}. {advice}")
    try:
        times = [
            xarray.conventions.decode_cf_variable(
                "", xarray.Variable(part.dims, part.values, part.attrs), decode_timedelta=True
            ).values
            for part in parts
        ]
        if any(values.dtype.kind not in "MmO" for values in times):
            raise InputError(f"{problem}. {advice}")
        joined = xarray.Variable(first.dims, np.concatenate(times, axis))
        encoded = xarray.conventions.encode_cf_variable(joined)
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{problem}, and xarray cannot convert them. {advice}") from error
    return Coordinate(first.dims, encoded.values, {**first.attrs, **descriptive(encoded.attrs)})


def join_coordinates(parts: Sequence[Coordinate], axis: int) -> Coordinate:
    """One coordinate from its parts in many files, in the first's units if they all agree."""
    if len({(str(part.attrs.get("units")), _calendar(part)) for part in parts}) > 1:
        return _in_common_units(parts, axis)
    values = np.concatenate([part.values for part in parts], axis)
    mixed = values.dtype == object and any(part.values.dtype != object for part in parts)
    return replace(parts[0], values=as_text(values) if mixed else values)


def with_dates(coordinate: Coordinate) -> np.ndarray:
    """A coordinate's values, with times as dates where xarray can make those."""
    if not coordinate.is_time:
        return coordinate.values
    xarray = require("xarray", "xarray")
    variable = xarray.Variable(coordinate.dims, coordinate.values, dict(coordinate.attrs))
    try:
        with warnings.catch_warnings(action="ignore"):
            times = xarray.decode_cf(xarray.Dataset({"_": variable}))["_"].values
    except (ValueError, ImportError, OverflowError):
        return coordinate.values
    return times if times.dtype.kind == "M" else times.astype(str)
