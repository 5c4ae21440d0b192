"""CSV and TSV files, parsed by pyarrow a chunk of whole rows at a time.

A chunk that pyarrow refuses, or that may hold an empty row, is read again cell by cell, which
either gives its rows or names the line at fault.
"""

import codecs
import math
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.limits import MOST_CSV_COLUMNS
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source, Stamp
from bigpca.readers.tables.arrow_blocks import arrow_block
from bigpca.readers.tables.column_ranges import with_ranges_spelled_out
from bigpca.readers.tables.columns import FLOAT64, TEXT
from bigpca.readers.tables.compression import codec_of, decompressed
from bigpca.readers.tables.csv_chunks import LongLineError, count_plain_rows, row_chunks
from bigpca.readers.tables.csv_first_values import CsvStart
from bigpca.readers.tables.csv_head import ARROW_COLUMN_BYTES, read_head
from bigpca.readers.tables.csv_layout import CsvLayout, find_layout
from bigpca.readers.tables.csv_number_format import NumberFormat, find_number_format
from bigpca.readers.tables.csv_parser import CsvParser
from bigpca.readers.tables.csv_rows import CsvRow, LineError, split_rows
from bigpca.readers.tables.csv_stamps import csv_stamp, has_stamped_rows
from bigpca.readers.tables.table_plan import plan_table

if TYPE_CHECKING:
    import pyarrow as pa

MOST_PYTHON_CELLS = 1 << 15  # held at one time, when a chunk is read cell by cell
BLOCKS_IN_TURN = 2  # before a thread parses ahead
RUNAWAY_BYTES = 1 << 20
FINISHED_MARKER = "_SUCCESS"  # of Spark and Hadoop, which write an empty partition as an empty file
MOSTLY_TEXT = 10  # a line's bytes over those of its numbers
TOTAL_LABEL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

# The terms of a reader's memory. Each cell is parsed, converted and copied into a block while the
# last block is alive. They are set by resident memory: arrow's allocator keeps much that is freed.
CHUNK_COPIES = 8
TEXT_LABEL_COPIES = 8
ARROW_CELL_BYTES = 88
PYTHON_CELL_BYTES = 128


