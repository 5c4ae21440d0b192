"""Cell Ranger's .h5 files. They hold genes × cells by columns, which is cells × genes by rows.

From version 3 there is one group, `matrix`. Version 2 has a group for each genome.
"""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.arrays.annotated import AnnotatedSource, AnnotationGrid, Annotations
from bigpca.readers.cell_ranger.genes import ChosenGenes, has_chosen_type
from bigpca.readers.damage import damaged
from bigpca.readers.hdf5.grid import Hdf5Grid
from bigpca.readers.limits import check_size
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import as_text, some_of

if TYPE_CHECKING:
    import h5py

MEMBERS = ("barcodes", "data", "indices", "indptr", "shape")


def matrix_groups(root: "h5py.Group") -> list[str]:
    """The names of the groups that hold counts; none if the file is not Cell Ranger's."""

    def holds_counts(node: "h5py.Group | h5py.Dataset | None") -> bool:
        if node is None or hasattr(node, "dtype") or not all(name in node for name in MEMBERS):
            return False
        return "gene_names" in node or "features/name" in node

    if holds_counts(root.get("matrix")):
        return ["matrix"]
    # A file of any other kind is known by its first member, however many it has.
    is_version_2 = len(root) > 0 and holds_counts(root.get(next(iter(root))))
    return [name for name in root if holds_counts(root.get(name))] if is_version_2 else []


def h5_source(location: Location, root: "h5py.Group", selection: Selection) -> Source:
    from bigpca.readers.arrays.csr import CompressedArrays, CsrSource  # which loads scipy

    groups = matrix_groups(root)
    has_types = "features/name" in root[groups[0]]
    group = root[groups[0] if has_types else _chosen_genome(groups, selection, location)]
    n_genes, n_cells = map(int, group["shape"][()])
    check_size(n_cells, n_genes, location)
    arrays = CompressedArrays(*(Hdf5Grid(location, group[n]) for n in CompressedArrays._fields))
    matrix = CsrSource(arrays, (n_cells, n_genes), str(location), location)
    barcodes = AnnotationGrid(Hdf5Grid(location, group["barcodes"]))
    if barcodes.shape != (n_cells,):
        raise damaged(location, f"it has {n_cells} cells and {barcodes.shape[0]} barcodes")
    counts = AnnotatedSource(matrix, Annotations(matrix.schema, barcodes, weights=None))

    names = as_text(group["features/name" if has_types else "gene_names"][()]).tolist()
    chosen = np.ones(len(names), bool)
    if has_types:
        types = as_text(group["features/feature_type"][()]).tolist()
        chosen = has_chosen_type(types, selection.variable, location)
    return ChosenGenes(counts, names, chosen, selection)


def _chosen_genome(genomes: list[str], selection: Selection, where: object) -> str:
    wanted = selection.variable or genomes
    if len(wanted) > 1 or wanted[0] not in genomes:
        raise InputError(f"{where} holds the genomes {some_of(genomes)}. Give --variable one.")
    return wanted[0]
