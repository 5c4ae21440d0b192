"""Whether a table's column of numbers is a label: its name and its values must both say so."""

import re
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

ValueTest: TypeAlias = Callable[[np.ndarray], bool]
"""Judges a column's first values (n,): at least one, all finite, as float64."""

# Names are matched as lower-case words with one space between them: "userID" is "user id".
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_a-zA-Z0-9]+|#")
THING = (
    "(row|record|line|obs|observation|sample|case|serial|subject|patient|participant|user|customer"
    "|item|product|order|doc|document|image|object|station|site|device|sensor|batch)"
)
ID_OF_A_THING = (
    rf"((?!(has|is|no) ).+ id|{THING}id|(.+ )?(uid|uuid|guid|zip|(zip|post(al)?) ?code))"
)
PHONE = r"(.+ )?((tele)?phone|tel|mobile|fax)( no| number)?"  # or minutes spent on one
ID_FIRST = r"id \D+"  # "id customer", but also a one-hot "id type passport"
KEY = rf"(ids?|identifier|pmid|pk|rownum|{THING} (no|nr|num|number|index|idx|#)|unnamed( \d+)+)"
ROW_NUMBER = r"(index|idx|#|no|nr|row|(index )?level \d+)"  # or a price index, or nitric oxide
TIME_UNIT = r"( (s|sec|secs|seconds|ms|us|ns|utc|local|unix|epoch|serial|num|key|yyyymmdd|yyyymm))*"
# "Sales to date" is a running total.
DATE = r"(.+ )?(?<!to )(date|datetime|datenum|timestamp|time stamp|datum|fecha|yyyymmdd)( .+)?"
CLOCK = (
    r"(date|datetime|date time|(time ?)?stamp|(unix ?)?time|ts|epoch|dt|jd|mjd|doy"
    rf"|year|month|week|day|hour|minute){TIME_UNIT}"
)
EVENT = (
    r"(when|period|start|end|zeit|jour|(start|end|event|sample|log|local) time|.+ (at|on)"
    rf"|created|updated|modified|logged|sampled|recorded|measured|observed|collected){TIME_UNIT}"
)
MOMENT = rf"(t|.+ (time|ts)){TIME_UNIT}"
CLASS = r"(.+ )?(labels?|class|target|category|cluster|fold|split)"
LOOSE_KEY = r"(.+ )?([a-z]*id|key|hash|index|idx|no|nr|number|page|chunk)"
ANY_LABEL = re.compile(
    "|".join([ID_OF_A_THING, ID_FIRST, KEY, ROW_NUMBER, CLOCK, DATE, EVENT, MOMENT, CLASS, PHONE])
)

MOSTLY = 0.8  # a share of the values, or of the steps between them
CLOCK_JITTER = 0.15  # of a step; months differ by 10%
CALENDAR_JITTER = 0.01  # of a step, as rounding leaves it
FEWEST_TICKS = 3  # fewer steps are even by chance
LEAST_CODE = 100  # a key that repeats is told from a count by its size
LEAST_PHONE_NUMBER = 10**6
# Dates from about 1950 to 2100, as numbers.
DAY_RANGES = (
    (18_000, 90_000),  # a spreadsheet's serial days, and modified Julian days
    (710_000, 770_000),  # MATLAB's datenum, and Python's ordinals
    (2_430_000, 2_490_000),  # Julian days
)
DIGIT_RANGES = tuple((1800 * 10**n, 2101 * 10**n) for n in (2, 3, 4, 6, 8, 10))  # yyyymm[dd[hh...
EPOCH_RANGES = tuple((3e8 * 1000**n, 4.2e9 * 1000**n) for n in range(4))  # s to ns, from 1980
USUAL_SECONDS = np.array([1, 10, 60, 300, 600, 900, 1800, 3600, 10_800, 21_600, 86_400, 604_800])
# Serial days from 1970 to 2064, then seconds and ms since 1970, each with the length of a second.
CALENDARS = (((25_569, 60_000), 1 / 86_400), (EPOCH_RANGES[0], 1), (EPOCH_RANGES[1], 1000))


