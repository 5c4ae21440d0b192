"""AnnData: h5ad, zarr and objects.

anndata tells each element's kind and reads the small ones. The matrix and the cells' columns are
read as grids, by ranges, since anndata's own readers do not pickle or keep to a budget.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array
import numpy as np
import zarr

from bigpca.errors import InputError, require
from bigpca.sources.annotated import AnnotatedSource, Annotations, Column
from bigpca.sources.arrays import Grid, SlicedGrid, unlabelled_source
from bigpca.sources.coordinates import as_str, as_text
from bigpca.sources.csc import CscSource
from bigpca.sources.csr import CsrSource
from bigpca.sources.cursor import read_range
from bigpca.sources.damage import damaged, reading
from bigpca.sources.deferred import DeferredSource, dask_sources
from bigpca.sources.hdf5_grid import Hdf5Grid, hdf5_file
from bigpca.sources.matrices import matrix_source
from bigpca.sources.schema import Schema, check_numeric
from bigpca.sources.source import Selection, Source
from bigpca.sources.zarr_grid import ZarrGrid, zarr_store
from bigpca.sources.zarr_store import open_node
from bigpca.storage import Location, locate

HDF5_SUFFIXES = (".h5ad", ".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4")


def _choose(name: str, held: Sequence[str], option: str, where: object) -> str:
    if name not in held:
        choice = f"Give {option} one of: {', '.join(held)}" if held else "It has none"
        what = "matrix" if option == "--variable" else "obs column"
        raise InputError(f"{where} has no {what} {name!r}. {choice}.")
    return name


def _element(selection: Selection, held: Sequence[str], where: object) -> str:
    if len(selection.variable) > 1:
        raise InputError(
            f"{where} is AnnData, of which one matrix is analysed. Give one --variable."
        )
    if tuple(map(str, selection.sample_dims)) not in ((), ("0",), ("obs",), ("sample",)):
        raise InputError(f"{where} is AnnData, whose rows are its cells. Leave out --sample-dims.")
    return _choose(next(iter(selection.variable), "X").strip("/"), held, "--variable", where)


def _with_genes(schema: Schema, var: Any, where: object) -> Schema:
    if len(var) != schema.n_features:
        raise damaged(where, f"it has {schema.n_features} columns and {len(var)} gene names")
    columns = {}
    for name, column in var.items():
        if column.dtype.kind == "b":
            columns[str(name)] = column.fillna(False).to_numpy(bool)
        elif column.dtype.kind in "iuf":
            columns[str(name)] = column.to_numpy(np.float64, na_value=np.nan)
    return replace(schema, names=tuple(map(as_str, var.index)), feature_columns=columns)


def _annotations(
    matrices: Sequence[Source],
    var: Any,
    obs: Callable[[str | None, str], Grid],
    selection: Selection,
    where: object,
) -> Annotations:
    """`obs` gives a column by its name and the option that named it; for None, the cell names."""
    schema, n_rows = matrices[0].schema, sum(matrix.n_rows or 0 for matrix in matrices)
    labels, weights = obs(selection.index, "--index"), None
    if labels.shape != (n_rows,):
        raise damaged(where, f"it has {n_rows} rows and {labels.shape[0]} cell names")
    if name := selection.sample_weights:
        weights = obs(name, "--sample-weights")
        check_numeric(weights.dtype, f"obs column {name!r} of {where}")
    schema = replace(schema, label_dtype=labels.dtype, label_name=selection.index or "sample")
    return Annotations(schema if var is None else _with_genes(schema, var, where), labels, weights)


def _grid(location: Location | None, node: Any) -> Grid:
    if location is None:
        return SlicedGrid(node, node.chunks)
    return ZarrGrid(location, node) if isinstance(node, zarr.Array) else Hdf5Grid(location, node)


def _stored_matrix(location: Location | None, node: Any, name: str) -> Source:
    if hasattr(node, "dtype"):
        return unlabelled_source(_grid(location, node), (), location)
    if "indptr" not in node:
        raise InputError(f"{name} is a table, not a matrix. Store it as a numpy array.")
    matrix = require("anndata", "sparse").io.sparse_dataset(node)
    parts = [_grid(location, node[key]) for key in ("data", "indices", "indptr")]
    height, width = map(int, matrix.shape)
    if matrix.format == "csr":
        return CsrSource(parts, (height, width), name, location)
    return CscSource(CsrSource(parts, (width, height), name, location))


def _keys(node: Any) -> list[str]:
    """Before anndata 0.7, a table or a set of matrices was one array of records."""
    if hasattr(node, "dtype"):
        return list(node.dtype.names or ())
    return [] if node is None else sorted(node.keys())


def _stored_column(location: Location, root: Any, name: str | None, option: str) -> Grid:
    read = require("anndata", "sparse").io.read_elem
    obs = root["obs"]
    is_records = hasattr(obs, "dtype")
    held = _keys(obs) if is_records else [obs.attrs["_index"], *obs.attrs["column-order"]]
    name = _choose(name or held[0], held, option, location)
    node = obs if is_records else obs[name]
    if hasattr(node, "dtype"):
        values = Hdf5Grid(location, obs, name) if is_records else _grid(location, node)
        old = root.get(f"uns/{name}_categories" if is_records else f"obs/__categories/{name}")
        return Column(values, categories=None if old is None else np.asarray(old[:]))
    if "codes" in node:
        categories = np.asarray(read(node["categories"]))
        return Column(_grid(location, node["codes"]), categories=categories)
    return Column(_grid(location, node["values"]), _grid(location, node["mask"]))


def _stored_var(node: Any) -> Any:
    if not hasattr(node, "dtype"):
        return require("anndata", "sparse").io.read_elem(node)
    pandas = require("pandas", "sparse")
    return pandas.DataFrame(node[()]).set_index(node.dtype.names[0])


@contextmanager
def _root(location: Location) -> Iterator[Any]:
    if location.name.lower().endswith(HDF5_SUFFIXES):
        with hdf5_file(location) as file:
            yield file
    else:
        with reading(location), zarr_store(location) as store, location.guarded():
            yield open_node(location, store)


def open_anndata(location: Location, selection: Selection) -> Sequence[Source]:
    require("anndata", "sparse")
    with _root(location) as root, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts and stray files
        if "obs" not in root or "var" not in root:
            raise InputError(f"{location} is not AnnData: it has no obs and var.")
        raw = "raw." if "raw.X" in root else "raw/"
        paths = {"X": "X", "raw/X": f"{raw}X"}
        nodes = {name: root.get(path) for name, path in paths.items()}
        held = [
            name
            for name, node in nodes.items()
            if node is not None and node.attrs.get("encoding-type") != "null"
        ]
        if location.can_list or not isinstance(root, zarr.Group):
            held += [f"{g}/{key}" for g in ("layers", "obsm") for key in _keys(root.get(g))]
        else:
            held += [name for name in selection.variable if name in root]
        name = _element(selection, held, location)
        group, _, key = name.partition("/")
        if group == "obsm" and hasattr(root[group], "dtype"):
            matrix: Source = unlabelled_source(Hdf5Grid(location, root[group], key), (), location)
        else:
            matrix = _stored_matrix(location, root[paths.get(name, name)], f"{name} in {location}")
        var = (
            None if group == "obsm" else _stored_var(root[f"{raw}var" if group == "raw" else "var"])
        )
        obs = partial(_stored_column, location, root)
        return [AnnotatedSource(matrix, _annotations([matrix], var, obs, selection, location))]


def _location_of(node: Any) -> Location | None:
    if not isinstance(node, zarr.Array | zarr.Group):
        return locate(node.file.filename)
    return locate(node.store.root) if isinstance(node.store, zarr.storage.LocalStore) else None


def _matrices(matrix: Any, name: str) -> Sequence[Source]:
    anndata, h5py = require("anndata", "sparse"), require("h5py", "sparse")
    if isinstance(matrix, dask.array.Array):
        return dask_sources(matrix, Selection())
    if isinstance(matrix, anndata.abc.CSRDataset | anndata.abc.CSCDataset):
        matrix = matrix.group
    if isinstance(matrix, h5py.HLObject | zarr.Array | zarr.Group):
        return [_stored_matrix(_location_of(matrix), matrix, name)]
    return [matrix_source(matrix)]


def _loaded(table: Any) -> Any:
    return table.to_memory() if hasattr(table, "to_memory") else table


def _object_column(adata: Any, name: str | None, option: str) -> Grid:
    if name is None:
        return SlicedGrid(as_text(np.asarray(adata.obs_names)))
    _choose(name, list(adata.obs.columns), option, "the input")
    column = _loaded(adata.obs[[name]])[name]
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return SlicedGrid(column.to_numpy())
    if getattr(column.dtype, "categories", column).dtype.kind in "biuf":
        return SlicedGrid(column.astype("Float64").to_numpy(np.float64, na_value=np.nan))
    return SlicedGrid(np.where(column.isna(), "", as_text(column.to_numpy(object))))


def _bind(reader: Callable[[Any], Source], annotations: Annotations, block: Any) -> Source:
    return AnnotatedSource(reader(block), annotations)


def _band(column: Grid, start: int, stop: int) -> Grid:
    return SlicedGrid(read_range(column, start, stop))


def _deferred(blocks: Sequence[Any], notes: Annotations) -> Iterator[Source]:
    """Each block of a dask matrix takes its own rows' annotations along."""
    edges = itertools.pairwise(itertools.accumulate((b.n_rows for b in blocks), initial=0))
    for block, edge in zip(blocks, edges, strict=True):
        labels, weights = _band(notes.labels, *edge), notes.weights and _band(notes.weights, *edge)
        reader = partial(_bind, block.reader, Annotations(notes.schema, labels, weights))
        yield DeferredSource(block.deferred, reader, notes.schema, block.n_rows)


def anndata_sources(adata: Any, selection: Selection) -> Sequence[Source]:
    if not isinstance(adata, require("anndata", "sparse").AnnData):
        raise InputError(f"the input is a {type(adata).__name__}. Pass the AnnData that holds it.")
    has_x = "X" in adata.file if adata.isbacked else adata.X is not None
    held = ["X"] * has_x + ["raw/X"] * (adata.raw is not None)
    held += [f"{g}/{key}" for g in ("layers", "obsm") for key in getattr(adata, g) if key]
    name = _element(selection, held, "the input")
    group, _, key = name.partition("/")
    owner = adata.raw if group == "raw" else adata
    matrices = _matrices(owner.X if group in ("X", "raw") else getattr(adata, group)[key], name)
    var = None if group == "obsm" else _loaded(owner.var)
    notes = _annotations(matrices, var, partial(_object_column, adata), selection, "the input")
    if isinstance(matrices[0], DeferredSource):
        return list(_deferred(matrices, notes))
    return [AnnotatedSource(matrices[0], notes)]
