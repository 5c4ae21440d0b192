"""Rows of a CSV file as arrow tables: quickly by pyarrow, or cell by cell to name a fault."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.arrow_numpy import from_numpy, reader_of
from bigpca.readers.tables.columns import FLOAT64, TEXT, TableColumn
from bigpca.readers.tables.csv_cells import BOOLS, MISSING, NUMBER, utc_time
from bigpca.readers.tables.csv_chunks import are_quotes_closed, single_spaced
from bigpca.readers.tables.csv_grouped_numbers import grouped_numbers
from bigpca.readers.tables.csv_layout import CsvLayout
from bigpca.readers.tables.csv_number_format import MAYBE_THOUSANDS, NumberFormat
from bigpca.readers.tables.csv_rows import CsvRow, LineError
from bigpca.readers.tables.table_plan import TablePlan

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.csv as pa_csv
else:
    pa = require("pyarrow", "tables")
    pa_csv = require("pyarrow.csv", "tables")

NULL_VALUES = [*MISSING, *(f" {text}" for text in MISSING)]  # also after ", "
TRUE_VALUES = [text for text, value in BOOLS.items() if value]
FALSE_VALUES = [text for text, value in BOOLS.items() if not value]
NO_DECIMAL_MARK = "\x01"  # while the mark is unknown, pyarrow must refuse both
# Each thread's share of a chunk costs a fixed time for every column, so it must not be small.
LEAST_THREAD_BYTES = 1 << 20
LEAST_THREAD_BYTES_PER_COLUMN = 4096
SHOWN_ROW_CHARACTERS = 60


class CsvParser:
    """Parses the columns that a plan needs.

    The `watched` ones were left out on the evidence of the first lines alone. They are parsed too,
    to see that they stay as they began.
    """

    def __init__(
        self, layout: CsvLayout, plan: TablePlan, watched: Sequence[str], labels: bool
    ) -> None:
        self.layout = layout
        self.plan = plan
        self.watched = set(watched)
        self.positions = {column.name: i for i, column in enumerate(layout.columns)}
        names = dict.fromkeys([*plan.names_to_read(labels), *watched])
        self.columns = [layout.columns[self.positions[name]] for name in names]

    def parse_chunk(self, chunk: bytes, numbers: NumberFormat) -> pa.Table | None:
        """Whole rows, by pyarrow; None if they need the closer look of `parse_rows`."""
        has_quotes = b'"' in chunk
        if self.layout.delimiter == " ":
            aligned, chunk = chunk, single_spaced(chunk)
            if has_quotes and chunk is not aligned:  # which may have changed a quoted text
                return None
        try:
            table = self._read_numbers(chunk, numbers, has_quotes)
        except pa.ArrowInvalid:
            return None
        if has_quotes and not are_quotes_closed(chunk, len(table), self.layout.delimiter):
            return None
        if self._may_have_empty_row(table, chunk) or self._has_unexpected_cell(table):
            return None
        index = self.plan.index
        if index and index.dtype == TEXT and index in self.columns:
            compute = require("pyarrow.compute", "tables")  # slow to import, and seldom needed
            trimmed = compute.utf8_trim_whitespace(table[index.name])
            table = table.set_column(self.columns.index(index), index.name, trimmed)
        return table

    def _read_numbers(self, chunk: bytes, numbers: NumberFormat, has_quotes: bool) -> pa.Table:
        """Plain numbers are tried first. pyarrow reads no grouped digits, so those go as text."""
        mark = numbers.decimal_mark
        try:
            return self._read_csv(chunk, mark, has_quotes, as_text=set())
        except pa.ArrowInvalid:
            if mark is None:
                raise
        floats = {column.name for column in self.columns if column.dtype == FLOAT64}
        floats -= self.layout.bools
        table = self._read_csv(chunk, mark, has_quotes, as_text=floats)
        columns = [
            grouped_numbers(cells, mark, numbers.has_groups) if name in floats else cells
            for name, cells in zip(table.column_names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, names=table.column_names)

    def _read_csv(
        self, chunk: bytes, decimal_mark: str | None, has_quotes: bool, as_text: set[str]
    ) -> pa.Table:
        types = {
            column.name: pa.bool_() if column.name in self.layout.bools else _arrow_type(column)
            for column in self.columns
        }
        types.update(dict.fromkeys(as_text, pa.string()))
        thread_bytes = max(
            len(chunk) // pa.cpu_count() + 1,
            LEAST_THREAD_BYTES,
            LEAST_THREAD_BYTES_PER_COLUMN * len(self.positions),
        )
        return pa_csv.read_csv(
            reader_of(chunk),
            pa_csv.ReadOptions(column_names=list(self.positions), block_size=thread_bytes),
            pa_csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=has_quotes),
            pa_csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=NULL_VALUES,
                true_values=TRUE_VALUES,
                false_values=FALSE_VALUES,
                decimal_point=decimal_mark or NO_DECIMAL_MARK,
            ),
        )

    def _may_have_empty_row(self, table: pa.Table, chunk: bytes) -> bool:
        """A line of bare separators is no row, but pyarrow reads it as one of nulls."""
        if not all(table[feature.column.name].null_count for feature in self.plan.features):
            return False  # which spares most chunks the search
        bare_line = b'[\r\n][ "%b]+[\r\n]' % self.layout.delimiter.encode()
        return re.search(bare_line, b"\n" + chunk + b"\n") is not None

    def _has_unexpected_cell(self, table: pa.Table) -> bool:
        """Whether pyarrow let a cell pass that `parse_rows` refuses."""
        for column in self.columns:
            if column.dtype.kind == "i" and table[column.name].null_count:
                return True
        for name in self.watched:
            cells = table[name].unique().to_pylist()
            if any(self._is_unexpected(name, cell.strip()) for cell in cells):
                return True
        return False

    def _is_unexpected(self, name: str, cell: str) -> bool:
        """Whether a cell of a watched column shows that it may be a feature after all."""
        if name in self.layout.blanks:
            return cell != ""
        return NUMBER.fullmatch(cell) is not None

    def parse_rows(self, rows: Sequence[CsvRow], numbers: NumberFormat) -> pa.Table:
        """Rows, cell by cell. The first fault raises a LineError."""
        values: dict[str, list[object]] = {column.name: [] for column in self.columns}
        for row in rows:
            self._check_width(row)
            line, cells = row
            for column in self.columns:
                name = column.name
                cell = cells[self.positions[name]]
                if name in self.watched and self._is_unexpected(name, cell):
                    raise _late_value_error(line, name, cell)
                try:
                    values[name].append(_cell_value(cell, column, numbers))
                except (ValueError, OverflowError):
                    raise _bad_cell_error(line, column, cell, numbers.decimal_mark) from None
        arrays = [from_numpy(np.array(values[c.name], c.dtype)) for c in self.columns]
        return pa.Table.from_arrays(arrays, names=list(values))

    def _check_width(self, row: CsvRow) -> None:
        width = len(self.positions)
        if row.width < width or any(row.cells[width:]):  # trailing separators may add empty cells
            shown = self.layout.delimiter.join(row.cells)[:SHOWN_ROW_CHARACTERS]
            raise LineError(
                row.line,
                f'the row "{shown}" has {row.width} cells where the table has {width}.\n'
                "Correct the line or delete it.",
            )


def _arrow_type(column: TableColumn) -> pa.DataType:
    return pa.string() if column.dtype == TEXT else pa.from_numpy_dtype(column.dtype)


def _cell_value(
    cell: str, column: TableColumn, numbers: NumberFormat
) -> str | float | datetime | np.int64 | None:
    if column.dtype == TEXT:
        return cell
    if column.dtype == FLOAT64:
        return numbers.to_number(cell)
    if column.dtype.kind == "M":
        return None if cell in MISSING else utc_time(cell)
    return np.int64(int(cell))  # so that an overflow is raised at its own cell


def _late_value_error(line: int, name: str, cell: str) -> LineError:
    return LineError(
        line,
        f'column "{name}" holds "{cell}", but no number in its first rows.\n'
        "If it is a feature, name it and correct any text in those rows. "
        "If not, list the features with --columns.",
    )


def _bad_cell_error(
    line: int, column: TableColumn, cell: str, decimal_mark: str | None
) -> LineError:
    expected = {"M": "a date", "i": "an integer"}.get(column.dtype.kind, "a number")
    if decimal_mark == "," and "." in cell:
        expected += " with a decimal comma"
    if MAYBE_THOUSANDS.fullmatch(cell):
        expected += ", unless its mark groups thousands"
    return LineError(
        line,
        f'column "{column.name}" holds "{cell}", which is not {expected}.\n'
        "Correct the cell, or empty it if the value is missing. "
        "If the column is a label, pass it to --exclude.",
    )
