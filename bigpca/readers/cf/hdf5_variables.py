"""The variables of NetCDF 4 and plain HDF5 files.

h5py reads them, since netCDF4 can open neither a remote file nor every HDF5 file. The names here
are those by which the NetCDF 4 format maps its dimensions to HDF5's dimension scales.
"""

import posixpath
from typing import TYPE_CHECKING

from bigpca.errors import require
from bigpca.filesystem import Location
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.variables import netcdf_attribute, netcdf_variable
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.text import as_str

if TYPE_CHECKING:
    import h5py

SCALE_ATTRIBUTES = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS"}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
NON_COORDINATE_PREFIX = "_nc4_non_coord_"  # of a variable that shares only its name with an axis


def hdf5_catalogue(location: Location, file: "h5py.File") -> Catalogue:
    h5py = require("h5py", "xarray")
    paths: list[str] = []
    file.visit_links(paths.append)
    variables = {}
    for path in paths:
        node = file.get(path)
        holds_values = isinstance(node, h5py.Dataset) and node.shape is not None
        if not holds_values or BARE_DIMENSION in as_str(node.attrs.get("NAME")):
            continue
        attrs = {name: node.attrs[name] for name in node.attrs if name not in SCALE_ATTRIBUTES}
        grid = Hdf5Grid(location, node, path=path)
        name = path.replace(NON_COORDINATE_PREFIX, "")
        variables[name] = netcdf_variable(grid, _dimension_names(node), attrs)
    declared = str(netcdf_attribute(file.attrs.get("coordinates", "")))
    return Catalogue(location, variables, declared.split())


def _dimension_names(dataset: "h5py.Dataset") -> tuple[str, ...] | None:
    """An axis is named by the scale that is attached to it, or by a label. None if none is."""
    names = []
    for axis in dataset.dims:
        has_scale = len(axis) > 0
        names.append(posixpath.basename(axis[0].name) if has_scale else axis.label)
    if dataset.is_scale and names:
        names[0] = posixpath.basename(dataset.name)
    if names and not any(names):
        return None
    return tuple(name or f"dim_{axis}" for axis, name in enumerate(names))
