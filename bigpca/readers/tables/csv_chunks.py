"""A CSV file as chunks of whole rows, and what their bytes show without parsing."""

import string
from collections.abc import Iterator

import numpy as np

from bigpca.readers.limits import LONGEST_LINE_BYTES
from bigpca.readers.tables.compression import ByteStream
from bigpca.readers.tables.csv_rows import LineError

# A line that begins with one of these is no empty row.
VALUE_STARTS = f"{string.ascii_letters}{string.digits}+-.".encode()
LONGEST_QUOTED_TEXT = 1 << 17  # bytes; the csv module's limit


class LongLineError(LineError):
    """The line after the last chunk passes the limit."""


def row_chunks(file: ByteStream, size: int) -> Iterator[bytes]:
    """About `size` bytes at a time, cut at line ends outside quotes."""
    rest = b""
    while more := _read_past_a_line_end(file, size, n_held=len(rest)):
        data = rest + more
        cut = _last_row_end(data)
        chunk, rest = data[:cut], data[cut:]
        del data, more  # or these copies would live while the chunk is parsed
        if chunk:
            yield chunk
    if rest:
        yield rest


def _read_past_a_line_end(file: ByteStream, size: int, n_held: int) -> bytes:
    """`size` bytes, or as many times that as it takes to end a line that has `n_held` already."""
    pieces = []
    while piece := file.read(size):
        pieces.append(piece)
        if b"\n" in piece or b"\r" in piece:
            break
        n_held += len(piece)
        if n_held > LONGEST_LINE_BYTES:
            raise LongLineError(
                1,
                f"the line is longer than {LONGEST_LINE_BYTES >> 20} MiB, the most that bigpca "
                "reads.\nWrite each row on a line of its own.",
            )
    return b"".join(pieces)


def single_spaced(chunk: bytes) -> bytes:
    """Rows whose cells are aligned with spaces, with one space between cells."""
    is_aligned = b"  " in chunk or chunk.startswith(b" ") or chunk.endswith(b" ")
    if is_aligned or any(pair in chunk for pair in (b"\n ", b"\r ", b" \n", b" \r")):
        return b"\n".join(b" ".join(line.split()) for line in chunk.splitlines()) + b"\n"
    return chunk


def _last_row_end(data: bytes) -> int:
    """Where the last whole row ends: after a line end with an even number of quotes before it."""
    last_line_end = _last_line_end(data, len(data))
    if b'"' not in data:
        return last_line_end
    cut = last_line_end
    n_quotes = data.count(b'"', 0, cut)
    while n_quotes % 2:
        if last_line_end - cut >= LONGEST_QUOTED_TEXT:
            return last_line_end  # no text is that long: it is a lone quote, as in 5" disk
        earlier = _last_line_end(data, cut - 1)
        n_quotes -= data.count(b'"', earlier, cut)
        cut = earlier
    return cut


def _last_line_end(data: bytes, stop: int) -> int:
    """The position after the last line end before `stop`; 0 if there is none."""
    position = data.rfind(b"\n", 0, stop)
    if position < 0:  # the last byte is left out, as a CR there may be half of a CRLF
        position = data.rfind(b"\r", 0, max(0, stop - 1))
    return position + 1


def count_plain_rows(chunk: bytes) -> int | None:
    """The rows in a chunk, by its line ends; None if a line may be empty or a row span several."""
    has_lone_cr = b"\r" in chunk and chunk.count(b"\r") != chunk.count(b"\r\n")
    if has_lone_cr or not chunk.endswith(b"\n"):
        return None
    text = np.frombuffer(chunk, np.uint8)
    ends = np.flatnonzero(text == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    if b'"' in chunk:
        quotes_before_ends = np.searchsorted(np.flatnonzero(text == ord('"')), ends)
        if (quotes_before_ends % 2).any():
            return None
        starts[text[starts] == ord('"')] += 1  # look past an opening quote
    other_starts = text[starts].tobytes().translate(None, delete=VALUE_STARTS)
    return None if other_starts else len(ends)


def are_quotes_closed(chunk: bytes, n_rows: int, delimiter: str) -> bool:
    """Whether no open quote swallowed rows, which pyarrow allows. It found `n_rows` here."""
    text = np.frombuffer(chunk, np.uint8)
    n_lines = np.count_nonzero(text == ord("\n"))
    if not chunk.endswith(b"\n"):
        n_lines += 1
    if n_rows == n_lines:
        return True
    quotes = np.flatnonzero(text == ord('"'))
    if len(quotes) % 2:
        return False
    # A closing quote ends its cell, or is the first of a doubled one.
    after_closing = text.take(quotes[1::2] + 1, mode="clip").tobytes()
    return not after_closing.translate(None, delete=f'\r\n"{delimiter}'.encode())
