"""Files that each hold one map, with its time as a scalar coordinate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import Region
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.source import Absence, Stamp


def with_scalar_as_axis(catalogue: Catalogue, dim: str, names: Sequence[str]) -> Catalogue:
    """If `dim` is a scalar, the same catalogue with that as these variables' first axis."""
    variables = dict(catalogue.variables)
    is_scalar = dim in variables and not variables[dim].grid.shape
    if not is_scalar or any(dim in variable.sizes for variable in variables.values()):
        return catalogue
    for name in {dim, *names} & variables.keys():
        variable = variables[name]
        dims = (dim, *(variable.dims or ()))
        variables[name] = replace(variable, grid=_WithLeadingAxis(variable.grid), dims=dims)
    return Catalogue(catalogue.name, variables, [path for path in catalogue.coordinates if path])


class _WithLeadingAxis(Grid):
    """A grid with one more axis in front, of length 1."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.dtype = grid.dtype
        self.shape = (1, *grid.shape)
        self.chunks = (1, *grid.chunks)

    def read_bytes(self, region_bytes: int) -> int:
        return self.grid.read_bytes(region_bytes)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        maps = self.grid.regions([region[1:] for region in regions])
        for values, region in zip(maps, regions, strict=True):
            yield np.asarray(values)[np.newaxis][region[0]]

    def stamp(self, axis: int, length: int) -> Stamp | None:
        if not self.grid.shape:
            return None
        return self.grid.stamp(0, self.grid.shape[0])

    def absence(self, axis: int) -> Absence:
        """The one row is absent only if all of the map is."""
        if not self.grid.shape:
            return Absence()
        absent = self.grid.absence(0)
        is_blank = list(absent.rows) == [(0, self.grid.shape[0])]
        return Absence([(0, 1)] if is_blank else [], absent.chunks)
