"""Which of a CSV file's first rows are titles, the header and data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from bigpca.readers.tables.csv_cells import (
    BOOLS,
    INTEGER,
    NUMBER,
    are_row_numbers,
    is_number,
    is_numeric_column,
    is_text,
)
from bigpca.readers.tables.csv_rows import CsvRow, LineError
from bigpca.types import Header

YEAR = re.compile(r"(18|19|20)\d\d")
IN_BRACKETS = re.compile(r"\[.*\]|\(.*\)")
UNIT = re.compile(r"(?!#|.*\d\d).{1,12}")  # short, and neither #DIV/0! nor a date
# A row of data is seldom in order by chance if it has this many values, or has the second many
# at even steps.
LONG_ORDERED_RUN = 8
LONG_EVEN_RUN = 4
# A number is out of keeping if it lies this many times their range outside those below it. Few
# rows or columns are weak evidence, and need the larger factor.
FAR_RANGES = 3
VERY_FAR_RANGES = 100
ENOUGH_ROWS = 8
ENOUGH_COLUMNS = 3
SAY_WHICH = "Say which with --header yes or --header no"


class HeaderHints(NamedTuple):
    """What the options and the model tell about a file's first line."""

    answer: Header | None  # to --header
    named: set[str]  # the columns that options name
    model_names: set[str]
    model_had_none: bool  # it was fitted on a table without names


class CsvSample(NamedTuple):
    """The start of a file's table, without the titles above it."""

    header: list[str] | None
    rows: list[CsvRow]
    width: int  # cells in a row
    has_units: bool = False  # a line of units below the header was left out of `rows`


def split_header(rows: list[CsvRow], lines: Sequence[bytes], hints: HeaderHints) -> CsvSample:
    """Find the table in `rows`, split from `lines`."""
    width = _commonest_width(rows)
    if hints.answer == "no":
        return CsvSample(None, _without_titles(rows, width), width)
    most_filled = max(row.n_filled for row in rows if row.width == width)
    # A spreadsheet pads its titles to full width, but leaves most of their cells empty.
    first_full = next(
        i for i, row in enumerate(rows) if row.width == width and row.n_filled > most_filled / 2
    )
    # The header is the first full row, or a shorter or longer one just above it.
    candidates = [first_full, first_full - 1] if first_full else [first_full]
    for i in candidates:
        if any(_has_only_numbers(row) for row in rows[:i]):  # then the data began further up
            continue
        below = [row for row in rows[i + 1 :] if row.width == width]
        header = rows[i] if i == first_full else _fit_to_width(rows[i], below, lines, width)
        if header is None:
            continue
        is_title = i < first_full and header.n_filled == 1 and most_filled > 2
        if not is_title and _is_header(header, below, hints):
            has_units = len(below) > 1 and below[0] is rows[i + 1] and _are_units(below)
            first = i + 2 if has_units else i + 1
            return CsvSample(header.cells, rows[first:], width, has_units)
    if hints.answer == "yes":
        return _below_numeric_header(rows, lines, first_full, width)
    return CsvSample(None, _without_titles(rows, width), width)


def _below_numeric_header(
    rows: list[CsvRow], lines: Sequence[bytes], first_full: int, width: int
) -> CsvSample:
    """The table whose header, as --header says, is the first line that is no title."""
    i = next((i for i in range(first_full) if _has_only_numbers(rows[i])), first_full)
    below = [row for row in rows[i + 1 :] if row.width == width]
    header = _fit_to_width(rows[i], below, lines, width)
    if header is None:
        raise LineError(
            rows[i].line,
            f"the header has {rows[i].width} cells where the table has {width}.\n"
            "Give each column a name.",
        )
    return CsvSample(header.cells, rows[i + 1 :], width)


