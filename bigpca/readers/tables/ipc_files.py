"""Arrow IPC files, also called Feather, in the file format or the stream format."""

import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables import ipc_messages
from bigpca.readers.tables.arrow_source import arrow_sources
from bigpca.readers.tables.arrow_table import ArrowTable, TableOpener, slices_of
from bigpca.readers.tables.arrow_types import leaf_types, storage_type
from bigpca.readers.tables.ipc_bytes import COPY_BYTES, IpcBytes, JoinedParts
from bigpca.readers.tables.ipc_messages import RECORD_BATCH, SCHEMA, BatchHeader, Message

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

FEATHER_1_MAGIC = b"FEA1"
LARGEST_HELD_BYTES = 32 << 20  # a batch that is larger when decoded goes through a temporary file
MAPPED_STEP_ROWS = 1024  # a batch that is used where it lies can be cut anywhere
MAPPED_SLACK_BYTES = 2 << 20  # the system maps this much around each place that is read
DECODER_BYTES = 16 * COPY_BYTES  # pieces in flight, and the codec's window


@dataclass(frozen=True)
class IpcIndex:
    """What one walk over a file's headers tells."""

    schema_message: bytes
    messages: list[Message]  # dictionaries and batches, in the order in which they apply
    rows: list[int]  # of each message; 0 for a dictionary
    decoded_bytes: list[int]  # of each message
    is_mapped: bool  # batches are used where they lie
    nulls: np.ndarray  # in each array, depth first, over all batches


def open_ipc(location: Location, selection: Selection) -> Sequence[Source]:
    return arrow_sources(ipc_opener(location), location, selection)


def ipc_opener(location: Location) -> TableOpener:
    with _opened_bytes(location) as file:
        return partial(_opened, location, _index_of(file, location))


@contextmanager
def _opened(location: Location, index: IpcIndex) -> Iterator["IpcTable"]:
    with _opened_bytes(location) as file:
        yield IpcTable(file, index)


@contextmanager
def _opened_bytes(location: Location) -> Iterator[IpcBytes]:
    """The open file. Signs of damage inside the block leave as errors of ours."""
    try:
        with location.open() as file:
            yield IpcBytes(file, location.is_remote)
    except BigpcaError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{location} does not exist.") from None
    except (pa.ArrowException, OSError, ValueError, IndexError, struct.error) as error:
        raise InputError(
            f"cannot read {location} as Arrow IPC: {error}\nCheck that the file is complete."
        ) from error


def _index_of(file: IpcBytes, location: Location) -> IpcIndex:
    head = file.read(0, len(ipc_messages.FILE_MAGIC))
    if head.startswith(FEATHER_1_MAGIC):
        raise InputError(f"{location} is in Feather's version 1. Write it again as version 2.")
    if head == ipc_messages.FILE_MAGIC:
        messages = list(ipc_messages.file_messages(file.read, file.size))
        schema_message = _file_schema_message(file)
    else:
        first, *messages = ipc_messages.stream_messages(file.read, file.size)
        schema_message = file.read(first.start, first.stop - first.start)

    rows, decoded_bytes, nulls = [], [], np.zeros(1, np.int64)
    is_mapped = not location.is_remote
    for message in messages:
        header = BatchHeader(file.read, message)
        decoded = int(ipc_messages.decoded_sizes(file.read, message, header).sum())
        decoded_bytes.append(decoded)
        rows.append(header.n_rows if message.kind == RECORD_BATCH else 0)
        if not 0 <= rows[-1] <= 8 * decoded:  # a value takes a bit at least
            raise ValueError(f"a batch of {decoded:,} bytes claims {header.n_rows:,} rows")
        if message.kind == RECORD_BATCH:
            nulls = nulls + header.nodes[:, 1]
            is_mapped = is_mapped and header.codec is None
    return IpcIndex(schema_message, messages, rows, decoded_bytes, is_mapped, nulls)


