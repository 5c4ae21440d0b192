"""The real values of bands (band, y, x). Unlike a CF variable, each has its own packing."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.base import ConvertedGrid, Grid
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.decisions.values import ValueEncoding, float_holding
from bigpca.readers.rasters.bands import Band


def real_values(
    stored: Grid, bands: Sequence[Band], masks: Sequence[Grid], nodata: Sequence[float]
) -> Grid:
    """`masks` (1, y, x) are 0 where pixels are missing. `nodata` is what --nodata gives."""
    is_scaled = any((band.scale, band.offset) != (1, 0) for band in bands)
    # Users name the stored number, which scaling would hide from the step that looks for it.
    given = list(nodata) if is_scaled else []
    attrs = [{"_FillValue": band.nodata, "missing_value": given} for band in bands]
    encodings = [ValueEncoding.of(stored.dtype, each) for each in attrs]
    if is_scaled or masks or not all(encoding.is_identity for encoding in encodings):
        return _DecodedBands(stored, bands, encodings, masks)
    return stored


class _DecodedBands(ConvertedGrid):
    """Scaled, with NaN for what is missing."""

    def __init__(
        self,
        stored: Grid,
        bands: Sequence[Band],
        encodings: Sequence[ValueEncoding],
        masks: Sequence[Grid],
    ) -> None:
        super().__init__(stored, float_holding(stored.dtype))
        self.bands = bands
        self.encodings = encodings
        self.masks = masks

    def read_bytes(self, region_bytes: int) -> int:
        # A thin copy is made a chunk at a time, which may hold fewer bands.
        pixels = min(math.prod(self.shape[1:]), region_bytes // self.dtype.itemsize)
        pixels = min(pixels, max(pixels // len(self.bands), math.prod(self.chunks[1:])))
        masks = sum(mask.read_bytes(pixels * mask.dtype.itemsize) for mask in self.masks)
        return super().read_bytes(region_bytes) + masks + 3 * pixels  # and some bools

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        windows = [(slice(0, 1), *region[1:]) for region in regions]
        readers = [self.stored.regions(regions), *(mask.regions(windows) for mask in self.masks)]
        for region, stored, *masks in zip(regions, *readers, strict=True):
            with self.output(stored.shape) as out:
                out[...] = stored
                bands, encodings = self.bands[region[0]], self.encodings[region[0]]
                for band, encoding, raw, values in zip(bands, encodings, stored, out, strict=True):
                    if (band.scale, band.offset) != (1, 0):
                        with np.errstate(over="ignore"):  # as a nodata value may
                            values *= band.scale
                            values += band.offset
                    if not encoding.is_identity:
                        np.putmask(values, encoding.is_missing(raw), np.nan)
                for mask in masks:
                    np.copyto(out, np.nan, where=mask == 0)
                yield out


class StackedBands(Grid):
    """Grids of one band each, in these files, as the bands of one."""

    def __init__(self, grids: Sequence[Grid], files: Sequence[Location]) -> None:
        self.grids = grids
        self.files = files
        self.shape = (len(grids), *grids[0].shape[1:])
        self.dtype = np.result_type(*(grid.dtype for grid in grids))
        self.chunks = (1, *(max(grid.chunks[axis] for grid in grids) for axis in (1, 2)))

    def read_bytes(self, region_bytes: int) -> int:
        band_bytes = min(region_bytes, max(region_bytes // len(self.grids), self.chunk_bytes))
        return region_bytes + max(grid.read_bytes(band_bytes) for grid in self.grids)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Only one file is open at a time, since there may be hundreds."""
        for bands, *window in regions:
            with borrowed(shape_of((bands, *window)), self.dtype) as out:
                for number, grid in enumerate(self.grids[bands]):
                    for values in grid.regions([(slice(0, 1), *window)]):
                        out[number] = values[0]
                yield out

    def linked_files(self) -> Sequence[Location]:
        return [*self.files, *(file for grid in self.grids for file in grid.linked_files())]
