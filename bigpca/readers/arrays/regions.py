"""Rectangular parts of an N-d array, and how they meet its chunks."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bigpca.counting import ceil_div

Region = tuple[slice, ...]
"""A slice for each axis, with a start and a stop and no step."""

ChunkIndex = tuple[int, ...]
"""A chunk's place in the grid of chunks."""


Indices = Mapping[int, np.ndarray]
"""For some axes, some of their indices. The other axes are whole."""


def as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Consecutive indices are read faster as a slice."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def chunk_test(indices: Indices, chunks: Sequence[int]) -> Callable[[Sequence[int]], bool]:
    """Tells whether the chunk with an index holds any of the values at these indices."""
    touched = {axis: set((each // chunks[axis]).tolist()) for axis, each in indices.items()}
    return lambda index: all(index[axis] in along for axis, along in touched.items())


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in region)


def chunk_counts(shape: Sequence[int], chunks: Sequence[int]) -> tuple[int, ...]:
    """How many chunks an array has along each axis."""
    return tuple(ceil_div(size, chunk) for size, chunk in zip(shape, chunks, strict=True))


def chunk_ranges(region: Region, chunks: Sequence[int]) -> list[range]:
    """For each axis, the chunks that a region touches."""
    return [
        range(span.start // chunk, ceil_div(span.stop, chunk))
        for span, chunk in zip(region, chunks, strict=True)
    ]


def chunk_indices(region: Region, chunks: Sequence[int]) -> list[ChunkIndex]:
    """The chunks that a region touches, in C order."""
    return list(itertools.product(*chunk_ranges(region, chunks)))


def chunk_corner(index: Sequence[int], chunks: Sequence[int]) -> tuple[int, ...]:
    """The place in the array of a chunk's first value."""
    return tuple(i * chunk for i, chunk in zip(index, chunks, strict=True))


def chunk_overlap(index: Sequence[int], chunks: Sequence[int], region: Region) -> Region:
    """The part of a region that lies in one chunk."""
    return tuple(
        slice(max(i * chunk, span.start), min((i + 1) * chunk, span.stop))
        for i, chunk, span in zip(index, chunks, region, strict=True)
    )


def relative_to(region: Region, corner: Sequence[int]) -> Region:
    """The same region, in a part of the array that begins at `corner`."""
    return tuple(
        slice(span.start - origin, span.stop - origin)
        for span, origin in zip(region, corner, strict=True)
    )
