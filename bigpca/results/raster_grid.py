"""The affine transform and CRS of a result whose rows are pixels, from its coordinates."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from rasterio import CRS, Affine
from rasterio.errors import CRSError

from bigpca.errors import InputError
from bigpca.readers.cf.grid_mappings import GEOTRANSFORM, WKT_ATTRIBUTES, grid_mappings
from bigpca.readers.decisions.labels import CELL_SHARE, same_labels
from bigpca.readers.decisions.roles import EASTWARD, NORTHWARD, Role, is_unnamed, role_of_axis
from bigpca.readers.schema import Coordinate
from bigpca.readers.units import conversion_factor

OTHER_FORMATS = "Export it to .nc or .parquet."


class RasterGrid(NamedTuple):
    transform: Affine | None
    crs: CRS | None
    is_flipped: bool = False  # the result's lines run northwards, and the file's southwards
    remarks: tuple[str, ...] = ()


def raster_grid(
    name: object, sizes: Mapping[str, int], coords: Mapping[str, Coordinate]
) -> RasterGrid:
    """For a result with these sample axes, and these coordinates along them or along none."""
    _check_axes(name, list(sizes), coords)
    attrs = next((mapping.attrs for mapping in grid_mappings(coords).values()), {})
    crs = _crs(name, attrs)
    stated = None
    if GEOTRANSFORM in attrs:
        stated = Affine.from_gdal(*map(float, str(attrs[GEOTRANSFORM]).split()))
    y, x = (coords.get(dim) for dim in sizes)
    if y is None or x is None:
        return _grid_without_axes(name, coords, stated, crs)

    remarks: tuple[str, ...] = ()
    roles = [role_of_axis(dim, coords) for dim in sizes]
    if crs is None and roles == [Role.LATITUDE, Role.LONGITUDE]:
        crs, remarks = CRS.from_epsg(4326), ("The input names no CRS, so WGS 84 was assumed.",)
    elif crs is None:
        remarks = ("The input's files name no CRS, or not the same, so this one has none.",)
    y, x = _in_units_of(crs, y), _in_units_of(crs, x)
    # A stated transform is exact, but goes stale when xarray cuts the grid.
    if stated and _gives(stated.f, stated.e, y) and _gives(stated.c, stated.a, x):
        return RasterGrid(stated, crs, remarks=remarks)
    left, width = _edge_and_step(name, x, stated and stated.a)
    top, height = _edge_and_step(name, y, stated and stated.e)
    is_flipped = height > 0 and crs is not None
    if is_flipped:
        top, height = top + height * len(y.values), -height
    return RasterGrid(Affine(width, 0, left, 0, height, top), crs, is_flipped, remarks)


def _check_axes(name: object, dims: list[str], coords: Mapping[str, Coordinate]) -> None:
    if len(dims) == 2:
        y, x = (role_of_axis(dim, coords) for dim in dims)
        if (y in NORTHWARD and x in EASTWARD) or all(map(is_unnamed, dims)):
            return
    raise InputError(
        f"the rows of {name} lie along ({', '.join(dims)}), and a GeoTIFF needs the pixels (y, x) "
        f"of one scene.\n{OTHER_FORMATS} Or transform each scene by itself, with its y and then "
        "its x as --sample-dims."
    )


def _crs(name: object, attrs: Mapping[str, object]) -> CRS | None:
    wkt = next((str(attrs[key]) for key in WKT_ATTRIBUTES if attrs.get(key)), None)
    if wkt is None:
        return None
    try:
        return CRS.from_wkt(wkt)
    except CRSError as error:
        raise InputError(f"the CRS of {name} is no WKT. {OTHER_FORMATS}") from error


def _grid_without_axes(
    name: object, coords: Mapping[str, Coordinate], stated: Affine | None, crs: CRS | None
) -> RasterGrid:
    """A rotated grid, or a bare array."""
    if "xc" in coords and "yc" in coords:  # rioxarray's, which outlive a cut
        x, y = coords["xc"].values, coords["yc"].values
        return RasterGrid(_rotated_transform(name, x, y, stated), crs)
    if any(coordinate.dims for coordinate in coords.values()) or (crs and not stated):
        raise _irregular(name)
    remarks = () if stated else ("The input has no coordinates, so the file is not georeferenced.",)
    return RasterGrid(stated, crs, remarks=remarks)


def _rotated_transform(name: object, x: np.ndarray, y: np.ndarray, stated: Affine | None) -> Affine:
    """From the centres (height, width) of the pixels along the top and down the left."""
    if x.ndim != 2 or x.shape != y.shape:
        raise _irregular(name)
    height, width = x.shape
    lines = np.append(np.zeros(width, int), np.arange(height))
    columns = np.append(np.arange(width), np.zeros(height, int))
    places = np.column_stack([columns + 0.5, lines + 0.5, np.ones(len(lines))])
    centres = np.column_stack([x[lines, columns], y[lines, columns]])
    fitted = Affine(*np.linalg.lstsq(places, centres)[0].T.flat) if min(x.shape) > 1 else None
    for transform in filter(None, (stated, fitted)):
        errors = places @ np.reshape(transform, (3, 3))[:2].T - centres
        if np.abs(errors).max() <= CELL_SHARE * np.sqrt(abs(transform.determinant)):
            return transform
    raise _irregular(name)


def _in_units_of(crs: CRS | None, axis: Coordinate) -> Coordinate:
    """NetCDF files often give a projection's axes in kilometres."""
    in_metres = conversion_factor(str(axis.attrs.get("units", "")), "m")
    if crs and crs.is_projected and in_metres and "units" in axis.attrs:
        factor = in_metres / crs.linear_units_factor[1]
        if not np.isclose(factor, 1, rtol=1e-4):  # the two kinds of foot are not told apart
            return Coordinate(axis.dims, axis.values.astype(np.float64) * factor)
    return axis


def _gives(edge: float, step: float, axis: Coordinate) -> bool:
    """Whether pixels of this size, from this edge on, have these centres."""
    centres = edge + step * (np.arange(len(axis.values)) + 0.5)
    return bool(step) and same_labels(Coordinate(axis.dims, centres), axis)


def _edge_and_step(
    name: object, axis: Coordinate, stated_step: float | None
) -> tuple[float, float]:
    if axis.values.dtype.kind not in "iuf":
        raise _irregular(name)
    first, last, n_steps = float(axis.values[0]), float(axis.values[-1]), len(axis.values) - 1
    step = (last - first) / n_steps if n_steps else stated_step
    if not step or not _gives(first - step / 2, step, axis):
        raise _irregular(name)
    return first - step / 2, step


def _irregular(name: object) -> InputError:
    return InputError(
        f"the pixels of {name} are not on one regular grid, as those of a GeoTIFF are.\n"
        f"If they come from several files, transform and export each by itself. {OTHER_FORMATS}"
    )