def open_csv(location: Location, selection: Selection) -> Sequence[Source]:
    """The file's source; none if it has no rows, since only rows show its features."""
    require("pyarrow", "tables")  # the check at import runs only once in a process
    try:
        head, is_whole_file = read_head(location, selection.memory)
        lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        if not head and (location.parent / FINISHED_MARKER).exists():
            return []
        found = find_layout(lines, selection)
        if found is None:
            return []
        layout, first_rows = found
        data_bytes = sum(map(len, lines[layout.first_data_line - 1 :]))
        data_offset = len(head) - data_bytes
        start = CsvStart(location, layout.delimiter, data_offset, first_rows, is_whole_file)
        source = CsvSource(start, layout, selection, line_bytes=data_bytes // len(first_rows))
    except LineError as error:
        raise InputError(f"{location}, line {error.line}: {error}") from None
    return [source]


class _ScannedRows(NamedTuple):
    """Consecutive rows of a file."""

    n_rows: int
    table: "pa.Table | None"  # None if they were only counted


class CsvSource(Source):
    """One file, which is always read from its start: only reading tells where a row begins."""

    location: Location
    selects_columns = True
    is_threaded = True

    def __init__(
        self, start: CsvStart, layout: CsvLayout, selection: Selection, *, line_bytes: int
    ) -> None:
        """The first rows average `line_bytes` each."""
        self.location = start.location
        self.layout = layout
        self.data_offset = start.data_offset
        self.plan = plan_table(
            [
                column._replace(
                    first_values=partial(
                        start.first_texts if column.dtype == TEXT else start.first_values, position
                    )
                )
                for position, column in enumerate(layout.columns)
                if column.name not in layout.blanks
            ],
            selection,
            str(self.location),
            has_names=layout.has_header,
            default_index=layout.default_index,
        )
        self.schema = self.plan.schema
        self.reading_rules = layout.reading_rules
        self.n_rows = None
        self.step = 1
        self.watched = _watched_columns(layout, selection)
        self.number_format = self._find_number_format(start.head, known=NumberFormat())
        if self.number_format.is_guessed and not start.is_all:
            rows = list(islice(start.rows(), MOST_PYTHON_CELLS // len(layout.columns) + 1))
            more_rows = max(start.head, rows, key=len)
            guess = self.number_format.decimal_mark
            self.number_format = self._find_number_format(more_rows, known=NumberFormat())
            if self.number_format.decimal_mark != guess:
                self.reading_rules += ("decimal mark of later rows",)

        # Later rows may lack the texts of the first, and a chunk would then hold far more cells.
        shortest_bytes = max(len(layout.columns), line_bytes - _text_bytes(start.head, layout))
        # Neither a chunk's text nor its values should pass BLOCK_BYTES, but it holds a whole row.
        values_bytes = FLOAT64.itemsize * len(layout.columns)
        chunk_bytes = min(BLOCK_BYTES, BLOCK_BYTES * shortest_bytes // values_bytes)
        if line_bytes > MOSTLY_TEXT * shortest_bytes:  # so that such a file needs little memory
            chunk_bytes = min(chunk_bytes, BLOCK_BYTES // 4)
        self.chunk_bytes = max(chunk_bytes, line_bytes)
        self.read_bytes = self._reader_bytes(shortest_bytes)

    def _reader_bytes(self, line_bytes: int) -> int:
        text_bytes = self.chunk_bytes
        if not codec_of(self.location) and (entry := self.location.stat()):
            text_bytes = min(text_bytes, entry.size)
        n_columns = len(self.layout.columns)
        n_cells = text_bytes * n_columns // line_bytes
        parsed_bytes = ARROW_CELL_BYTES * n_cells
        if self.schema.label_dtype == TEXT:  # a chunk may be many short labels, or a few long ones
            parsed_bytes += PYTHON_CELL_BYTES * (text_bytes // line_bytes)
            parsed_bytes = max(parsed_bytes, TEXT_LABEL_COPIES * text_bytes)
        return (
            CHUNK_COPIES * text_bytes
            + parsed_bytes
            + ARROW_COLUMN_BYTES * n_columns
            + PYTHON_CELL_BYTES * min(n_cells, MOST_PYTHON_CELLS)
        )

    def _find_number_format(self, rows: Sequence[CsvRow], known: NumberFormat) -> NumberFormat:
        columns = self.layout.columns
        floats = {column.name: i for i, column in enumerate(columns) if column.dtype == FLOAT64}
        names = self.plan.names_to_read(labels=True)
        positions = [floats[name] for name in names if name in floats]
        return find_number_format(rows, positions, self.layout.delimiter, known)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        return _parsed_ahead(self._blocks(start, stop, labels))

    def _blocks(self, start: int, stop: int | None, labels: bool) -> Generator[Block]:
        table_start = 0
        with closing(self._scan(labels, parse_from=start)) as scan:
            for n_rows, table in scan:
                table_stop = table_start + n_rows
                first = max(start, table_start)
                last = table_stop if stop is None else min(stop, table_stop)
                if table is not None and first < last:
                    rows = table.slice(first - table_start, last - first)
                    yield arrow_block(self.plan, rows, first, labels)
                if stop is not None and table_stop >= stop:
                    return
                table_start = table_stop

    def count_rows(self) -> int:
        return sum(rows.n_rows for rows in self._scan(labels=False, parse_from=math.inf))

    def _scan(self, labels: bool, parse_from: float) -> Generator[_ScannedRows]:
        """All rows in turn. Those before row `parse_from` are only counted, where that is safe."""
        parser = CsvParser(self.layout, self.plan, self.watched, labels)
        rows_per_batch = MOST_PYTHON_CELLS // len(self.layout.columns) + 1
        numbers = self.number_format
        rows_to_skip = parse_from
        chunk = b""
        chunk_offset = next_offset = self.data_offset
        try:
            with decompressed(self.location) as file:
                file.read(self.data_offset)  # a decompressing stream cannot seek
                for chunk in row_chunks(file, self.chunk_bytes):
                    chunk_offset, next_offset = next_offset, next_offset + len(chunk)
                    _check_no_runaway_line(chunk, self.chunk_bytes, self.layout)
                    # Until the decimal mark is known, every chunk has to be parsed.
                    may_skip = rows_to_skip > 0 and numbers.decimal_mark is not None
                    n_rows = count_plain_rows(chunk) if may_skip else None
                    if n_rows is not None and n_rows <= rows_to_skip:
                        rows_to_skip -= n_rows
                        yield _ScannedRows(n_rows, table=None)
                    elif (table := parser.parse_chunk(chunk, numbers)) is not None:
                        rows_to_skip -= len(table)
                        yield _ScannedRows(len(table), table)
                    else:
                        rows = split_rows(chunk.splitlines(keepends=True), self.layout.delimiter)
                        while batch := list(islice(rows, rows_per_batch)):
                            shown = self._find_number_format(batch, known=numbers)
                            # Only the mark is kept: what later rows mean must not depend on
                            # whether these were parsed or only counted.
                            numbers = numbers._replace(decimal_mark=shown.decimal_mark)
                            rows_to_skip -= len(batch)
                            yield _ScannedRows(len(batch), parser.parse_rows(batch, shown))
            _check_no_total_row(chunk, self.layout.delimiter)
        except LineError as error:
            offset = next_offset if isinstance(error, LongLineError) else chunk_offset
            line = self._count_lines_before(offset) + error.line
            raise InputError(f"{self.location}, line {line}: {error}") from None

    def _count_lines_before(self, offset: int) -> int:
        """Counted only for a message, to spare every good file the cost."""
        n_lines = 0
        with decompressed(self.location) as file:
            for chunk in row_chunks(file, self.chunk_bytes):
                n_lines += len(chunk[:offset].splitlines())
                offset -= len(chunk)
                if offset <= 0:
                    break
        return n_lines

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return csv_stamp(self.location, self.data_offset)

    def unchanged(self, stamp: Stamp | None, n_rows: int) -> bool:
        return stamp is not None and has_stamped_rows(self.location, self.data_offset, stamp)


def _parsed_ahead(blocks: Generator[Block]) -> Iterator[Block]:
    """Each is parsed while the one before is worked on, since a file is only one task.

    That begins after the first few, which are all that a short file has, or a probe wants.
    """
    with closing(blocks):
        yield from islice(blocks, BLOCKS_IN_TURN)
        with ThreadPoolExecutor(1, "bigpca-parse") as parser:
            block = next(blocks, None)
            while block is not None:
                following = parser.submit(next, blocks, None)
                yield block
                block = following.result()


def _text_bytes(rows: Sequence[CsvRow], layout: CsvLayout) -> int:
    """The mean size of a row's cells of text."""
    positions = [i for i, column in enumerate(layout.columns) if column.dtype == TEXT]
    cells = (row.cells[i] for row in rows for i in positions if i < row.width)
    return len("".join(cells).encode()) // len(rows)


def _watched_columns(layout: CsvLayout, selection: Selection) -> list[str]:
    """The columns that would be features, had their first rows held numbers."""
    own_columns = [column for column in layout.columns if column.name != layout.default_index]
    selection = with_ranges_spelled_out(selection, own_columns)  # as the plan counts them
    left_out = layout.doubtful_labels | layout.blanks
    if selection.columns and not selection.whole_rows:
        left_out &= set(selection.columns)
    return sorted(left_out - {*selection.exclude, selection.index})


def _check_no_runaway_line(chunk: bytes, chunk_bytes: int, layout: CsvLayout) -> None:
    """Parsing rows that have lost their line ends would take many times their size in memory."""
    if len(chunk) > chunk_bytes + RUNAWAY_BYTES:  # which only a long first line makes it
        end = min(i for i in (chunk.find(b"\n"), chunk.find(b"\r"), len(chunk)) if i >= 0)
        n_cells = chunk.count(layout.delimiter.encode(), 0, end) + 1
        if n_cells > MOST_CSV_COLUMNS:
            fault = f"the row has {n_cells:,} cells where the table has {len(layout.columns):,}."
            raise LineError(1, f"{fault}\nCorrect the line or delete it.")


def _check_no_total_row(last_chunk: bytes, delimiter: str) -> None:
    """A spreadsheet's row of sums would be taken for one huge sample."""
    text = last_chunk.rstrip(b' \t\r\n"' + delimiter.encode())
    last_line = text[max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 :]
    for cell in last_line.decode(errors="replace").split(delimiter)[:2]:  # one may be an index
        label = cell.strip(' "')
        if TOTAL_LABEL.fullmatch(label):
            fault = f'the last row, "{label}", seems to sum the others.\nDelete or rename it.'
            raise LineError(len(text.splitlines()), fault)
