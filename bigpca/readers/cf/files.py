"""Labelled arrays on disk: NetCDF, HDF5, and zarr with dimension names."""

import base64
import posixpath
import struct
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import zarr

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.cf.catalogue import Catalogue, search_paths
from bigpca.readers.cf.decoding import Labelled
from bigpca.readers.cf.layout import lay_out
from bigpca.readers.cf.snapshots import along_scalar
from bigpca.readers.damage import reading
from bigpca.readers.hdf5.grid import hdf5_file
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.grid import ZarrGrid, is_zip
from bigpca.readers.zarr.store import dimension_names, open_node


def open_file(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.cf.netcdf import hdf5_catalogue, netcdf3_catalogue

    with reading(location), location.open() as file:
        magic = file.read(4)
    if magic in (b"CDF\x05", b"\x0e\x03\x13\x01"):
        kind = "CDF-5" if magic.startswith(b"CDF") else "HDF4"
        raise InputError(f"{location} is {kind}. Convert it with: nccopy -k nc4 OLD NEW")
    if magic.startswith(b"CDF"):
        catalogue = netcdf3_catalogue(location)
    else:
        with hdf5_file(location) as root:
            if root.attrs.get("encoding-type") == "anndata" or {"X", "obs", "var"} <= set(root):
                from bigpca.readers.anndata.files import open_anndata

                return open_anndata(location, selection)
            catalogue = hdf5_catalogue(location, root)
    return [lay_out(along_scalar(catalogue, selection), selection).source(location)]


def _labelled(location: Location, array: zarr.Array) -> Labelled:
    attrs: dict[str, Any] = dict(array.attrs)
    fill = attrs.get("_FillValue")
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs:
        attrs.setdefault("_FillValue", array.fill_value)  # where xarray keeps it in this format
    if isinstance(fill, str) and array.dtype.kind == "f":
        # xarray writes a float's bytes in base64; other writers spell out NaN.
        packed = len(fill) == 12 and fill.endswith("=")
        attrs["_FillValue"] = (
            struct.unpack("<d", base64.b64decode(fill))[0] if packed else float(fill)
        )
    return Labelled(ZarrGrid(location, array), dimension_names(array) if array.ndim else (), attrs)


def _related(
    location: Location, group: zarr.Group, paths: Sequence[str], helpers: Sequence[str]
) -> dict[str, Labelled]:
    """Some arrays and those that they name, found without listing: a web server cannot."""
    arrays: dict[str, Labelled] = {}
    wanted = list(paths)
    for path in wanted:  # grows as names are found
        if not isinstance(node := group.get(path), zarr.Array):
            continue
        arrays[path] = array = _labelled(location, node)
        if path in paths:
            for name in (*array.sizes, *array.text("coordinates").split(), *helpers):
                wanted += [
                    p for p in search_paths(name, posixpath.dirname(path)) if p not in wanted
                ]
    return arrays


def _group_catalogue(location: Location, group: zarr.Group, selection: Selection) -> Catalogue:
    declared = str(group.attrs.get("coordinates", "")).split()
    if location.can_list or group.metadata.consolidated_metadata:
        members = sorted(group.members(max_depth=None))
        arrays = {p: _labelled(location, n) for p, n in members if isinstance(n, zarr.Array)}
    else:
        helpers = (selection.sample_weights, selection.feature_weights, selection.index)
        arrays = _related(location, group, selection.variable, [*filter(None, helpers), *declared])
    return Catalogue(location, arrays, declared)


def _parent_group(location: Location) -> zarr.Group | None:
    parent = location.parent
    if is_zip(location) or not any((parent / key).stat() for key in ("zarr.json", ".zgroup")):
        return None
    node = open_node(parent, parent.zarr_store())
    return node if isinstance(node, zarr.Group) else None


def open_labelled_zarr(
    location: Location, node: zarr.Array | zarr.Group, selection: Selection
) -> Sequence[Source]:
    if isinstance(node, zarr.Group):
        catalogue = _group_catalogue(location, node, selection)
    elif selection.variable:
        name = selection.variable[0]
        raise InputError(f"{location} is one array, not a group that could hold {name!r}.")
    elif (parent := _parent_group(location)) is not None:
        selection = replace(selection, variable=(location.name,))
        catalogue = _group_catalogue(location.parent, parent, selection)
    else:
        selection = replace(selection, variable=("",))
        catalogue = Catalogue(location, {"": _labelled(location, node)})
    return [lay_out(along_scalar(catalogue, selection), selection).source(location)]
