"""The one source for all Arrow data: Parquet, IPC files, Delta tables and tables in memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.limits import MOST_ROWS, check_limit
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source
from bigpca.readers.tables import spark_vectors
from bigpca.readers.tables.arrow_blocks import arrow_block, block_with
from bigpca.readers.tables.arrow_cells import ArrowColumn
from bigpca.readers.tables.arrow_columns import PROBED_ROWS, constant_column, describe
from bigpca.readers.tables.arrow_plan import OtherFiles, plan_arrow
from bigpca.readers.tables.arrow_table import ArrowTable, TableOpener
from bigpca.readers.tables.columns import TEXT
from bigpca.readers.tables.partition_keys import hive_keys

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

OBJECT_NAME = "the table"  # in messages, for one that is no file
MOST_BLOCK_ROWS = 1 << 16
MOST_LABELLED_ROWS = 1 << 12  # text may be much longer in some rows than metadata shows
MOST_TEXT_BYTES = 2 << 20  # in one block; more would gain no speed

# Spark's vectors stay sparse if they are at least this long, and at most this full.
SPARSE_FROM_SIZE = 1024
SPARSE_UP_TO_DENSITY = 0.1
SPARSE_VALUE_BYTES = 12  # a float64 and its index

# The terms of a reader's memory.
BLOCK_COPIES = 5  # two blocks, and freed buffers that the allocator keeps
TEXT_LABEL_BYTES = 256  # beside the text itself
LIST_LEVEL_BYTES = 4  # two 16-bit levels beside each element of a list
VALIDITY_BYTES = 1  # beside any other value


def arrow_sources(
    opener: TableOpener,
    location: Location | None,
    selection: Selection,
    keys: Mapping[str, pa.Scalar] | None = None,
) -> list["ArrowSource"]:
    """The table's source; none if it has no rows, since only rows show how long its lists are.

    `keys` are its partition keys: by default, those in the names of the folders above it.
    """
    require("pyarrow", "tables")  # the check at import runs only once in a process
    if keys is None:
        keys = hive_keys(location) if location else {}
    with opener() as table:
        if not table.n_rows:
            return []
        source = ArrowSource(opener, location, keys)
        source.plan_for(table, selection, OtherFiles())
        return [source]


class ArrowSource(Source):
    """The rows of one `ArrowTable`, which is streamed however its rows are grouped."""

    n_rows: int
    selects_columns = True
    is_arrow = True

    def __init__(
        self, opener: TableOpener, location: Location | None, keys: Mapping[str, pa.Scalar]
    ) -> None:
        self.opener = opener
        self.location = location
        self.keys = keys
        self.name = str(location or OBJECT_NAME)

    def plan_for(self, table: ArrowTable, selection: Selection, others: OtherFiles) -> None:
        """Choose the columns and the size of blocks."""
        check_limit(table.n_rows, MOST_ROWS, "rows", self.name)
        self.n_rows = table.n_rows
        self.in_memory = table.in_memory
        self._cuts = table.cuts()
        if isinstance(self._cuts, range):
            self.step = self._cuts.step
        else:
            self.step = max(stop - start for start, stop in pairwise([*self._cuts, self.n_rows]))
        self.plan, columns = plan_arrow(table, self.keys, selection, self.name, others)
        self.columns = {column.column.name: column for column in columns}
        self.schema = replace(self.plan.schema, density=self._density(table, others.are_sparse))

        # A row counts twice, as arrow holds it and in the block.
        labels = [column for column in columns if column.column.dtype == TEXT]
        # Text is also held as a `str`.
        text_bytes = sum(TEXT_LABEL_BYTES + 2 * _text_bytes(table, column) for column in labels)
        row_bytes = self.schema.row_bytes + self._arrow_row_bytes(table) + text_bytes
        most_rows = min(MOST_BLOCK_ROWS, self.n_rows)
        if labels:
            most_rows = min(most_rows, MOST_LABELLED_ROWS, MOST_TEXT_BYTES // text_bytes)
        self.block_rows = max(1, min(2 * BLOCK_BYTES // row_bytes, most_rows))
        reader_bytes = table.reader_bytes(self._stored_names(columns))
        self.read_bytes = BLOCK_COPIES * self.block_rows * row_bytes + reader_bytes

    def _density(self, table: ArrowTable, must_be_sparse: bool) -> float | None:
        """The share of stored values, if the features are one column of long, sparse vectors."""
        vectors = self.columns[self.plan.features[0].column.name]
        if len(self.plan.features) > 1 or not vectors.is_vector:
            return None
        if not vectors.path:
            return 1.0 if must_be_sparse else None
        [size] = vectors.shape
        first = next(table.batches(vectors.path[:1], 0, self.n_rows, PROBED_ROWS))
        probed = spark_vectors.stored_counts(vectors.stored_cells(first)).mean()
        count = max(1, probed, table.cell_bytes(vectors.path[0]) / (2 * SPARSE_VALUE_BYTES))
        is_sparse = size >= SPARSE_FROM_SIZE and count <= SPARSE_UP_TO_DENSITY * size
        return min(1.0, count / size) if is_sparse or must_be_sparse else None

    def _arrow_row_bytes(self, table: ArrowTable) -> int:
        """One row's numbers in arrow's batch, where lists and structs are decoded whole."""
        total = 0
        for described in self.columns.values():
            column = described.column
            if column.dtype == TEXT:
                continue
            if not column.list_length:
                total += column.dtype.itemsize + VALIDITY_BYTES
            elif self.schema.density is None:
                total += column.list_length * (column.dtype.itemsize + LIST_LEVEL_BYTES)
        nested = [c for c in self.columns.values() if c.is_vector or len(c.path) > 1]
        return total + sum(table.cell_bytes(name) for name in self._stored_names(nested))

    @staticmethod
    def _stored_names(columns: Sequence[ArrowColumn]) -> list[str]:
        return list(dict.fromkeys(column.path[0] for column in columns if column.path))

    def cuts(self) -> Sequence[int]:
        return self._cuts

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self.n_rows if stop is None else min(stop, self.n_rows)
        if start >= stop:
            return
        columns = [self.columns[name] for name in self.plan.names_to_read(labels)]
        is_plain = all(column.is_plain for column in columns)
        row = start
        with self.opener() as table:
            for batch in table.batches(self._stored_names(columns), start, stop, self.block_rows):
                if self.schema.density is not None:
                    yield self._sparse_block(columns, batch, row, labels)
                else:
                    cells = batch if is_plain else self._cells(columns, batch, row)
                    yield arrow_block(self.plan, cells, row, labels)
                row += len(batch)
        if row != stop:
            raise InputError(
                f"{self.name} ends at row {row:,}, but its metadata claims {self.n_rows:,} rows. "
                "Check that the file is complete."
            )

    def _cells(
        self, columns: Sequence[ArrowColumn], batch: pa.RecordBatch, first_row: int
    ) -> pa.RecordBatch:
        """The batch with a plain column for each of these."""
        return pa.record_batch(
            {c.column.name: c.cells(batch, first_row, self.name) for c in columns}
        )

    def _sparse_block(
        self, columns: Sequence[ArrowColumn], batch: pa.RecordBatch, first_row: int, labels: bool
    ) -> Block:
        from scipy.sparse import csr_matrix

        vectors, *others = columns
        [(column, _, elements)] = self.plan.features
        if vectors.path:
            values = spark_vectors.as_csr(vectors.stored_cells(batch), column, self.name, first_row)
        else:
            values = csr_matrix([[math.nan] * (column.list_length or 0)])[[0] * len(batch)]
        if isinstance(elements, list):
            values = values[:, elements]
        return block_with(values, self.plan, self._cells(others, batch, first_row), labels)


def _text_bytes(table: ArrowTable, labels: ArrowColumn) -> int:
    """The size of a label. Metadata understates it where a dictionary holds repeated ones."""
    if not labels.path:
        return 0
    first = next(table.batches(labels.path[:1], 0, table.n_rows, PROBED_ROWS))
    probed = max(len(str(label)) for label in first.column(labels.path[0]).to_pylist())
    if probed > TEXT_LABEL_BYTES:  # the pages of long text would else count against the budget
        del first
        pa.default_memory_pool().release_unused()
    return max(probed, table.cell_bytes(labels.path[0]))


def reconcile(files: Sequence[Source], selection: Selection) -> None:
    """Plan the files of one data set again if they disagree, each with what the others tell.

    A column with no value in a file has no kind there, and the first part of a frame has an index
    that looks like the default one.
    """
    sources = [source for source in files if isinstance(source, ArrowSource)]
    if len({_kind_of_rows(source) for source in sources}) < 2:
        return
    known: dict[str, Sequence[ArrowColumn]] = {}
    for source in sources:
        with source.opener() as table:
            for field in table.schema:
                if field.name not in known and not table.is_blank(field.name):
                    known[field.name] = describe(table, field, source.name)
        for name, value in source.keys.items():
            if value.is_valid:
                known.setdefault(name, [constant_column(name, value)])
    others = OtherFiles(
        columns=known,
        have_labels=any(source.schema.label_dtype is not None for source in sources),
        are_sparse=any(source.schema.density is not None for source in sources),
    )
    selection = replace(selection, survey=selection.survey and selection.survey.closed_copy())
    for source in sources:
        with source.opener() as table:
            source.plan_for(table, selection, others)


def _kind_of_rows(source: Source) -> tuple[frozenset[str], str | None, bool]:
    schema = source.schema
    label_kind = None if schema.label_dtype is None else schema.label_dtype.kind
    return frozenset(schema.names or ()), label_kind, schema.density is None
