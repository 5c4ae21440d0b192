"""Open netCDF4 variables and data sets, read as they are from their files."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import SupportsIndex

import netCDF4
import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.hdf5_variables import hdf5_catalogue
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.cf.netcdf3 import attributes_of, netcdf3_catalogue, netcdf_lock
from bigpca.readers.cf.variables import CfVariable, netcdf_variable
from bigpca.readers.damage import reading
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.hdf5.grid import hdf5_file
from bigpca.readers.source import Selection, Source

COMPARED_LENGTH = 16  # along each axis, of the corner by which a file is known to be the open one


def netcdf4_sources(data: netCDF4.Dataset | netCDF4.Variable, selection: Selection) -> list[Source]:
    with reading("the input"):
        if isinstance(data, netCDF4.Dataset):
            group = data
        elif isinstance(data, netCDF4.Variable):
            refuse_member_names("the input", *selection.variable)
            group, selection = data.group(), replace(selection, variable=(data.name,))
        else:  # a variable of an MFDataset, which masks and unpacks each of its files itself
            return [matrix_source(data[:], selection.sample_dims)]
        if isinstance(group, netCDF4.MFDataset):
            raise InputError("the input is an MFDataset. Give the paths of its files, or a glob.")
        root = group
        while root.parent is not None:
            root = root.parent
        variables = dict(_variables_below(root))
        declared = str(attributes_of(root).get("coordinates", "")).split()
        paths = [posixpath.join(group.path, name).lstrip("/") for name in selection.variable]
        if not paths and group is not root:
            below = Catalogue("the input", dict(_variables_below(group)), declared)
            paths = [below.only_variable(selection)]
        catalogue = Catalogue("the input", _same_in_file(root, variables) or variables, declared)
        return [labelled_source(catalogue, replace(selection, variable=tuple(paths)), None)]


def _variables_below(group: netCDF4.Dataset) -> Iterator[tuple[str, CfVariable]]:
    for name, variable in group.variables.items():
        path = posixpath.join(group.path, name).lstrip("/")
        grid = _VariableGrid(variable)
        yield path, netcdf_variable(grid, variable.dimensions, attributes_of(variable))
    for member in group.groups.values():
        yield from _variables_below(member)


def _same_in_file(
    root: netCDF4.Dataset, variables: Mapping[str, CfVariable]
) -> Mapping[str, CfVariable] | None:
    """The variables as the file on disk gives them: on many threads, and with what is unwritten.

    None if there is no such file, as for a data set in memory, or if its writer has locked it.
    """
    if not os.path.isfile(root.filepath()):
        return None
    with netcdf_lock:
        root.sync()
    location = locate(root.filepath())
    if root.disk_format == "NETCDF3" and root.data_model != "NETCDF3_64BIT_DATA":
        stored = netcdf3_catalogue(location).variables
    else:
        try:
            with hdf5_file(location) as file:
                stored = hdf5_catalogue(location, file, wanted=()).variables
        except InputError:
            return None
    is_same = stored.keys() == variables.keys() and all(
        _look_alike(stored[path].grid, variable.grid) for path, variable in variables.items()
    )
    return stored if is_same else None


def _look_alike(stored: Grid, opened: Grid) -> bool:
    if opened.dtype.kind not in "iuf":
        return True
    if stored.shape != opened.shape:
        return False
    corner = tuple(slice(0, min(size, COMPARED_LENGTH)) for size in opened.shape)
    pairs = zip(stored.regions([corner]), opened.regions([corner]), strict=True)
    return all(np.array_equal(a, b, equal_nan=True) for a, b in pairs)


class _VariableGrid(Grid):
    """The values as they are stored, whatever the variable is set to do to them."""

    def __init__(self, variable: netCDF4.Variable) -> None:
        self.variable = variable
        self.shape = variable.shape
        is_ragged = isinstance(variable.datatype, netCDF4.VLType)
        self.dtype = np.dtype(object if is_ragged else variable.dtype).newbyteorder("=")
        chunks = variable.chunking()
        self.chunks = tuple(chunks) if isinstance(chunks, list) else (1,) * variable.ndim

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return SlicedGrid, (self.read_all(),)  # an open file cannot travel to another process

    def read_bytes(self, region_bytes: int) -> int:
        return super().read_bytes(region_bytes) + region_bytes  # netCDF4 copies what it reads

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        return map(self._read, regions)

    def _read(self, region: Region) -> np.ndarray:
        variable = self.variable
        with reading("the input"), netcdf_lock:
            mask, scale, join = variable.mask, variable.scale, variable.chartostring
            variable.set_auto_maskandscale(False)
            variable.set_auto_chartostring(False)
            try:
                return np.asarray(variable[region or ...], self.dtype).reshape(shape_of(region))
            finally:
                variable.set_auto_mask(mask)
                variable.set_auto_scale(scale)
                variable.set_auto_chartostring(join)
