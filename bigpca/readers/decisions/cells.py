"""Axes with their coordinates, and which axis of one grid is which of another."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bigpca.readers.decisions.roles import EASTWARD, NORTHWARD, Role, is_unnamed, role_of_axis
from bigpca.readers.schema import Coordinate


@dataclass(frozen=True)
class Cells:
    """Some axes, and the coordinates that lie along them or along none."""

    sizes: Mapping[str, int]
    coords: Mapping[str, Coordinate]
    needed: np.ndarray | None = None  # (size,) bools, if another grid may lack some of these cells

    @classmethod
    def of(cls, sizes: Mapping[str, int], coords: Mapping[str, Coordinate]) -> "Cells":
        own = {name: coord for name, coord in coords.items() if set(coord.dims) <= set(sizes)}
        return cls(sizes, own)

    @property
    def size(self) -> int:
        return math.prod(self.sizes.values())

    @property
    def is_bare(self) -> bool:
        """Whether it has neither names nor labels, so that only positions can tell its cells."""
        has_labels = any(coordinate.dims for coordinate in self.coords.values())
        return all(map(is_unnamed, self.sizes)) and not has_labels

    @property
    def long_axes(self) -> list[str]:
        return [dim for dim, size in self.sizes.items() if size != 1]

    def role(self, name: str) -> Role | None:
        return role_of_axis(name, self.coords)

    def along(self, dim: str) -> dict[str, Coordinate]:
        return {name: coord for name, coord in self.coords.items() if coord.dims == (dim,)}

    def needed_along(self, dims: tuple[str, ...]) -> np.ndarray:
        """For each place along these axes, flat: whether some cell there is needed."""
        n_places = math.prod(self.sizes[dim] for dim in dims)
        if self.needed is None:
            return np.ones(n_places, bool)
        axes = [list(self.sizes).index(dim) for dim in dims]
        needed = np.moveaxis(self.needed.reshape(*self.sizes.values()), axes, range(len(dims)))
        return np.asarray(needed.reshape(n_places, -1).any(axis=1))

    def offsets(self, dims: tuple[str, ...]) -> np.ndarray:
        """The flat places of the cells along these axes, at the start of the others."""
        names, lengths = list(self.sizes), list(self.sizes.values())
        offsets = np.zeros((), np.intp)
        for dim in dims:
            stride = math.prod(lengths[names.index(dim) + 1 :])
            offsets = np.add.outer(offsets, stride * np.arange(self.sizes[dim]))
        return offsets.ravel()


def spread(values: np.ndarray, dims: tuple[str, ...], sizes: Mapping[str, int]) -> np.ndarray:
    """Values along some of these axes, as one for each cell: flat, in C order."""
    places = [list(sizes).index(dim) for dim in dims]
    padded = values.reshape([sizes[dim] for dim in dims] + [1] * (len(sizes) - len(dims)))
    in_order = np.moveaxis(padded, range(len(dims)), places)
    return np.broadcast_to(in_order, tuple(sizes.values())).ravel()


def paired_axes(wanted: Cells, held: Cells) -> dict[str, str]:
    """For each wanted axis that the other grid has, its name there: by name, role, or position."""
    pairs = {dim: dim for dim in wanted.sizes if dim in held.sizes and not is_unnamed(dim)}

    def unpaired() -> tuple[list[str], list[str]]:
        ours = [dim for dim in wanted.sizes if dim not in pairs]
        return ours, [dim for dim in held.sizes if dim not in pairs.values()]

    for roles in (NORTHWARD, EASTWARD, *((role,) for role in Role)):
        ours, theirs = unpaired()
        ours = [dim for dim in ours if wanted.role(dim) in roles]
        theirs = [dim for dim in theirs if held.role(dim) in roles]
        if len(ours) == len(theirs) == 1:
            pairs[ours[0]] = theirs[0]
    ours, theirs = unpaired()
    ours = [dim for dim in ours if dim in wanted.long_axes]
    theirs = [dim for dim in theirs if dim in held.long_axes]
    if len(ours) == len(theirs):
        pairs.update(zip(ours, theirs, strict=True))
    return pairs
