"""AnnData as h5ad and zarr.

anndata tells each element's kind and reads the small ones. The matrix and the cells' columns are
read as grids, by ranges, since anndata's own readers do not pickle or keep to a budget. The names
of elements and attributes here are those of its on-disk format.

Before anndata 0.7, a table or a set of matrices was one HDF5 array of records.
"""

import warnings
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
import zarr

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.anndata.annotations import annotate, check_held, chosen_matrix
from bigpca.readers.arrays.annotated import AnnotatedSource, AnnotationGrid
from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.csc import CscSource
from bigpca.readers.arrays.csr import CompressedArrays, CsrSource
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.limits import check_size
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.grid import ZarrGrid
from bigpca.readers.zarr.open_stores import location_of

if TYPE_CHECKING:
    import h5py
    import pandas

StoredArray: TypeAlias = "h5py.Dataset | zarr.Array"
StoredGroup: TypeAlias = "h5py.Group | zarr.Group"
StoredNode: TypeAlias = "StoredArray | StoredGroup"


def anndata_source(location: Location, root: StoredGroup, selection: Selection) -> Source:
    """The selected matrix of the file or store at `location`, whose `root` is open."""
    require("anndata", "sparse")
    with warnings.catch_warnings(action="ignore"):  # about old layouts and stray files
        if "obs" not in root or "var" not in root:
            raise InputError(f"{location} is not AnnData: it has no obs and var.")
        name = chosen_matrix(selection, _matrix_names(location, root, selection), location)
        matrix = _matrix(location, root, name)
        annotations = annotate(
            [matrix],
            selection,
            read_obs=partial(_obs_column, location, root),
            var=_var_of(root, name),
            is_logged=name == "X" and "uns/log1p" in root,
            where=location,
        )
        return AnnotatedSource(matrix, annotations)


def _is_array(node: "StoredNode | None") -> TypeGuard[StoredArray]:
    return hasattr(node, "dtype")


def _group(parent: StoredGroup, path: str) -> StoredGroup:
    """A member that the format says is a group."""
    node = parent[path]
    if isinstance(node, zarr.Array):
        raise ValueError(f"its {path} is not a group")
    return node


def _path(root: StoredGroup, name: str) -> str:
    """Where an element is. Old files have "raw.X" for "raw/X"."""
    if name.startswith("raw/") and "raw.X" in root:
        return name.replace("/", ".")
    return name


def _member_names(node: "StoredNode | None") -> list[str]:
    """Those of a group, or the fields of an array of records."""
    if node is None:
        return []
    if isinstance(node, zarr.Array) or hasattr(node, "dtype"):
        return list(node.dtype.names or ())
    return sorted(node.keys())


def _matrix_names(location: Location, root: StoredGroup, selection: Selection) -> list[str]:
    """What --variable may name."""
    names = []
    for name in ("X", "raw/X"):
        node = root.get(_path(root, name))
        if node is not None and node.attrs.get("encoding-type") != "null":
            names.append(name)
    if isinstance(root, zarr.Group) and not location.can_list:
        return names + [name for name in selection.variable if name in root]
    for group in ("layers", "obsm"):
        names += [f"{group}/{key}" for key in _member_names(root.get(group))]
    return names


def _matrix(location: Location, root: StoredGroup, name: str) -> Source:
    group, _, key = name.partition("/")
    if group == "obsm" and _is_array(root[group]):
        return unlabelled_source(Hdf5Grid(location, root[group], field=key), location=location)
    return stored_matrix(location, root[_path(root, name)], f"{name} in {location}")


def stored_matrix(location: Location | None, node: StoredNode, name: str) -> Source:
    """A dense array, or the group of a sparse one. Without a location it is read through `node`."""
    if isinstance(node, zarr.Array) or hasattr(node, "dtype"):
        return unlabelled_source(_grid(location, node), location=location)
    if "indptr" not in node:
        raise InputError(f"{name} is a table, not a matrix. Store it as a numpy array.")
    matrix = require("anndata", "sparse").io.sparse_dataset(node)
    arrays = CompressedArrays(
        data=_grid(location, node["data"]),
        indices=_grid(location, node["indices"]),
        indptr=_grid(location, node["indptr"]),
    )
    n_rows, n_features = map(int, matrix.shape)
    check_size(n_rows, n_features, name)
    if matrix.format == "csr":
        return CsrSource(arrays, (n_rows, n_features), name, location)
    return CscSource(transpose=CsrSource(arrays, (n_features, n_rows), name, location))


def _grid(location: Location | None, array: StoredNode) -> Grid:
    if not _is_array(array):
        raise ValueError(f"its {array.name} is not an array")
    if isinstance(array, zarr.Array):
        return ZarrGrid(location or location_of(array), array)
    return Hdf5Grid(location, array)


def _obs_column(location: Location, root: StoredGroup, name: str | None, option: str) -> Grid:
    """As `ObsReader`."""
    if _is_array(root["obs"]):
        return _field_of_obs_records(location, root, name, option)
    obs = _group(root, "obs")
    index_name = str(obs.attrs["_index"])
    name = name or index_name
    column_names = np.asarray(obs.attrs["column-order"], object).tolist()
    check_held(name, [index_name, *column_names], option, location)
    if _is_array(obs[name]):
        categories = _old_categories(root, f"obs/__categories/{name}")
        return AnnotationGrid(_grid(location, obs[name]), categories=categories)
    column = _group(obs, name)
    if "codes" in column:
        categories = np.asarray(require("anndata", "sparse").io.read_elem(column["categories"]))
        return AnnotationGrid(_grid(location, column["codes"]), categories=categories)
    return AnnotationGrid(_grid(location, column["values"]), mask=_grid(location, column["mask"]))


def _field_of_obs_records(
    location: Location, root: StoredGroup, name: str | None, option: str
) -> Grid:
    fields = _member_names(root["obs"])
    name = name or fields[0]
    check_held(name, fields, option, location)
    values = Hdf5Grid(location, root["obs"], field=name)
    return AnnotationGrid(values, categories=_old_categories(root, f"uns/{name}_categories"))


def _old_categories(root: StoredGroup, path: str) -> np.ndarray | None:
    """Before anndata 0.8, a column held codes, and its categories were kept elsewhere."""
    categories = root.get(path)
    return np.asarray(categories[:]) if _is_array(categories) else None


def _var_of(root: StoredGroup, matrix_name: str) -> "pandas.DataFrame | None":
    """The table that describes a matrix's columns. Those in obsm are not genes, and have none."""
    if matrix_name.startswith("obsm/"):
        return None
    var = root[_path(root, "raw/var") if matrix_name == "raw/X" else "var"]
    if _is_array(var):
        return require("pandas", "sparse").DataFrame(var[()]).set_index(_member_names(var)[0])
    return require("anndata", "sparse").io.read_elem(var)
