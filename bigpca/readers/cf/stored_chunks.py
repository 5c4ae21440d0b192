"""The pieces in which the file behind a lazy xarray variable is decoded."""

import itertools
import math
import sys
from collections.abc import Hashable

import numpy as np
import xarray

from bigpca.readers.arrays.raw_grid import contiguous_chunks
from bigpca.readers.cf.lazy_arrays import raster_tile


def stored_chunks(variable: xarray.Variable) -> tuple[int, ...]:
    """Their shape, as its backend reports it."""
    encoding = variable.encoding
    if encoding.get("contiguous") and encoding.get("original_shape") == variable.shape:
        return contiguous_chunks(variable.shape, variable.dtype.itemsize, is_remote=False)
    lengths = _preferred_lengths(variable)
    return tuple(max(1, min(lengths.get(dim, 1), size)) for dim, size in variable.sizes.items())


def _preferred_lengths(variable: xarray.Variable) -> dict[Hashable, int]:
    preferred = raster_tile(variable) or variable.encoding.get("preferred_chunks", {})
    lengths = {dim: int(np.max(each)) for dim, each in preferred.items()}  # it may list them all
    if len(lengths) == variable.ndim:  # renaming an axis leaves its old name here
        old_names = [dim for dim in lengths if dim not in variable.dims]
        new_names = [dim for dim in variable.dims if dim not in lengths]
        for old, new in zip(old_names, new_names, strict=True):
            lengths[new] = lengths[old]
    return lengths


def is_badly_chunked(variable: xarray.Variable, most_bytes: int) -> bool:
    """Whether its dask chunks are larger than need be, or several decode the same stored one."""
    lengths = _preferred_lengths(variable)
    if not variable.chunks or not (lengths or variable.encoding.get("contiguous")):
        return False
    if math.prod(map(max, variable.chunks)) * variable.dtype.itemsize > most_bytes:
        return True
    for dim, chunks in variable.chunksizes.items():
        if any(edge % lengths.get(dim, 1) for edge in itertools.accumulate(chunks[:-1])):
            return True
    return False


def cache_bytes(variable: xarray.Variable) -> int:
    """The NetCDF library keeps so much of each chunked variable, once it has been decoded."""
    netcdf4 = sys.modules.get("netCDF4")
    if netcdf4 is None or not variable.encoding.get("chunksizes") or variable._in_memory:
        return 0
    return int(min(variable.nbytes, netcdf4.get_chunk_cache()[0]))