def label_test(name: str, beside_vectors: bool) -> ValueTest | None:
    """What the values must show for the column to be a label; None if its name is no label's.

    `beside_vectors` if the table has a column of lists, which is then what it is about.
    """
    words = " ".join(WORD.findall(name)).lower()
    if not ANY_LABEL.fullmatch(words):  # one quick test, since tables can be wide
        return _are_keys if beside_vectors and re.fullmatch(LOOSE_KEY, words) else None
    if re.fullmatch(ID_OF_A_THING, words):
        return _are_whole
    if re.fullmatch(PHONE, words):
        return lambda values: _are_whole(values) and values.min() >= LEAST_PHONE_NUMBER
    if re.fullmatch(ID_FIRST, words):
        return lambda values: _are_whole(values) and values.max() > 1
    if re.fullmatch(KEY, words):
        return _are_whole if beside_vectors else _are_keys
    if re.fullmatch(ROW_NUMBER, words):
        return _are_whole if beside_vectors else _are_row_numbers
    if re.fullmatch(CLOCK, words):  # but "time" may be a duration
        is_dated = re.fullmatch(DATE, words) is not None
        return lambda values: _tick(values) or (_are_dates if is_dated else _are_times)(values)
    if re.fullmatch(DATE, words):
        return _are_dates
    if re.fullmatch(EVENT, words):
        return lambda values: _are_moments(values) or (_are_dates(values) and _are_close(values))
    if re.fullmatch(MOMENT, words):  # but "run time" may be a duration, or a running total
        return _are_moments
    if beside_vectors and re.fullmatch(CLASS, words):
        return _are_whole
    return None


def follow_a_calendar(values: np.ndarray) -> bool:
    """Whether they are dates as numbers, each a usual interval after the last, such as an hour."""
    for (low, high), second in CALENDARS:
        if low <= values[0] < high:
            intervals = np.diff(values)[:, None] / (USUAL_SECONDS * second)
            return bool((np.abs(intervals - 1) < CALENDAR_JITTER).all(axis=0).any())
    return False


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _are_keys(values: np.ndarray) -> bool:
    """Whole numbers that seldom repeat, are sorted into groups, or are too large for counts."""
    seldom_repeat = len(np.unique(values)) >= MOSTLY * len(values)
    are_codes = np.abs(values).min() >= LEAST_CODE
    return _are_whole(values) and bool(seldom_repeat or are_codes or _are_in_order(values))


def _are_row_numbers(values: np.ndarray) -> bool:
    are_distinct = len(np.unique(values)) == len(values)
    return _are_whole(values) and (are_distinct or _are_in_order(values))


def _are_in_order(values: np.ndarray) -> bool:
    """Rising or falling, but for a new start now and then. Rare counts do both equally often."""
    steps = np.diff(values)
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    enough = MOSTLY * (rises + falls)
    return bool(rises >= enough or falls >= max(enough, FEWEST_TICKS))


def _lie_in(values: np.ndarray, ranges: tuple[tuple[float, float], ...]) -> bool:
    """Whether one of the ranges holds most values. The rest may be stand-ins, such as 0."""
    return any(((low <= values) & (values < high)).mean() >= MOSTLY for low, high in ranges)


def _are_dates(values: np.ndarray) -> bool:
    return _lie_in(values, DAY_RANGES + DIGIT_RANGES + EPOCH_RANGES)


def _are_times(values: np.ndarray) -> bool:
    """Dates that are in order or close together, unlike durations of that size."""
    return _are_dates(values) and (_are_close(values) or _are_in_order(values))


def _are_moments(values: np.ndarray) -> bool:
    """Times since 1970 that are in order or close together, as no durations that long are."""
    return _lie_in(values, EPOCH_RANGES) and (_are_close(values) or _are_in_order(values))


def _are_close(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < np.median(values) / 4)


def _tick(values: np.ndarray) -> bool:
    """Whether they move by even steps, as a clock does, if they move at all."""
    steps = np.diff(values)
    steps = steps[steps != 0]
    if len(steps) < FEWEST_TICKS:
        return _are_whole(values) and bool((steps == 1).all())
    usual = np.sort(steps)[len(steps) // 2]
    is_even = np.abs(steps - usual) <= CLOCK_JITTER * abs(usual)
    # Gaps, such as weekends, are whole steps in the same direction.
    has_gaps = _are_whole(steps / usual) and (steps / usual > 0).all()
    return bool(is_even.mean() >= MOSTLY or (has_gaps and is_even.mean() >= 1 / 2))
