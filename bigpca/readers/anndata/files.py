"""AnnData as h5ad and zarr.

anndata tells each element's kind and reads the small ones. The matrix and the cells' columns are
read as grids, by ranges, since anndata's own readers do not pickle or keep to a budget.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.anndata.annotated import AnnotatedSource, Annotations, Column
from bigpca.readers.arrays.csc import CscSource
from bigpca.readers.arrays.csr import CsrSource
from bigpca.readers.arrays.grids import Grid, SlicedGrid, unlabelled_source
from bigpca.readers.cf.coordinates import as_str
from bigpca.readers.damage import damaged, reading
from bigpca.readers.hdf5.grid import Hdf5Grid, hdf5_file
from bigpca.readers.schema import Schema, check_numeric
from bigpca.readers.source import Selection, Source
from bigpca.readers.zarr.grid import ZarrGrid, zarr_store
from bigpca.readers.zarr.store import open_node

HDF5_SUFFIXES = (".h5ad", ".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4")


def choose(name: str, held: Sequence[str], option: str, where: object) -> str:
    if name not in held:
        choice = f"Give {option} one of: {', '.join(held)}" if held else "It has none"
        what = "matrix" if option == "--variable" else "obs column"
        raise InputError(f"{where} has no {what} {name!r}. {choice}.")
    return name


def chosen_matrix(selection: Selection, held: Sequence[str], where: object) -> str:
    if len(selection.variable) > 1:
        raise InputError(
            f"{where} is AnnData, of which one matrix is analysed. Give one --variable."
        )
    if tuple(map(str, selection.sample_dims)) not in ((), ("0",), ("obs",), ("sample",)):
        raise InputError(f"{where} is AnnData, whose rows are its cells. Leave out --sample-dims.")
    return choose(next(iter(selection.variable), "X").strip("/"), held, "--variable", where)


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


def annotate(
    matrices: Sequence[Source],
    var: Any,
    obs: Callable[[str | None, str], Grid],
    selection: Selection,
    where: object,
    is_logged: bool,
) -> Annotations:
    """`obs` gives a column by its name and the option that named it; for None, the cell names."""
    schema, n_rows = matrices[0].schema, sum(matrix.n_rows or 0 for matrix in matrices)
    labels, weights = obs(selection.index, "--index"), None
    if labels.shape != (n_rows,):
        raise damaged(where, f"it has {n_rows} rows and {labels.shape[0]} cell names")
    if name := selection.sample_weights:
        weights = obs(name, "--sample-weights")
        check_numeric(weights.dtype, f"obs column {name!r} of {where}")
    schema = replace(
        schema,
        label_dtype=labels.dtype,
        label_name=selection.index or "sample",
        is_logged=is_logged,
    )
    return Annotations(schema if var is None else _with_genes(schema, var, where), labels, weights)


def _grid(location: Location | None, node: Any) -> Grid:
    if location is None:
        return SlicedGrid(node, node.chunks)
    return ZarrGrid(location, node) if isinstance(node, zarr.Array) else Hdf5Grid(location, node)


def stored_matrix(location: Location | None, node: Any, name: str) -> Source:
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
    name = choose(name or held[0], held, option, location)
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
        name = chosen_matrix(selection, held, location)
        group, _, key = name.partition("/")
        if group == "obsm" and hasattr(root[group], "dtype"):
            matrix: Source = unlabelled_source(Hdf5Grid(location, root[group], key), (), location)
        else:
            matrix = stored_matrix(location, root[paths.get(name, name)], f"{name} in {location}")
        var = (
            None if group == "obsm" else _stored_var(root[f"{raw}var" if group == "raw" else "var"])
        )
        obs = partial(_stored_column, location, root)
        is_logged = name == "X" and "uns/log1p" in root
        return [
            AnnotatedSource(matrix, annotate([matrix], var, obs, selection, location, is_logged))
        ]
