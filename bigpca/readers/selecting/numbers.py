"""Ranges of numbers: on a line, or round the globe."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bigpca.readers.decisions.labels import CELL_SHARE, FULL_CIRCLE, ROUNDING
from bigpca.readers.decisions.roles import Role, role_of
from bigpca.readers.schema import Coordinate

FLOAT64_ROUNDING = 1e-10  # relative; an axis made by adding up its steps is off by less


class Range(NamedTuple):
    """The ends as they were written. An open one is infinite."""

    first: float
    last: float


def parse_number(text: str) -> float:
    """NaN if it is none. Integers stay exact."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return math.nan


def number_range(text: str) -> Range | None:
    """Of A:B or a single number; None if it is neither."""
    first, colon, last = text.partition(":")
    if not colon:
        last = first
    ends = Range(parse_number(first or "-inf"), parse_number(last or "inf"))
    return None if any(map(math.isnan, ends)) else ends


def is_longitude(name: str, coordinate: Coordinate) -> bool:
    is_rotated = coordinate.attrs.get("standard_name") == "grid_longitude"
    return is_rotated or role_of(name, coordinate.attrs) is Role.LONGITUDE


def axis_tolerance(values: np.ndarray) -> float:
    """How far rounding may have moved the values (n,) of an axis from those that were meant."""
    if values.dtype.kind != "f" or not np.isfinite(values).any():
        return 0
    distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
    has_been_float32 = np.array_equal(distinct, distinct.astype(np.float32))
    rounding = (ROUNDING if has_been_float32 else FLOAT64_ROUNDING) * np.abs(distinct).max()
    return float(min(rounding, CELL_SHARE * np.diff(distinct).min(initial=np.inf)))


def numbers_between(values: np.ndarray, ends: Range, tolerance: float = 0) -> np.ndarray:
    """A bool (n,) for each value. numpy rounds the ends as the values are, as to float32."""
    low, high = sorted(ends)
    with np.errstate(over="ignore"):
        return (values >= low - tolerance) & (values <= high + tolerance)


def longitudes_between(values: np.ndarray, ends: Range, tolerance: float = 0) -> np.ndarray:
    """Eastwards from the first end to the last, whichever convention each side follows."""
    first, last = ends
    if math.isinf(first) or math.isinf(last):
        return numbers_between(values, ends, tolerance)
    if last < first:
        last += FULL_CIRCLE * math.ceil((first - last) / FULL_CIRCLE)
    found = np.zeros(len(values), bool)
    for turn in range(-2 * FULL_CIRCLE, 3 * FULL_CIRCLE, FULL_CIRCLE):
        found |= numbers_between(values, Range(first + turn, last + turn), tolerance)
    return found


def within_region(longitudes: np.ndarray, ends: Range) -> Range:
    """On a regional grid, 40:10 means 10:40, and not two strips at the grid's edges."""
    known = np.unique(longitudes[np.isfinite(longitudes)])
    if len(known) < 2 or not known[0] <= ends.last < ends.first <= known[-1]:
        return ends
    outside = FULL_CIRCLE - (known[-1] - known[0])
    return Range(ends.last, ends.first) if outside > 2 * np.diff(known).max() else ends


def in_one_run(
    longitudes: np.ndarray, places: np.ndarray, ranges: Sequence[Range]
) -> tuple[np.ndarray, np.ndarray] | None:
    """These places (m,) of an axis from west to east, and ascending longitudes (m,) for them.

    None if the ranges do not cross the seam of the axis, whose own order and values then stay.
    """
    values, tolerance = longitudes[places], axis_tolerance(longitudes)
    ranges = [within_region(longitudes, ends) for ends in ranges]
    plain = [numbers_between(values, ends, tolerance) for ends in ranges if ends.first <= ends.last]
    west = ranges[0].first
    if (plain and np.any(plain, axis=0).all()) or math.isinf(west):
        return None
    turns = np.floor((values.astype(np.float64) - west + 2 * tolerance) / FULL_CIRCLE)
    if turns.min() == turns.max():
        return None
    turned = values - FULL_CIRCLE * turns
    if turned.max() > FULL_CIRCLE:
        turned -= FULL_CIRCLE
    turned, order = np.unique(turned, return_index=True)  # a grid may have both 0 and 360
    return places[order], turned.astype(np.result_type(values.dtype, np.int16))
