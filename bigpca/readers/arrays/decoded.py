"""A grid of masked or packed numbers, read as the values that they stand for."""

from collections.abc import Iterator, Sequence
from typing import Literal, cast

import numpy as np

from bigpca.readers.arrays.base import ConvertedGrid, Grid
from bigpca.readers.arrays.regions import Region
from bigpca.readers.decisions.values import ValueEncoding
from bigpca.readers.source import Stamp

PIECE_VALUES = 1 << 17  # decoded at once, so that xarray's copies stay in the cache
PIECE_BYTES = 4 * 8 * PIECE_VALUES  # four such copies, in float64


def decoded(grid: Grid, encoding: ValueEncoding) -> Grid:
    """The grid's real values. Unless they are packed, xarray is not even imported."""
    return grid if encoding.is_identity else DecodedGrid(grid, encoding)


class DecodedGrid(ConvertedGrid):
    """A grid unpacked, with NaN for what is missing."""

    def __init__(self, stored: Grid, encoding: ValueEncoding) -> None:
        super().__init__(stored, encoding.decode(np.zeros(1, stored.dtype)).dtype)
        self.encoding = encoding
        self.reading_rules += encoding.reading_rules

    def read_bytes(self, region_bytes: int) -> int:
        return super().read_bytes(region_bytes) + PIECE_BYTES

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        for values in self.stored.regions(regions):
            if self._needs_no_decoding(values):
                yield values
                continue
            with self.output(values.shape) as out:
                filled = 0
                for piece in _pieces(values, "C"):
                    out.reshape(-1)[filled : filled + len(piece)] = self.encoding.decode(piece)
                    filled += len(piece)
                yield out

    def _needs_no_decoding(self, values: np.ndarray) -> bool:
        """Most variables that could hold missing values have none, and looking is cheap."""
        if self.encoding.packing:
            return False
        return not any(self.encoding.is_missing(piece).any() for piece in _pieces(values, "K"))

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """The same bytes are other values under other attributes, so those are stamped too.

        What is not stamped here is among the `reading_rules`.
        """
        stamp = self.stored.stamp(axis, length)
        fills = [str(value) for value in self.encoding.fill_values]
        attrs = [f"{name}={value}" for name, value in self.encoding.attrs.items()]
        if stamp is None or not attrs:
            return stamp
        return {**stamp, "encoding": fills + attrs}


def _pieces(values: np.ndarray, order: Literal["C", "K"]) -> Iterator[np.ndarray]:
    """The values as flat pieces, in C order or as they lie. At most one piece is ever a copy."""
    pieces = np.nditer(
        values, ["external_loop", "buffered", "zerosize_ok"], order=order, buffersize=PIECE_VALUES
    )
    return cast(Iterator[np.ndarray], pieces)
