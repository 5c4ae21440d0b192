"""Shards: files that each hold many chunks, and an index of where those lie."""

import math
from dataclasses import dataclass
from typing import IO

import numpy as np
import zarr
from zarr.codecs import ShardingCodec

from bigpca.readers.arrays.regions import ChunkIndex, chunk_counts
from bigpca.readers.zarr.chunks import (
    CHECKSUM_BYTES,
    byte_order,
    codec_name,
    codec_setting,
    without_checksum,
)

ENTRY_BYTES = 16  # a chunk's start and size
ABSENT = -1  # the specification's 2⁶⁴ - 1, read as signed


@dataclass(frozen=True)
class ShardIndex:
    """The form of the table in each shard that gives the start and size of its chunks."""

    counts: tuple[int, ...]  # of the chunks in a shard, along each axis
    byte_order: str
    has_checksum: bool
    at_end: bool

    @classmethod
    def of(cls, array: zarr.Array) -> "ShardIndex | None":
        """None unless the array is sharded, with an index in one of the two usual forms."""
        if array.shards is None or array.metadata.zarr_format == 2:
            return None
        [sharding] = array.metadata.codecs
        assert isinstance(sharding, ShardingCodec)
        names = [codec_name(codec) for codec in sharding.index_codecs]
        if names not in (["bytes"], ["bytes", "crc32c"]):
            return None
        return cls(
            counts=chunk_counts(array.shards, array.chunks),
            byte_order=byte_order(sharding.index_codecs[0]),
            has_checksum="crc32c" in names,
            at_end=codec_setting(sharding, "index_location") == "end",
        )

    def locate(self, chunk: ChunkIndex) -> tuple[ChunkIndex, ChunkIndex]:
        """A chunk's shard, and its place in there."""
        shard, place = zip(*map(divmod, chunk, self.counts), strict=True)
        return shard, place

    def empty(self) -> np.ndarray:
        """The table of a shard that was never written."""
        return np.full((*self.counts, 2), ABSENT)

    def read(self, shard: IO[bytes], shard_bytes: int) -> np.ndarray:
        """A shard's table: (*counts, 2), the start and size of each chunk."""
        size = ENTRY_BYTES * math.prod(self.counts)
        if self.has_checksum:
            size += CHECKSUM_BYTES
        if shard_bytes < size:
            raise ValueError("the shard is empty or truncated")
        shard.seek(shard_bytes - size if self.at_end else 0)
        table = np.frombuffer(shard.read(size), np.uint8)
        if self.has_checksum:
            table = without_checksum(table)
        return table.view(f"{self.byte_order}i8").reshape(*self.counts, 2)