def _commonest_width(rows: Sequence[CsvRow]) -> int:
    """Among the rows that hold a number, if any does. Of two as common, the larger."""
    with_numbers = [row for row in rows if any(map(is_number, row.cells))]
    counts = Counter(row.width for row in with_numbers or rows)
    return max(counts, key=lambda width: (counts[width], width))


def _has_only_numbers(row: CsvRow) -> bool:
    return all(is_number(cell) for cell in row.cells if cell)


def _fit_to_width(
    row: CsvRow, below: Sequence[CsvRow], lines: Sequence[bytes], width: int
) -> CsvRow | None:
    """A would-be header at the width of the rows below it; None if it cannot be theirs."""
    if any(row.cells[width:]):
        return None
    if not any(any(other.cells[row.width :]) for other in below):
        # Only trailing separators make the widths differ.
        padding = [""] * (width - row.width)
        return CsvRow(row.line, row.cells[:width] + padding)
    if row.width == width - 1 and _start_with_row_names(below, lines):
        return CsvRow(row.line, ["", *row.cells])  # R gives row names no header cell
    return None


def _start_with_row_names(rows: Sequence[CsvRow], lines: Sequence[bytes]) -> bool:
    """Whether the first cells are text, are quoted, or count the rows."""
    first_cells = [row.cells[0] for row in rows]
    is_quoted = lines[rows[0].line - 1].startswith(b'"')
    count_rows = rows[0].width > 2 and are_row_numbers(first_cells)
    return not is_numeric_column(first_cells) or is_quoted or count_rows


def _without_titles(rows: list[CsvRow], width: int) -> list[CsvRow]:
    """The rows of a table with no header, less the lines of one text above them."""
    while width > 1 and rows[0].n_filled == 1 and is_text("".join(rows[0].cells)):
        if width == 2 and rows[0].line + 1 == rows[1].line:
            raise LineError(
                rows[0].line,
                "one name stands above two columns: a title, or one column with decimal commas.\n"
                "Give each column a name, and write decimal points.",
            )
        rows = rows[1:]
    return rows


def _is_header(row: CsvRow, below: Sequence[CsvRow], hints: HeaderHints) -> bool:
    """Whether a row of full width names the columns. Doubt is an error."""
    cells = row.cells
    if hints.model_names and hints.model_names.issubset(cells):
        return True
    if not below:
        return not any(map(is_number, cells))
    columns = list(zip(*(other.cells for other in below), strict=True))
    numeric = [i for i, column in enumerate(columns) if any(column) and is_numeric_column(column)]
    # What this row holds above the columns of numbers, by position.
    texts = [i for i in numeric if is_text(cells[i])]
    numbers = [i for i in numeric if is_number(cells[i]) or cells[i] in BOOLS]
    is_named_by_option = any(map(is_text, hints.named.intersection(cells)))
    if len(texts) > len(numbers) or not numeric or is_named_by_option:
        return True
    if hints.answer == "yes":  # there is no doubt to raise, and the caller finds the line
        return False
    if texts:
        raise LineError(
            row.line,
            f'"{cells[texts[0]]}" in column "{texts[0]}" stands among numbers, so this may be a '
            f"header or a row with a bad cell.\n{SAY_WHICH}, or correct the cell.",
        )
    # From here on the names, if they are names, are numbers: positions, years or wavelengths.
    if _starts_with_unnamed_index(cells, columns[0], is_numeric=0 in numeric):
        return True
    names = [cells[i] for i in numbers]
    data = [[other.cells[i] for i in numbers] for other in below]
    if _are_positions(names) and _are_the_only_integers(names, data):
        return True
    is_unlike_data = not hints.model_had_none and _is_out_of_keeping(names, data)
    if is_unlike_data or _may_be_an_axis(names, data):
        shown = ", ".join(names[:3])
        raise LineError(
            row.line, f"the numbers {shown}, ... may be column names or data.\n{SAY_WHICH}."
        )
    return False


