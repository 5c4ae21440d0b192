"""Files that each hold one map, with its time as a scalar coordinate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca.readers.arrays.grids import Grid, Region
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.decoding import Labelled
from bigpca.readers.source import Absence, Selection, Stamp


class _OnNewAxis(Grid):
    """A grid with one more axis in front, of length 1."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.dtype = grid, grid.dtype
        self.shape, self.chunks = (1, *grid.shape), (1, *grid.chunks)

    def read_bytes(self, region_bytes: int) -> int:
        return self.grid.read_bytes(region_bytes)

    def stamp(self, axis: int, length: int) -> Stamp | None:
        return self.grid.stamp(0, self.shape[1]) if self.grid.shape else None

    def absence(self, axis: int) -> Absence:
        found = self.grid.absence(0) if self.grid.shape else Absence()
        is_blank = list(found.rows) == [(0, *self.shape[1:2])]
        return Absence([(0, 1)] if is_blank else [], found.chunks)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        inner = self.grid.regions([region[1:] for region in regions])
        return (np.asarray(v)[None][region[0]] for v, region in zip(inner, regions, strict=True))


def along_scalar(catalogue: Catalogue, selection: Selection) -> Catalogue:
    """If --sample-dims names a scalar, the same variables with that as their first axis."""
    dim, arrays = str(next(iter(selection.sample_dims), "")), catalogue.arrays
    if dim not in arrays or arrays[dim].grid.shape or any(dim in a.sizes for a in arrays.values()):
        return catalogue
    wanted = {dim, *(selection.variable or [catalogue.only_variable(selection)])}

    def raised(array: Labelled) -> Labelled:
        return replace(array, grid=_OnNewAxis(array.grid), dims=(dim, *(array.dims or ())))

    arrays = {name: raised(array) if name in wanted else array for name, array in arrays.items()}
    return Catalogue(catalogue.name, arrays, [*filter(None, catalogue.coordinates)])
