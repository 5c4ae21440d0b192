"""Batches from an iterator, which can be read only once.

A fit may need its rows again: around missing values, for tiny eigenvalues, or on a route with
several passes. So they go to a file with no name, which cannot outlive the process.
"""

import os
import pickle
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.alignment import feature_coordinates
from bigpca.readers.registry import is_batch, open_sources
from bigpca.readers.schema import Schema
from bigpca.readers.selecting.conditions import NothingSelected, conditions_of
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source

KEPT_IN_MEMORY = 4 << 20  # fewer bytes never reach the disk


def spooled(batches: Iterable[object], selection: Selection, folder: str | None) -> Dataset:
    """The rows of all the batches, each matched to the first as the files of a data set are."""
    spool, outside = None, None
    for number, batch in enumerate(batches):
        _check(batch, number)
        try:
            if spool is None:
                dataset = Dataset.open(batch, selection)
            else:
                sources = open_sources(batch, replace(selection, model=spool.schema))
        except NothingSelected as error:  # it is passed over, as a file is
            outside = error
            continue
        if spool is None:
            _refuse_labels(dataset.schema, selection)
            spool = SpooledSource(dataset.schema, dataset.sources[0].selects_columns, folder)
            spans = dataset.spans
        else:
            try:
                dataset = Dataset.of([spool, *sources])
            except InputError as error:
                raise InputError(f"batch {number} does not fit: {error.message}") from None
            spool.schema, spans = dataset.schema, dataset.spans[1:]
        for span in spans:
            for block in dataset.blocks_on_driver(span):
                spool.append(block)
    if spool is None:
        raise outside or InputError("the iterator gave no batches. Has it been read before?")
    return Dataset.of([spool])


def _refuse_labels(schema: Schema, selection: Selection) -> None:
    for condition in conditions_of(selection.select):
        if condition.name not in schema.cut.names:
            raise InputError(
                f"{condition} names no axis of the batches, and an iterator's labels are not kept. "
                "Choose the rows of each batch yourself, or pass a list."
            )


def _check(batch: object, number: int) -> None:
    if isinstance(batch, str | os.PathLike):
        raise InputError("the iterator gives paths. Pass them as a list, as from sorted(...).")
    if not is_batch(batch):
        raise InputError(
            f"batch {number} is a {type(batch).__name__}. Each has to be an array or table with "
            "an axis of rows and one of features."
        )


class SpooledSource(Source):
    is_portable = False

    def __init__(self, schema: Schema, selects_columns: bool, folder: str | None) -> None:
        self.schema = replace(schema, coords=feature_coordinates(schema), label_dtype=None)
        self.selects_columns = selects_columns
        self.n_rows, self.step, self.read_bytes = 0, 1, 0
        self._first_rows = [0]  # of each block in the file; and last, the count of rows
        self._offsets = [0]
        if folder:
            os.makedirs(folder, exist_ok=True)
        self._file = tempfile.SpooledTemporaryFile(KEPT_IN_MEMORY, dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, block: Block) -> None:
        height = max(1, BLOCK_BYTES // self.schema.row_bytes)
        for top in range(0, block.values.shape[0], height):
            part = _rows(block, top, top + height)
            pickle.dump(part, self._file, protocol=5)  # this protocol copies no array
            self.n_rows = self._first_rows[-1] + part.values.shape[0]
            self._first_rows.append(self.n_rows)
            self._offsets.append(self._file.tell())
            self.step = max(self.step, part.values.shape[0])
            # The last block, and the next both as it is read and as it is rebuilt.
            self.read_bytes = max(self.read_bytes, 3 * (self._offsets[-1] - self._offsets[-2]))

    def cuts(self) -> Sequence[int]:
        return self._first_rows[:-1] or [0]

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        stop = self._first_rows[-1] if stop is None else stop
        while start < stop:
            number = bisect_right(self._first_rows, start) - 1
            with self._lock:
                self._file.seek(self._offsets[number])
                block = pickle.load(self._file)
            top = self._first_rows[number]
            yield _rows(block, start - top, stop - top)
            start = self._first_rows[number + 1]


def _rows(block: Block, start: int, stop: int) -> Block:
    weights = None if block.weights is None else block.weights[start:stop]
    return Block(block.values[start:stop], weights)
