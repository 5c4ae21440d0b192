"""Single zarr chunks: where they lie, and decoding them into a given buffer.

zarr's pipeline allocates and copies every chunk, on one event loop for the whole process. For the
usual codecs, numcodecs can instead decode straight into a reused buffer on the calling thread.
docs/architecture.md has the measurements. Any other array is read by the pipeline.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any

import deflate
import google_crc32c
import numcodecs
import numpy as np
import zarr

from bigpca.readers.arrays.grids import Region

COMPRESSORS = ("zstd", "blosc", "lz4", "gzip", "zlib")
# libdeflate is two to four times as fast as the zlib behind numcodecs.
INFLATERS = {"gzip": deflate.gzip_decompress, "zlib": deflate.zlib_decompress}
CHECKSUM_BYTES = 4
END_MARK = bytes.fromhex("9e3779b97f4a7c15")


def checksum(data: np.ndarray) -> bytes:
    """What zarr's crc32c codec appends to these bytes."""
    return int(google_crc32c.value(data)).to_bytes(CHECKSUM_BYTES, "little")


def _verified(data: np.ndarray) -> np.ndarray:
    body = data[:-CHECKSUM_BYTES]
    if checksum(body) != data[-CHECKSUM_BYTES:].tobytes():
        raise ValueError("its checksum does not match")
    return body


def _codec_names(codecs: Sequence[Any]) -> list[str]:
    return [codec.to_dict()["name"] for codec in codecs]


def _byte_order(codec: Any) -> Any:
    return ">" if codec.to_dict().get("configuration", {}).get("endian") == "big" else "<"


@dataclass(frozen=True)
class ChunkDecoder:
    shape: tuple[int, ...]
    dtype: np.dtype  # as stored
    compressor: Any
    has_checksum: bool

    @classmethod
    def of(cls, array: zarr.Array) -> "ChunkDecoder | None":
        """The decoder for chunks that are C-order values, compressed once at most."""
        metadata: Any = array.metadata
        if array.dtype.kind not in "biuf" or not array.ndim:
            return None
        if metadata.zarr_format == 2:
            codec = metadata.compressor
            plain = not metadata.filters and metadata.order == "C"
            usual = codec is None or codec.codec_id in COMPRESSORS
            return cls(array.chunks, array.dtype, codec, False) if plain and usual else None
        codecs = metadata.codecs[0].codecs if ShardIndex.of(array) else metadata.codecs
        first, *names = _codec_names(codecs)
        has_checksum = names[-1:] == ["crc32c"]
        names = names[: len(names) - has_checksum]
        if first != "bytes" or len(names) > 1 or not set(names) <= set(COMPRESSORS):
            return None
        compressor = numcodecs.get_codec({"id": names[0]}) if names else None
        dtype = array.dtype.newbyteorder(_byte_order(codecs[0]))
        return cls(array.chunks, dtype, compressor, has_checksum)

    @property
    def is_raw(self) -> bool:
        """Whether a chunk's bytes can be used where they lie."""
        return self.compressor is None and not self.has_checksum and self.dtype.isnative

    @property
    def copies(self) -> int:
        """Buffers of a chunk's size that decoding holds, apart from its target."""
        return 1 + (self.compressor is not None and self.compressor.codec_id in INFLATERS)

    def decode(self, data: Any, out: memoryview) -> None:
        """Write a chunk's bytes to `out`, which has their size."""
        encoded = memoryview(data)
        if self.has_checksum:
            encoded = _verified(np.frombuffer(encoded, np.uint8)).data
        if self.compressor is None or self.compressor.codec_id in INFLATERS:
            if self.compressor is not None:
                encoded = memoryview(INFLATERS[self.compressor.codec_id](encoded, len(out)))
            np.frombuffer(out, np.uint8).reshape(len(encoded))[:] = encoded
            return
        # blosc trusts the length in its header, and would read past a truncated chunk.
        is_blosc = self.compressor.codec_id == "blosc"
        if is_blosc and not 16 <= int.from_bytes(encoded[12:16], "little") <= len(encoded):
            raise ValueError("it is truncated")
        # numcodecs accepts a chunk that is too short for `out`: a mark at the end tells.
        mark = END_MARK[: len(out)]
        out[-len(mark) :] = mark
        self.compressor.decode(encoded, out)
        if out[-len(mark) :] == mark and len(self.compressor.decode(encoded)) != len(out):
            raise ValueError("it is too short")


@dataclass(frozen=True)
class ShardIndex:
    """The table in each shard that gives the start and size of its chunks; -1 if absent."""

    chunks: tuple[int, ...]
    counts: tuple[int, ...]
    byte_order: Any
    has_checksum: bool
    at_end: bool

    @classmethod
    def of(cls, array: zarr.Array) -> "ShardIndex | None":
        if array.shards is None:
            return None
        metadata: Any = array.metadata
        codec = metadata.codecs[0]
        names = _codec_names(codec.index_codecs)
        if names not in (["bytes"], ["bytes", "crc32c"]):
            return None
        counts = tuple(s // c for s, c in zip(array.shards, array.chunks, strict=True))
        at_end = codec.to_dict()["configuration"]["index_location"] == "end"
        return cls(array.chunks, counts, _byte_order(codec.index_codecs[0]), len(names) > 1, at_end)

    def locate(self, chunk: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A chunk's shard, and its place in there."""
        shard, inner = zip(*map(divmod, chunk, self.counts), strict=True)
        return shard, inner

    def extent(self, shard: Sequence[int]) -> Region:
        """The chunks of a shard."""
        return tuple(slice(i * n, (i + 1) * n) for i, n in zip(shard, self.counts, strict=True))

    def empty(self) -> np.ndarray:
        return np.full((*self.counts, 2), -1)

    def read(self, shard: IO[bytes], shard_bytes: int) -> np.ndarray:
        size = 16 * math.prod(self.counts) + CHECKSUM_BYTES * self.has_checksum
        if shard_bytes < size:
            raise ValueError("the shard is empty or truncated")
        shard.seek(shard_bytes - size if self.at_end else 0)
        data = np.frombuffer(shard.read(size), np.uint8)
        table = _verified(data) if self.has_checksum else data
        return table.view(f"{self.byte_order}i8").reshape(*self.counts, 2)
