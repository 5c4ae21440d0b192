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
ID_OF_A_THING = rf"(.+ id|id .*[a-z].*|{THING}id|(.+ )?(uid|uuid|guid))"
ROW_NUMBER = (
    rf"(id|pk|index|idx|#|no|nr|row|rownum|{THING} (no|nr|num|number|index|idx|#)"
    r"|unnamed( \d+)+|(index )?level \d+)"
)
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
ANY_LABEL = re.compile("|".join([ID_OF_A_THING, ROW_NUMBER, CLOCK, DATE, EVENT, MOMENT, CLASS]))

MOSTLY = 0.8  # a share of the values, or of the steps between them
CLOCK_JITTER = 0.15  # of a step; months differ by 10%
EXACT_INTEGERS = 2**53  # beyond this, different identifiers may be the same float
# Dates from about 1950 to 2100, as numbers.
DAY_RANGES = (
    (18_000, 90_000),  # a spreadsheet's serial days, and modified Julian days
    (710_000, 770_000),  # MATLAB's datenum, and Python's ordinals
    (2_430_000, 2_490_000),  # Julian days
)
DIGIT_RANGES = tuple((1800 * 10**n, 2101 * 10**n) for n in (2, 3, 4, 6, 8, 10))  # yyyymm[dd[hh...
EPOCH_RANGES = tuple((3e8 * 1000**n, 4.2e9 * 1000**n) for n in range(4))  # s to ns, from 1980


def label_test(name: str, beside_vectors: bool) -> ValueTest | None:
    """What the values must show for the column to be a label; None if its name is no label's.

    `beside_vectors` if the table has a column of lists, which is then what it is about.
    """
    words = " ".join(WORD.findall(name)).lower()
    if not ANY_LABEL.fullmatch(words):  # one quick test, since tables can be wide
        return None
    if re.fullmatch(ID_OF_A_THING, words):
        return _are_whole
    if re.fullmatch(ROW_NUMBER, words):
        return _are_whole if beside_vectors else _tell_rows_apart
    if re.fullmatch(CLOCK, words):
        return lambda values: _are_dates(values) or _tick(values)
    if re.fullmatch(DATE, words):
        return _are_dates
    if re.fullmatch(EVENT, words):
        return lambda values: _are_moments(values) or (_are_dates(values) and _are_close(values))
    if re.fullmatch(MOMENT, words):  # but "run time" may be a duration, or a running total
        return _are_moments
    if beside_vectors and re.fullmatch(CLASS, words):
        return _are_whole
    return None


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all())


def _tell_rows_apart(values: np.ndarray) -> bool:
    """Whole numbers that seldom repeat, or that are sorted into groups."""
    are_distinct = len(np.unique(values)) >= MOSTLY * len(values)
    are_huge = np.abs(values).max() > EXACT_INTEGERS
    return _are_whole(values) and bool(are_distinct or are_huge or _are_in_order(values))


def _are_in_order(values: np.ndarray) -> bool:
    """Rising or falling, but for a new start now and then."""
    steps = np.diff(values)
    return bool(max((steps >= 0).sum(), (steps <= 0).sum()) >= MOSTLY * len(steps))


def _lie_in(values: np.ndarray, ranges: tuple[tuple[float, float], ...]) -> bool:
    """Whether one of the ranges holds most values. The rest may be stand-ins, such as 0."""
    return any(((low <= values) & (values < high)).mean() >= MOSTLY for low, high in ranges)


def _are_dates(values: np.ndarray) -> bool:
    return _lie_in(values, DAY_RANGES + DIGIT_RANGES + EPOCH_RANGES)


def _are_moments(values: np.ndarray) -> bool:
    """Times since 1970 that are in order or close together, as no durations that long are."""
    return _lie_in(values, EPOCH_RANGES) and (_are_close(values) or _are_in_order(values))


def _are_close(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < np.median(values) / 4)


def _tick(values: np.ndarray) -> bool:
    """Whether they move by even steps, as a clock does, if they move at all."""
    steps = np.diff(values)
    steps = steps[steps != 0]
    if not len(steps):
        return _are_whole(values)
    usual = np.sort(steps)[len(steps) // 2]
    is_even = np.abs(steps - usual) <= CLOCK_JITTER * abs(usual)
    # Gaps, such as weekends, are whole steps in the same direction.
    has_gaps = _are_whole(steps / usual) and (steps / usual > 0).all()
    return bool(is_even.mean() >= MOSTLY or (has_gaps and is_even.mean() >= 1 / 2))
