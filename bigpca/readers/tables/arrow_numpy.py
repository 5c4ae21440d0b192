"""Flat Arrow arrays as numpy's, and back, by way of their buffers.

pyarrow's `to_numpy`, `array` and `scalar` import pandas wherever it is installed, which takes
longer than all the rest of a small job. Readers of files use these functions instead.
"""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.arrow_types import number_dtype
from bigpca.readers.tables.columns import FLOAT64, TEXT

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


def reader_of(text: bytes) -> pa.BufferReader:
    """Of a copy that Arrow owns.

    Its parser's threads let go of their input late. If that were Python's, and Python were ending
    by then, pyarrow 19 would abort the process.
    """
    buffer = pa.allocate_buffer(len(text))
    memoryview(buffer).cast("B")[:] = text
    return pa.BufferReader(buffer)


def to_numbers(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The values (n,), with nulls as NaN, or as NaT in times. A view where the type allows."""
    if isinstance(array, pa.ChunkedArray):
        chunks = [to_numbers(chunk) for chunk in array.chunks or [pa.nulls(0, array.type)]]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
    if pa.types.is_null(array.type):
        return np.full(len(array), np.nan)
    if pa.types.is_decimal(array.type):  # arrow's direct cast is not always the nearest float
        array = array.cast("string").cast("float64")
    values = _stored_values(array)
    if array.null_count:
        values = values.astype(values.dtype if values.dtype.kind in "fM" else FLOAT64)
        values[~is_valid(array)] = "NaT" if values.dtype.kind == "M" else np.nan
    return values


def is_valid(array: pa.Array) -> np.ndarray:
    """Which cells (n,) are not null."""
    if array.null_count in (0, len(array)):  # there may then be no bitmap
        return np.full(len(array), not array.null_count)
    return _bits(array, array.buffers()[0])


def list_lengths(lists: pa.Array, of_null: int) -> np.ndarray:
    """The length (n,) of each list."""
    return np.nan_to_num(to_numbers(lists.value_lengths()), nan=of_null).astype(np.int64)


def _stored_values(array: pa.Array) -> np.ndarray:
    """Whatever lies in the place of a null is included."""
    kind, data = array.type, array.buffers()[1] or b""
    if pa.types.is_boolean(kind):
        return _bits(array, data)
    dtype = number_dtype(kind)
    if dtype is None and not (pa.types.is_timestamp(kind) or pa.types.is_date(kind)):
        raise TypeError(f"{kind} holds neither numbers nor times")
    stored = np.dtype(f"int{kind.bit_width}") if dtype is None else dtype
    offset = array.offset * stored.itemsize if len(array) else 0
    values = np.frombuffer(data, stored, len(array), offset)
    if pa.types.is_timestamp(kind):
        return values.view(f"M8[{kind.unit}]")
    if pa.types.is_date(kind):
        return values.astype("M8[D]" if kind == pa.date32() else "M8[ms]")
    return values


def _bits(array: pa.Array, bitmap: pa.Buffer) -> np.ndarray:
    """An array's own share of a bitmap, which may serve many slices."""
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(bitmap, np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=first_bit + len(array), bitorder="little")
    return bits[first_bit:].view(bool)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Numbers, times or objects of text (n,) as an array with no nulls."""
    if values.dtype == TEXT:
        texts = [text.encode() for text in values]
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(texts))]
        return pa.Array.from_buffers(pa.string(), len(values), buffers)
    kind, data = pa.from_numpy_dtype(values.dtype), np.ascontiguousarray(values)
    if pa.types.is_boolean(kind):
        data = np.packbits(values, bitorder="little")
    elif kind == pa.date32():
        data = values.astype(np.int32)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data.view(np.uint8))])
