"""Ranges of dates that may be partial: 1990 stands for all of that year, in any calendar."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np

from bigpca.readers.schema import Coordinate
from bigpca.readers.times import are_known, as_dates

Date = tuple[int, ...]
"""Year, month, day, hour, minute, second and microsecond; or the first few of those."""

# A year has four digits and a minute two, which tells the colon of a range from those of a time.
DATE = r"\d{4}(?:-\d\d?(?:-\d\d?(?:[T ]\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?)?Z?)?)?)?"
# Whatever the calendar: the 31st may end a range in a month that has 30 days.
PART_RANGES = (range(10_000), range(1, 13), range(1, 32), range(24), range(60), range(60))


def parse_date(text: str) -> Date | None:
    """None if it is no date. The empty text is an open end, which has no parts."""
    if text and not re.fullmatch(DATE, text):
        return None
    whole, _, fraction = text.rstrip("Z").partition(".")
    parts = tuple(map(int, re.findall(r"\d+", whole)))
    if not all(part in allowed for part, allowed in zip(parts, PART_RANGES, strict=False)):
        return None
    return (*parts, int(fraction.ljust(6, "0")[:6])) if fraction else parts


def date_range(text: str) -> tuple[Date, Date] | None:
    """The earlier and the later end of A:B, or a single date twice; None if it is neither."""
    match = re.fullmatch(f"({DATE})", text) or re.fullmatch(f"({DATE}|):({DATE}|)", text)
    if match is None:
        return None
    first, last = parse_date(match.groups()[0]), parse_date(match.groups()[-1])
    if first is None or last is None:
        return None
    return (last, first) if first[: len(last)] > last[: len(first)] else (first, last)


def is_between(date: Date, first: Date, last: Date) -> bool:
    return first <= date[: len(first)] and date[: len(last)] <= last


def times_between(times: Coordinate, first: Date, last: Date) -> np.ndarray:
    """A bool (n,) for each time. Decoding is slow, so a binary search decodes only a few."""
    values = times.values
    known = np.unique(values[are_known(values)])
    rounded_up = known
    if known.dtype.kind == "f":  # 01:00 in float32 days may be a moment before that hour
        rounded_up = known.astype(np.float64) + np.abs(np.spacing(known)) / 2
    start = bisect_left(rounded_up, first, key=lambda time: date_of(time, times)[: len(first)])
    stop = bisect_right(known, last, key=lambda time: date_of(time, times)[: len(last)])
    if start >= stop:
        return np.zeros(len(values), bool)
    return (values >= known[start]) & (values <= known[stop - 1])


def date_of(time: np.generic, times: Coordinate) -> Date:
    """One of these times, which are numpy's dates or numbers with CF's units."""
    if isinstance(time, np.datetime64):
        date = time.astype("M8[us]").item()
    else:
        [date] = as_dates(replace(times, values=np.array([time.item()])))
    return (*date.timetuple()[:6], date.microsecond)


def spelled(date: Date) -> str:
    day = "{:04}-{:02}-{:02}".format(*date)
    return day + "T{:02}:{:02}:{:02}".format(*date[3:]) if any(date[3:]) else day
