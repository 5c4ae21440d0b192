"""Coordinates that only number the cells, as each file may do anew. Other labels tell more."""

import numpy as np

from bigpca.readers.schema import Coordinate

BAND_DIM = "band"  # GDAL numbers the bands of a raster that names none


def only_counts(coordinate: Coordinate, places: np.ndarray | None = None) -> bool:
    """Whether it counts from 0 or 1. `places` (n,) are its own, if it is part of a longer axis."""
    values = coordinate.values
    if not _is_plain_integer(coordinate) or not len(values):
        return False
    places = np.arange(len(values)) if places is None else places
    return any(np.array_equal(values, places + first) for first in (0, 1))


def is_band_number(coordinate: Coordinate) -> bool:
    """Also after --select has left only some of them."""
    return coordinate.dims == (BAND_DIM,) and _is_plain_integer(coordinate)


def are_named_and_numbered(
    ours: Coordinate, theirs: Coordinate, our_places: np.ndarray | None = None
) -> bool:
    """Whether one raster names its bands and the other counts them, so that only order tells."""
    if ours.dims != (BAND_DIM,):
        return False
    if ours.values.dtype == object:
        return only_counts(theirs)
    return theirs.values.dtype == object and only_counts(ours, our_places)


def _is_plain_integer(coordinate: Coordinate) -> bool:
    return coordinate.values.dtype.kind in "iu" and "units" not in coordinate.attrs
