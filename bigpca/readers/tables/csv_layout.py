"""How a CSV file is laid out. DuckDB finds the dialect; the rest is which columns are numbers.

DuckDB's own header and types are not used: one bad cell turns a column into text, and one ragged
row makes it skip all the rows above.
"""

import functools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse, pairwise
from typing import Any

import numpy as np

from bigpca.errors import require
from bigpca.readers.source import Selection
from bigpca.readers.tables.columns import FLOAT, TEXT, Column
from bigpca.readers.tables.csv_cells import (
    BOOLS,
    MISSING,
    NUMBER,
    LineError,
    Row,
    is_number,
    is_text,
    split_rows,
)

duckdb = require("duckdb", "tables")

ROW_NAMES = "row_name"
SNIFFED_LINES = 40
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
YEAR = re.compile(r"(18|19|20)\d\d")
QUOTED = re.compile(rb'"[^"]*"')


@dataclass(frozen=True)
class Layout:
    delimiter: str
    first_line: int  # of the data, from 1
    has_header: bool
    columns: tuple[Column, ...]  # one for each cell of a row
    row_names: str | None
    bools: frozenset[str]
    blanks: frozenset[str]  # no name and no values: what trailing separators leave
    doubtful: frozenset[str]  # too little text to rule out numbers further down


