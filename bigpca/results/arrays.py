"""The one kind of zarr array that bigpca writes: raw values and a checksum.

A compressor gains nothing on scores. With so simple a chunk, a task writes its own buffer
straight to storage, and zarr's single event loop stays out of the way. Nor does reading a
model have to wait for zarr to be imported.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import google_crc32c
import numpy as np

from bigpca.filesystem.location import Location, Request
from bigpca.results.format import NamedConfiguration, Node
from bigpca.types import Json

CHUNK_BYTES = 32 << 20
CHECKSUM_BYTES = 4
DTYPES = {"string": np.dtype(object)} | {
    np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"
}

Buffers = tuple[bytes | memoryview, ...]  # a file's content, end to end


def to_json(document: Mapping[str, object]) -> bytes:
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1).encode()


def checksum(data: bytes | np.ndarray) -> bytes:
    """What zarr's crc32c codec appends to these bytes."""
    return int(google_crc32c.value(data)).to_bytes(CHECKSUM_BYTES, "little")


def without_checksum(content: bytes | memoryview | None) -> np.ndarray | None:
    """A view of the bytes before a file's checksum; None if it is absent or damaged."""
    data, stored = np.split(np.frombuffer(content or b"", np.uint8), [-CHECKSUM_BYTES])
    return data if stored.tobytes() == checksum(data) else None


class StoredArray(NamedTuple):
    """An array that is written at once."""

    dims: tuple[str, ...]
    values: np.ndarray
    attrs: Mapping[str, Json] = {}
    chunk_length: int | None = None  # along the first axis, if it is not to follow from the size


@dataclass(frozen=True, kw_only=True)
class ArraySpec:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype  # object stands for text
    attrs: Mapping[str, Json] = field(default_factory=dict)

    @classmethod
    def of(cls, array: StoredArray) -> "ArraySpec":
        """With even chunks along the first axis."""
        values = array.values
        chunks = [max(1, size) for size in values.shape]
        if chunks:
            count = max(1, math.ceil(values.nbytes / CHUNK_BYTES))
            chunks[0] = array.chunk_length or math.ceil(chunks[0] / count)
        dtype = np.dtype(object) if values.dtype.kind in "OUTS" else values.dtype.newbyteorder("=")
        return cls(
            dims=array.dims,
            shape=values.shape,
            chunks=tuple(chunks),
            dtype=dtype,
            attrs=array.attrs,
        )

    @property
    def fill_value(self) -> float | str:
        fill_values: dict[str, float | str] = {"f": np.nan, "O": "", "b": False}
        return fill_values.get(self.dtype.kind, 0)

    def metadata(self) -> Node:
        is_text = self.dtype.kind == "O"
        raw: NamedConfiguration = {"name": "bytes", "configuration": {"endian": "little"}}
        text: NamedConfiguration = {"name": "vlen-utf8", "configuration": {}}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": "string" if is_text else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(self.chunks)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if self.dtype.kind == "f" else self.fill_value,
            "codecs": [text if is_text else raw, {"name": "crc32c"}],
            "dimension_names": list(self.dims),
            "attributes": self.attrs,
        }

    def encode(self, values: np.ndarray, index: int, axis: int = 0) -> tuple[str, Buffers]:
        """The key and buffers of the chunk at this index of an axis."""
        if values.shape != self.chunks:
            padded = np.full(self.chunks, self.fill_value, self.dtype)
            padded[tuple(map(slice, values.shape))] = values
            values = padded
        if self.dtype.kind == "O":
            from numcodecs import VLenUTF8

            texts = values.ravel().tolist()
            if set(map(type, texts)) != {str}:
                texts = [v.decode() if isinstance(v, bytes) else str(v) for v in texts]
            data = np.frombuffer(VLenUTF8().encode(np.array(texts, object)), np.uint8)
        else:
            data = np.ascontiguousarray(values, self.dtype.newbyteorder("<")).ravel().view(np.uint8)
        return self.key(index, axis), (data.data, checksum(data))

    def key(self, index: int, axis: int = 0) -> str:
        return ".".join(["c", *(str(index if i == axis else 0) for i in range(len(self.shape)))])

    def decode(self, data: np.ndarray) -> np.ndarray:
        """A chunk's values, from its bytes without the checksum."""
        if self.dtype.kind == "O":
            from numcodecs import VLenUTF8

            return VLenUTF8().decode(data).reshape(self.chunks)
        return data.view(self.dtype.newbyteorder("<")).reshape(self.chunks)

    def encode_all(self, values: np.ndarray) -> Iterator[tuple[str, Buffers]]:
        if not self.shape:
            yield self.encode(values, 0)
        elif values.size:
            for index, top in enumerate(range(0, len(values), self.chunks[0])):
                yield self.encode(values[top : top + self.chunks[0]], index)


def read_as_written(folder: Location, node: Node) -> np.ndarray | None:
    """The values that `encode_all` wrote there; None for any other array, or a damaged one."""
    chunks = node["chunk_grid"]["configuration"].get("chunk_shape")
    if chunks is None or (dtype := DTYPES.get(str(node["data_type"]))) is None:
        return None
    spec = ArraySpec(dims=(), shape=tuple(node["shape"]), chunks=tuple(chunks), dtype=dtype)
    usual, values = spec.metadata(), np.empty(spec.shape, dtype)
    if not values.size:
        return values
    if spec.chunks[1:] != spec.shape[1:] or any(
        node.get(key) != usual.get(key) for key in ("codecs", "chunk_key_encoding")
    ):
        return None
    rows, height = np.atleast_1d(values), spec.chunks[0] if spec.shape else 1
    parts = [rows[top : top + height] for top in range(0, len(rows), height)]
    requests = [Request(spec.key(index)) for index in range(len(parts))]
    for part, content in zip(parts, folder.stream(requests, ahead=2), strict=True):
        if (data := without_checksum(content)) is None:
            return None
        part[...] = np.atleast_1d(spec.decode(data))[: len(part)]
    return values
