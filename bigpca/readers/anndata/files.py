"""AnnData as h5ad and zarr.

The elements are read as grids, by anndata's documented on-disk format, whose names are used here.
anndata's own readers do not pickle or keep to a budget, and take two seconds to import. So that an
h5ad file needs no zarr, and a dense matrix no scipy, those are imported on use too.

Before anndata 0.7, a table or a set of matrices was one HDF5 array of records.
"""

import warnings
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeGuard, cast

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.anndata.annotations import Genes, annotate, check_held, chosen_matrix
from bigpca.readers.arrays.annotated import AnnotatedSource, AnnotationGrid
from bigpca.readers.arrays.array_source import unlabelled_source
from bigpca.readers.arrays.base import Grid
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.limits import check_size
from bigpca.readers.schema import NUMERIC_KINDS
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import as_str

if TYPE_CHECKING:
    import h5py
    import zarr

StoredArray: TypeAlias = "h5py.Dataset | zarr.Array"
StoredGroup: TypeAlias = "h5py.Group | zarr.Group"
StoredNode: TypeAlias = "StoredArray | StoredGroup"

# The versions of each encoding that are read here. Older files state none.
KNOWN_VERSIONS = {
    "array": {"0.2.0"},
    "string-array": {"0.2.0"},
    "csr_matrix": {"0.1.0"},
    "csc_matrix": {"0.1.0"},
    "dataframe": {"0.1.0", "0.2.0"},
    "categorical": {"0.2.0"},
    "nullable-boolean": {"0.1.0"},
    "nullable-integer": {"0.1.0"},
    "nullable-string-array": {"0.1.0"},
}


def anndata_source(location: Location, root: StoredGroup, selection: Selection) -> Source:
    """The selected matrix of the file or store at `location`, whose `root` is open."""
    with warnings.catch_warnings(action="ignore"):  # about old layouts and stray files
        if "obs" not in root or "var" not in root:
            raise InputError(f"{location} is not AnnData: it has no obs and var.")
        name = chosen_matrix(selection, _matrix_names(location, root, selection), location)
        matrix = _matrix(location, root, name)
        annotations = annotate(
            [matrix],
            selection,
            read_obs=partial(_obs_column, location, root),
            genes=_genes_of(location, root, name),
            is_logged=name == "X" and "uns/log1p" in root,
            where=location,
        )
        return AnnotatedSource(matrix, annotations)


def _is_array(node: "StoredNode | None") -> TypeGuard[StoredArray]:
    return hasattr(node, "dtype")


def _is_zarr(node: StoredNode) -> bool:
    return type(node).__module__.startswith("zarr")


def _encoding(node: StoredNode) -> str:
    """An element's kind, or "" in older files. A version that is not known is refused."""
    kind, version = (as_str(node.attrs.get(f"encoding-{key}", "")) for key in ("type", "version"))
    if version and kind in KNOWN_VERSIONS and version not in KNOWN_VERSIONS[kind]:
        raise InputError(
            f"{node.name} is an AnnData {kind} of version {version}, which bigpca does not know.\n"
            "Upgrade bigpca, or open the file with anndata and pass that object."
        )
    return kind


def _path(root: StoredGroup, name: str) -> str:
    """Where an element is. Old files have "raw.X" for "raw/X"."""
    if name.startswith("raw/") and "raw.X" in root:
        return name.replace("/", ".")
    return name


def _member_names(node: "StoredNode | None") -> list[str]:
    """Those of a group, or the fields of an array of records."""
    if node is None:
        return []
    if _is_array(node):
        return list(node.dtype.names or ())
    return sorted(cast(StoredGroup, node).keys())