@functools.cache
def _connection(process: int) -> Any:
    """One for each process: connecting costs more than sniffing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**offline, "threads": 1})


def _delimiter(lines: Sequence[bytes]) -> str:
    # DuckDB is given a copy, as it reads neither every store nor every compression. Quoted text
    # says nothing about the delimiter.
    lines = QUOTED.sub(b"q", b"".join(lines[:SNIFFED_LINES])).splitlines()
    lines = [line for line in lines if line.strip()]
    with tempfile.TemporaryDirectory() as folder, _connection(os.getpid()).cursor() as cursor:
        with open(path := os.path.join(folder, "head.csv"), "wb") as file:
            file.write(b"\n".join(lines).decode(errors="replace").encode() + b"\n")
        query = (
            "SELECT Delimiter FROM sniff_csv(?, quote='', comment='', null_padding=true,"
            " all_varchar=true, max_line_size=1000000000)"
        )
        try:
            delimiter = cursor.execute(query, [path]).fetchone()[0]
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0].replace(path, "head")
            raise LineError(1, f"no table was found ({cause}).\nSave it as plain CSV.") from None
    if delimiter == ",":  # decimal commas can split every line more finely than its delimiter does
        split = [line for line in lines if b"," in line]
        for rival in ";\t|":
            if split and all(rival.encode() in line for line in split):
                return rival
    return delimiter


def _is_numeric(cells: Sequence[str]) -> bool:
    """Numbers with some bad cells count, so that those cells are reported."""
    texts = [cell for cell in filterfalse(NUMBER.fullmatch, cells) if is_text(cell)]
    if not texts:
        return True
    numbers = sum(cell not in MISSING for cell in cells) - len(texts)
    is_placeholder = numbers > 0 and len(set(texts)) <= 2
    return numbers >= len(texts) or is_placeholder


def _values(cells: Sequence[str], positions: Sequence[int]) -> list[float]:
    picked = (cells[position] for position in positions)
    return [float(cell.replace(",", ".")) for cell in picked if NUMBER.fullmatch(cell)]


def _is_ordered(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _are_years(cells: Sequence[str], positions: Sequence[int]) -> bool:
    return len(positions) > 1 and all(YEAR.fullmatch(cells[i]) for i in positions)


def _is_header(row: Row, below: Sequence[Row], asked: set[str]) -> bool:
    """Whether a row of full width names the columns. Doubt is an error."""
    cells = row.cells
    columns = list(zip(*(other.cells for other in below), strict=True))
    if not below:
        return not any(map(is_number, cells))
    numeric = [i for i, column in enumerate(columns) if any(column) and _is_numeric(column)]
    texts = [i for i in numeric if is_text(cells[i])]
    numbers = [i for i in numeric if is_number(cells[i]) or cells[i] in BOOLS]
    if len(texts) > len(numbers) or not numeric or any(map(is_text, asked.intersection(cells))):
        return True
    advice = "Put a line of names that are not numbers at the top"
    if texts:
        raise LineError(
            row.line,
            f'"{cells[texts[0]]}" in column "{texts[0]}" stands among numbers, so this may be a '
            f"header or a row with a bad cell.\n{advice}, or correct the cell.",
        )
    # From here on the names, if they are names, are numbers: positions, years or wavelengths.
    if not cells[0] and all(cells[1:]) and all(columns[0]) and len(set(columns[0])) == len(below):
        steps = set(np.diff(_values(columns[0], range(len(below)))))
        if 0 not in numeric or steps <= {1} or cells[1:] == list(map(str, range(len(cells) - 1))):
            return True
    values = _values(cells, numbers)
    are_whole = all(INTEGER.fullmatch(cells[i]) for i in numbers)
    stand_out = are_whole and not any(
        all(INTEGER.fullmatch(other.cells[i]) for i in numbers) for other in below
    )
    are_positions = len(values) > 1 and are_whole and values == list(range(len(values)))
    if are_positions and stand_out:
        return True
    is_rare = 2 * sum(_is_ordered(_values(o.cells, numbers)) for o in below) < len(below)
    is_evenly_spaced = len(values) > 2 and len(set(np.diff(values))) == 1
    is_suspect = len(values) > 7 or (
        is_evenly_spaced and (len(values) > 3 or stand_out or are_positions)
    )
    are_years = _are_years(cells, numbers) and not any(_are_years(o.cells, numbers) for o in below)
    if _is_ordered(values) and (are_years or (is_suspect and (is_rare or stand_out))):
        raise LineError(
            row.line,
            f"the ordered numbers {', '.join(cells[i] for i in numbers[:3])}, ... may be column "
            f"names or data.\n{advice}, or name a text column of this line with --index.",
        )
    return False


def _padded(row: Row, body: Sequence[Row], lines: Sequence[bytes], width: int) -> Row | None:
    """A would-be header, at the width of the rows below it."""
    extra = width - len(row.cells)
    if not any(any(other.cells[len(row.cells) :]) for other in body):
        return (
            Row(row.line, (row.cells + [""] * extra)[:width])
            if not any(row.cells[width:])
            else None
        )
    firsts = [other.cells[0] for other in body]
    are_row_names = (  # R gives them no header cell
        not _is_numeric(firsts)
        or lines[body[0].line - 1].startswith(b'"')
        or (width > 2 and firsts == [str(i + 1) for i in range(len(body))])
    )
    return Row(row.line, ["", *row.cells]) if extra == 1 and are_row_names else None


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _split_header(
    rows: list[Row], lines: Sequence[bytes], asked: set[str]
) -> tuple[list[str] | None, list[Row], int]:
    """The header, the data rows and their width. Titles above them are dropped."""
    widths = Counter(len(row.cells) for row in rows if any(map(is_number, row.cells)))
    widths = widths or Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda n: (widths[n], n))
    full = [row for row in rows if len(row.cells) == width]
    most = max(map(_filled, full))
    top = rows.index(next(row for row in full if 2 * _filled(row) > most))
    for at in (top, top - 1) if top else (top,):
        body = [row for row in rows[at + 1 :] if len(row.cells) == width]
        header = rows[at] if at == top else _padded(rows[at], body, lines, width)
        if not header or (at < top and _filled(header) == 1 < most - 1):
            continue
        # A header has no rows of numbers above it.
        if any(all(map(is_number, filter(None, row.cells))) for row in rows[:at]):
            continue
        if _is_header(header, body, asked):
            return header.cells, rows[at + 1 :], width
    while width > 1 and _filled(rows[0]) == 1 and is_text("".join(rows[0].cells)):
        if width == 2 and rows[0].line + 1 == rows[1].line:
            raise LineError(
                rows[0].line,
                "one name stands above two columns: a title, or one column with decimal commas.\n"
                "Give each column a name, and write decimal points.",
            )
        rows = rows[1:]
    return None, rows, width


def _label_dtype(cells: Sequence[str]) -> np.dtype:
    if all(INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 for cell in cells):
        return np.dtype(np.int64)
    if all(DATE.fullmatch(cell) for cell in cells):
        return np.dtype("datetime64[us]")
    # Digits that are no integers, such as 007, are identifiers.
    are_numbers = all(cell in MISSING or NUMBER.fullmatch(cell) for cell in cells)
    return FLOAT if are_numbers and any("." in cell or "," in cell for cell in cells) else TEXT


def find_layout(lines: Sequence[bytes], selection: Selection) -> tuple[Layout, list[Row]] | None:
    """The layout that a file's first lines show, and their data rows; None if there are none."""
    if not any(line.strip() for line in lines):
        if selection.for_model:  # as a logger leaves it until its first row
            return None
        raise LineError(1, "the file is empty.\nExport it again, or leave it out.")
    delimiter = _delimiter(lines)
    if not (rows := list(split_rows(lines, delimiter))):
        return None
    asked = {selection.index, selection.sample_weights, *selection.columns, *selection.exclude}
    header, rows, width = _split_header(rows, lines, {name for name in asked if name})
    if not rows:
        return None
    full = [row.cells for row in rows if len(row.cells) == width] or [[""] * width]
    cells = list(zip(*full, strict=True))
    if width == 1 and not _is_numeric(cells[0]) and any(map(is_number, cells[0][-1].split())):
        fault = "cells seem to be separated by spaces.\nUse commas, semicolons or tabs."
        raise LineError(rows[0].line, fault)
    last_used = max((i for i in range(width) if any(cells[i])), default=width)
    columns, row_names, bools, blanks, doubtful = [], None, set(), set(), set()
    for i, values in enumerate(cells):
        given = header[i] if header else ""
        given = given.removeprefix("# ") if i == 0 else given  # as numpy.savetxt writes it
        name, is_label = given or str(i), not _is_numeric(values)
        if not given and not any(values) and (header or i > last_used):
            blanks.add(name := f"unnamed {i}")
            is_label = True
        elif header and i == 0 and given in ("", "Unnamed: 0"):
            name = row_names = given or ROW_NAMES
            is_label = True
        elif header and not given and not is_label and name not in asked:
            raise LineError(
                rows[0].line,
                f"column {i} (from 0) holds numbers but has no name in the header above.\n"
                f"Keep one header line that names every column, or pass --exclude {i}.",
            )
        elif is_label and len(set(values) - MISSING) <= 2:
            doubtful.add(name)
        elif (present := set(values) - MISSING) and present <= BOOLS.keys():
            bools.add(name)
        dtype = TEXT if is_label else FLOAT
        if name == selection.index != selection.sample_weights:
            dtype = _label_dtype(values)
        columns.append(Column(name, dtype, is_label))
    sets = frozenset(bools), frozenset(blanks), frozenset(doubtful)
    return Layout(delimiter, rows[0].line, bool(header), tuple(columns), row_names, *sets), rows
