"""The variables of NetCDF 3, NetCDF 4 and plain HDF5 files."""

import math
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from bigpca.errors import require
from bigpca.filesystem import Location
from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.arrays.raw_grid import RawGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.coordinates import as_str
from bigpca.readers.cf.decoding import Labelled
from bigpca.readers.damage import damaged, reading
from bigpca.readers.hdf5.grid import Hdf5Grid

SCALE_ATTRIBUTES = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS"}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


class _Strings(Grid):
    """NetCDF stores text as single characters along one more axis."""

    def __init__(self, characters: Grid) -> None:
        self.characters, self.dtype = characters, np.dtype(f"S{characters.shape[-1]}")
        self.shape, self.chunks = characters.shape[:-1], characters.chunks[:-1]

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        spelled = [(*region, slice(0, self.dtype.itemsize)) for region in regions]
        for values in self.characters.regions(spelled):
            yield np.ascontiguousarray(values).view(self.dtype)[..., 0]


def _attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    return as_str(value) if isinstance(value, bytes) else value


def _labelled(grid: Grid, dims: tuple[str, ...] | None, attrs: Mapping[str, Any]) -> Labelled:
    if grid.dtype == "S1" and dims and grid.shape[-1]:
        grid, dims = _Strings(grid), dims[:-1]
    names = (name for name in attrs if name not in SCALE_ATTRIBUTES)
    return Labelled(grid, dims, {name: _attribute(attrs[name]) for name in names})


def _declared_coordinates(attrs: Mapping[str, Any]) -> list[str]:
    return str(_attribute(attrs.get("coordinates", ""))).split()


class _Header(netcdf_file):
    """scipy's parser, stopped before it maps or loads the values."""

    def _read_gatt_array(self) -> None:
        self.global_attrs = self._read_att_array()

    def _read_var_array(self) -> None:
        self._unpack_int()  # the list's tag
        self.declared = [self._read_var() for _ in range(self._unpack_int())]


def netcdf3_catalogue(location: Location) -> Catalogue:
    with reading(location), location.open() as file, _Header(file, mmap=False) as header:
        declared = [
            (name, dims, shape, attrs, np.dtype(dtype), int(offset))
            for name, dims, shape, attrs, _, _, dtype, offset, _ in header.declared
        ]
        n_records, coordinates = int(header._recs), _declared_coordinates(header.global_attrs)
    # Variables along the unlimited axis are interleaved, each padded to 4 bytes unless alone.
    slabs = [
        math.prod(map(int, shape[1:])) * dtype.itemsize
        for _, _, shape, _, dtype, _ in declared
        if shape[:1] == (None,)
    ]
    record_bytes = sum(size + -size % 4 for size in slabs) if len(slabs) > 1 else None
    starts = [offset for _, _, shape, _, _, offset in declared if shape[:1] == (None,)]
    arrays = {}
    for name, dims, shape, attrs, dtype, offset in declared:
        if starts and n_records > 1 and offset > min(starts) and offset not in starts:
            raise damaged(location, f"{name!r} was written among the records, over their values")
        stride = record_bytes if shape[:1] == (None,) else None
        sizes = tuple(n_records if size is None else int(size) for size in shape)
        grid = RawGrid(location, offset, sizes, dtype, record_bytes=stride)
        arrays[name] = _labelled(grid, dims, attrs)
    return Catalogue(location, arrays, coordinates)


def _dimension_names(dataset: Any) -> tuple[str, ...] | None:
    """NetCDF 4 names an axis by attaching an HDF5 dimension scale to it."""
    names = [posixpath.basename(axis[0].name) if len(axis) else axis.label for axis in dataset.dims]
    if dataset.is_scale and names:
        names[0] = posixpath.basename(dataset.name)
    if names and not any(names):
        return None
    return tuple(name or f"dim_{axis}" for axis, name in enumerate(names))


def hdf5_catalogue(location: Location, file: Any) -> Catalogue:
    h5py = require("h5py", "xarray")
    paths: list[str] = []
    file.visit_links(paths.append)
    arrays = {}
    for path in paths:
        node = file.get(path)
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            continue
        if BARE_DIMENSION not in as_str(node.attrs.get("NAME")):
            grid = Hdf5Grid(location, node, path=path)
            name = path.replace("_nc4_non_coord_", "")
            arrays[name] = _labelled(grid, _dimension_names(node), node.attrs)
    return Catalogue(location, arrays, _declared_coordinates(file.attrs))
