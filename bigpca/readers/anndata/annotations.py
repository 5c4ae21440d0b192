"""What AnnData files and objects share: choosing a matrix, and naming its cells and genes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple, cast

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.arrays.annotated import AnnotationGrid, Annotations
from bigpca.readers.arrays.base import Grid
from bigpca.readers.damage import damaged
from bigpca.readers.decisions.axes import check_rows_are_cells
from bigpca.readers.row_variables import PATHS
from bigpca.readers.schema import check_numeric
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import as_str
from bigpca.types import Json

ObsReader = Callable[[str | None, str], Grid]
"""Gives a column of obs by its name and the option that named it; for None, the cells' names."""


class Genes(NamedTuple):
    """Their names (d,), and the columns (d,) of var that can select or weigh them."""

    names: np.ndarray
    columns: dict[str, np.ndarray]  # bool, with False for a missing flag, or float64


def check_held(name: str, held: Sequence[str], option: str, where: object) -> None:
    """Refuse an option that names a matrix or obs column which the input lacks."""
    if name not in held:
        choice = f"Give {option} one of: {', '.join(held)}" if held else "It has none"
        what = "matrix" if option == "--variable" else "obs column"
        raise InputError(f"{where} has no {what} {name!r}. {choice}.")


def file_names(attrs: Mapping[str, Json]) -> list[str]:
    """The paths that a coordinate of files lists, from the folder that holds them all."""
    paths = [PurePath(path).parts for path in cast(list[str], attrs.get(PATHS, []))]
    while all(len(parts) > 1 for parts in paths) and len({parts[0] for parts in paths}) == 1:
        paths = [parts[1:] for parts in paths]
    return [PurePath(*parts).as_posix() for parts in paths]


def chosen_matrix(selection: Selection, held: Sequence[str], where: object) -> str:
    """One of "X", "raw/X", "layers/NAME" and "obsm/NAME"."""
    if len(selection.variable) > 1:
        raise InputError(
            f"{where} is AnnData, of which one matrix is analysed. Give one --variable."
        )
    check_rows_are_cells(selection.sample_dims, where)
    name = selection.variable[0].strip("/") if selection.variable else "X"
    check_held(name, held, "--variable", where)
    return name


def annotate(
    parts: Sequence[Source],
    selection: Selection,
    *,
    read_obs: ObsReader,
    genes: Genes | None,
    is_logged: bool,
    where: object,
) -> Annotations:
    """The annotations of a matrix that is `parts` end to end, and has `genes` as columns."""
    n_rows = sum(part.n_rows or 0 for part in parts)
    labels = read_obs(selection.index, "--index")
    if selection.categories_as_text and isinstance(labels, AnnotationGrid):
        labels = labels.with_categories_as_text()
    if labels.shape != (n_rows,):
        raise damaged(where, f"it has {n_rows} rows and {labels.shape[0]} cell names")
    weights = None
    if selection.sample_weights:
        weights = read_obs(selection.sample_weights, "--sample-weights")
        check_numeric(weights.dtype, f"obs column {selection.sample_weights!r} of {where}")
    schema = replace(
        parts[0].schema,
        label_dtype=labels.dtype,
        label_name=selection.index or "sample",
        is_logged=is_logged,
        has_cell_names=True,
    )
    if genes is not None:
        if len(genes.names) != schema.n_features:
            counts = f"{schema.n_features} columns and {len(genes.names)} gene names"
            raise damaged(where, f"it has {counts}")
        names = tuple(map(as_str, genes.names))
        schema = replace(schema, names=names, feature_columns=genes.columns)
    return Annotations(schema, labels, weights)
