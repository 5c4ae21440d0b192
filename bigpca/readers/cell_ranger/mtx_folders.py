"""matrix.mtx with the barcodes.tsv and features.tsv beside it, or genes.tsv before version 3.

Each may be compressed. All three may have one prefix, as GEO gives them: GSM123_matrix.mtx.gz.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.cursor import TEXT_BYTES
from bigpca.readers.cell_ranger.genes import GENE_EXPRESSION, ChosenGenes, has_chosen_type
from bigpca.readers.cell_ranger.matrix_market import MOST_ROWS, MatrixMarket, whole_lines
from bigpca.readers.damage import damaged
from bigpca.readers.decisions.labels import made_unique
from bigpca.readers.limits import check_size
from bigpca.readers.schema import Schema
from bigpca.readers.source import Block, Selection, Source
from bigpca.readers.text import as_str

LIST_BYTES = 1 << 16  # of a list of barcodes or features, at a time


def mtx_source(location: Location, selection: Selection) -> Source:
    """`location` is that of the matrix."""
    matrix = MatrixMarket(location)
    check_size(matrix.n_cells, matrix.n_genes, location)
    barcodes, features = _beside(location, ["barcodes"]), _beside(location, ["features", "genes"])
    # A line has an ID, a symbol and a type. Older and home-made ones end earlier.
    lines = list(_lines(features))
    if len(lines) != matrix.n_genes:
        raise InputError(
            f"{features} lists {len(lines):,} features, but {location} has {matrix.n_genes:,} "
            "rows.\nThe matrix must have a row for each feature, and the list no header."
        )
    names = made_unique([fields[:2][-1] for fields in lines])
    types = [fields[2] if len(fields) > 2 else GENE_EXPRESSION for fields in lines]
    chosen = has_chosen_type(types, selection.variable, location)
    return ChosenGenes(MtxCounts(matrix, barcodes, features), names, chosen, selection)


def _beside(matrix: Location, stems: Sequence[str]) -> Location:
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    names = [f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in (".gz", "")]
    for name in names:
        if (matrix.parent / name).exists():
            return matrix.parent / name
    raise InputError(
        f"{matrix} has no {' or '.join(names)} beside it.\nKeep Cell Ranger's three files "
        "together. Save any other Matrix Market file as .h5ad."
    )


def _lines(location: Location) -> Iterator[list[str]]:
    """The fields of each."""
    for text in whole_lines(location, LIST_BYTES):
        yield from (as_str(line).split("\t") for line in text.splitlines() if line)


class MtxCounts(Source):
    """Every feature's counts, with the barcodes as labels."""

    def __init__(self, matrix: MatrixMarket, barcodes: Location, features: Location) -> None:
        self.matrix, self.barcodes = matrix, barcodes
        self.location = matrix.location
        self.n_rows = matrix.n_cells
        self.step = max(1, matrix.n_cells)
        density = matrix.n_entries / max(1, matrix.n_cells * matrix.n_genes)
        self.schema = Schema.plain(matrix.dtype, matrix.n_genes, density=density)
        self.read_bytes = matrix.read_bytes + 2 * min(MOST_ROWS, matrix.n_cells) * TEXT_BYTES
        entry = features.stat()  # other names would make other rows of the same matrix
        self.revision = entry.version if entry else ""

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        n_cells = self.matrix.n_cells
        stop = n_cells if stop is None else stop
        barcodes = islice((fields[0] for fields in _lines(self.barcodes)), start, None)
        for values in self.matrix.rows(start, stop):
            names = np.array(list(islice(barcodes, values.shape[0])), object) if labels else None
            if names is not None and len(names) < values.shape[0]:
                raise damaged(self.barcodes, f"it lists fewer than the {n_cells:,} cells")
            yield Block(values, labels=names)
        if labels and stop == n_cells and next(barcodes, None) is not None:
            raise damaged(self.barcodes, f"it lists more than the {n_cells:,} cells")
