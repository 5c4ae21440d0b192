"""What is left to decode in an xarray variable.

xarray applies declared fill values and packing as it opens a file, and moves their attributes to
`encoding`. It applies neither NetCDF's default fill nor a valid range. Arithmetic then drops
`encoding` but keeps the attributes, which may no longer be true of the values.
"""

import math
from dataclasses import replace
from itertools import chain

import numpy as np
import xarray

from bigpca.errors import InputError
from bigpca.readers.decisions.values import (
    FILL_ATTRIBUTES,
    NEUTRAL_PACKING,
    RANGE_ATTRIBUTES,
    Attributes,
    ValueEncoding,
)

SAMPLE_VALUES = 1 << 16  # read from each of a few places, to tell what the values are
SAMPLE_PLACES = (0.5, 0.0, 1.0, 0.25, 0.75)  # as shares of each axis. Borders are often blank.
MOST_FLAGS = 16  # distinct values outside a valid range that may all be marks, as of cloud or land


def is_as_opened(variable: xarray.Variable) -> bool:
    """Whether it comes from a file, with nothing but indexing since."""
    return "dtype" in variable.encoding


def remaining_encoding(
    name: str, variable: xarray.Variable, from_file: bool, nodata: tuple[float, ...]
) -> ValueEncoding:
    """`from_file` says whether any variable of the same object is as it was opened."""
    encoding = _by_metadata(name, variable, from_file, nodata)
    if encoding.has_range and variable.dtype.kind == "f" and not encoding.packing:
        # Arithmetic in place, as in `kelvin -= 273.15`, keeps even `encoding`.
        values = _sample(variable, encoding)
        if len(values) > MOST_FLAGS and encoding.is_missing(values).all():
            return encoding.without_range()
    return encoding


def _by_metadata(
    name: str, variable: xarray.Variable, from_file: bool, nodata: tuple[float, ...]
) -> ValueEncoding:
    if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind not in "iuf":
        return ValueEncoding()
    attrs: Attributes = {str(key): value for key, value in variable.attrs.items()}
    if is_as_opened(variable):
        stored = np.dtype(variable.encoding["dtype"])
        # xarray's readers of NetCDF report these, and its other readers do not.
        in_netcdf = "source" in variable.encoding and "original_shape" in variable.encoding
        applied = {str(key): value for key, value in variable.encoding.items()}
        in_file = ValueEncoding.of(
            stored, {**attrs, **applied}, "netcdf" if in_netcdf else "labelled"
        )
        in_file = replace(in_file, fill_values=_fills_left(in_file, applied))
        in_file = in_file.with_nodata(stored, nodata)
        if not applied.keys().isdisjoint((*NEUTRAL_PACKING, "_Unsigned")):
            return _after_unpacking(in_file, stored, variable.dtype)
        if variable.dtype == stored.newbyteorder("="):
            return in_file
        if in_file.packing and _is_unpacked(name, variable, in_file):
            return _after_unpacking(in_file, stored, variable.dtype).without_range()
        return replace(in_file, packing=ValueEncoding.of(variable.dtype, attrs).packing)

    if variable.dtype.kind != "f":
        declared = ValueEncoding.of(variable.dtype, attrs, "labelled" if from_file else "plain")
        return declared.with_nodata(variable.dtype, nodata)
    declared = ValueEncoding.of(variable.dtype, attrs, "labelled")
    declared = declared.with_nodata(variable.dtype, nodata)
    if declared.packing and _is_unpacked(name, variable, declared):
        return _after_unpacking(declared, variable.dtype, variable.dtype).without_range()
    if declared.has_range and not declared.packing:
        was_computed = from_file or _contradicts_range(variable, declared)
        return declared.without_range() if was_computed else declared
    return declared


def _fills_left(in_file: ValueEncoding, applied: Attributes) -> tuple[np.number, ...]:
    """xarray misses a fill value that the stored type holds only rounded."""
    masked = [np.asarray(applied.get(name, ())).ravel().tolist() for name in FILL_ATTRIBUTES]
    return tuple(fill for fill in in_file.fill_values if fill.item() not in chain(*masked))


def _after_unpacking(in_file: ValueEncoding, stored: np.dtype, dtype: np.dtype) -> ValueEncoding:
    """The same masks, for values of this dtype that have been unpacked."""

    def unpacked(value: np.number | None) -> np.number | None:
        if value is None:
            return None
        return in_file.unpack(np.array([value]).astype(stored)).astype(dtype)[0]

    ends = [unpacked(in_file.valid_min), unpacked(in_file.valid_max)]
    if np.asarray(in_file.packing.get("scale_factor", 1)) < 0:
        ends.reverse()
    # A fill value that unpacks to 0 cannot be told from a computed 0.
    fills = [fill for fill in map(unpacked, in_file.fill_values) if fill]
    return ValueEncoding(
        fill_values=tuple(fills),
        default_fill=unpacked(in_file.default_fill),
        valid_min=ends[0],
        valid_max=ends[1],
    )


def _is_unpacked(name: str, variable: xarray.Variable, declared: ValueEncoding) -> bool:
    """Of floats with a scale or offset among their attributes. Packed values are whole."""
    if variable.dtype.kind != "f":
        return False
    values = _sample(variable, declared)
    if not _are_whole(values):
        return True
    scale, offset = (np.asarray(declared.packing.get(*pair)) for pair in NEUTRAL_PACKING.items())
    unpacking_gives_fractions = not _are_whole(scale) and len(values) > 1
    if unpacking_gives_fractions or not _are_whole((values - offset) / scale):
        return False
    raise InputError(
        f"{name or 'the input'} holds floats with scale_factor {scale} and add_offset {offset} "
        "among its attributes, and its values do not tell whether those have been applied.\n"
        "Drop the two attributes if they have, or apply them with xarray.decode_cf."
    )


def _contradicts_range(variable: xarray.Variable, declared: ValueEncoding) -> bool:
    """Whether a valid range was meant for other values: packed ones, or those in other units."""
    names = variable.attrs.keys() & set(RANGE_ATTRIBUTES)
    types = [np.asarray(variable.attrs[name]).dtype for name in names]
    if any(dtype.kind in "iu" and dtype.itemsize <= 2 for dtype in types):
        return True
    values = _sample(variable, declared)
    return bool(declared.is_missing(values).sum() > len(values) / 2)


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _sample(variable: xarray.Variable, declared: ValueEncoding) -> np.ndarray:
    """The distinct values in a small part of the variable, without the missing ones."""
    long_axes = sum(size > 1 for size in variable.shape)
    edge = math.ceil(SAMPLE_VALUES ** (1 / max(1, long_axes)))
    found = np.empty(0, variable.dtype)
    for place in SAMPLE_PLACES:
        starts = [int(place * max(0, size - edge)) for size in variable.shape]
        values = variable[tuple(slice(start, start + edge) for start in starts)].values.ravel()
        is_known = np.isfinite(values) & ~declared.without_range().is_missing(values)
        found = np.union1d(found, values[is_known])
        if len(found) > 1:
            break
    return found
