"""The variables of a zarr store that has dimension names or CF attributes, as xarray writes."""

import base64
import posixpath
import struct
from collections.abc import Sequence
from dataclasses import replace

import zarr

from bigpca.filesystem import Location
from bigpca.readers.cf.catalogue import Catalogue, search_paths
from bigpca.readers.cf.layout import labelled_source
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.decisions.values import ENCODING_ATTRIBUTES
from bigpca.readers.decisions.which_rows import refuse_member_names
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.rectilinear import grid_of
from bigpca.readers.zarr.store import (
    arrays_in,
    can_list_members,
    dimension_names,
    is_zip,
    open_node,
)

BASE64_FLOAT_LENGTH = 12  # of eight bytes


def has_cf_metadata(node: zarr.Array | zarr.Group, selection: Selection) -> bool:
    """Whether the array, or any that may be wanted from the group, needs this module."""
    if isinstance(node, zarr.Array):
        return dimension_names(node) is not None or not ENCODING_ATTRIBUTES.isdisjoint(node.attrs)
    members = map(node.get, selection.variable) if selection.variable else node.array_values()
    arrays = (member for member in members if isinstance(member, zarr.Array))
    return any(has_cf_metadata(array, selection) for array in arrays)


def labelled_zarr_source(
    location: Location, node: zarr.Array | zarr.Group, selection: Selection
) -> Source:
    if isinstance(node, zarr.Group):
        return labelled_source(_group_catalogue(location, node, selection), selection, location)
    refuse_member_names(location, *selection.variable)
    parent = _parent_group(location)
    if parent is None:
        selection = replace(selection, variable=("",))
        catalogue = Catalogue(location, {"": _variable(location, node)})
    else:  # which holds the array's coordinates
        selection = replace(selection, variable=(location.name,))
        catalogue = _group_catalogue(location.parent, parent, selection)
    return labelled_source(catalogue, selection, location)


def _parent_group(location: Location) -> zarr.Group | None:
    parent = location.parent
    is_root = str(parent) == str(location)
    if is_root or is_zip(location):
        return None
    if not any((parent / key).stat() for key in ("zarr.json", ".zgroup")):
        return None
    node = open_node(parent, parent.zarr_store())
    return node if isinstance(node, zarr.Group) else None


def _group_catalogue(location: Location, group: zarr.Group, selection: Selection) -> Catalogue:
    declared = str(group.attrs.get("coordinates", "")).split()
    if can_list_members(location, group):
        variables = {path: _variable(location, array) for path, array in arrays_in(group).items()}
    else:
        named = (selection.sample_weights, selection.feature_weights, selection.index, *declared)
        other_names = [name for name in named if name]
        variables = _find_without_listing(location, group, selection.variable, other_names)
    return Catalogue(location, variables, declared)


def _find_without_listing(
    location: Location, group: zarr.Group, data_paths: Sequence[str], other_names: Sequence[str]
) -> dict[str, CfVariable]:
    """The data variables, the coordinates that they name, and the other names near them."""

    def found_among(paths: Sequence[str]) -> dict[str, CfVariable]:
        nodes = {path: group.get(path) for path in dict.fromkeys(paths)}
        arrays = {path: node for path, node in nodes.items() if isinstance(node, zarr.Array)}
        return {path: _variable(location, array) for path, array in arrays.items()}

    data = found_among(data_paths)
    related: list[str] = []
    for path, variable in data.items():
        for name in (*variable.sizes, *variable.text("coordinates").split(), *other_names):
            related += search_paths(name, posixpath.dirname(path))
    return data | found_among([path for path in related if path not in data_paths])


def _variable(location: Location, array: zarr.Array) -> CfVariable:
    attrs: dict[str, object] = dict(array.attrs)
    fill = attrs.get("_FillValue")
    if isinstance(fill, str) and array.dtype.kind == "f":
        attrs["_FillValue"] = _float_from_text(fill)
    if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs:
        attrs.setdefault("_FillValue", array.fill_value)  # where xarray keeps it in this format
    dims = dimension_names(array) if array.ndim else ()
    return CfVariable(grid_of(location, array), dims, attrs, "labelled" if dims else "plain")


def _float_from_text(text: str) -> float:
    """JSON has no NaN. xarray writes any float's bytes in base64; other writers spell NaN out."""
    if len(text) == BASE64_FLOAT_LENGTH and text.endswith("="):
        return struct.unpack("<d", base64.b64decode(text))[0]
    return float(text)
