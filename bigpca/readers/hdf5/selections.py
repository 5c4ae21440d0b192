"""What an HDF5 selection picks along one axis, as ranges (n, 2) of a start and a stop."""

from typing import TYPE_CHECKING

import numpy as np

from bigpca.counting import ceil_div
from bigpca.errors import require
from bigpca.readers.decisions.which_rows import uncovered
from bigpca.readers.limits import check_limit

if TYPE_CHECKING:
    import h5py

MOST_BLOCKS = 10**7  # that one strided selection picks along an axis


def as_ranges(pairs: object) -> np.ndarray:
    return np.array(pairs, np.int64).reshape(-1, 2)


def total(ranges: np.ndarray) -> int:
    return int(np.diff(ranges).sum())


def places_among(ranges: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """For each index, how many of those in the ascending ranges (n, 2) lie below it."""
    totals = np.append(0, np.cumsum(np.diff(ranges)))
    places = np.column_stack([totals[:-1], totals[1:]])
    if not len(ranges):
        return np.zeros_like(indices)
    return np.interp(indices, ranges.ravel(), places.ravel()).astype(np.int64)


def ranges_at(ranges: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The parts of ascending ranges (n, 2) that lie at these places (m, 2) among their indices."""
    lengths = np.diff(ranges)
    places_before = np.cumsum(lengths, axis=0) - lengths
    parts = [ranges[:, :1] + (pair - places_before).clip(0, lengths) for pair in places]
    joined = np.concatenate([as_ranges([]), *parts])
    return joined[joined[:, 0] < joined[:, 1]]


def selected_ranges(
    space: "h5py.h5s.SpaceID", axis: int, length: int | None, name: str, most: int = 0
) -> np.ndarray:
    """The ranges (n, 2) of an axis that are selected.

    A selection without an end stops at `length`, or else after `most` indices.
    """
    h5s = require("h5py", "xarray").h5s
    kind = space.get_select_type()
    if kind == h5s.SEL_NONE:
        return as_ranges([])
    if kind == h5s.SEL_ALL:
        return as_ranges([(0, length)])
    if not space.is_regular_hyperslab():
        blocks = space.get_select_hyper_blocklist()[:, :, axis].astype(np.int64)
        blocks[:, 1] += 1  # HDF5 gives the last index
        end = int(blocks.max())
        return as_ranges(uncovered(as_ranges(uncovered(blocks, end)), end))
    start, stride, count, block = (by_axis[axis] for by_axis in space.get_regular_hyperslab())
    if block == h5s.UNLIMITED:
        block = most if length is None else max(0, length - start)
    if count == h5s.UNLIMITED:
        count = (
            ceil_div(most, block) if length is None else max(0, ceil_div(length - start, stride))
        )
    if stride == block or count == 1:
        return as_ranges([(start, start + count * block)])
    check_limit(count, MOST_BLOCKS, "blocks in one mapping", name)
    starts = start + stride * np.arange(count)
    return np.column_stack([starts, starts + block])
