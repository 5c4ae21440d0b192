"""A text file as runs of whole rows."""

import lzma
import os
import string
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bigpca.errors import BigpcaError, InputError, NotFoundError, require
from bigpca.filesystem import Location

pa = require("pyarrow", "tables")

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}
# A line that begins with one of these is no empty row.
FIRST_CHARACTERS = f"{string.ascii_letters}{string.digits}+-.".encode()
LONGEST_QUOTE = 1 << 17  # the csv module's limit


def codec_of(location: Location) -> str | None:
    return CODECS.get(os.path.splitext(location.name.lower())[1])


@contextmanager
def decompressed(location: Location) -> Iterator[Any]:
    """The decompressed bytes."""
    try:
        with location.open() as raw:
            if (codec := codec_of(location)) is None:
                yield raw
                return
            with lzma.open(raw) if codec == "xz" else pa.CompressedInputStream(raw, codec) as file:
                yield file
    except BigpcaError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{location} does not exist.") from None
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(
            f"cannot read {location}: {error}\nCheck that it is complete and named for its format."
        ) from error


def _line_end(data: bytes, stop: int) -> int:
    # The last byte, if it is a CR, may be half of a CRLF.
    return data.rfind(b"\n", 0, stop) + 1 or data.rfind(b"\r", 0, max(0, stop - 1)) + 1


def line_runs(file: Any, size: int) -> Iterator[bytes]:
    """About `size` bytes at a time, cut at line ends outside quotes."""
    rest = b""
    while more := file.read(size):
        data = rest + more
        end = cut = _line_end(data, len(data))
        is_open = b'"' in data and data.count(b'"', 0, end) % 2
        while is_open and cut and end - cut < LONGEST_QUOTE:
            cut, previous = _line_end(data, cut - 1), cut
            is_open ^= data.count(b'"', cut, previous) % 2
        cut = end if is_open else cut  # no text is that long: it is a lone quote, as in 5" disk
        run, rest = data[:cut], data[cut:]
        del data, more
        if run:
            yield run
    if rest:
        yield rest


def plain_rows(run: bytes) -> int | None:
    """The rows in a run, without parsing it; None if a line may be empty or a row span several."""
    text = np.frombuffer(run, np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    if not run.endswith(b"\n") or (b"\r" in run and run.count(b"\r") != run.count(b"\r\n")):
        return None
    starts = np.append(0, ends[:-1] + 1)
    if b'"' in run:
        if (np.searchsorted(np.flatnonzero(text == ord('"')), ends) % 2).any():
            return None
        starts += text[starts] == ord('"')
    return None if text[starts].tobytes().translate(None, FIRST_CHARACTERS) else len(ends)
