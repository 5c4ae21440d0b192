"""Files that are still being written. What is not finished waits for a later update.

Only files on disk are judged: an object in a bucket appears whole.
"""

import copy
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, cast

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.filesystem.local import LocalLocation
from bigpca.filesystem.location import Entry
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_input
from bigpca.pca.ledger import Ledger
from bigpca.readers.dataset import Dataset
from bigpca.readers.listing import Lister
from bigpca.readers.registry import FORMATS, is_path_list
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import some_of
from bigpca.types import Data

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
    is_cut: bool = False  # an unfinished line follows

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


def open_finished(
    data: Data, options: Options, old: FittedModel | None
) -> tuple[Dataset, list[str]]:
    """The input without what is still being written, and remarks that name what waits."""
    noted = []
    whole_lines = partial(_with_whole_lines, ledger=old.ledger if old else None)
    try:
        dataset = open_input(data, options, old, whole_lines)
    except InputError:
        finished, waiting = _sorted_out(data, options, old)
        if not (finished and waiting):
            raise
        dataset = open_input(finished, options, old, whole_lines)
        noted.append(f"These files seem to be still being written, and wait: {some_of(waiting)}.")
    locations = [source.location for source in dataset.sources]
    if cut := [str(each) for each in locations if isinstance(each, FileStart) and each.is_cut]:
        noted.append(f"A last line that may be unfinished waits, in {some_of(cut)}.")
    return dataset, noted


def _sorted_out(
    data: Data, options: Options, old: FittedModel | None
) -> tuple[list[str], list[str]]:
    """The input's files that are finished, and the new ones that cannot be read yet."""
    paths = data if is_path_list(data) else [data] if isinstance(data, str | os.PathLike) else []
    numbered = old.alphabetical_files if old else ()
    selection = Selection(storage_options=options.storage_option or {}, alphabetical_files=numbered)
    known = old.ledger.sources if old and old.ledger else {}
    finished, waiting = [], []
    for path in paths:
        for location, _ in Lister(FORMATS, selection).members(path):
            entry = location.stat() if isinstance(location, LocalLocation) else None
            is_young = entry is not None and _age(entry) < SETTLED_SECONDS
            if is_young and str(location) not in known and _is_incomplete(location, options, old):
                waiting.append(str(location))
            else:
                finished.append(str(location))
    return finished, waiting


def _is_incomplete(location: Location, options: Options, old: FittedModel | None) -> bool:
    """Whether it is truncated, or a CSV file that has only got as far as its first row."""
    try:
        dataset = open_input(str(location), options, old)
    except InputError as error:
        if error.message.startswith("cannot read"):
            return True
    else:
        if dataset.lengths[0] is not None:
            return False
    with location.open() as file:
        start = file.read(TAIL_BYTES)
    is_text = b"\0" not in start and len(start) < TAIL_BYTES
    return is_text and start.count(b"\n") < 2 and not start.endswith((b"\n", b"\r"))


def _with_whole_lines(dataset: Dataset, ledger: Ledger | None) -> Dataset:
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
    bounded.location = FileStart(
        location.path, entry._replace(size=entry.size - waiting), waiting > 0
    )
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
