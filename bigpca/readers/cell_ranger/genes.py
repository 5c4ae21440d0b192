"""What Cell Ranger's two formats share: the choice of features, and their names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.anndata.annotations import check_held
from bigpca.readers.damage import damaged
from bigpca.readers.decisions.axes import check_rows_are_cells
from bigpca.readers.schema import Schema
from bigpca.readers.source import BLOCK_BYTES, Block, Selection, Source, Stamp
from bigpca.readers.text import some_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

GENE_EXPRESSION = "Gene Expression"


def has_chosen_type(types: Sequence[str], wanted: Sequence[str], where: object) -> np.ndarray:
    """A bool (d,) for each feature. Antibodies, guides and peaks are taken only if asked for."""
    held, wanted = list(dict.fromkeys(types)), wanted or (GENE_EXPRESSION,)
    for name in wanted:
        if name not in held:
            raise InputError(
                f"{where} has no features of the type {name!r}. "
                f"Give --variable one of: {some_of(held)}."
            )
    return np.isin(types, wanted)


class ChosenGenes(Source):
    """Of sparse `counts` with barcodes for labels, the `chosen` (d,) among these `names` (d,)."""

    def __init__(
        self, counts: Source, names: Sequence[str], chosen: np.ndarray, selection: Selection
    ) -> None:
        where, whole = counts.location, counts.schema
        check_rows_are_cells(selection.sample_dims, where)
        obs_columns = {"--index": selection.index, "--sample-weights": selection.sample_weights}
        for option, column in obs_columns.items():
            if column:
                check_held(column, (), option, where)
        if not len(names) == len(chosen) == whole.n_features:
            raise damaged(where, f"it has {whole.n_features} features and {len(names)} names")
        self.counts = counts
        self.columns = None if chosen.all() else np.flatnonzero(chosen)
        self.location, self.revision = where, counts.revision
        self.n_rows, self.step = counts.n_rows, counts.step
        width = int(chosen.sum())
        schema = Schema.plain(
            np.float32 if whole.dtype.kind in "iu" else whole.dtype,  # exact for counts below 2²⁴
            width,
            names=tuple(name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen),
            density=min(1, (whole.density or 0) * whole.n_features / width),
        )
        self.schema = replace(schema, label_dtype=np.dtype(object), has_cell_names=True)
        block_bytes = min(BLOCK_BYTES, (self.n_rows or 0) * whole.row_bytes)
        self.read_bytes = counts.read_bytes + 2 * block_bytes

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        for block in self.counts.blocks(start, stop, labels):
            values = cast("csr_array", block.values)
            if self.columns is not None:
                values = values[:, self.columns]
            yield block._replace(values=values.astype(self.schema.dtype, copy=False))

    def stamp(self, n_rows: int | None) -> Stamp | None:
        return self.counts.stamp(n_rows)
