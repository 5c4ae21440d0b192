"""The stored array behind a lazy one, which knows what dask and xarray hide about its chunks.

Neither library has a public way to it. Where none is found, nothing is known to be absent.
"""

import os
from typing import TYPE_CHECKING

import zarr

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Indices
from bigpca.readers.cf.hdf5_variables import hdf5_catalogue
from bigpca.readers.hdf5.grid import Hdf5Grid, hdf5_file
from bigpca.readers.source import Absence
from bigpca.readers.zarr.grid import ZarrGrid
from bigpca.readers.zarr.open_stores import location_of

if TYPE_CHECKING:
    import xarray


def absence_behind(
    lazy: object, axis: int, path: object = None, wanted: Indices | None = None
) -> Absence:
    """As `Grid.absence`, for a dask array or xarray Variable that is all of a stored array.

    `path` is that of its NetCDF file, if it has one. `wanted` is as `Grid.wanted`.
    """
    stored = stored_array(lazy)
    try:
        grid = _grid_of(stored, path)
    except (InputError, NotImplementedError):  # NetCDF 3, a locked file, or rectilinear chunks
        return Absence()
    if grid is None or grid.shape != getattr(lazy, "shape", None):
        return Absence()
    grid.expect_only(wanted or {})
    return grid.absence(axis)


def _given_to_dask(array: object) -> object:
    """What a dask array merely cuts into chunks. Any other array is its own."""
    if hasattr(array, "dask") and hasattr(array, "name"):
        return array.dask.get(f"original-{array.name}", array)
    return array


def without_dask(variable: "xarray.Variable") -> "xarray.Variable":
    """As if it had been opened without `chunks`, if nothing has been computed from it since."""
    adapter = _given_to_dask(variable._data)
    if variable.chunks and type(adapter).__module__.startswith("xarray."):
        return variable.copy(deep=False, data=getattr(adapter, "array", variable.data))
    return variable


def raster_tile(variable: "xarray.Variable") -> dict[str, int]:
    """The shape of what GDAL decodes at once, if rioxarray reads the variable from a raster.

    rioxarray does not report it along with `chunks`, and never says that a tile holds all bands.
    """
    reader = _given_to_dask(variable._data)
    while type(reader).__module__.startswith("xarray."):
        reader = getattr(reader, "array", None)
    files = getattr(reader, "manager", None)
    if files is None or not type(reader).__module__.startswith("rioxarray."):
        return {}
    raster = files.acquire()
    height, width = raster.block_shapes[0]
    if variable.ndim < 3 and "band" not in variable.dims:
        return {"y": height, "x": width}
    holds_all_bands = getattr(raster.interleaving, "name", "") == "pixel"
    return {"band": raster.count if holds_all_bands else 1, "y": height, "x": width}


def stored_array(lazy: object) -> object:
    """The innermost of the arrays that wrap each other. A computed array is its own."""
    inner = _given_to_dask(getattr(lazy, "_data", lazy))
    while type(inner).__module__.startswith("xarray."):
        if hasattr(inner, "get_array"):
            return inner.get_array()
        if _is_reordered(inner):
            break
        inner = getattr(inner, "array", None)
    return inner


def _is_reordered(wrapper: object) -> bool:
    """Whether it picks anything but plain ranges from the array within."""
    key = getattr(getattr(wrapper, "key", None), "tuple", ())
    return not all(isinstance(part, slice) and part.step in (None, 1) for part in key)


def _grid_of(stored: object, path: object) -> Grid | None:
    if isinstance(stored, zarr.Array):
        return ZarrGrid(location_of(stored), stored)
    library = type(stored).__module__.partition(".")[0]
    if library == "h5py":
        return Hdf5Grid(None, stored)
    if library not in ("netCDF4", "h5netcdf") or not os.path.isfile(str(path)):
        return None
    name = str(getattr(stored, "name", ""))
    if hasattr(stored, "group"):  # netCDF4 gives the name without the path of its group
        name = f"{stored.group().path}/{name}"
    location, name = locate(str(path)), name.lstrip("/")
    with hdf5_file(location) as file:
        variable = hdf5_catalogue(location, file, [name]).variables.get(name)
    return variable.grid if variable else None
