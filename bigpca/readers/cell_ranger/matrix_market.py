"""A Matrix Market file of genes × cells, streamed as rows of cells."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.damage import damaged, reading
from bigpca.readers.tables.arrow_numpy import reader_of, to_numbers
from bigpca.readers.tables.compression import decompressed

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow import csv
else:
    pa, csv = require("pyarrow", "tables"), require("pyarrow.csv", "tables")

HEAD_BYTES = 1 << 18  # room for the comments
TEXT_BYTES = 2 << 20  # parsed at a time
MOST_ENTRIES = TEXT_BYTES // len(b"1 1 1\n")  # in that much text
# An entry's columns in Arrow and numpy, its copies while it waits, and its place in two blocks.
ENTRY_BYTES = 128
MOST_ROWS = 1 << 16  # in a block: most barcodes of a raw matrix have no entry at all
DTYPES: dict[bytes, np.dtype] = {b"integer": np.dtype(np.float32), b"real": np.dtype(np.float64)}


def whole_lines(location: Location, size: int) -> Iterator[bytes]:
    """A text file in pieces of about this size, which end where lines do."""
    rest = b""
    with decompressed(location) as file:
        while text := file.read(size):
            lines, newline, rest = (rest + text).rpartition(b"\n")
            if len(rest) > TEXT_BYTES:
                raise damaged(location, "it has no line ends")
            if newline:
                yield lines + newline
    if rest:
        yield rest


class Entries(NamedTuple):
    """Three columns (m,). Genes and cells count from 0."""

    genes: np.ndarray
    cells: np.ndarray
    values: np.ndarray

    def where(self, mask: np.ndarray) -> "Entries":
        return Entries(*(column[mask] for column in self))

    def followed_by(self, later: "Entries") -> "Entries":
        return Entries(*map(np.concatenate, zip(self, later, strict=True)))


class MatrixMarket:
    """Opening reads only the lines before the entries."""

    def __init__(self, location: Location) -> None:
        self.location = location
        with decompressed(location) as file:
            lines = file.read(HEAD_BYTES).splitlines(keepends=True)
        words = lines[0].lower().split() if lines else []
        if words[:1] != [b"%%matrixmarket"] or len(words) != 5:
            raise damaged(location, "it does not begin as a Matrix Market file does")
        if (words[2], words[4]) != (b"coordinate", b"general") or words[3] not in DTYPES:
            raise InputError(
                f"{location} is not a 'coordinate integer general' or 'coordinate real general' "
                "matrix.\nRead it with scipy.io.mmread, and save it as .h5ad."
            )
        self.dtype = DTYPES[words[3]]
        at = next((i for i, line in enumerate(lines) if line.strip()[:1] not in (b"", b"%")), 0)
        sizes = lines[at].split()
        if len(sizes) != 3 or not all(size.isdigit() for size in sizes):
            raise damaged(location, "its numbers of rows, columns and entries are not stated")
        self.n_genes, self.n_cells, self.n_entries = map(int, sizes)
        self._head_bytes = sum(map(len, lines[: at + 1]))
        # Entries wait until a later piece shows that their cells are complete.
        self._most_waiting = MOST_ENTRIES + self.n_genes
        self.read_bytes = ENTRY_BYTES * min(self.n_entries, self._most_waiting) + 2 * TEXT_BYTES

    def rows(self, start: int, stop: int) -> Iterator[csr_array]:
        """These cells, in blocks. Text has no index, so it is read from its beginning."""
        waiting = Entries(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, self.dtype))
        done = 0  # the cells before this one are complete
        for entries in self._entries():
            lowest = int(entries.cells.min())
            if lowest < done or len(waiting.cells) > self._most_waiting:
                raise InputError(
                    f"the entries of {self.location} are not sorted by cell, as Cell Ranger's "
                    "are.\nRead it with scanpy.read_10x_mtx, and save it as .h5ad."
                )
            yield from self._blocks(waiting, max(done, start), min(lowest, stop))
            if stop <= lowest:
                return
            done, waiting = lowest, waiting.where(waiting.cells >= lowest).followed_by(entries)
        yield from self._blocks(waiting, max(done, start), stop)

    def _blocks(self, entries: Entries, start: int, stop: int) -> Iterator[csr_array]:
        for top in range(start, stop, MOST_ROWS):
            bottom = min(top + MOST_ROWS, stop)
            genes, cells, values = entries.where((top <= entries.cells) & (entries.cells < bottom))
            yield csr_array((values, (cells - top, genes)), shape=(bottom - top, self.n_genes))

    def _entries(self) -> Iterator[Entries]:
        skipped, count = self._head_bytes, 0
        for text in whole_lines(self.location, TEXT_BYTES):
            text, skipped = text[skipped:], max(0, skipped - len(text))
            if text and not text.isspace():
                entries = self._parsed(text)
                count += len(entries.values)
                yield entries
        if count != self.n_entries:
            raise damaged(self.location, f"it holds {count:,} entries, not {self.n_entries:,}")

    def _parsed(self, text: bytes) -> Entries:
        types = {"gene": pa.int32(), "cell": pa.int32(), "value": pa.from_numpy_dtype(self.dtype)}
        with reading(self.location):
            table = csv.read_csv(
                reader_of(text),
                csv.ReadOptions(column_names=list(types), use_threads=False),
                csv.ParseOptions(delimiter="\t" if b"\t" in text[:100] else " "),
                csv.ConvertOptions(column_types=types, null_values=[]),
            )
        genes, cells, values = map(to_numbers, table.columns)
        for numbers, count in ((genes, self.n_genes), (cells, self.n_cells)):
            if numbers.min() < 1 or numbers.max() > count:
                shape = f"{self.n_genes} × {self.n_cells}"
                raise damaged(self.location, f"it has entries outside its shape, {shape}")
        return Entries(genes - 1, cells - 1, values)
