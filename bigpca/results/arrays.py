"""The one kind of zarr array that bigpca writes: raw values and a checksum.

A compressor gains nothing on scores. With so simple a chunk, a task writes its own buffer
straight to storage, and zarr's single event loop stays out of the way.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import google_crc32c
import numpy as np

CHUNK_BYTES = 32 << 20


def to_json(document: Any) -> bytes:
    return json.dumps(document, ensure_ascii=False, allow_nan=False, indent=1).encode()


def group_metadata(attributes: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}


@dataclass(frozen=True)
class ArraySpec:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype  # object stands for text
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: np.ndarray, dims: tuple[str, ...], **attrs: Any) -> "ArraySpec":
        """For an array that is written at once, in even chunks along its first axis."""
        chunks = [max(1, size) for size in values.shape]
        if chunks:
            chunks[0] = -(-chunks[0] // max(1, -(-values.nbytes // CHUNK_BYTES)))
        dtype = np.dtype(object) if values.dtype.kind in "OUTS" else values.dtype.newbyteorder("=")
        return cls(dims, values.shape, tuple(chunks), dtype, attrs)

    @property
    def blank(self) -> Any:
        return {"f": np.nan, "O": "", "b": False}.get(self.dtype.kind, 0)

    def metadata(self) -> dict[str, Any]:
        raw = {"name": "bytes", "configuration": {"endian": "little"}}
        text = self.dtype.kind == "O"
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": "string" if text else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if self.dtype.kind == "f" else self.blank,
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}} if text else raw,
                {"name": "crc32c"},
            ],
            "dimension_names": self.dims,
            "attributes": self.attrs,
        }

    def encode(self, values: np.ndarray, index: int, axis: int = 0) -> tuple[str, tuple[Any, ...]]:
        """The key and buffers of the chunk at this index of an axis."""
        if values.shape != self.chunks:
            padded = np.full(self.chunks, self.blank, self.dtype)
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
        key = ".".join(["c", *(str(index * (i == axis)) for i in range(len(self.shape)))])
        return key, (data.data, int(google_crc32c.value(data)).to_bytes(4, "little"))

    def encode_all(self, values: np.ndarray) -> Iterator[tuple[str, tuple[Any, ...]]]:
        if not self.shape:
            yield self.encode(values, 0)
        elif values.size:
            for index, top in enumerate(range(0, len(values), self.chunks[0])):
                yield self.encode(values[top : top + self.chunks[0]], index)
