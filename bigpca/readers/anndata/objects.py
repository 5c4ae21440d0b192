"""AnnData objects: in memory, backed by a file, or holding dask arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import anndata
import dask.array
import h5py
import numpy as np
import pandas
import zarr
from zarr.storage import LocalStore

from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
from bigpca.readers.anndata.annotations import Genes, annotate, check_held, chosen_matrix
from bigpca.readers.anndata.files import StoredGroup, StoredNode, stored_matrix
from bigpca.readers.arrays.annotated import AnnotatedSource, AnnotationGrid, Annotations
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.arrays.cursor import read_range
from bigpca.readers.arrays.deferred import DeferredSource, dask_sources
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.schema import NUMERIC_KINDS
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import as_text
from bigpca.types import Matrix


def anndata_sources(adata: object, selection: Selection) -> Sequence[Source]:
    if not isinstance(adata, anndata.AnnData):
        raise InputError(f"the input is a {type(adata).__name__}. Pass the AnnData that holds it.")
    name = chosen_matrix(selection, _matrix_names(adata), "the input")
    group, _, key = name.partition("/")
    owner = adata.raw if group == "raw" and adata.raw is not None else adata
    matrix = owner.X if group in ("X", "raw") else getattr(adata, group)[key]

    def annotations_of(parts: Sequence[Source]) -> Annotations:
        return annotate(
            parts,
            selection,
            read_obs=partial(_obs_column, adata),
            genes=None if group == "obsm" else _genes(_loaded(owner.var)),  # obsm has no genes
            is_logged=name == "X" and "log1p" in adata.uns,
            where="the input",
        )

    if isinstance(matrix, dask.array.Array):
        blocks = dask_sources(matrix, Selection())
        return _annotated_blocks(blocks, annotations_of(blocks))
    source = _matrix_source(matrix, name)
    return [AnnotatedSource(source, annotations_of([source]))]


def _matrix_names(adata: anndata.AnnData) -> list[str]:
    """What --variable may name."""
    names = []
    if _has_x(adata):
        names.append("X")
    if adata.raw is not None:
        names.append("raw/X")
    for group in ("layers", "obsm"):
        names += [f"{group}/{key}" for key in getattr(adata, group) if key]
    return names


def _has_x(adata: anndata.AnnData) -> bool:
    if adata.isbacked:
        # `file` is not documented. But `X` fails if the file has none, and loads it for a view.
        file = cast(h5py.File, adata.file)
        return "X" in file and file["X"].attrs.get("encoding-type") != "null"
    return adata.X is not None


def backing_group(matrix: anndata.abc.CSRDataset | anndata.abc.CSCDataset) -> StoredGroup:
    """The group in which a backed sparse matrix is stored."""
    # `group` is not documented. What is can only slice the matrix, through an open file that does
    # not pickle, and reads all of a CSC matrix for any slice of rows.
    return matrix.group


def _matrix_source(matrix: object, name: str) -> Source:
    if isinstance(matrix, anndata.abc.CSRDataset | anndata.abc.CSCDataset):
        matrix = backing_group(matrix)
    if isinstance(matrix, h5py.Dataset | h5py.Group | zarr.Array | zarr.Group):
        return stored_matrix(_location_of(matrix), matrix, name)
    return matrix_source(matrix)


def _location_of(node: StoredNode) -> Location | None:
    """The file or store behind a node, if it is on disk."""
    if not isinstance(node, zarr.Array | zarr.Group):
        return locate(node.file.filename)
    return locate(node.store.root) if isinstance(node.store, LocalStore) else None


def _loaded(table: "pandas.DataFrame | anndata.experimental.backed.Dataset2D") -> pandas.DataFrame:
    return table if isinstance(table, pandas.DataFrame) else table.to_memory()


def _genes(var: pandas.DataFrame) -> Genes:
    columns = {}
    for name, column in var.items():
        if column.dtype.kind == "b":
            columns[str(name)] = column.fillna(False).to_numpy(bool)
        elif column.dtype.kind in "iuf":
            columns[str(name)] = column.to_numpy(np.float64, na_value=np.nan)
    return Genes(var.index.to_numpy(object), columns)


def _obs_column(adata: anndata.AnnData, name: str | None, option: str) -> Grid:
    """As `ObsReader`. A missing value becomes NaN, or "" in text."""
    if name is None:
        return SlicedGrid(as_text(np.asarray(adata.obs_names)))
    check_held(name, list(adata.obs.columns), option, "the input")
    column = _loaded(adata.obs[[name]])[name]
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS:
        return SlicedGrid(column.to_numpy())
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = SlicedGrid(column.cat.codes.to_numpy())
        return AnnotationGrid(codes, categories=dtype.categories.to_numpy())
    if dtype.kind in NUMERIC_KINDS:
        return SlicedGrid(column.astype("Float64").to_numpy(np.float64, na_value=np.nan))
    return SlicedGrid(np.where(column.isna(), "", as_text(column.to_numpy(object))))


def _annotated_blocks(blocks: Sequence[DeferredSource], whole: Annotations) -> list[Source]:
    """Each block of a dask matrix takes its own rows' annotations along."""
    sources: list[Source] = []
    start = 0
    for block in blocks:
        assert block.n_rows is not None  # AnnData needs a matrix whose shape is known
        stop = start + block.n_rows
        labels = SlicedGrid(read_range(whole.labels, start, stop))
        weights = SlicedGrid(read_range(whole.weights, start, stop)) if whole.weights else None
        reader = partial(_computed_source, block.reader, Annotations(whole.schema, labels, weights))
        block.reader, block.schema = reader, whole.schema
        sources.append(block)
        start = stop
    return sources


def _computed_source(
    reader: Callable[[Matrix], Source], annotations: Annotations, block: Matrix
) -> Source:
    return AnnotatedSource(reader(block), annotations)
