"""How a CSV file is laid out, judged by its first lines: where the data begin, and its columns.

A library's inference is not used. There one bad cell turns a column of numbers into text, which
would drop a feature in silence.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.readers.source import Selection
from bigpca.readers.tables.columns import DATETIME, FLOAT64, TEXT, TableColumn
from bigpca.readers.tables.csv_cells import (
    BOOLS,
    INTEGER,
    MISSING,
    MOST_PLACEHOLDERS,
    NUMBER,
    are_row_numbers,
    is_number,
    is_numeric_column,
)
from bigpca.readers.tables.csv_delimiter import find_delimiter
from bigpca.readers.tables.csv_header import CsvSample, HeaderHints, split_header
from bigpca.readers.tables.csv_rows import CsvRow, LineError, split_rows

UNNAMED_INDEX = "row_name"
PANDAS_UNNAMED_INDEX = "Unnamed: 0"  # after pandas has read such a file and written it again
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")


@dataclass(frozen=True)
class CsvLayout:
    """What a file's first lines show. The sets hold names of columns."""

    delimiter: str
    first_data_line: int  # from 1
    has_header: bool
    columns: tuple[TableColumn, ...]  # one for each cell of a row
    default_index: str | None  # an unnamed first column
    reading_rules: tuple[str, ...]  # as in a Source
    bools: frozenset[str]
    blanks: frozenset[str]  # no name and no values: what trailing separators leave
    doubtful_labels: frozenset[str]  # too little text to rule out numbers further down


def find_layout(
    lines: Sequence[bytes], selection: Selection
) -> tuple[CsvLayout, list[CsvRow]] | None:
    """The layout that a file's first lines show, and their data rows; None if there are none."""
    if not any(line.strip() for line in lines):
        if selection.for_model:  # as a logger leaves it until its first row
            return None
        raise LineError(1, "the file is empty.\nExport it again, or leave it out.")
    delimiter = find_delimiter(lines)
    rows = list(split_rows(lines, delimiter))
    if not rows:
        return None
    sample = split_header(rows, lines, _header_hints(selection))
    if not sample.rows:
        return None
    return _layout_of(sample, delimiter, selection), sample.rows


def _named_columns(selection: Selection) -> set[str]:
    names = (selection.index, selection.sample_weights, *selection.columns, *selection.exclude)
    return {name for name in names if name}


def _header_hints(selection: Selection) -> HeaderHints:
    model = selection.model
    return HeaderHints(
        answer=selection.header,
        named=_named_columns(selection),
        model_names=set(model.names or ()) if model else set(),
        model_had_none=bool(model and model.table_columns and model.names is None),
    )


def _layout_of(sample: CsvSample, delimiter: str, selection: Selection) -> CsvLayout:
    """Name each column, and decide from its cells what it holds."""
    has_header = sample.header is not None
    first_line = sample.rows[0].line
    cells_by_column = _cells_by_column(sample)
    if delimiter == " " and not has_header:
        _check_not_grouped_digits(sample.rows)
    filled = [i for i, cells in enumerate(cells_by_column) if any(cells)]
    last_filled = max(filled, default=sample.width)

    columns = []
    default_index = None
    bools, blanks, doubtful_labels = set(), set(), set()
    for i, (heading, cells) in enumerate(zip(_headings(sample), cells_by_column, strict=True)):
        name = heading or str(i)
        is_label = not is_numeric_column(cells)
        is_unnamed = has_header and not heading and name not in _named_columns(selection)
        distinct = set(cells) - MISSING
        if not heading and not any(cells) and (has_header or i > last_filled):
            name, is_label = f"unnamed {i}", True
            blanks.add(name)
        elif has_header and i == 0 and heading in ("", PANDAS_UNNAMED_INDEX):
            name, is_label = heading or UNNAMED_INDEX, True
            default_index = name
        elif is_unnamed and len(cells) > 2 and are_row_numbers(cells):
            is_label = True
        elif is_unnamed and not is_label:
            raise LineError(
                first_line,
                f"column {i} (from 0) holds numbers but has no name in the header above.\n"
                f"Keep one header line that names every column, or pass --exclude {i}.",
            )
        elif is_label and len(distinct) <= MOST_PLACEHOLDERS:
            doubtful_labels.add(name)

        if name == selection.index and name != selection.sample_weights:
            dtype = _index_dtype(cells)
        else:
            dtype = TEXT if is_label else FLOAT64
        if dtype == FLOAT64 and distinct and distinct <= BOOLS.keys():
            bools.add(name)
        holds_integers = INTEGER.fullmatch(cells[0]) is not None
        columns.append(TableColumn(name, dtype, is_label, holds_integers=holds_integers))
    return CsvLayout(
        delimiter=delimiter,
        first_data_line=first_line,
        has_header=has_header,
        columns=tuple(columns),
        default_index=default_index,
        reading_rules=_reading_rules(sample),
        bools=frozenset(bools),
        blanks=frozenset(blanks),
        doubtful_labels=frozenset(doubtful_labels),
    )


def _reading_rules(sample: CsvSample) -> tuple[str, ...]:
    rules = {
        "line of units": sample.has_units,
        "header of numbers": sample.header is not None and is_number(sample.header[-1]),
    }
    return tuple(name for name, applies in rules.items() if applies)


def _headings(sample: CsvSample) -> list[str]:
    """Each column's name in the file; "" where it has none."""
    if sample.header is None:
        return [""] * sample.width
    first, *others = sample.header
    return [first.removeprefix("# "), *others]  # as numpy.savetxt writes it


def _cells_by_column(sample: CsvSample) -> list[tuple[str, ...]]:
    """From the rows of full width. The others are reported when they are read."""
    full_rows = [row.cells for row in sample.rows if row.width == sample.width]
    if not full_rows:
        return [("",)] * sample.width
    return list(zip(*full_rows, strict=True))


def _check_not_grouped_digits(rows: Sequence[CsvRow]) -> None:
    """Without a header, a line such as 12 345 may be two cells or one."""
    lines = [" ".join(row.cells) for row in rows]
    if all(map(is_number, lines)):
        raise LineError(
            rows[0].line,
            f'the spaces in "{lines[0]}" may separate cells or thousands.\n'
            "Give each column a name, or separate cells with commas.",
        )


def _index_dtype(cells: Sequence[str]) -> np.dtype:
    if all(INTEGER.fullmatch(cell) and abs(int(cell)) < 2**63 for cell in cells):
        return np.dtype(np.int64)
    if all(ISO_DATE.fullmatch(cell) for cell in cells):
        return DATETIME
    # Digits that are no integers, such as 007, are identifiers.
    are_numbers = all(cell in MISSING or NUMBER.fullmatch(cell) for cell in cells)
    has_decimals = any("." in cell or "," in cell for cell in cells)
    return FLOAT64 if are_numbers and has_decimals else TEXT