def _file_schema_message(file: IpcBytes) -> bytes:
    """The copy at the file's head has the ids of its dictionaries, but some writers garble it."""
    start = ipc_messages.FILE_HEAD_BYTES
    if file.read(start, 4) == ipc_messages.CONTINUATION:
        message = ipc_messages.message_at(file.read, start, file.size)
        if message and message.kind == SCHEMA:
            return file.read(start, message.stop - start)
    return pa.ipc.open_file(file.file).schema.serialize().to_pybytes()


class IpcTable(ArrowTable):
    """One file. pyarrow is given a stream of only the messages that hold the wanted rows."""

    def __init__(self, file: IpcBytes, index: IpcIndex) -> None:
        self.file = file
        self.index = index
        self.schema = pa.ipc.read_schema(pa.py_buffer(index.schema_message))
        self.edges = [0, *accumulate(index.rows)]
        self.n_rows = self.edges[-1]
        stops = accumulate(_count_arrays(field.type) for field in self.schema)
        self.arrays = {
            field.name: slice(stop - _count_arrays(field.type), stop)
            for field, stop in zip(self.schema, stops, strict=True)
        }

    def batches(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        wanted = range(bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop))
        fields = sorted(map(self.schema.get_field_index, names))
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        row = self.edges[wanted.start]
        for batch in pa.ipc.open_stream(JoinedParts(self._parts(wanted)), options=options):
            batch.validate()  # pyarrow trusts the header's lengths otherwise
            for rows in slices_of(batch, row, start, stop, batch_rows):
                yield rows
                self.file.release_pages()
            row += len(batch)

    def _parts(self, wanted: range) -> Iterator[bytes | memoryview]:
        """The stream of the `wanted` messages, and of the dictionaries before them."""
        yield self.index.schema_message
        for number, message in enumerate(self.index.messages[: wanted.stop]):
            if message.kind != RECORD_BATCH:
                yield from self.file.parts(message)
            elif number in wanted:
                is_large = self.index.decoded_bytes[number] > LARGEST_HELD_BYTES
                if is_large and not self.index.is_mapped:
                    yield from self.file.unpacked_parts(message)
                else:
                    yield from self.file.parts(message)

    def cuts(self) -> Sequence[int]:
        if self.index.is_mapped:
            return range(0, self.n_rows, MAPPED_STEP_ROWS)
        return sorted(set(self.edges))[:-1]

    def may_have_nulls(self, name: str) -> bool:
        is_encoded = any(map(pa.types.is_dictionary, leaf_types(self.schema.field(name).type)))
        return is_encoded or bool(self.index.nulls[self.arrays[name]].any())

    def is_blank(self, name: str) -> bool:
        is_null = pa.types.is_null(self.schema.field(name).type)
        return is_null or self.index.nulls[self.arrays[name].start] == self.n_rows

    def cell_bytes(self, name: str) -> int:
        """A whole row's size: the headers do not tell which buffers are whose."""
        sizes = zip(self.index.decoded_bytes, self.index.rows, strict=True)
        return max(math.ceil(size / rows) for size, rows in sizes if rows)

    def reader_bytes(self, names: Sequence[str]) -> int:
        sizes = list(zip(self.index.decoded_bytes, self.index.rows, strict=True))
        dictionaries = sum(size for size, rows in sizes if not rows)
        largest = max(size for size, rows in sizes if rows)
        n_arrays = sum(self.arrays[name].stop - self.arrays[name].start for name in names)
        slack = min(largest, 2 * n_arrays * MAPPED_SLACK_BYTES)
        if self.index.is_mapped:
            return dictionaries + slack
        # A held batch counts as it is stored, as decoded, and while the next is decoded.
        held = max((size for size, rows in sizes if size <= LARGEST_HELD_BYTES), default=0)
        unpacking = DECODER_BYTES + slack if largest > LARGEST_HELD_BYTES else 0
        return dictionaries + 3 * held + unpacking


def _count_arrays(arrow_type: pa.DataType) -> int:
    """How many arrays a batch's header lists for a column: its own, and those inside it."""
    stored = storage_type(arrow_type)
    return 1 + sum(_count_arrays(stored.field(i).type) for i in range(stored.num_fields))
