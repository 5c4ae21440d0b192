"""Which arrays of a store hold data, and which of their rows were really written."""

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.source import Absence

ZARR_METADATA_FILES = {"zarr.json", ".zarray", ".zgroup"}  # these make a folder one store


def refuse_member_names(array: Location, *names: str | None) -> None:
    """Options such as --variable name a member of a group, and a lone array has none."""
    for name in names:
        if name:
            raise InputError(f"{array} is one array, not a group that could hold {name!r}.")


def unwritten(is_stored: np.ndarray, axis: int, chunk_length: int, length: int) -> Absence:
    """The ranges of an axis in which no chunk is stored. `is_stored` has a bool for each chunk."""
    other_axes = tuple(other for other in range(is_stored.ndim) if other != axis)
    is_blank = ~is_stored.any(axis=other_axes)
    changes = np.flatnonzero(np.diff(is_blank, prepend=False, append=False))
    edges = np.minimum(changes * chunk_length, length).tolist()
    ranges = list(zip(edges[::2], edges[1::2], strict=True))
    return Absence(rows=ranges, chunks=int((~is_stored).sum()))
