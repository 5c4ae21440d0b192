"""bfloat16, and the other floats that numpy lacks, widened exactly to float32."""

from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.readers.arrays.base import ConvertedGrid, Grid
from bigpca.readers.arrays.regions import Region

BFLOAT16_BITS = np.dtype([("bfloat16", "<u2")])
"""Stands for bfloat16 in a file, which is then read without any further library."""

FLOAT32 = np.dtype(np.float32)


def is_narrow_float(dtype: np.dtype) -> bool:
    """Whether it is `BFLOAT16_BITS`, or one of the real types that ml_dtypes adds to numpy."""
    if dtype.names == BFLOAT16_BITS.names:
        return True
    return dtype.type.__module__ == "ml_dtypes" and "complex" not in dtype.name


def widened(grid: Grid) -> Grid:
    """The grid as it is, or as float32 if its type is one of those."""
    return WidenedGrid(grid) if is_narrow_float(grid.dtype) else grid


class WidenedGrid(ConvertedGrid):
    """A grid of narrow floats. Two bytes of any other type are taken for the bits of a bfloat16."""

    def __init__(self, stored: Grid) -> None:
        super().__init__(stored, FLOAT32)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        for values in self.stored.regions(regions):
            with self.output(values.shape) as out:
                if values.itemsize == BFLOAT16_BITS.itemsize:
                    # A bfloat16 is the upper half of a float32.
                    np.left_shift(values.view(np.uint16), 16, out.view(np.uint32), dtype=np.uint32)
                else:
                    out[...] = values
                yield out