def _are_units(rows: Sequence[CsvRow]) -> bool:
    """Whether the first row gives the others' units, and is no row whose readings failed."""
    if any(map(is_number, rows[0].cells)):
        return False
    units = set()
    for cell, *below in zip(*(row.cells for row in rows), strict=True):
        if not is_text(cell):
            continue
        is_bracketed = IN_BRACKETS.fullmatch(cell)
        if cell in below or not (is_bracketed or UNIT.fullmatch(cell)):
            return False
        if is_numeric_column(below):
            units.add(cell)
        elif not (is_bracketed or cell == "-" or below[0][:1].isdigit()):  # it labels a row
            return False
    return len(units) > 1 or any(map(IN_BRACKETS.fullmatch, units))


def _starts_with_unnamed_index(
    cells: list[str], first_column: Sequence[str], is_numeric: bool
) -> bool:
    """Whether a row's one empty cell stands above row labels, as pandas writes a header."""
    if cells[0] or not all(cells[1:]):
        return False
    if not all(first_column) or len(set(first_column)) < len(first_column):
        return False
    # Distinct numbers may as well be a feature whose first value is missing.
    counts_rows = _steps(_floats(first_column)) <= {1}
    has_default_names = cells[1:] == [str(i) for i in range(len(cells) - 1)]
    return not is_numeric or counts_rows or has_default_names


def _may_be_an_axis(names: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """Whether numbers look like years or wavelengths, unlike the rows of `data` below them."""
    values = _floats(names)
    if not _is_ordered(values):
        return False
    if _are_years(names) and not any(map(_are_years, data)):
        return True
    stand_out = _are_the_only_integers(names, data)
    is_even = len(values) > 2 and len(_steps(values)) == 1
    is_even_by_design = is_even and (
        len(values) >= LONG_EVEN_RUN or stand_out or _are_positions(names)
    )
    if len(values) < LONG_ORDERED_RUN and not is_even_by_design:
        return False
    n_ordered_rows = sum(_is_ordered(_floats(cells)) for cells in data)
    return stand_out or n_ordered_rows < len(data) / 2


def _is_out_of_keeping(names: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    """Whether numbers could be names, and are unlike the rows of `data` in size or in form."""
    if not names or len(set(names)) < len(names):  # names differ; a row of zeros or fills does not
        return False
    has_enough = len(data) >= ENOUGH_ROWS and len(names) >= ENOUGH_COLUMNS
    if has_enough and _are_integers(names):
        has_integers_below = any(INTEGER.fullmatch(cell) for cells in data for cell in cells)
        if not has_integers_below:
            return True
    factor = FAR_RANGES if has_enough else VERY_FAR_RANGES
    n_near = 0
    for name, cells in zip(names, zip(*data, strict=True), strict=True):
        n_near += not _is_far(name, cells, factor)
        if n_near > len(names) / 2:
            return False
    return True


def _is_far(name: str, cells: Sequence[str], factor: float) -> bool:
    """Whether a number lies `factor` times their range outside the numbers in `cells`."""
    own, values = _floats([name]), _floats(cells)
    if not own or not values:
        return False
    low, high = min(values), max(values)
    spread = high - low
    if len(values) < ENOUGH_ROWS or not spread:  # then only their size shows what is usual
        spread = max(spread, abs(low), abs(high), 1)
    return not low - factor * spread <= own[0] <= high + factor * spread


def _floats(cells: Iterable[str]) -> list[float]:
    """The values of those cells that are plain numbers."""
    return [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]


def _steps(values: Sequence[float]) -> set[float]:
    return {b - a for a, b in pairwise(values)}


def _is_ordered(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _are_integers(cells: Iterable[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells))


def _are_the_only_integers(names: Sequence[str], data: Sequence[Sequence[str]]) -> bool:
    return _are_integers(names) and not any(map(_are_integers, data))


def _are_positions(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(cell == str(i) for i, cell in enumerate(cells))


def _are_years(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(map(YEAR.fullmatch, cells))
