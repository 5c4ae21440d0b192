"""A raster's stored bands, or its mask, as a grid (band, y, x) that GDAL decodes."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from rasterio.enums import Interleaving
from rasterio.io import DatasetReader
from rasterio.windows import Window

from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.rasters.cache import ALLOCATOR_SLACK, cache_share
from bigpca.readers.rasters.handles import RasterHandle
from bigpca.readers.schema import check_numeric

LEAST_CACHE_BYTES = 2 << 20
OPEN_FILE_BYTES = 2 << 20  # its tables of tiles, a decoder, and buffers


def stored_dtype(dataset: DatasetReader, name: object) -> np.dtype:
    names = [each.replace("complex_int16", "complex64") for each in dataset.dtypes]
    return check_numeric(np.result_type(*names), name)


class TileGrid(Grid):
    """The bands with these `indexes`, which count from 1 as GDAL's do."""

    def __init__(self, handle: RasterHandle, dataset: DatasetReader, indexes: list[int]) -> None:
        self.handle = handle
        self.indexes = indexes
        self.shape = (len(indexes), *dataset.shape)
        self.dtype = stored_dtype(dataset, handle.name)
        tile = dataset.block_shapes[0]
        has_tiles_of_one_band = dataset.interleaving is Interleaving.band
        self.chunks = (1 if has_tiles_of_one_band else len(indexes), *map(min, tile, dataset.shape))
        bands_in_tile = 1 if has_tiles_of_one_band else dataset.count
        self._tile_bytes = bands_in_tile * math.prod(tile) * self.dtype.itemsize

    @property
    def _cache_bytes(self) -> int:
        """Regions follow the tiles, so that none is needed twice."""
        return LEAST_CACHE_BYTES + self._tile_bytes

    def read_bytes(self, region_bytes: int) -> int:
        # Outside its cache, GDAL holds a tile as stored and as decoded.
        gdal_bytes = ALLOCATOR_SLACK * self._cache_bytes + 2 * self._tile_bytes + OPEN_FILE_BYTES
        return region_bytes + gdal_bytes

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with cache_share(self._cache_bytes), self.handle.opened() as (dataset, session):
            for region in regions:
                with borrowed(shape_of(region), self.dtype) as out:
                    if out.size:
                        with self.handle.exclusive():
                            session.run(partial(self._read, dataset, region, out))
                    yield out

    def _read(self, dataset: DatasetReader, region: Region, out: np.ndarray) -> None:
        dataset.read(self.indexes[region[0]], out=out, window=Window.from_slices(*region[1:]))

    def linked_files(self) -> Sequence[Location]:
        return self.handle.sidecars


class MaskGrid(TileGrid):
    """The mask (1, y, x) that all bands share: 0 where a pixel is missing."""

    def __init__(self, handle: RasterHandle, dataset: DatasetReader, index: int) -> None:
        super().__init__(handle, dataset, [index])
        self.dtype = np.dtype(np.uint8)
        self._tile_bytes = math.prod(dataset.block_shapes[0])

    def _read(self, dataset: DatasetReader, region: Region, out: np.ndarray) -> None:
        dataset.read_masks(self.indexes, out=out, window=Window.from_slices(*region[1:]))
