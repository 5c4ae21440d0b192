"""One raster as the variables of a labelled data set, much as rioxarray presents it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from rasterio import CRS, Affine
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.rasters.bands import Band, alpha_band, describe_bands
from bigpca.readers.rasters.cache import cache_share
from bigpca.readers.rasters.envi import EnviGrid, header_fields, listed
from bigpca.readers.rasters.handles import RasterFile, RasterHandle, opening
from bigpca.readers.rasters.tiles import LEAST_CACHE_BYTES, MaskGrid, TileGrid
from bigpca.readers.rasters.values import real_values
from bigpca.readers.source import Selection, Source

PIXEL_DIMS = ("y", "x")
GRID_MAPPING = "spatial_ref"


@dataclass(frozen=True, kw_only=True)
class Scene:
    """Real values (band, y, x), what the bands are, and where the pixels lie."""

    name: object  # for messages
    location: Location | None
    grid: Grid
    bands: Sequence[Band]
    crs: CRS | None
    transform: Affine  # from a pixel's corner (column, line) to (x, y)

    def source(self, selection: Selection) -> Source:
        refuse_member_names(
            self.name, *selection.variable, selection.sample_weights, selection.index
        )
        coordinates = {**self._band_coordinates(), **self._pixel_coordinates()}
        units = {band.units for band in self.bands}
        attrs = {"units": units.pop()} if len(units) == 1 and units != {""} else {}
        variables = {"": CfVariable(self.grid, ("band", *PIXEL_DIMS), attrs), **coordinates}
        selection = replace(selection, sample_dims=selection.sample_dims or PIXEL_DIMS)
        catalogue = Catalogue(self.name, variables, list(coordinates))
        source = labelled_source(catalogue, selection, self.location)
        source.is_portable = self.location is not None
        return source

    def _band_coordinates(self) -> dict[str, CfVariable]:
        """Bands are numbered from 1, unless each has a name of its own."""
        names = [band.name for band in self.bands]
        labels = np.arange(1, len(names) + 1)
        if all(names) and len(set(names)) == len(names):
            labels = np.array(names, object)
        coordinates = {"band": _coordinate(("band",), labels)}
        wavelengths = [band.wavelength for band in self.bands]
        units, *other_units = {band.wavelength_units for band in self.bands}
        if None not in wavelengths and not other_units:
            attrs = {"units": units} if units else {}
            coordinates["wavelength"] = _coordinate(("band",), np.array(wavelengths), **attrs)
        return coordinates

    def _pixel_coordinates(self) -> dict[str, CfVariable]:
        """Of the pixels' centres. Those of a rotated grid would each be as large as a band."""
        transform, (_, height, width) = self.transform, self.grid.shape
        attrs = {"GeoTransform": " ".join(map(str, transform.to_gdal()))}
        if self.crs:
            attrs |= {"crs_wkt": self.crs.to_wkt(), GRID_MAPPING: self.crs.to_wkt()}
        coordinates = {GRID_MAPPING: _coordinate((), np.array(0), **attrs)}
        if transform.b or transform.d:
            return coordinates
        y = transform.f + transform.e * (np.arange(height) + 0.5)
        x = transform.c + transform.a * (np.arange(width) + 0.5)
        y_attrs, x_attrs = _axis_attributes(self.crs)
        coordinates["y"] = _coordinate(("y",), y, **y_attrs)
        coordinates["x"] = _coordinate(("x",), x, **x_attrs)
        return coordinates


def _coordinate(dims: tuple[str, ...], values: np.ndarray, **attrs: str) -> CfVariable:
    return CfVariable(SlicedGrid(values), dims, attrs)


def _axis_attributes(crs: CRS | None) -> tuple[dict[str, str], dict[str, str]]:
    """CF's, for y and x."""
    if crs and crs.is_geographic:
        return (
            {"standard_name": "latitude", "units": "degrees_north"},
            {"standard_name": "longitude", "units": "degrees_east"},
        )
    if crs and crs.is_projected:
        return (
            {"standard_name": "projection_y_coordinate", "units": crs.linear_units},
            {"standard_name": "projection_x_coordinate", "units": crs.linear_units},
        )
    return {}, {}


def open_scene(handle: RasterHandle, nodata: Sequence[float]) -> Scene:
    """`nodata` is what --nodata gives."""
    with cache_share(LEAST_CACHE_BYTES), handle.opened() as (dataset, session), opening():
        return session.run(partial(_describe, handle, dataset, nodata))


def _describe(handle: RasterHandle, dataset: DatasetReader, nodata: Sequence[float]) -> Scene:
    if not dataset.count or (dataset.driver == "GTiff" and dataset.subdatasets):
        raise InputError(
            f"{handle.name} holds several images, as pages or subdatasets.\n"
            "Write them as the bands of one, or as a file each."
        )
    indexes = list(dataset.indexes)
    masks: list[Grid] = []
    stored: Grid
    header = {}
    if isinstance(handle, RasterFile) and handle.header:
        header = header_fields(handle.header)
        stored = EnviGrid(handle, dataset, header)
    else:
        if alpha := alpha_band(dataset):
            indexes.remove(alpha)
            masks.append(TileGrid(handle, dataset, [alpha]))
        stored = TileGrid(handle, dataset, indexes)
    flags = dataset.mask_flag_enums[indexes[0] - 1]
    if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        masks.append(MaskGrid(handle, dataset, indexes[0]))
    bands = describe_bands(dataset, indexes, listed(header.get("band names", "")))
    return Scene(
        name=handle.name,
        location=handle.location,
        grid=real_values(stored, bands, masks, nodata),
        bands=bands,
        crs=dataset.crs,
        transform=dataset.transform,
    )
