"""A result as a NetCDF file: the Dataset of `bigpca.open_result`, written a chunk at a time.

xarray would hold every row's label in memory, so the file is written with netCDF4 itself.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bigpca.engine.planning.schedule import reserve
from bigpca.engine.startup import local_resources
from bigpca.errors import require
from bigpca.options import Options
from bigpca.results.arrays import StoredArray
from bigpca.results.format import FORMAT_VERSION, MARK
from bigpca.results.lazy_rows import labelled_result, row_array_names
from bigpca.results.result import Result

if TYPE_CHECKING:
    import netCDF4

# The terms of the memory that is needed.
CHUNK_COPIES = 5  # as stored, decoded, widened, rotated, and as netCDF4 converts it
HDF5_BYTES = 48 << 20  # its caches, which text fills


def write_netcdf(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> tuple[int, Sequence[str]]:
    netcdf = require("netCDF4", "xarray")  # first, since it counts against the budget
    chunk_bytes = max((_chunk_bytes(result, name) for name in row_array_names(result)), default=0)
    needed = result.modes_bytes + CHUNK_COPIES * chunk_bytes + HDF5_BYTES
    reserve(local_resources(options, memory_baseline), needed)
    found = labelled_result(result, options.rotate)
    with netcdf.Dataset(path, "w") as file:
        file.setncatts({MARK: FORMAT_VERSION, **found.attrs})
        file.sync()  # which puts the mark near the file's start
        for name, array in found.coordinates.items():
            _write(file, name, array)
        for name, array in found.variables.items():
            _write(file, name, _naming_coordinates(array, found.coordinates))
    return result.n_rows, []


def _chunk_bytes(result: Result, name: str) -> int:
    grid = result.grid(name)
    widened = math.prod(grid.chunks) * max(4, grid.dtype.itemsize)
    return max(widened, result.text_chunk_bytes(name))


def _naming_coordinates(array: StoredArray, coordinates: Mapping[str, StoredArray]) -> StoredArray:
    """CF finds an axis's own coordinate by its name, and the others in an attribute."""
    dims = set(array.dims)
    others = [name for name, c in coordinates.items() if name not in dims and {*c.dims} <= dims]
    if not others:
        return array
    return array._replace(attrs={**array.attrs, "coordinates": " ".join(others)})


def _write(file: "netCDF4.Dataset", name: str, array: StoredArray) -> None:
    values, kind = array.values, array.values.dtype.kind
    for dim, size in zip(array.dims, values.shape, strict=True):
        if dim not in file.dimensions:
            file.createDimension(dim, size)
    attrs, is_text = dict(array.attrs), kind in "OUT"
    dtype = np.dtype(object) if is_text else values.dtype
    if kind == "b":  # as xarray stores them
        dtype, attrs["dtype"] = np.dtype(np.int8), "bool"
    has_gaps = kind == "f" and array.dims != (name,)
    stored_type: type[str] | np.dtype = str if is_text else dtype
    fill_value = np.nan if has_gaps else None
    variable = file.createVariable(name, stored_type, array.dims, fill_value=fill_value)
    variable.setncatts(attrs)
    chunks = getattr(values, "chunks", values.shape)
    starts = [range(0, size, step) for size, step in zip(values.shape, chunks, strict=True)]
    for corner in product(*starts):
        region = tuple(
            slice(start, min(start + step, size))
            for start, step, size in zip(corner, chunks, values.shape, strict=True)
        )
        variable[region or ...] = np.asarray(values[region], dtype)
