"""Ranges in --columns and --exclude: `B2:B8`, `0:10`, `103-107`, `200:`. Both ends are included."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

WITH_A_DASH = re.compile(r"(\d+)-(\d+)")  # only between numbers: genes have names such as MT-CO1
NUMBER = re.compile(r"-?\d+(\.\d+)?")
SPELLING = "A range is FIRST:LAST, by two names or by two positions from 0."


def may_be_range(text: str) -> bool:
    return ":" in text or WITH_A_DASH.fullmatch(text) is not None


def places_in_range(text: str, names: Sequence[str] | None, width: int) -> list[int]:
    """Ascending, among `width` columns. Empty if `text` is no range of them.

    The caller has seen that it is not itself a name.
    """
    for ends in _possible_ends(text):
        places = _by_value(ends, names) or _by_name(ends, names) or _by_position(ends, width)
        if places:
            return places
    return []


def _possible_ends(text: str) -> Iterator[tuple[str, str]]:
    """Names may hold colons themselves, as chr1:100-200 does. An open end is empty."""
    if dashed := WITH_A_DASH.fullmatch(text):
        yield dashed[1], dashed[2]
    for colon in re.finditer(":", text):
        yield text[: colon.start()].strip(), text[colon.end() :].strip()


def _by_value(ends: tuple[str, str], names: Sequence[str] | None) -> list[int]:
    """Where the names are numbers, such as wavelengths or years, an end may lie between two."""
    if not names or not all(map(NUMBER.fullmatch, (*filter(None, ends), *names))):
        return []
    low, high = sorted((float(ends[0] or "-inf"), float(ends[1] or "inf")))
    values = np.array(names, float)
    return np.flatnonzero((low <= values) & (values <= high)).tolist()


def _by_name(ends: tuple[str, str], names: Sequence[str] | None) -> list[int]:
    if not names or not all(end in names for end in ends if end):
        return []
    places = [place for place, name in enumerate(names) if name and name in ends]
    places += [edge for end, edge in zip(ends, (0, len(names) - 1), strict=True) if not end]
    return list(range(min(places), max(places) + 1))


def _by_position(ends: tuple[str, str], width: int) -> list[int]:
    if not all(end.isdecimal() and int(end) < width for end in ends if end):
        return []
    first, last = sorted((int(ends[0] or 0), int(ends[1] or width - 1)))
    return list(range(first, last + 1))
