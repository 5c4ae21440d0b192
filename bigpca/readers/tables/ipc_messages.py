"""Where the messages of an Arrow IPC file lie, and how large they are once decompressed.

pyarrow tells a batch's size only by decoding it, which may already pass the memory budget. So
the few numbers that are needed are read here, from the FlatBuffers tables that Arrow's
Message.fbs and File.fbs define. pyarrow decodes the rest.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

ReadAt: TypeAlias = Callable[[int, int], bytes | memoryview]
"""The bytes of a file, given their offset and their number."""

FILE_MAGIC = b"ARROW1"
FILE_HEAD_BYTES = 8  # the magic, padded
CONTINUATION = b"\xff\xff\xff\xff"  # before each message's length, since Arrow 0.15
SCHEMA, DICTIONARY, RECORD_BATCH = 1, 2, 3  # the kinds of message
CODECS = ("lz4", "zstd")
SIZE_PREFIX_BYTES = 8  # a compressed buffer begins with its decompressed size
NOT_COMPRESSED = -1  # in place of that size

# The numbers of the fields that are read.
MESSAGE_KIND, MESSAGE_HEADER, MESSAGE_BODY_BYTES = 1, 2, 3
BATCH_ROWS, BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION = 0, 1, 2, 3
DICTIONARY_BATCH = 1
FOOTER_DICTIONARIES, FOOTER_BATCHES = 2, 3


class Message(NamedTuple):
    """A framed header from `start` to `body_start`, and a body from there to `stop`."""

    kind: int
    start: int
    body_start: int
    stop: int


class FlatTable:
    """A FlatBuffers table in `data`. Its arrays are views, which can be written if `data` can."""

    def __init__(self, data: bytes | bytearray, position: int) -> None:
        self.data = data
        self.position = position

    @classmethod
    def at_pointer(cls, data: bytes | bytearray, pointer: int) -> "FlatTable":
        return cls(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def place(self, field: int) -> int | None:
        """Where a field lies; None if it has its default."""
        places = self.position - struct.unpack_from("<i", self.data, self.position)[0]
        entry = 4 + 2 * field
        if entry >= struct.unpack_from("<H", self.data, places)[0]:
            return None
        offset = struct.unpack_from("<H", self.data, places + entry)[0]
        return self.position + offset if offset else None

    def number(self, field: int, layout: str) -> int:
        place = self.place(field)
        return 0 if place is None else struct.unpack_from(layout, self.data, place)[0]

    def table(self, field: int) -> "FlatTable":
        place = self.place(field)
        if place is None:
            raise ValueError("a message lacks its header")
        return FlatTable.at_pointer(self.data, place)

    def records(self, field: int, width: int) -> np.ndarray:
        """A vector of structs, as an array (n, width) of int64."""
        if self.place(field) is None:
            return np.empty((0, width), np.int64)
        start = self.table(field).position
        count = struct.unpack_from("<I", self.data, start)[0]
        return np.frombuffer(self.data, "<i8", count * width, start + 4).reshape(count, width)


class BatchHeader:
    """The header of a record batch or a dictionary. It can be amended for another body."""

    def __init__(self, read: ReadAt, message: Message) -> None:
        self.framed = bytearray(read(message.start, message.body_start - message.start))
        self._message = FlatTable.at_pointer(self.framed, _frame_bytes(self.framed))
        batch = self._message.table(MESSAGE_HEADER)
        if message.kind == DICTIONARY:
            batch = batch.table(DICTIONARY_BATCH)
        self.n_rows = batch.number(BATCH_ROWS, "<q")
        self.nodes = batch.records(BATCH_NODES, 2)  # each array's length and nulls, depth first
        self.buffers = batch.records(BATCH_BUFFERS, 2)  # each one's offset in the body, and size
        self.codec = None
        if batch.place(BATCH_COMPRESSION) is not None:
            self.codec = CODECS[batch.table(BATCH_COMPRESSION).number(0, "<b")]

    def set_body_bytes(self, size: int) -> None:
        place = self._message.place(MESSAGE_BODY_BYTES)
        assert place is not None
        struct.pack_into("<q", self.framed, place, size)


def decoded_sizes(read: ReadAt, message: Message, header: BatchHeader) -> np.ndarray:
    """The size of each of a message's buffers, once decompressed."""
    sizes = header.buffers[:, 1].copy()
    if header.codec:
        for number in np.flatnonzero(sizes):
            offset = message.body_start + int(header.buffers[number, 0])
            [size] = struct.unpack("<q", read(offset, SIZE_PREFIX_BYTES))
            if size != NOT_COMPRESSED:
                sizes[number] = size
    return sizes


def stream_messages(read: ReadAt, file_bytes: int) -> Iterator[Message]:
    """The messages of the stream format, which has no index. Its end mark is optional."""
    start = 0
    while start < file_bytes and (message := message_at(read, start, file_bytes)):
        yield message
        start = message.stop


def file_messages(read: ReadAt, file_bytes: int) -> Iterator[Message]:
    """The dictionaries and then the batches of the file format, from its footer."""
    tail_start = file_bytes - 4 - len(FILE_MAGIC)
    footer_bytes, magic = struct.unpack("<i6s", read(tail_start, 4 + len(FILE_MAGIC)))
    if magic != FILE_MAGIC or not 0 < footer_bytes < tail_start:
        raise ValueError("it has no footer")
    footer = FlatTable.at_pointer(bytes(read(tail_start - footer_bytes, footer_bytes)), 0)
    for field in (FOOTER_DICTIONARIES, FOOTER_BATCHES):
        for start in footer.records(field, 3)[:, 0].tolist():
            message = message_at(read, start, file_bytes)
            if message is None:
                raise ValueError("its footer lists a batch that is not there")
            yield message


def message_at(read: ReadAt, start: int, file_bytes: int) -> Message | None:
    """The message that begins here; None at a stream's end mark."""
    frame = read(start, min(8, file_bytes - start))
    frame_bytes = _frame_bytes(frame)
    [header_bytes] = struct.unpack_from("<I", frame, frame_bytes - 4)
    if not header_bytes:
        return None
    body_start = start + frame_bytes + header_bytes
    if body_start > file_bytes:
        raise ValueError("it ends inside a message")
    table = FlatTable.at_pointer(bytes(read(start + frame_bytes, header_bytes)), 0)
    stop = body_start + table.number(MESSAGE_BODY_BYTES, "<q")
    if not body_start <= stop <= file_bytes:
        raise ValueError("it ends inside a batch")
    return Message(table.number(MESSAGE_KIND, "<B"), start, body_start, stop)


def _frame_bytes(framed: bytes | bytearray | memoryview) -> int:
    return 8 if framed[:4] == CONTINUATION else 4
