"""The stored array behind a lazy one, which knows what dask and xarray hide: its absent chunks.

Neither library has a public way to it. Where none is found, nothing is known to be absent.
"""

import os

import zarr

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.arrays.base import Grid
from bigpca.readers.cf.hdf5_variables import hdf5_catalogue
from bigpca.readers.hdf5.grid import Hdf5Grid, hdf5_file
from bigpca.readers.source import Absence
from bigpca.readers.zarr.grid import ZarrGrid
from bigpca.readers.zarr.open_stores import location_of


def absence_behind(lazy: object, axis: int, path: object = None) -> Absence:
    """As `Grid.absence`, for a dask array or xarray Variable that is all of a stored array.

    `path` is that of its NetCDF file, if it has one.
    """
    stored = stored_array(lazy)
    try:
        grid = _grid_of(stored, path)
    except (InputError, NotImplementedError):  # NetCDF 3, a locked file, or rectilinear chunks
        return Absence()
    if grid is None or grid.shape != getattr(lazy, "shape", None):
        return Absence()
    return grid.absence(axis)


def stored_array(lazy: object) -> object:
    """The innermost of the arrays that wrap each other. A computed array is its own."""
    inner = getattr(lazy, "_data", lazy)
    if hasattr(inner, "dask") and hasattr(inner, "name"):
        inner = inner.dask.get(f"original-{inner.name}", inner)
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
