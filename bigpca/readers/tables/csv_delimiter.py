"""Which character separates the cells of a CSV file.

`csv.Sniffer` wants every line alike, so titles and ragged rows defeat it, and it takes decimal
commas for delimiters. A table for PCA offers more evidence: its rows of data hold numbers.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bigpca.readers.tables.csv_cells import is_number

DELIMITERS = ("\t", ";", "|", ",")  # the first wins a tie
QUOTED_TEXT = re.compile(r'"[^"]*"')
LINE_END = re.compile(r"\r\n?|\n")
# Titles may hold numbers too, and outnumber the rows, so only the lowest lines stand for the data.
JUDGED_LINES = 3


class _Evidence(NamedTuple):
    """What speaks for a delimiter. Tuples compare in order, so the weightiest comes first."""

    splits_the_data: bool
    fits_the_header: bool  # it splits the text above the data into as many cells as the data
    explains_the_commas: bool  # every line with a comma has it too, so commas may be inside cells
    number_characters: int  # how much of the data it turns into numbers


def find_delimiter(head: Sequence[bytes]) -> str:
    """The delimiter that a file's first lines show; a comma if they show none."""
    # Bytes that are not UTF-8 are reported, with their line, when the rows are split.
    text = b"".join(head).decode(errors="replace")
    unquoted = QUOTED_TEXT.sub("", text)
    candidates = [delimiter for delimiter in DELIMITERS if delimiter in unquoted]
    lines = LINE_END.split(QUOTED_TEXT.sub(_placeholder, text))
    if _is_space_separated([line for line in lines if line.strip()], candidates):
        return " "
    if not candidates:
        return ","
    if len(candidates) == 1:
        return candidates[0]
    header, data = _header_and_data(lines, candidates)
    return max(candidates, key=lambda delimiter: _evidence(delimiter, lines, header, data))


def _is_space_separated(lines: Sequence[str], candidates: Sequence[str]) -> bool:
    """Whether the lowest lines are numbers between spaces, and hold no other delimiter."""
    lowest = [line.strip() for line in lines[-JUDGED_LINES:]]
    # Titles may hold a delimiter, and remarks below a table may lack it.
    lower_half = "".join(lines[len(lines) // 2 :])
    if any(delimiter in lower_half for delimiter in candidates):
        return False
    if any(_splits_numbers(line, delimiter) for line in lines for delimiter in candidates):
        return False
    if all(is_number(line) for line in lowest) and " " not in lines[0].strip():
        return False  # one column, whose digits may be grouped
    n_spaced = sum(" " in line and _has_number(line, " ") for line in lowest)
    return n_spaced > len(lowest) / 2 or (n_spaced > 0 and len(lines) <= 2)


def _placeholder(quoted: re.Match[str]) -> str:
    """What stands inside quotes says nothing about the delimiter, except that it is a number."""
    return "0" if is_number(quoted[0].strip('"')) else "text"


def _header_and_data(lines: Sequence[str], candidates: Sequence[str]) -> tuple[str, list[str]]:
    """The lowest lines that hold numbers, and the nearest other line above the last of them."""
    header = latest_text = ""
    data = []
    for line in lines:
        if any(_has_number(line, delimiter) for delimiter in candidates):
            data.append(line)
            header = latest_text
        else:
            latest_text = line
    if not data:  # such a file is refused later, with a list of its columns
        data = [line for line in lines if line]
        header = data[0]
    return header, data[-JUDGED_LINES:]


def _splits_numbers(line: str, delimiter: str) -> bool:
    return delimiter in line and all(is_number(cell.strip()) for cell in line.split(delimiter)[1:])


def _has_number(line: str, delimiter: str) -> bool:
    return any(is_number(cell.strip()) for cell in line.split(delimiter))


def _evidence(delimiter: str, lines: Sequence[str], header: str, data: Sequence[str]) -> _Evidence:
    split_data = [line.split(delimiter) for line in data if delimiter in line]
    header_width = header.count(delimiter) + 1
    comma_lines = [line for line in lines if "," in line]
    is_beside_every_comma = bool(comma_lines) and all(delimiter in line for line in comma_lines)
    return _Evidence(
        # The lowest line may be a table's only row, or else a remark below it.
        splits_the_data=delimiter in data[-1] or len(split_data) > len(data) / 2,
        fits_the_header=any(len(cells) == header_width for cells in split_data),
        explains_the_commas=delimiter != "," and is_beside_every_comma,
        number_characters=sum(map(_count_number_characters, split_data)),
    )


def _count_number_characters(cells: Sequence[str]) -> int:
    return sum(len(cell) for cell in map(str.strip, cells) if is_number(cell))
