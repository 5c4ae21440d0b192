"""CSV and TSV files, parsed by pyarrow a run of whole lines at a time.

A run that pyarrow refuses, or that may hold an empty row, is read again cell by cell, which either
gives its rows or names the line at fault.
"""

import codecs
import math
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any

import google_crc32c
import numpy as np

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source, Stamp
from bigpca.readers.tables.arrow_blocks import arrow_block
from bigpca.readers.tables.columns import FLOAT, TEXT, Column, plan_table
from bigpca.readers.tables.csv_cells import (
    BOOLS,
    MISSING,
    NUMBER,
    LineError,
    Row,
    decimal_mark,
    split_rows,
    to_number,
)
from bigpca.readers.tables.csv_layout import Layout, find_layout
from bigpca.readers.tables.csv_runs import codec_of, decompressed, line_runs, plain_rows

pa = require("pyarrow", "tables")
pa_csv = require("pyarrow.csv", "tables")

HEAD_BYTES, HEAD_LINES = 1 << 14, 40  # the sample is at least this long in both
CAREFUL_CELLS = 1 << 15  # held as Python objects at one time
TOTALS = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def _quotes_are_closed(run: bytes, n_rows: int, delimiter: str) -> bool:
    """pyarrow lets an unclosed quote swallow the rows after it."""
    text = np.frombuffer(run, np.uint8)
    if n_rows == np.count_nonzero(text == ord("\n")) + (not run.endswith(b"\n")):
        return True
    quotes = np.flatnonzero(text == ord('"'))
    after_closing = text.take(quotes[1::2] + 1, mode="clip").tobytes()
    return len(quotes) % 2 == 0 and not after_closing.translate(None, f'\r\n"{delimiter}'.encode())


def _cell_value(cell: str, column: Column, mark: str | None) -> Any:
    if column.dtype == TEXT:
        return cell
    if column.dtype == FLOAT:
        return to_number(cell, mark)
    if column.dtype.kind == "M":
        return None if cell in MISSING else datetime.fromisoformat(cell)
    return pa.scalar(int(cell), pa.int64())


def _arrow_type(column: Column) -> Any:
    return pa.string() if column.dtype == TEXT else pa.from_numpy_dtype(column.dtype)


