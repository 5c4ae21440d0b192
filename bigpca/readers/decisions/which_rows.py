"""Which arrays of a store hold data, and which of their rows were really written."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bigpca.counting import ceil_div
from bigpca.errors import InputError
from bigpca.readers.source import Absence

ZARR_METADATA_FILES = {"zarr.json", ".zarray", ".zgroup"}  # these make a folder one store


def refuse_member_names(array: object, *names: str | None) -> None:
    """Options such as --variable name a member of a group, and a lone array has none."""
    for name in names:
        if name:
            raise InputError(f"{array} is one array, not a group that could hold {name!r}.")


def unwritten(
    stored: np.ndarray,
    shape: Sequence[int],
    chunks: Sequence[int],
    axis: int,
    wanted: Mapping[int, np.ndarray],
) -> Absence:
    """The ranges of an axis without any chunk, given the indices (n, ndim) of the stored ones.

    The work is in proportion to what is stored, whatever the shape claims. Only the chunks that
    hold `wanted` indices, by axis, count.
    """
    counts = list(map(ceil_div, shape, chunks))
    for other, indices in wanted.items():
        touched = np.unique(indices // chunks[other])
        stored, counts[other] = stored[np.isin(stored[:, other], touched)], len(touched)
    starts = np.unique(stored[:, axis]) * chunks[axis]
    written = np.column_stack([starts, starts + chunks[axis]])
    return Absence(rows=uncovered(written, shape[axis]), chunks=math.prod(counts) - len(stored))


def uncovered(ranges: np.ndarray, length: int) -> list[tuple[int, int]]:
    """The ranges below `length` that none of these (n, 2) covers. They may overlap."""
    ordered = ranges[np.argsort(ranges[:, 0])].clip(0, length)
    starts = np.append(0, np.maximum.accumulate(ordered[:, 1]))
    stops = np.append(ordered[:, 0], length)
    is_gap = starts < stops
    return list(zip(starts[is_gap].tolist(), stops[is_gap].tolist(), strict=True))
