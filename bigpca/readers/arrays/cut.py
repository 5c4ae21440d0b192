"""Some indices of each axis of a grid, read without touching the other chunks."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bigpca.counting import ceil_div
from bigpca.readers.arrays.base import ConvertedGrid, Grid
from bigpca.readers.arrays.regions import Indices, Region, as_slice, shape_of
from bigpca.readers.source import BLOCK_BYTES, Absence, Stamp

Index = slice | np.ndarray


class _Stretch(NamedTuple):
    """Neighbouring chunks along one axis, and what a region takes from them."""

    stored: slice
    taken: Index  # within `stored`
    placed: Index  # within the region


class CutGrid(ConvertedGrid):
    """`stored` at these `indices` (m,) of some axes, in their order, and whole on the others.

    A small cut may lie in large chunks. So it is gathered from pieces, each of whole chunks, that
    are no larger than a block or else are one chunk.
    """

    def __init__(self, stored: Grid, indices: Indices) -> None:
        super().__init__(stored, stored.dtype)
        stored.expect_only(indices)
        self.indices = indices
        self.shape = tuple(
            len(indices[axis]) if axis in indices else size for axis, size in enumerate(self.shape)
        )
        self.chunks = tuple(
            max(1, min(pair)) for pair in zip(stored.chunks, self.shape, strict=True)
        )

    def chunk_starts(self, axis: int) -> Sequence[int]:
        if axis not in self.indices:
            return self.stored.chunk_starts(axis)
        chunks = self.indices[axis] // self.stored.chunks[axis]
        starts = np.flatnonzero(np.diff(chunks, prepend=-1))
        regular = range(0, self.shape[axis], self.chunks[axis])
        return regular if np.array_equal(starts, regular) else starts.tolist()

    def read_bytes(self, region_bytes: int) -> int:
        all_bytes = math.prod(self.stored.shape) * self.dtype.itemsize
        piece_bytes = max(min(BLOCK_BYTES, all_bytes), self.stored.chunk_bytes)
        # A buffer, or else the last region and the next; and a piece's values on their way there.
        copies = 2 if self.in_memory else 1
        on_the_way = 2 * min(piece_bytes, region_bytes)
        return self.stored.read_bytes(piece_bytes) + copies * region_bytes + on_the_way

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        plans = [self._pieces(region) for region in regions]
        stream = self.stored.regions(
            [tuple(stretch.stored for stretch in piece) for plan in plans for piece in plan]
        )
        for region, plan in zip(regions, plans, strict=True):
            first = (
                _taken(next(stream), plan[0]) if plan else np.empty(shape_of(region), self.dtype)
            )
            is_in_order = all(isinstance(each.placed, slice) for piece in plan for each in piece)
            if len(plan) <= 1 and is_in_order and first.flags.c_contiguous:
                yield first
                continue
            with self.output(shape_of(region)) as out:
                out[_placed(plan[0])] = first
                del first  # before the next piece is read
                for piece in plan[1:]:
                    out[_placed(piece)] = _taken(next(stream), piece)
                yield out
        next(stream, None)  # so that it closes its file

    def _pieces(self, region: Region) -> list[tuple[_Stretch, ...]]:
        room = max(1, BLOCK_BYTES // max(1, self.stored.chunk_bytes))  # in chunks
        by_axis: list[list[_Stretch]] = []
        for axis, span in reversed(list(enumerate(region))):
            stretches = self._stretches(axis, span, room)
            longest = max(shape_of(tuple(each.stored for each in stretches)), default=1)
            room //= ceil_div(longest, self.stored.chunks[axis])
            by_axis.insert(0, stretches)
        return list(itertools.product(*by_axis))

    def _stretches(self, axis: int, span: slice, most_chunks: int) -> list[_Stretch]:
        """Those that hold this span of an axis. No chunk is in two of them."""
        if span.start >= span.stop:
            return []
        chunk, size = self.stored.chunks[axis], self.stored.shape[axis]
        is_cut = axis in self.indices
        wanted = self.indices[axis][span] if is_cut else np.arange(span.start, span.stop)
        order = np.argsort(wanted, kind="stable")
        ascending = wanted[order]
        touched = np.unique(ascending // chunk)
        stretches = []
        for run in np.split(touched, np.flatnonzero(np.diff(touched) > 1) + 1):
            for first in run[::most_chunks].tolist():
                start = first * chunk
                stop = min(min(first + most_chunks, int(run[-1]) + 1) * chunk, size)
                places = np.sort(order[slice(*ascending.searchsorted([start, stop]))])
                taken = as_slice(wanted[places] - start)
                stretches.append(_Stretch(slice(start, stop), taken, as_slice(places)))
        return stretches

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """Other coordinates would cut other values from the same chunks, so the cut is stamped."""
        indices = dict(self.indices)
        if axis in indices:
            indices[axis] = indices[axis][:length]
            length = int(indices[axis].max(initial=-1)) + 1
        stamp = self.stored.stamp(axis, length)
        digest = hashlib.sha256()
        for other, each in sorted(indices.items()):
            digest.update(np.append([other, len(each)], each).astype("<i8").data)
        return None if stamp is None else {**stamp, "cut": digest.hexdigest()[:16]}

    def absence(self, axis: int) -> Absence:
        absent = self.stored.absence(axis)
        if axis not in self.indices or not absent.rows:
            return absent
        is_absent = np.zeros(self.stored.shape[axis], bool)
        for start, stop in absent.rows:
            is_absent[start:stop] = True
        edges = np.flatnonzero(np.diff(is_absent[self.indices[axis]], prepend=False, append=False))
        return Absence([(a, b) for a, b in edges.reshape(-1, 2).tolist()], absent.chunks)


def _taken(values: np.ndarray, piece: Sequence[_Stretch]) -> np.ndarray:
    """Slices come first, so that only wanted values are ever copied."""
    values = values[tuple(s.taken if isinstance(s.taken, slice) else slice(None) for s in piece)]
    for axis, stretch in enumerate(piece):
        if isinstance(stretch.taken, np.ndarray):
            index: list[Index] = [slice(None)] * values.ndim
            index[axis] = stretch.taken
            values = values[tuple(index)]
    return values


def _placed(piece: Sequence[_Stretch]) -> tuple[Index, ...]:
    """An index for every combination of the places along each axis."""
    places = tuple(stretch.placed for stretch in piece)
    if sum(isinstance(each, np.ndarray) for each in places) < 2:
        return places
    return np.ix_(*(np.r_[each] for each in places))
