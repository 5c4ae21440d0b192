"""What the text of a CSV cell means."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

MISSING = frozenset(
    {"", "NA", "na", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "-nan", "-NaN"}
    | {"NULL", "null", "Null", "None", "\\N"}
)
BOOLS = {"true": 1.0, "True": 1.0, "TRUE": 1.0, "false": 0.0, "False": 0.0, "FALSE": 0.0}
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # with no leading zero, and about as long as an int64
NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.I)
# Not all are read, but none is a label: a column of these must not be passed over in silence.
FORMATTED_NUMBER = re.compile(
    r"""
    [-+−(]? [$€£¥]? \s? [-−]?                                       # sign and currency
    ( \d+ | \d{1,3} (?P<group>[.,'’\s]) (\d{3} (?P=group))* \d{3}
      | \d{1,2} (,\d\d)+ ,\d{3} )  # digits, perhaps grouped
    ( (?!(?P=group)) [.,] \d+ )?                                    # decimals, after another mark
    \s? [%$€£)]?
    """,
    re.VERBOSE,
)
MOST_PLACEHOLDERS = 2  # different texts, such as "?" and "-", that may stand for missing numbers


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, readable or not."""
    return bool(NUMBER.fullmatch(cell) or FORMATTED_NUMBER.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (cell in MISSING or cell in BOOLS or is_number(cell))


def are_row_numbers(cells: Sequence[str]) -> bool:
    """As pandas and R count them."""
    numbers = [str(i) for i in range(len(cells) + 1)]
    return list(cells) in (numbers[:-1], numbers[1:])


def is_numeric_column(cells: Sequence[str]) -> bool:
    """Whether cells are meant as numbers. Some may be bad, so that those are reported later."""
    # The first test repeats part of the second, and spares most cells a call.
    texts = [cell for cell in cells if not NUMBER.fullmatch(cell) and is_text(cell)]
    if not texts:
        return True
    n_numbers = sum(cell not in MISSING for cell in cells) - len(texts)
    are_placeholders = n_numbers > 0 and len(set(texts)) <= MOST_PLACEHOLDERS
    return n_numbers >= len(texts) or are_placeholders


def utc_time(text: str) -> datetime:
    """An ISO time, without the zone that numpy could not hold."""
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
