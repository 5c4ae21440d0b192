"""Writing a tiled GeoTIFF, one row of tiles at a time."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from bigpca.engine.planning.memory import PROCESS_BYTES
from bigpca.engine.planning.schedule import reserve
from bigpca.engine.planning.sizes import MB, Resources
from bigpca.engine.startup import local_resources
from bigpca.errors import InputError, StorageError
from bigpca.options import Options
from bigpca.readers.arrays.regions import chunk_counts
from bigpca.readers.rasters.cache import ALLOCATOR_SLACK, cache_share
from bigpca.readers.rasters.handles import gdal_environment, opening
from bigpca.readers.schema import Coordinate
from bigpca.results.format import FORMAT_VERSION, MARK, stored_name
from bigpca.results.raster_bands import ResultBands
from bigpca.results.raster_grid import RasterGrid, raster_grid
from bigpca.results.result import Result

TILE_WIDTH = 256
TILE_HEIGHTS = (256, 128, 64, 32, 16)  # TIFF needs multiples of 16
CACHE_BYTES = 8 * MB
GDAL_BYTES = 16 * MB  # its drivers, and the database of CRSs
# The path may be /proc/self/fd/N, whose folder has no free space and can take no further file.
SETTINGS = {"CHECK_DISK_FREE_SPACE": "NO", "GDAL_PAM_ENABLED": "NO"}


def write_bands(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> Sequence[str]:
    """Returns its remarks."""
    document = result.attrs["samples"]
    if document is None:
        raise InputError(f"{result.location} holds no scores. Get them with run or transform.")
    sizes = dict(zip(document["dims"], document["shape"], strict=True))
    with gdal_environment(**SETTINGS), cache_share(CACHE_BYTES):
        grid = raster_grid(result.location, sizes, _coordinates(result, document["coords"]))
        bands = ResultBands.of(result, list(sizes))
        height, width = sizes.values()
        tile_height = _tile_height(bands, height, width, local_resources(options, memory_baseline))
        try:
            with _create(path, bands, grid, (height, width), tile_height) as file:
                _describe(file, bands)
                _fill(file, bands, tile_height, grid.is_flipped)
            remarks = _check(path, bands, grid)
        except RasterioError as error:
            raise _unfinished(error.__cause__ or error) from error
    # --overwrite looks for the mark near the ends, and a large file's tables push its tags away.
    with path.open("ab") as raw:
        raw.write(MARK.encode())
    return [*grid.remarks, *remarks]


def _coordinates(result: Result, of_rows: Mapping[str, list[str]]) -> dict[str, Coordinate]:
    """Those of the pixels, and the scalars, which are stored with the features'."""
    scalars = {name: dims for name, dims in result.attrs["features"]["coords"].items() if not dims}
    nodes, coords = result.arrays(), {}
    for name, dims in {**scalars, **of_rows}.items():
        array = stored_name(name)
        coords[name] = Coordinate(tuple(dims), result.read(array), nodes[array]["attributes"])
    return coords


def _tile_height(bands: ResultBands, height: int, width: int, resources: Resources) -> int:
    """The tallest with which a row of tiles fits in memory."""
    line_bytes = len(bands.names) * width * bands.dtype.itemsize
    fixed_bytes = bands.read_bytes + ALLOCATOR_SLACK * CACHE_BYTES + GDAL_BYTES
    room = resources.budget - resources.base - PROCESS_BYTES - fixed_bytes
    fitting = (each for each in TILE_HEIGHTS if min(each, height) * line_bytes <= room)
    tile_height = next(fitting, TILE_HEIGHTS[-1])
    reserve(resources, fixed_bytes + min(tile_height, height) * line_bytes)
    return tile_height


def _create(
    path: Path, bands: ResultBands, grid: RasterGrid, shape: tuple[int, int], tile_height: int
) -> DatasetWriter:
    """Uncompressed, since scores barely compress. A viewer reads only the bands that it shows."""
    with opening():
        return rasterio.open(
            path,
            "w",
            driver="GTiff",
            height=shape[0],
            width=shape[1],
            count=len(bands.names),
            dtype=bands.dtype,
            nodata=np.nan,
            crs=grid.crs,
            transform=grid.transform,
            tiled=True,
            blockysize=tile_height,
            blockxsize=TILE_WIDTH,
            interleave="band",
        )


def _describe(file: DatasetWriter, bands: ResultBands) -> None:
    file.update_tags(**{MARK: FORMAT_VERSION})
    file.descriptions = bands.names
    if bands.units:
        file.units = [bands.units] * file.count
    for index, tags in enumerate(bands.tags, start=1):
        file.update_tags(index, **tags)


def _fill(file: DatasetWriter, bands: ResultBands, tile_height: int, is_flipped: bool) -> None:
    buffer = np.empty((file.count, min(tile_height, file.height), file.width), bands.dtype)
    for top in range(0, file.height, tile_height):
        n_lines = min(tile_height, file.height - top)
        lines = buffer[:, :n_lines]
        if is_flipped:
            bands.read(file.height - top - n_lines, lines[:, ::-1])
        else:
            bands.read(top, lines)
        for index, band in enumerate(lines, start=1):
            file.write(band[np.newaxis], [index], window=Window(0, top, file.width, n_lines))


def _check(path: Path, bands: ResultBands, grid: RasterGrid) -> list[str]:
    """GDAL writes the last tiles as it closes the file, and rasterio hides any failure then."""
    with opening(), rasterio.open(path, driver="GTiff") as file:
        tile = file.block_shapes[0]
        n_tiles = file.count * math.prod(chunk_counts(file.shape, tile))
        if path.stat().st_size <= n_tiles * math.prod(tile) * bands.dtype.itemsize:
            raise _unfinished("some tiles are absent")
        if grid.crs and not file.crs:
            return ["GeoTIFF cannot express the input's CRS, so the file has none."]
    return []


def _unfinished(cause: object) -> StorageError:
    return StorageError(f"cannot write the GeoTIFF: {cause}.\nCheck that the disk has room.")
