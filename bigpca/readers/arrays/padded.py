"""A grid that is shorter than its axes, because its writer has not got to their ends."""

from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.readers.arrays.base import ConvertedGrid, Grid
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.source import Absence


class PaddedGrid(ConvertedGrid):
    """`stored`, and then `fill_value` up to this shape."""

    def __init__(self, stored: Grid, shape: tuple[int, ...], fill_value: object) -> None:
        super().__init__(stored, stored.dtype)
        self.shape = shape
        self.fill_value = fill_value

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        inner_regions = [self._stored_part(region) for region in regions]
        for region, values in zip(regions, self.stored.regions(inner_regions), strict=True):
            with self.output(shape_of(region)) as out:
                out[...] = self.fill_value
                out[tuple(map(slice, values.shape))] = values
                yield out

    def _stored_part(self, region: Region) -> Region:
        pairs = zip(region, self.stored.shape, strict=True)
        return tuple(slice(min(span.start, size), min(span.stop, size)) for span, size in pairs)

    def absence(self, axis: int) -> Absence:
        absent = self.stored.absence(axis)
        stored_length = 0 if 0 in self.stored.shape else self.stored.shape[axis]
        padding = [(stored_length, self.shape[axis])] if stored_length < self.shape[axis] else []
        return Absence([*absent.rows, *padding], absent.chunks + 1)
