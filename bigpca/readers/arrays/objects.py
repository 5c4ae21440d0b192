"""Dense arrays that are Python objects, as grids. Each is converted a region at a time."""

from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from bigpca.readers.arrays.base import ConvertedGrid, Grid, SlicedGrid
from bigpca.readers.arrays.narrow_floats import FLOAT32, widened
from bigpca.readers.arrays.regions import Region
from bigpca.readers.decisions.values import float_holding
from bigpca.readers.schema import NUMERIC_KINDS


@runtime_checkable
class Tensor(Protocol):
    """What is used of PyTorch's tensors."""

    shape: Sequence[int]
    dtype: object

    def __getitem__(self, region: Region) -> "Tensor": ...
    def detach(self) -> "Tensor": ...
    def cpu(self) -> "Tensor": ...
    def float(self) -> "Tensor": ...
    def numpy(self) -> np.ndarray: ...


def object_grid(values: object) -> Grid:
    """The real values of a masked array, a tensor, or anything that numpy makes an array of."""
    if not isinstance(values, np.ndarray) and isinstance(values, Tensor):  # which is slow to test
        tensor = values.detach().cpu()
        return _NarrowTensorGrid(tensor) if needs_widening(tensor) else SlicedGrid(tensor.numpy())
    grid = widened(SlicedGrid(np.asarray(values)))
    if isinstance(values, np.ma.MaskedArray) and grid.dtype.kind in NUMERIC_KINDS:
        return _MaskedGrid(grid, np.broadcast_to(np.ma.getmask(values), grid.shape))
    return grid


def needs_widening(values: object) -> bool:
    """Whether this is an array or tensor, of any library, whose floats numpy lacks."""
    dtype = str(getattr(values, "dtype", ""))
    return "bfloat16" in dtype or "float8" in dtype


class _MaskedGrid(ConvertedGrid):
    """NaN wherever `mask` is true."""

    def __init__(self, stored: Grid, mask: np.ndarray) -> None:
        super().__init__(stored, float_holding(stored.dtype))
        self.mask = mask

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        for region, values in zip(regions, self.stored.regions(regions), strict=True):
            floats = np.array(values, self.dtype)
            np.copyto(floats, np.nan, where=self.mask[region])
            yield floats


class _NarrowTensorGrid(Grid):
    """A tensor of a type that it cannot hand to numpy."""

    dtype = FLOAT32
    in_memory = True

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.shape = tuple(tensor.shape)
        self.chunks = (1,) * len(self.shape)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        return (self.tensor[region].float().numpy() for region in regions)
