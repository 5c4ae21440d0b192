"""Paths of rasters, and rasterio's objects, as sources."""

import os
from collections.abc import Sequence

from rasterio.io import DatasetReader, DatasetReaderBase

from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
from bigpca.readers.rasters.handles import OpenRaster, RasterFile, RasterHandle
from bigpca.readers.rasters.names import SIDECAR_SUFFIXES, data_file
from bigpca.readers.rasters.scene import open_scene
from bigpca.readers.rasters.several import sources_of
from bigpca.readers.source import Selection, Source


def open_rasters(locations: Sequence[Location], selection: Selection) -> Sequence[Source]:
    """A folder or a glob may give an ENVI header beside its data, or a TIFF's overviews."""
    own = [each for each in locations if not each.name.lower().endswith(SIDECAR_SUFFIXES)]
    files = {str(file): file for file in map(data_file, own or locations)}
    return _sources(locations[0].each(RasterFile, files.values()), selection)


def rasterio_sources(datasets: Sequence[object], selection: Selection) -> Sequence[Source]:
    return _sources([_handle(dataset) for dataset in datasets], selection)


def _sources(handles: Sequence[RasterHandle], selection: Selection) -> Sequence[Source]:
    return sources_of([open_scene(handle, selection.nodata) for handle in handles], selection)


def _handle(dataset: object) -> RasterHandle:
    """A plain file is opened anew, so that many threads and workers can read it."""
    if not isinstance(dataset, DatasetReaderBase):
        raise InputError(f"the input is a {type(dataset).__name__}. Pass what rasterio.open gives.")
    if dataset.mode == "w":
        raise InputError("the input is a raster that is open for writing. Close it first.")
    is_as_stored = type(dataset) is DatasetReader and not dataset.options
    if is_as_stored and dataset.driver in ("GTiff", "ENVI") and os.path.isfile(dataset.name):
        return RasterFile(locate(dataset.name))
    return OpenRaster(dataset)
