"""Files that are still being written. What is not finished waits for a later update.

Only files on disk are judged: an object in a bucket appears whole.
"""

import copy
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO, cast

from bigpca.filesystem import Location
from bigpca.filesystem.local import LocalLocation
from bigpca.filesystem.location import Entry
from bigpca.pca.ledger import Ledger
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Source

SETTLED_SECONDS = 30 * 60  # a file that has lain for this long is taken to be finished
# A slow logger's buffer ends in mid-line for hours, so a line that looks cut waits longer.
ABANDONED_SECONDS = 24 * 60 * 60
TAIL_BYTES = 1 << 16
FORMAT_LINES = 20  # that have to end in as many decimals, for those to count as the file's format
DECIMALS = re.compile(rb"\.\d+$")


@dataclass(frozen=True)
class FileStart(LocalLocation):
    """A file as far as it had got at one moment, whatever is appended while a job reads it."""

    entry: Entry | None = None  # None for the places that are derived from this one
    waiting_bytes: int = 0  # of an unfinished line after those

    def stat(self) -> Entry | None:
        return self.entry or super().stat()

    def open(self) -> BinaryIO:
        file = super().open()
        return cast(BinaryIO, _FirstBytes(file, self.entry.size)) if self.entry else file


class _FirstBytes:
    """As much of a file as the CSV reader uses."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def read(self, size: int) -> bytes:
        return self._file.read(min(size, self._size - self._file.tell()))

    def __enter__(self) -> "_FirstBytes":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def with_whole_lines(dataset: Dataset, ledger: Ledger | None) -> Dataset:
    """The data set, with each CSV file that may be growing cut at the end of a line."""
    stamps = [snapshot.stamp or {} for snapshot in ledger.sources.values()] if ledger else []
    sizes_read = {cast(int, stamp["size"]) for stamp in stamps if "crc32c" in stamp}
    sources = tuple(_up_to_a_line_end(source, sizes_read) for source in dataset.sources)
    return replace(dataset, sources=sources)


def _up_to_a_line_end(source: Source, sizes_read: set[int]) -> Source:
    """A file that the model has read whole, under whatever name, has one of the `sizes_read`."""
    location = source.location
    if source.n_rows is not None or type(location) is not LocalLocation:
        return source
    from bigpca.readers.tables.compression import codec_of  # these need pyarrow
    from bigpca.readers.tables.csv_files import CsvSource

    entry = location.stat()
    if not isinstance(source, CsvSource) or codec_of(location) or entry is None:
        return source
    if _age(entry) >= ABANDONED_SECONDS:
        return source
    waiting = 0
    if entry.size not in sizes_read:
        lines = _last_lines(location, entry.size, source.data_offset)
        if _may_be_cut(lines, source.layout.delimiter.encode(), _age(entry)):
            waiting = len(lines[-1])
    bounded = copy.copy(source)
    bounded.location = FileStart(location.path, entry._replace(size=entry.size - waiting), waiting)
    return bounded


def _age(entry: Entry) -> float:
    """In seconds, of a file on disk. The clock of a file server may be ahead."""
    return abs(time.time() - int(entry.version) / 1e9)


def _last_lines(location: Location, size: int, data_offset: int) -> list[bytes]:
    """Some lines from the end, of which the last is what follows the last line end."""
    tail_bytes = TAIL_BYTES
    with location.open() as file:
        while True:
            start = file.seek(max(data_offset, size - tail_bytes))
            lines = re.split(rb"\r\n|\r|\n", file.read(max(0, size - start)))
            if start == data_offset:
                return lines
            if len(lines) > 2 or not lines[-1]:
                return lines[1:] or lines
            tail_bytes *= 8


def _may_be_cut(lines: Sequence[bytes], delimiter: bytes, age: float) -> bool:
    """By the form of the lines before it where that tells, and else by the file's age."""
    *earlier, last = lines
    if not last:
        return False
    earlier = [line for line in earlier if line][-FORMAT_LINES:]
    if earlier and last.count(delimiter) < min(line.count(delimiter) for line in earlier):
        return True
    decimals = {_decimals(line) for line in earlier}
    if len(earlier) == FORMAT_LINES and len(decimals) == 1 and decimals != {0}:
        return _decimals(last) < max(decimals)
    return age < SETTLED_SECONDS


def _decimals(line: bytes) -> int:
    found = DECIMALS.search(line)
    return len(found[0]) - 1 if found else 0
