"""Recognising a CSV file that was only appended to, by a checksum of its old bytes."""

from typing import NamedTuple

import google_crc32c

from bigpca.filesystem import Location
from bigpca.readers.source import Stamp
from bigpca.readers.tables.compression import codec_of, decompressed

CHECKSUM_READ_BYTES = 1 << 20


class _FilePrefix(NamedTuple):
    crc32c: int
    ends_a_line: bool  # if not, what was appended has changed its last row


def csv_stamp(location: Location, data_offset: int) -> Stamp | None:
    """The record of a file whose rows begin at byte `data_offset`. Models store these keys."""
    entry = location.stat()
    if entry is None:
        return None
    stamp: Stamp = {"size": entry.size, "version": entry.version}
    if codec_of(location):  # its size does not tell how much text it held
        return stamp
    return {**stamp, "offset": data_offset, "crc32c": _read_prefix(location, entry.size).crc32c}


def has_stamped_rows(location: Location, data_offset: int, stamp: Stamp) -> bool:
    """Whether the file still begins with the rows that it had when it was stamped."""
    entry = location.stat()
    size, version = stamp.get("size"), stamp.get("version")
    if entry is None or not isinstance(size, int):
        return False
    if (entry.size, entry.version) == (size, version):
        return True
    if stamp.get("offset") != data_offset or (entry.size < size and not codec_of(location)):
        return False
    prefix = _read_prefix(location, size)
    return prefix.crc32c == stamp["crc32c"] and prefix.ends_a_line


def _read_prefix(location: Location, size: int) -> _FilePrefix:
    checksum = 0
    last_byte = b""
    with decompressed(location) as file:
        while size and (data := file.read(min(size, CHECKSUM_READ_BYTES))):
            checksum = google_crc32c.extend(checksum, data)
            size -= len(data)
            last_byte = data[-1:]
        line_ends = (b"\n", b"\r", b"")  # the last is the end of the file
        return _FilePrefix(checksum, last_byte in line_ends or file.read(1) in line_ends)
