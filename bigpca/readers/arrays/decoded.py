"""A grid of masked or packed numbers, read as the values that they stand for."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Region
from bigpca.readers.decisions.values import ValueEncoding
from bigpca.readers.source import Absence, Stamp

PIECE_VALUES = 1 << 17  # decoded at once, so that xarray's copies stay in the cache
PIECE_BYTES = 4 * 8 * PIECE_VALUES  # four such copies, in float64


def decoded(grid: Grid, encoding: ValueEncoding) -> Grid:
    """The grid's real values. Without anything to decode, xarray is not even imported."""
    return grid if encoding.is_identity else DecodedGrid(grid, encoding)


class DecodedGrid(Grid):
    """A grid unpacked, with NaN for what is missing."""

    def __init__(self, stored: Grid, encoding: ValueEncoding) -> None:
        self.stored = stored
        self.encoding = encoding
        self.shape = stored.shape
        self.chunks = stored.chunks
        self.dtype = encoding.decode(np.zeros(1, stored.dtype)).dtype

    def read_bytes(self, region_bytes: int) -> int:
        stored_bytes = math.ceil(region_bytes * self.stored.dtype.itemsize / self.dtype.itemsize)
        return self.stored.read_bytes(stored_bytes) + region_bytes + PIECE_BYTES

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        for values in self.stored.regions(regions):
            # `flat` copies a piece at a time, where `reshape` would copy the whole region.
            flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
            with borrowed((values.size,), self.dtype) as out:
                for start in range(0, values.size, PIECE_VALUES):
                    piece = slice(start, start + PIECE_VALUES)
                    out[piece] = self.encoding.decode(flat[piece])
                yield out.reshape(values.shape)

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """The same bytes are other values under other attributes, so those are stamped too."""
        stamp = self.stored.stamp(axis, length)
        if stamp is None:
            return None
        fills = [str(value) for value in self.encoding.fill_values]
        attrs = [f"{name}={value}" for name, value in self.encoding.attrs.items()]
        return {**stamp, "encoding": fills + attrs}

    def absence(self, axis: int) -> Absence:
        return self.stored.absence(axis)
