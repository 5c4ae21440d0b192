"""The variables of NetCDF 4 and plain HDF5 files.

h5py reads them, since netCDF4 can open neither a remote file nor every HDF5 file. The names here
are those by which the NetCDF 4 format maps its dimensions to HDF5's dimension scales.
"""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.narrow_floats import WidenedGrid
from bigpca.readers.arrays.padded import PaddedGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.variables import CfVariable, netcdf_attribute, netcdf_variable
from bigpca.readers.decisions.values import DEFAULT_FILLS
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.text import as_str

if TYPE_CHECKING:
    import h5py

SCALE_ATTRIBUTES = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "DIMENSION_LABELS"}
BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
NON_COORDINATE_PREFIX = "_nc4_non_coord_"  # of a variable that shares only its name with an axis


def hdf5_catalogue(
    location: Location | None, root: "h5py.Group", wanted: Sequence[str]
) -> Catalogue:
    """The variables below `root`. If none is `wanted` by name, any of them may be."""
    h5py = require("h5py", "xarray")
    paths: list[str] = []
    root.visit_links(paths.append)
    nodes = {path: root.get(path) for path in paths}
    for path, node in nodes.items():
        if node is None and _may_be_wanted(path, wanted):
            raise _broken_link(root, path, location)
    datasets = {
        path: node
        for path, node in nodes.items()
        if isinstance(node, h5py.Dataset) and node.shape is not None
    }
    lengths = _unlimited_lengths(datasets.values())
    variables = {}
    for path, dataset in datasets.items():
        if BARE_DIMENSION not in as_str(dataset.attrs.get("NAME")):
            grid = Hdf5Grid(location, dataset, path=posixpath.join(root.name, path))
            name = path.replace(NON_COORDINATE_PREFIX, "")
            variables[name] = hdf5_variable(_padded(grid, dataset, lengths), dataset)
    declared = str(netcdf_attribute(root.attrs.get("coordinates", "")))
    return Catalogue(location or "the input", variables, declared.split())


def hdf5_variable(grid: Grid, dataset: "h5py.Dataset") -> CfVariable:
    attrs = {name: dataset.attrs[name] for name in dataset.attrs if name not in SCALE_ATTRIBUTES}
    holds_two_bytes = grid.dtype.itemsize == 2 and grid.dtype.kind in "iuV"
    if holds_two_bytes and as_str(attrs.get("dtype")).endswith("bfloat16"):
        grid = WidenedGrid(grid)  # most writers have no such type, and store its bits
    dims = _dimension_names(dataset)
    if _is_netcdf(dataset):
        return netcdf_variable(grid, dims, attrs)
    return netcdf_variable(grid, dims, attrs, origin="labelled" if dims else "plain")


def _may_be_wanted(path: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(f"{name.strip('/')}/".startswith(f"{path}/") for name in wanted)


def _broken_link(root: "h5py.Group", path: str, location: Location | None) -> InputError:
    link = root.get(path, getlink=True)
    target = f"{link.path} in {link.filename}" if hasattr(link, "filename") else link.path
    return InputError(
        f"{path!r} in {location or 'the input'} is a link to {target}, which cannot be opened.\n"
        "Put the file beside its target on a local disk, or choose another with --variable."
    )


def _unlimited_scales(dataset: "h5py.Dataset") -> dict[int, str]:
    """The path of the NetCDF dimension of each axis that can grow."""
    if None not in dataset.maxshape or not _is_netcdf(dataset):
        return {}
    growing = [axis for axis, most in enumerate(dataset.maxshape) if most is None]
    scales = {axis: dataset.dims[axis][0].name for axis in growing if len(dataset.dims[axis])}
    return {0: dataset.name} if dataset.is_scale else scales


def _unlimited_lengths(datasets: Iterable["h5py.Dataset"]) -> dict[str, int]:
    """Each variable grows by itself, and a dimension is as long as the longest along it."""
    lengths: dict[str, int] = {}
    for dataset in datasets:
        for axis, scale in _unlimited_scales(dataset).items():
            lengths[scale] = max(lengths.get(scale, 0), dataset.shape[axis])
    return lengths


def _padded(grid: Grid, dataset: "h5py.Dataset", lengths: Mapping[str, int]) -> Grid:
    """Numbers that lag behind their dimension, at its length, as netCDF4 reads them."""
    if dataset.is_scale or grid.dtype.kind not in "iuf":
        return grid
    shape = list(grid.shape)
    for axis, scale in _unlimited_scales(dataset).items():
        shape[axis] = lengths[scale]
    if tuple(shape) == grid.shape:
        return grid
    fill = dataset.attrs.get("_FillValue", DEFAULT_FILLS.get(grid.dtype.str[1:], dataset.fillvalue))
    return PaddedGrid(grid, tuple(shape), fill)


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


def _is_netcdf(dataset: "h5py.Dataset") -> bool:
    """Each version of each writer leaves at least one of these marks."""
    if "_NCProperties" in dataset.file.attrs or "_nc3_strict" in dataset.file.attrs:
        return True
    scales = [axis[0] for axis in dataset.dims if len(axis)]
    return any("_Netcdf4Dimid" in node.attrs for node in (dataset, *scales))
