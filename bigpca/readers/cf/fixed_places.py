"""Latitudes and longitudes that are repeated for every time, as WRF writes them."""

from dataclasses import replace

import numpy as np

from bigpca.readers.arrays.base import SlicedGrid
from bigpca.readers.cf.catalogue import Catalogue, is_latitude, is_longitude
from bigpca.readers.cf.variables import CfVariable, Sizes


def with_fixed_places(catalogue: Catalogue, samples: Sizes) -> Catalogue:
    """The same catalogue, in which those of a map that does not move lack the sample axis."""
    if len(samples) > 1 or 0 in samples.values():
        return catalogue
    [(dim, n_rows)] = samples.items()
    fixed = {}
    for path, variable in catalogue.variables.items():
        is_place = is_latitude(variable) or is_longitude(variable)
        if not is_place or len(variable.sizes) != 3 or variable.sizes.get(dim) != n_rows:
            continue
        first, *later = (_at(variable, dim, row) for row in sorted({0, n_rows // 2, n_rows - 1}))
        if all(np.array_equal(first, values) for values in later):
            dims = tuple(other for other in variable.sizes if other != dim)
            fixed[path] = replace(variable, grid=SlicedGrid(first), dims=dims)
    if not fixed:
        return catalogue
    return Catalogue(catalogue.name, {**catalogue.variables, **fixed}, catalogue.declared)


def _at(variable: CfVariable, dim: str, row: int) -> np.ndarray:
    """Its stored values at one place along an axis."""
    sizes = variable.sizes
    region = tuple(slice(row, row + 1) if d == dim else slice(0, n) for d, n in sizes.items())
    [values] = (each.copy() for each in variable.grid.regions([region]))
    return values.squeeze(list(sizes).index(dim))
