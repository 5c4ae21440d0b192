"""What the text of a CSV cell means."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

MISSING = frozenset(
    {"", "NA", "na", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "-nan", "-NaN"}
    | {"NULL", "null", "Null", "None", "\\N"}
)
BOOLS = {"true": 1.0, "True": 1.0, "TRUE": 1.0, "false": 0.0, "False": 0.0, "FALSE": 0.0}
NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.I)
# Not read, but not a label either: a column of these must not be passed over in silence.
FORMATTED = re.compile(
    r"[-+−(]?[$€£¥]?\s?[-−]?(\d+|\d{1,3}(?P<group>[.,'\s])\d{3}((?P=group)\d{3})*)"
    r"((?!(?P=group))[.,]\d+)?\s?[%$€£)]?"
)
THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class LineError(Exception):
    """A fault in some lines of text. The caller knows where in which file they are."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(fault)
        self.line = line


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]


def split_rows(lines: Iterable[bytes], delimiter: str) -> Iterator[Row]:
    """The rows that are not empty, with their cells stripped."""
    texts = (line.decode() for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except UnicodeDecodeError:
        fault = "the text is not UTF-8.\nSave the file as UTF-8."
        raise LineError(reader.line_num + 1, fault) from None
    except csv.Error as error:
        fault = f'a quote is out of place ({error}).\nClose it, and write "" for one inside a text.'
        raise LineError(line, fault) from None


def is_number(cell: str) -> bool:
    """Whether a cell is meant as a number, readable or not."""
    return bool(NUMBER.fullmatch(cell) or FORMATTED.fullmatch(cell))


def is_text(cell: str) -> bool:
    return not (cell in MISSING or cell in BOOLS or is_number(cell))


def to_number(cell: str, mark: str | None) -> float | None:
    """Raises ValueError for a cell that is neither a number nor missing."""
    if cell in MISSING:
        return None
    if cell in BOOLS:
        return BOOLS[cell]
    if not NUMBER.fullmatch(cell) or ("." if mark == "," else ",") in cell:
        raise ValueError(cell)
    return float(cell.replace(",", "."))


def decimal_mark(rows: Sequence[Row], positions: Sequence[int], delimiter: str) -> str | None:
    """The decimal mark of these columns; None if their cells do not show it."""
    marked: dict[str, list[tuple[int, int, str]]] = {".": [], ",": []}
    whole = set()
    for line, cells in rows:
        for position in positions:
            if position < len(cells) and NUMBER.fullmatch(cell := cells[position]):
                if "." in cell or "," in cell:
                    if delimiter == "," and "." in cell:
                        return "."
                    marked["." if "." in cell else ","].append((line, position, cell))
                else:
                    whole.add(position)
    # A cell such as 1,234 or 1.234 is no evidence: its mark may group thousands.
    sure = {m: sum(not THOUSANDS.fullmatch(c) for *_, c in found) for m, found in marked.items()}
    mark = max(marked, key=lambda m: (sure[m], len(marked[m])))
    if not marked[mark]:
        return "." if delimiter == "," else None
    if sure[mark] or (mark == "." and delimiter != ";"):
        return mark
    if delimiter == ";" and not any(position in whole for _, position, _ in marked[mark]):
        return mark
    line, _, cell = marked[mark][0]
    raise LineError(
        line,
        f'"{cell}" may have decimals or a thousands separator.\n'
        "Save the file with commas between cells, decimal points and no thousands separators.",
    )
