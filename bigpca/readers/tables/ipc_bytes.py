"""The bytes of an Arrow IPC file, handed to pyarrow so that few of them are resident at once."""

import io
import mmap
import shutil
import struct
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from bigpca.errors import require
from bigpca.readers.tables.ipc_messages import (
    NOT_COMPRESSED,
    SIZE_PREFIX_BYTES,
    BatchHeader,
    Message,
)

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

COPY_BYTES = 1 << 20
BUFFER_ALIGNMENT = 8


class IpcBytes:
    """An open file. A local one is mapped, so that an uncompressed batch is used where it lies."""

    def __init__(self, file: BinaryIO, is_remote: bool) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        self._whole = None if is_remote else _mapped(file)
        self._unpacked: tuple[Message, bytes, mmap.mmap] | None = None

    def read(self, start: int, size: int) -> bytes:
        self.file.seek(start)
        return self.file.read(size)

    def parts(self, message: Message) -> tuple[bytes, bytes | memoryview]:
        """A message's header and body, as they are stored."""
        header = self.read(message.start, message.body_start - message.start)
        if self._whole is None:
            return header, self.read(message.body_start, message.stop - message.body_start)
        return header, memoryview(self._whole)[message.body_start : message.stop]

    def unpacked_parts(self, message: Message) -> tuple[bytes, memoryview]:
        """A message's header and body, decompressed into a temporary file that is then mapped."""
        if self._unpacked is None or self._unpacked[0] != message:
            self._unpacked = None  # its space is free before the next is written
            header = BatchHeader(self.read, message)
            with tempfile.TemporaryFile() as body:
                for number, (offset, size) in enumerate(header.buffers.tolist()):
                    start = body.tell()
                    if size:
                        self._copy_buffer(message.body_start + offset, size, header.codec, body)
                    header.buffers[number] = start, body.tell() - start
                    body.write(bytes(-body.tell() % BUFFER_ALIGNMENT))
                header.set_body_bytes(body.tell())
                body.flush()
                self._unpacked = message, bytes(header.framed), _mapped(body)
        return self._unpacked[1], memoryview(self._unpacked[2])

    def _copy_buffer(self, start: int, size: int, codec: str | None, target: BinaryIO) -> None:
        stop = start + size
        if codec:
            # The header goes on naming the codec, and the format lets any buffer opt out of it.
            target.write(struct.pack("<q", NOT_COMPRESSED))
            if struct.unpack("<q", self.read(start, SIZE_PREFIX_BYTES))[0] == NOT_COMPRESSED:
                codec = None
            start += SIZE_PREFIX_BYTES
        pieces = (
            self.read(at, min(COPY_BYTES, stop - at)) for at in range(start, stop, COPY_BYTES)
        )
        source = JoinedParts(pieces)
        if codec:
            shutil.copyfileobj(pa.CompressedInputStream(source, codec), target, COPY_BYTES)
        else:
            target.writelines(pieces)

    def release_pages(self) -> None:
        """Mapped pages count as resident until they are given back. They stay readable."""
        for mapping in (self._whole, self._unpacked and self._unpacked[2]):
            if mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
                mapping.madvise(mmap.MADV_DONTNEED)


class JoinedParts:
    """Buffers end to end, as a file for pyarrow. A read stops at the end of a buffer."""

    closed = False

    def __init__(self, parts: Iterator[bytes | memoryview]) -> None:
        self._parts = (memoryview(part) for part in parts if len(part))
        self._rest = memoryview(b"")

    def read(self, size: int) -> memoryview:
        if size and not self._rest:
            self._rest = next(self._parts, memoryview(b""))
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def close(self) -> None:
        self.closed = True


def _mapped(file: BinaryIO) -> mmap.mmap:
    """The mapping outlives the file object, and ends with the last array that uses it."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