class CsvSource(Source):
    location: Location
    selects_columns = is_threaded = True

    def __init__(
        self,
        location: Location,
        layout: Layout,
        rows: Sequence[Row],
        offset: int,
        line_bytes: int,
        selection: Selection,
    ) -> None:
        self.location, self.layout, self.offset = location, layout, offset
        columns = [column for column in layout.columns if column.name not in layout.blanks]
        self.plan = plan_table(
            columns, selection, str(location), named=layout.has_header, row_names=layout.row_names
        )
        self.schema, self.n_rows, self.step = self.plan.schema, None, 1
        self.positions = {column.name: i for i, column in enumerate(layout.columns)}
        # Columns left out on the evidence of the first lines alone must stay as they began.
        watched = (layout.doubtful | layout.blanks) - {*selection.exclude, selection.index}
        self.watched = [] if selection.columns and not selection.whole_rows else sorted(watched)
        self.mark = self._mark(rows)
        width = len(layout.columns)
        self.run_bytes = max(min(BLOCK_BYTES, BLOCK_BYTES * line_bytes // (8 * width)), line_bytes)
        entry = None if codec_of(location) else location.stat()
        held = min(self.run_bytes, entry.size) if entry else self.run_bytes
        # Each cell is parsed, converted and copied into a block while the last block is alive.
        # The factors are set by resident memory: arrow's allocator keeps much of what is freed.
        cells = held * width // line_bytes
        self.read_bytes = 8 * held + 80 * cells + 32768 * width + 128 * min(cells, CAREFUL_CELLS)

    def _mark(self, rows: Sequence[Row]) -> str | None:
        numeric = [self.positions[name] for name in self.plan.needed(labels=True)]
        numeric = [i for i in numeric if self.layout.columns[i].dtype == FLOAT]
        return decimal_mark(rows, numeric, self.layout.delimiter)

    def _fast(self, run: bytes, columns: Sequence[Column], mark: str | None) -> Any:
        """The run as an arrow table; None if it needs a closer look."""
        layout, is_quoted = self.layout, b'"' in run
        types = {c.name: pa.bool_() if c.name in layout.bools else _arrow_type(c) for c in columns}
        # Each thread's share costs a fixed time for every column.
        share = max(1 << 20, 4096 * len(self.positions), len(run) // pa.cpu_count() + 1)
        try:
            table = pa_csv.read_csv(
                pa.BufferReader(run),
                pa_csv.ReadOptions(column_names=list(self.positions), block_size=share),
                pa_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=is_quoted),
                pa_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[space + text for text in MISSING for space in ("", " ")],
                    true_values=[text for text, value in BOOLS.items() if value],
                    false_values=[text for text, value in BOOLS.items() if not value],
                    decimal_point=mark or "\x01",  # while it is unknown, no mark passes
                ),
            )
        except pa.ArrowInvalid:
            return None
        if is_quoted and not _quotes_are_closed(run, len(table), layout.delimiter):
            return None
        if all(table[feature.column.name].null_count for feature in self.plan.features):
            blank = b'[ "%b]+[\r\n]' % layout.delimiter.encode()
            if re.search(b"[\r\n]" + blank, b"\n" + run + b"\n"):
                return None
        for column in columns:
            cells = table[column.name]
            if column.dtype.kind == "i" and cells.null_count:
                return None
            if column.name in self.watched and any(
                self._is_unexpected(column.name, cell.strip())
                for cell in cells.unique().to_pylist()
            ):
                return None
            if column.dtype == TEXT and column == self.plan.index:
                trimmed = require("pyarrow.compute", "tables").utf8_trim_whitespace(cells)
                table = table.set_column(list(types).index(column.name), column.name, trimmed)
        return table

    def _is_unexpected(self, name: str, cell: str) -> bool:
        return bool(cell if name in self.layout.blanks else NUMBER.fullmatch(cell))

    def _careful(self, rows: Sequence[Row], columns: Sequence[Column], mark: str | None) -> Any:
        width, watched = len(self.positions), set(self.watched)
        values: dict[str, list[Any]] = {column.name: [] for column in columns}
        for line, cells in rows:
            if len(cells) < width or any(cells[width:]):
                raise LineError(
                    line,
                    f'the row "{self.layout.delimiter.join(cells)[:60]}" has {len(cells)} cells '
                    f"where the table has {width}.\nCorrect the line or delete it.",
                )
            for column in columns:
                name, cell = column.name, cells[self.positions[column.name]]
                if name in watched and self._is_unexpected(name, cell):
                    raise LineError(
                        line,
                        f'column "{name}" holds "{cell}", but no number in its first rows.\n'
                        "If it is a feature, name it and correct any text in those rows. "
                        "If not, list the features with --columns.",
                    )
                try:
                    values[name].append(_cell_value(cell, column, mark))
                except (ValueError, OverflowError):
                    kind = {"M": "a date", "i": "an integer"}.get(column.dtype.kind, "a number")
                    kind = f"{kind} with a decimal comma" if mark == "," and "." in cell else kind
                    raise LineError(
                        line,
                        f'column "{name}" holds "{cell}", which is not {kind}.\n'
                        "Correct the cell, or empty it if the value is missing. "
                        "If the column is a label, pass it to --exclude.",
                    ) from None
        return pa.table({c.name: pa.array(values[c.name], _arrow_type(c)) for c in columns})

    def _check_last_row(self, run: bytes) -> None:
        body = run.rstrip(b' \t\r\n"' + self.layout.delimiter.encode())
        start = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
        for cell in body[start:].decode(errors="replace").split(self.layout.delimiter)[:2]:
            if TOTALS.fullmatch(cell := cell.strip(' "')):
                fault = f'the last row, "{cell}", seems to sum the others.\nDelete or rename it.'
                raise LineError(len(body.splitlines()), fault)

    def _tables(self, labels: bool, start: float) -> Generator[Any]:
        """Arrow tables. Before row `start`, a range may stand for rows that were only counted."""
        names = dict.fromkeys([*self.plan.needed(labels), *self.watched])
        columns = [self.layout.columns[self.positions[name]] for name in names]
        mark, offset, run = self.mark, self.offset, b""
        try:
            with decompressed(self.location) as file:
                file.read(offset)
                for following in line_runs(file, self.run_bytes):
                    offset, run = offset + len(run), following
                    # Until the decimal mark is known, every run has to be seen.
                    count = plain_rows(run) if start > 0 and mark else None
                    if count is not None and count <= start:
                        table = range(count)
                    else:
                        table = self._fast(run, columns, mark)
                    if table is not None:
                        start -= len(table)
                        yield table
                        continue
                    rows = split_rows(run.splitlines(keepends=True), self.layout.delimiter)
                    while some := list(islice(rows, CAREFUL_CELLS // len(self.positions) + 1)):
                        mark, start = mark or self._mark(some), start - len(some)
                        yield self._careful(some, columns, mark)
            self._check_last_row(run)
        except LineError as error:
            line = self._lines_before(offset) + error.line
            raise InputError(f"{self.location}, line {line}: {error}") from None

    def count_rows(self) -> int:
        return sum(map(len, self._tables(False, math.inf)))

    def _lines_before(self, offset: int) -> int:
        """Counted only for a message, to spare every good file the cost."""
        count = 0
        with decompressed(self.location) as file:
            for run in line_runs(file, self.run_bytes):
                count += len(run[:offset].splitlines())
                if (offset := offset - len(run)) <= 0:
                    break
        return count

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        top = 0
        with closing(self._tables(labels, start)) as tables:
            for table in tables:
                first, last = max(start, top), top + len(table)
                last = last if stop is None else min(last, stop)
                if first < last:
                    rows = table.slice(first - top, last - first)
                    yield arrow_block(self.plan, rows, first, labels)
                top += len(table)
                if stop is not None and top >= stop:
                    return

    def _digest(self, size: int) -> tuple[int, bool]:
        """The checksum of the first `size` bytes, and whether they end at the end of a line."""
        checksum, last = 0, b""
        with decompressed(self.location) as file:
            while size and (data := file.read(min(size, 1 << 20))):
                checksum = google_crc32c.extend(checksum, data)
                size, last = size - len(data), data[-1:]
            return checksum, last in b"\r\n" or file.read(1) in b"\r\n"

    def stamp(self, n_rows: int | None) -> Stamp | None:
        stamp = super().stamp(n_rows)
        if stamp is None or codec_of(self.location):
            return stamp
        return {**stamp, "offset": self.offset, "crc32c": self._digest(stamp["size"])[0]}

    def unchanged(self, stamp: Stamp | None, n_rows: int) -> bool:
        entry = self.location.stat()
        if stamp is None or entry is None:
            return False
        if entry == (stamp.get("size"), stamp.get("version")):
            return True
        if stamp.get("offset") != self.offset or entry.size < stamp["size"]:
            return False
        return self._digest(stamp["size"]) == (stamp["crc32c"], True)


def open_csv(location: Location, selection: Selection) -> Sequence[Source]:
    """The file's source; none if it has no rows, since only rows show its features."""
    require("pyarrow", "tables")
    head = b""
    with decompressed(location) as file:
        for run in line_runs(file, HEAD_BYTES):
            head += run
            if len(head) >= HEAD_BYTES // 2 and len(head.splitlines()) >= HEAD_LINES:
                break
    text = head.removeprefix(codecs.BOM_UTF8)
    lines = text.splitlines(keepends=True)
    try:
        if (found := find_layout(lines, selection)) is None:
            return []
        layout, rows = found
        data_bytes = sum(map(len, lines[layout.first_line - 1 :]))
        offset, line_bytes = len(head) - data_bytes, data_bytes // len(rows)
        return [CsvSource(location, layout, rows, offset, line_bytes, selection)]
    except LineError as error:
        raise InputError(f"{location}, line {error.line}: {error}") from None