def _matrix_names(location: Location, root: StoredGroup, selection: Selection) -> list[str]:
    """What --variable may name."""
    names = []
    for name in ("X", "raw/X"):
        node = root.get(_path(root, name))
        if node is not None and node.attrs.get("encoding-type") != "null":
            names.append(name)
    if _is_zarr(root) and not location.can_list:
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
    # Before anndata 0.7, the attributes of a sparse matrix were those of the h5sparse package.
    kind = _encoding(node) or f"{as_str(node.attrs.get('h5sparse_format'))}_matrix"
    if _is_array(node):
        return unlabelled_source(_grid(location, node), location=location)
    if kind not in ("csr_matrix", "csc_matrix"):
        what = "a table" if "_index" in node.attrs else "a group"
        raise InputError(f"{name} is {what}, not a matrix. Store it as a numpy array.")
    from bigpca.readers.arrays.csc import CscSource
    from bigpca.readers.arrays.csr import CompressedArrays, CsrSource

    group = cast(StoredGroup, node)
    arrays = CompressedArrays(
        data=_grid(location, group["data"]),
        indices=_grid(location, group["indices"]),
        indptr=_grid(location, group["indptr"]),
    )
    shape = group.attrs["shape" if "shape" in group.attrs else "h5sparse_shape"]
    n_rows, n_features = map(int, np.asarray(shape))
    check_size(n_rows, n_features, name)
    if kind == "csr_matrix":
        return CsrSource(arrays, (n_rows, n_features), name, location)
    return CscSource(transpose=CsrSource(arrays, (n_features, n_rows), name, location))


def _grid(location: Location | None, array: StoredNode) -> Grid:
    if not _is_array(array):
        raise ValueError(f"its {array.name} is not an array")
    if not _is_zarr(array):
        return Hdf5Grid(location, array)
    from bigpca.readers.zarr.grid import ZarrGrid
    from bigpca.readers.zarr.open_stores import location_of

    return ZarrGrid(location or location_of(array), array)


def _column_names(table: StoredNode) -> list[str]:
    """Those of obs or var, with the index first."""
    if _is_array(table):
        return _member_names(table)
    _encoding(table)
    others = np.asarray(table.attrs["column-order"], object).ravel().tolist()
    return [as_str(name) for name in (table.attrs["_index"], *others)]


def _column(location: Location, root: StoredGroup, table: str, name: str) -> AnnotationGrid:
    """A column of obs or var, in any of the ways in which one has been stored."""

    def small(path: str) -> np.ndarray | None:
        return _grid(location, root[path]).read_all() if path in root else None

    # Before anndata 0.8, a column held codes, and its categories were kept elsewhere.
    if _is_array(root[table]):
        values = Hdf5Grid(location, root[table], field=name)
        return AnnotationGrid(values, categories=small(f"uns/{name}_categories"))
    path = f"{table}/{name}"
    column = root[path]
    kind = _encoding(column)
    if _is_array(column):
        categories = None
        if "categories" in column.attrs:
            categories = small(f"{table}/__categories/{name}")
        return AnnotationGrid(_grid(location, column), categories=categories)
    if kind == "categorical":
        categories = _column(location, root, path, "categories").read_all()
        return AnnotationGrid(_grid(location, root[f"{path}/codes"]), categories=categories)
    mask = _grid(location, root[f"{path}/mask"])
    return AnnotationGrid(_grid(location, root[f"{path}/values"]), mask=mask)


def _obs_column(location: Location, root: StoredGroup, name: str | None, option: str) -> Grid:
    """As `ObsReader`."""
    names = _column_names(root["obs"])
    check_held(name or names[0], names, option, location)
    return _column(location, root, "obs", name or names[0])


def _genes_of(location: Location, root: StoredGroup, matrix_name: str) -> Genes | None:
    """What describes a matrix's columns. Those in obsm are not genes."""
    if matrix_name.startswith("obsm/"):
        return None
    table = _path(root, "raw/var") if matrix_name == "raw/X" else "var"
    index, *others = _column_names(root[table])
    columns = {}
    for name in others:
        if not _may_hold_numbers(root[table], name):
            continue
        column = _column(location, root, table, name)
        if column.categories is not None or column.dtype.kind not in NUMERIC_KINDS:
            continue
        values = column.read_all()
        is_flag = column.values.dtype == bool
        columns[name] = values == 1 if is_flag else values.astype(np.float64)
    return Genes(_column(location, root, table, index).read_all(), columns)


def _may_hold_numbers(table: StoredNode, name: str) -> bool:
    """Other columns of var are of no use, so they are passed over whatever their encoding."""
    if _is_array(table):
        return True
    column = cast(StoredGroup, table)[name]
    return _is_array(column) or "mask" in cast(StoredGroup, column)
