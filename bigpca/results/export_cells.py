"""A result as an .h5ad file with scanpy's slots and no X, ready for `scanpy.pp.neighbors`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bigpca.counting import cut_at_multiples
from bigpca.engine.planning.schedule import reserve
from bigpca.engine.startup import local_resources
from bigpca.errors import InputError, require
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import names_of_input
from bigpca.pca.row_labels import readable
from bigpca.readers.anndata.annotations import file_names
from bigpca.readers.decisions.labels import made_unique
from bigpca.readers.sample_coordinates import FILE_COORDINATE
from bigpca.readers.schema import NUMERIC_KINDS, Schema
from bigpca.readers.text import as_text
from bigpca.results.format import FORMAT_VERSION, MARK, ROW_OUTPUTS, stored_name
from bigpca.results.result import Result
from bigpca.results.scanpy_slots import gene_slots, has_scores, pca_slot

if TYPE_CHECKING:
    import h5py

NAMES_AT_ONCE = 1 << 15
WORKING_BYTES = 32 << 20  # for those names, and HDF5's caches
COORDINATE_BYTES = {"file": 16, "other": 160}  # for each row: a code, or a text and its sorting


def write_h5ad(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> tuple[int, Sequence[str]]:
    """Rows without scores are left out, as scanpy's filters leave them out."""
    h5py = require("h5py", "sparse")  # first, since it counts against the budget
    from bigpca.results import h5ad_elements as elements

    bare, fitted = result.samples(with_coordinates=False), result.fitted()
    if len(bare.sample_dims) > 1:
        raise InputError(
            f"the rows of {result.location} lie on several axes, and an .h5ad file has a list of "
            "cells. Export to .nc or .parquet."
        )
    reserve(local_resources(options, memory_baseline), _needed_bytes(result, bare, fitted))
    samples = result.samples()
    blocks = result.rows("scores", samples).blocks(0, None)
    kept = np.concatenate([np.empty(0, bool), *(has_scores(np.asarray(b.values)) for b in blocks)])
    dtype = np.result_type(samples.dtype, np.float32)

    # HDF5 would resolve the path, and a staged file may have no name.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs[MARK] = FORMAT_VERSION  # first, to lie near the file's beginning
        elements.declare(file, "anndata")
        _write_genes(file, fitted, dtype)
        elements.write(file, "uns", {"pca": pca_slot(fitted)})
        _write_cells(file, result, samples, kept, dtype)
    n_cells = int(kept.sum())
    if n_left_out := len(kept) - n_cells:
        return n_cells, [f"Rows without scores, which are not in the file: {n_left_out:,}."]
    return n_cells, []


def _needed_bytes(result: Result, samples: Schema, fitted: FittedModel) -> int:
    """Scores and names are streamed. The rows' coordinates, and the genes' loadings, are not."""
    names = result.samples_document["coords"]
    row_bytes = 2 + sum(COORDINATE_BYTES.get(name, COORDINATE_BYTES["other"]) for name in names)
    text_bytes = 0
    if samples.label_dtype is not None:
        text_bytes = result.text_chunk_bytes(stored_name(samples.sample_dims[0]))
    gene_bytes = 8 * fitted.features.input_width * fitted.model.n_components
    streamed = 2 * result.rows("scores", samples).read_bytes + 4 * text_bytes
    return WORKING_BYTES + streamed + result.n_rows * row_bytes + 2 * gene_bytes


def _write_genes(file: "h5py.Group", fitted: FittedModel, dtype: np.dtype) -> None:
    """All those of the input where the model has their names, and else its own."""
    from bigpca.results import h5ad_elements as elements

    features, names = fitted.features, names_of_input(fitted)
    places = np.flatnonzero(features.active)
    if names is None:
        is_matrix = len(features.schema.feature_axes) == 1 and not features.schema.names
        numbers = places if features.picked is None else features.picked[places]
        names = tuple(map(str, numbers) if is_matrix else map(features.label, range(len(places))))
        places = np.arange(len(places))
    elif features.picked is not None:
        places = features.picked[places]
    loadings, flags = gene_slots(fitted, places, len(names), dtype)
    var = elements.new_table(file, "var", list(flags))
    for name, column in {elements.INDEX: np.array(made_unique(names), object), **flags}.items():
        elements.write(var, name, column)
    elements.write(file, "varm", {"PCs": loadings})


def _write_cells(
    file: "h5py.Group", result: Result, samples: Schema, kept: np.ndarray, dtype: np.dtype
) -> None:
    from bigpca.results import h5ad_elements as elements

    n_cells, statistics = int(kept.sum()), [name for name in ROW_OUTPUTS if name != "scores"]
    coords = {stored_name(name): each for name, each in samples.coords.items() if each.dims}
    obs = elements.new_table(file, "obs", [*coords, *statistics])
    for name, coordinate in coords.items():
        values = readable(coordinate)[kept]
        if name == FILE_COORDINATE and (files := file_names(coordinate.attrs)):
            elements.write_categorical(obs, name, values, files)
        elif values.dtype.kind in NUMERIC_KINDS:
            elements.write(obs, name, values)
        else:
            categories, codes = np.unique(_as_text(values), return_inverse=True)
            elements.write_categorical(obs, name, codes, categories.tolist())

    index = elements.new_array(obs, elements.INDEX, (n_cells,), np.dtype(object))
    _fill(index, _cell_names(result, samples), kept)
    elements.write(file, "obsm", {})
    scores = elements.new_array(file["obsm"], "X_pca", (n_cells, samples.n_features), dtype)
    _fill(scores, _blocks(result, "scores", samples), kept)
    for name in statistics:
        stored = result.grid(name).dtype
        column = elements.new_array(obs, name, (n_cells,), stored)
        _fill(column, (block[:, 0] for block in _blocks(result, name, samples)), kept)


def _blocks(result: Result, name: str, samples: Schema) -> Iterator[np.ndarray]:
    return (np.asarray(block.values) for block in result.rows(name, samples).blocks(0, None))


def _cell_names(result: Result, samples: Schema) -> Iterator[np.ndarray]:
    """The rows' labels in pieces, or else their numbers."""
    rows = result.rows("scores", samples)
    height = NAMES_AT_ONCE if rows.labels is None else max(NAMES_AT_ONCE, rows.labels.chunks[0])
    numbers = result.samples_document["row_numbers"]
    if rows.labels is None and numbers:
        yield from (_as_text(block[:, 0]) for block in _blocks(result, numbers, samples))
        return
    for start, stop in cut_at_multiples(0, result.n_rows, height):
        yield _as_text(rows.labels_of(start, stop) if rows.labels else np.arange(start, stop))


def _as_text(values: np.ndarray) -> np.ndarray:
    return as_text(values.astype(str) if values.dtype.kind == "M" else values)


def _fill(array: "h5py.Dataset", pieces: Iterator[np.ndarray], kept: np.ndarray) -> None:
    """With the `kept` (n,) among all the rows, which come in pieces."""
    read = written = 0
    for piece in pieces:
        chosen = piece[kept[read : read + len(piece)]]
        if len(chosen):
            array[written : written + len(chosen)] = chosen
        read, written = read + len(piece), written + len(chosen)
