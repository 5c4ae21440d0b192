"""Which files make up a data set, and in what order.

Every file counts once, however many names lead to it. A file is passed over only if its name or
its first bytes show that it holds no data.
"""

import os
import re
from collections.abc import Hashable, Sequence, Set
from fnmatch import fnmatchcase

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.text import with_padded_numbers

EVERY_FILE = "*"  # among the names of files
HEAD_BYTES = 4096  # enough to tell a table from a note
# What downloaders and editors call a file that is unfinished, or a spare copy.
ASIDE_ENDINGS = (
    *(".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download"),
    *(".inprogress", "._copying_", ".bak", ".orig", ".old", "~"),
)
# Formats that hold data, and that bigpca does not read.
FOREIGN_SUFFIXES = (
    *(".orc", ".avro", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods", ".npz", ".mat", ".dat"),
    *(".grib", ".grib2", ".grb", ".grb2", ".loom", ".mtx", ".sav", ".dta", ".sas7bdat"),
)


def is_hidden(name: str) -> bool:
    """As Spark's `_SUCCESS` and `_temporary` are. A partition such as `_year=2024` is not."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def is_set_aside(name: str) -> bool:
    return name.lower().endswith(ASIDE_ENDINGS)


def is_in_hidden_folder(match: Location, pattern: Location) -> bool:
    """Whether a wildcard led into a hidden folder. One that the pattern spells out is meant."""
    spelled_out = [part for part in pattern.parts if is_hidden(part)]
    hidden = [name for name in match.parent.parts if is_hidden(name)]
    return not all(any(fnmatchcase(name, part) for part in spelled_out) for name in hidden)


def may_hold_data(name: str, head: bytes) -> bool:
    """Whether a file in no format that bigpca reads is still a data file, by its first bytes."""
    suffix = os.path.splitext(name.lower())[1]
    if suffix in FOREIGN_SUFFIXES:
        return True
    if re.fullmatch(r"\.[a-z]\w*", suffix):  # some other kind of file, such as .json or .png
        return False
    # It has no suffix, like Hive's 000000_0, or a number for one, like a rotated log.csv.1.
    return b"\0" in head or _is_delimited(head.splitlines()[:3])


def _is_delimited(lines: Sequence[bytes]) -> bool:
    """Whether there are several lines with numbers, all of which have as many cells."""
    if len(lines) < 2 or not re.search(rb"\d", lines[-1]):
        return False
    for delimiter in b",;\t|\x01":  # the last is Hive's
        counts = {line.count(delimiter) for line in lines}
        if len(counts) == 1 and counts != {0}:
            return True
    return False


def without_links(locations: Sequence[Location]) -> list[Location]:
    """One name for each file. Its own is preferred, since a link such as `latest` moves on."""
    chosen: dict[Hashable, Location] = {}
    for location in locations:
        identity = location.identity()
        if identity not in chosen or (_is_link(chosen[identity]) and not _is_link(location)):
            chosen[identity] = location
    return list(chosen.values())


def _is_link(location: Location) -> bool:
    return location.resolved() != location


def refuse_repeated_files(locations: Sequence[Location]) -> None:
    """In a list of paths, a file that is named twice is a mistake."""
    seen: dict[Hashable, Location] = {}
    for location in locations:
        identity = location.identity()
        if identity in seen:
            other = "" if seen[identity] == location else f", once as {seen[identity]}"
            raise InputError(f"the paths name {location} 2 times{other}. List each file once.")
        seen[identity] = location


def in_row_order(locations: Sequence[Location], alphabetical: Sequence[str]) -> list[Location]:
    """With `part-9` before `part-10`.

    `alphabetical` names the files that a model has numbered in the order of the alphabet. Where
    that is another order, they keep it, and the other files follow them.
    """
    by_number = sorted(locations, key=_numeric_key)
    names = set(alphabetical)
    known = [location for location in by_number if is_among(location, names)]
    by_alphabet = sorted(known, key=lambda location: location.parts)
    if by_alphabet == known:
        return by_number
    return by_alphabet + [location for location in by_number if not is_among(location, names)]


def is_among(location: Location, names: Set[str]) -> bool:
    return EVERY_FILE in names or str(location) in names


def _numeric_key(location: Location) -> list[tuple[str, str]]:
    """Names with the same numbers go by the alphabet."""
    return [(with_padded_numbers(part), part) for part in location.parts]
