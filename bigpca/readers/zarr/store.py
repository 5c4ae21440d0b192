"""Finding the array in a zarr store, and the reader that suits it."""

import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import zarr
from zarr.errors import NodeNotFoundError

from bigpca.errors import BigpcaError, InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.anndata.annotated import AnnotatedSource, Annotations, Column
from bigpca.readers.arrays.grids import (
    ArraySource,
    SlicedGrid,
    Variable,
    unlabelled_layout,
    unlabelled_source,
)
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.grid import ZarrGrid, is_zip, zarr_store

CF_ENCODING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}


def dimension_names(array: zarr.Array) -> tuple[str, ...] | None:
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get(
        "_ARRAY_DIMENSIONS"
    )
    return tuple(names) if names and all(names) else None


def _root_path(location: Location) -> str:
    """Zipping a store's folder puts the store one level down."""
    if not is_zip(location):
        return ""
    with zipfile.ZipFile(str(location)) as archive:
        tops = {name.partition("/")[0] for name in archive.namelist()} - {"__MACOSX"}
    return tops.pop() if len(tops) == 1 and not tops & {"zarr.json", ".zarray", ".zgroup"} else ""


def open_node(location: Location, store: Any) -> zarr.Array | zarr.Group:
    """The root of a store. Consolidated metadata goes stale, so it is used only unlistable."""
    path = _root_path(location)
    try:
        return zarr.open_array(store, path=path, mode="r")
    except (NodeNotFoundError, zarr.errors.NodeTypeValidationError, FileNotFoundError):
        consolidated = False if location.can_list else None
        return zarr.open_group(store, path=path, mode="r", use_consolidated=consolidated)


def _arrays(group: zarr.Group) -> dict[str, zarr.Array]:
    members = group.members(max_depth=None)
    return {name: node for name, node in sorted(members) if isinstance(node, zarr.Array)}


def _member(group: zarr.Group, name: str, location: Location) -> zarr.Array:
    node = group.get(name)
    if not isinstance(node, zarr.Array):
        raise InputError(f"{location} has no array {name!r}. It has: {', '.join(_arrays(group))}.")
    return node


def _only_array(group: zarr.Group, location: Location) -> zarr.Array:
    arrays = _arrays(group)
    if len(arrays) != 1:
        choice = f": {', '.join(arrays)}.\nChoose one with --variable" if arrays else ""
        raise InputError(f"{location} is a group with {len(arrays)} arrays{choice}.")
    return next(iter(arrays.values()))


def _is_labelled(node: zarr.Array | zarr.Group, selection: Selection) -> bool:
    if isinstance(node, zarr.Array):
        return dimension_names(node) is not None or bool(CF_ENCODING & set(node.attrs))
    wanted = [node.get(name) for name in selection.variable] or node.array_values()
    return any(isinstance(a, zarr.Array) and _is_labelled(a, selection) for a in wanted)


def _unlabelled(node: zarr.Array | zarr.Group, location: Location, wanted: Selection) -> Source:
    weights = None
    if isinstance(node, zarr.Array):
        if wanted.variable or wanted.sample_weights:
            name = wanted.variable[0] if wanted.variable else wanted.sample_weights
            raise InputError(f"{location} is one array, not a group that could hold {name!r}.")
        array = node
    elif len(wanted.variable) > 1:
        raise InputError(f"the arrays of {location} need dimension names to be analysed together.")
    else:
        names = wanted.variable
        array = _member(node, names[0], location) if names else _only_array(node, location)
    name = str(location / array.path)
    schema, axes = unlabelled_layout(array.shape, array.dtype, wanted.sample_dims, name)
    if isinstance(node, zarr.Group) and wanted.sample_weights:
        grid = ZarrGrid(location, _member(node, wanted.sample_weights, location))
        if grid.shape != tuple(array.shape[axis] for axis in axes):
            raise InputError(f"{wanted.sample_weights!r} does not hold one weight for each row.")
        weights = Variable(grid, tuple(range(len(axes))))
    variables = [Variable(ZarrGrid(location, array), axes)]
    if isinstance(node, zarr.Array) or not wanted.index:
        return ArraySource(variables, schema, location, weights)
    matrix = ArraySource(variables, schema, location)
    labels = Column(ZarrGrid(location, _member(node, wanted.index, location)))
    if labels.shape != (matrix.n_rows,) or len(axes) > 1:
        raise InputError(f"{wanted.index!r} does not hold one label for each row.")
    schema = replace(schema, label_dtype=labels.dtype, label_name=wanted.index)
    return AnnotatedSource(matrix, Annotations(schema, labels, weights.grid if weights else None))


def open_zarr(location: Location, selection: Selection) -> Sequence[Source]:
    if is_zip(location) and not location.is_remote and not zipfile.is_zipfile(str(location)):
        raise InputError(f"{location} is not a zip file, or is truncated. Copy it again.")
    try:
        with zarr_store(location) as store, location.guarded(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about stray files and codecs outside the standard
            node = open_node(location, store)
            is_group = isinstance(node, zarr.Group)
            if is_group and node.attrs.get("encoding-type") == "anndata":
                from bigpca.readers.anndata.files import open_anndata

                return open_anndata(location, selection)
            listed = location.can_list or getattr(node.metadata, "consolidated_metadata", None)
            if is_group and not listed and not selection.variable:
                raise InputError(f"{location} is a group that cannot be listed. Give --variable.")
            if _is_labelled(node, selection):
                from bigpca.readers.cf.files import open_labelled_zarr

                return open_labelled_zarr(location, node, selection)
            return [_unlabelled(node, location, selection)]
    except BigpcaError:
        raise
    except (NodeNotFoundError, FileNotFoundError) as error:
        what = "is not a zarr array or group" if location.exists() else "does not exist"
        raise NotFoundError(f"{location} {what}.") from error
    except (ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read the zarr metadata of {location}: {error}") from error


def zarr_object_sources(node: zarr.Array | zarr.Group, selection: Selection) -> Sequence[Source]:
    """An open array or group. On disk it is opened anew, since a handle keeps an old shape."""
    if isinstance(node.store, zarr.storage.LocalStore):
        return open_zarr(locate(node.store.root) / node.path, selection)
    if isinstance(node, zarr.Group):
        raise InputError("give a group that is not on disk by its URL, or pass one of its arrays.")
    return [unlabelled_source(SlicedGrid(node, node.chunks), selection.sample_dims)]
