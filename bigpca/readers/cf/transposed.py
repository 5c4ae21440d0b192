"""Lazy xarray variables that have been transposed.

xarray reads those with an index for each value on each axis, which takes many times their memory.
It has no public way to the variable as it was.
"""

from dataclasses import dataclass

import numpy as np
import xarray
from xarray.core import indexing

from bigpca.readers.arrays.regions import Region, as_slice, shape_of

INDEX_BYTES = 3 * 8  # for each value and axis: its index, and two copies while that is sorted


def is_indexed_by_value(variable: xarray.Variable) -> bool:
    return _indexed_by_value(variable) is not None


def _indexed_by_value(variable: xarray.Variable) -> indexing.LazilyVectorizedIndexedArray | None:
    data: object = variable._data
    while isinstance(data, indexing.MemoryCachedArray | indexing.CopyOnWriteArray):
        data = data.array
    return data if isinstance(data, indexing.LazilyVectorizedIndexedArray) else None


@dataclass(frozen=True)
class Transposed:
    """Reads regions of such a variable in the stored order of its axes."""

    stored: xarray.Variable
    indices: tuple[np.ndarray, ...]  # along each stored axis, of what the variable holds
    axes: tuple[int | None, ...]  # the variable's axis for each stored one; None for one index

    @classmethod
    def of(cls, variable: xarray.Variable) -> "Transposed | None":
        """None unless it is such a variable. One that picks single points is not."""
        if (lazy := _indexed_by_value(variable)) is None:
            return None
        stored, keys = indexing.LazilyIndexedArray(lazy.array), lazy.key.tuple
        long_axes = [np.flatnonzero(np.array(key.shape) > 1).tolist() for key in keys]
        used = [axis for axes in long_axes for axis in axes]
        if len(used) != len(set(used)) or any(len(axes) > 1 for axes in long_axes):
            return None
        return cls(
            stored=xarray.Variable([str(axis) for axis in range(len(keys))], stored),
            indices=tuple(key.ravel() for key in keys),
            axes=tuple(axes[0] if axes else None for axes in long_axes),
        )

    def read(self, region: Region) -> np.ndarray:
        key = tuple(
            as_slice(indices if axis is None else indices[region[axis]])
            for indices, axis in zip(self.indices, self.axes, strict=True)
        )
        order = np.argsort([-1 if axis is None else axis for axis in self.axes])
        return self.stored[key].values.transpose(order).reshape(shape_of(region))
