"""Finding the labels of one axis among those of another: names, times, numbers and points."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import NUMERIC_KINDS, Coordinate
from bigpca.readers.text import as_text, some_of
from bigpca.readers.times import calendar_of, decode_times, join_coordinates
from bigpca.readers.units import conversion_factor

# Coordinates agree if they are nearer than this share of the way to the next cell.
CELL_SHARE = 0.01
# float32 rounds a coordinate by up to 6e-8 of its value, or a few times that if it was computed.
# On a fine grid that is allowed too, up to a share of a cell that no real offset is below.
ROUNDING = 1e-6
ROUNDING_CELL_SHARE = 0.25
FULL_CIRCLE = 360
LACKING = -1  # the place of a label that is not there


def positions(
    wanted: Sequence[str], names: Sequence[str], mismatch: str, advice: str = ""
) -> np.ndarray:
    """Where each wanted name is among `names`. `mismatch` begins the error if that is unclear."""
    places = {name: place for place, name in enumerate(names)}
    lacking = [name for name in wanted if name not in places]
    if lacking:
        raise InputError(f"{mismatch}: it lacks {some_of(lacking)}.{advice}")
    repeated = {name for place, name in enumerate(names) if places[name] != place}
    if repeated & set(wanted) or len(set(wanted)) < len(wanted):
        raise InputError(f"{mismatch}: their order differs, and some names are not unique.{advice}")
    return np.array([places[name] for name in wanted], np.intp)


def made_unique(names: Sequence[str]) -> tuple[str, ...]:
    """A name that repeats gets -1, -2 and so on, as from anndata's `var_names_make_unique`."""
    taken, repeats, unique = set(names), Counter[str](), []
    if len(taken) == len(names):
        return tuple(names)
    for name in names:
        numbered = name
        while repeats[name] and numbered in taken:
            numbered = f"{name}-{repeats[name]}"
            repeats[name] += 1
        repeats[name] = repeats[name] or 1
        taken.add(numbered)
        unique.append(numbered)
    return tuple(unique)


def same_labels(first: Coordinate, second: Coordinate) -> bool:
    """Whether two coordinates have the same values in the same order."""
    if first.values.size != second.values.size:
        return False
    places = find_labels(first, second)
    return np.array_equal(places, np.arange(len(places)))


def find_labels(wanted: Coordinate, held: Coordinate, is_longitude: bool = False) -> np.ndarray:
    """The place (n,) of each wanted value among those held; LACKING if it has not just one."""
    ours, theirs = _comparable(wanted, held)
    if np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f"):
        return np.arange(len(ours))
    if not len(theirs):
        return np.full(len(ours), LACKING)
    if "f" not in (ours.dtype.kind, theirs.dtype.kind) and not is_longitude:
        return _find_exactly(ours, theirs)
    if ours.dtype.kind not in NUMERIC_KINDS:
        return _find_exactly(ours, theirs)

    tolerance = _tolerance(np.abs(ours), _gaps(ours), _is_rounded(ours) or _is_rounded(theirs))
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    if len(ours) == len(theirs) and np.isclose(ours, theirs, 0, tolerance, equal_nan=True).all():
        return np.arange(len(ours))
    places = _find_nearby(ours, theirs, tolerance)
    if is_longitude:
        for turn in (FULL_CIRCLE, -FULL_CIRCLE):
            turned = _find_nearby(ours + turn, theirs, tolerance)
            places = np.where(places == LACKING, turned, places)
    return places


def _comparable(wanted: Coordinate, held: Coordinate) -> tuple[np.ndarray, np.ndarray]:
    """Both coordinates' values, flat, and in one unit or else as text."""
    ours, theirs = wanted.values.ravel(), held.values.ravel()
    our_units, their_units = (str(each.attrs.get("units", "")) for each in (wanted, held))
    if wanted.is_time and held.is_time:
        if (our_units, calendar_of(wanted)) == (their_units, calendar_of(held)):
            return ours, theirs
        parts = [
            Coordinate(("time",), ours, wanted.attrs),
            Coordinate(("time",), theirs, held.attrs),
        ]
        joined = join_coordinates(parts, 0).values
        return joined[: len(ours)], joined[len(ours) :]
    if wanted.is_time and theirs.dtype.kind not in NUMERIC_KINDS:
        ours = decode_times(wanted).ravel()
    if held.is_time and ours.dtype.kind not in NUMERIC_KINDS:
        theirs = decode_times(held).ravel()

    if ours.dtype.kind in NUMERIC_KINDS and theirs.dtype.kind in NUMERIC_KINDS:
        factor = conversion_factor(their_units, our_units) if our_units and their_units else None
        return ours, theirs if factor in (None, 1) else theirs * factor
    if ours.dtype.kind == theirs.dtype.kind != "O":
        common = np.result_type(ours, theirs)
        return ours.astype(common), theirs.astype(common)
    return as_text(ours), as_text(theirs)


def _find_exactly(wanted: np.ndarray, held: np.ndarray) -> np.ndarray:
    values, places, counts = np.unique(held, return_index=True, return_counts=True)
    at = np.searchsorted(values, wanted).clip(max=len(values) - 1)
    return np.where((values[at] == wanted) & (counts[at] == 1), places[at], LACKING)


def _find_nearby(wanted: np.ndarray, held: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    order = np.argsort(held)
    first = np.searchsorted(held[order], wanted - tolerance, side="left")
    past = np.searchsorted(held[order], wanted + tolerance, side="right")
    return np.where(past - first == 1, order[first.clip(max=len(held) - 1)], LACKING)


def _gaps(values: np.ndarray) -> np.ndarray:
    """The distance (n,) from each value to the nearest other; infinite if there is none."""
    distinct, inverse = np.unique(values.astype(np.float64), return_inverse=True)
    steps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    return np.fmin(steps[:-1], steps[1:])[inverse]


def _is_rounded(values: np.ndarray) -> bool:
    """Whether these have been float32 at some time, and lost digits by that."""
    with np.errstate(over="ignore"):
        fits_float32 = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    return fits_float32 and not np.array_equal(values, np.round(values))


def _tolerance(magnitudes: np.ndarray, gaps: np.ndarray, is_rounded: bool) -> np.ndarray:
    rounding = np.nan_to_num(ROUNDING * magnitudes)
    tolerance = CELL_SHARE * gaps
    if is_rounded:
        tolerance = np.maximum(tolerance, np.minimum(rounding, ROUNDING_CELL_SHARE * gaps))
    return np.where(np.isfinite(gaps), tolerance, rounding)


def find_points(wanted: np.ndarray, held: np.ndarray) -> np.ndarray:
    """As `find_labels`, for points (n, 2) and (m, 2) of latitude and longitude in degrees."""
    is_rounded = _is_rounded(wanted) or _is_rounded(held)
    dtype = np.float32 if is_rounded else np.float64
    if np.array_equal(wanted.astype(dtype), held.astype(dtype), equal_nan=True):
        return np.arange(len(wanted))
    from scipy.spatial import KDTree

    ours, theirs = _on_sphere(wanted), _on_sphere(held)
    distinct, inverse = np.unique(ours, axis=0, return_inverse=True)
    gaps = KDTree(distinct).query(distinct, k=2)[0][inverse.ravel(), 1]
    tolerance = _tolerance(np.ones(len(ours)), gaps, is_rounded)
    if len(ours) == len(theirs) and (np.linalg.norm(ours - theirs, axis=1) <= tolerance).all():
        return np.arange(len(ours))
    distances, places = KDTree(theirs).query(ours, k=2)
    is_alone = (distances[:, 0] <= tolerance) & (distances[:, 1] > tolerance)
    return np.where(is_alone, places[:, 0], LACKING)


def _on_sphere(points: np.ndarray) -> np.ndarray:
    """Unit vectors (n, 3), in which longitudes wrap. A point that is missing is at the centre."""
    lat, lon = np.deg2rad(points.astype(np.float64)).T
    vectors = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
    return np.nan_to_num(vectors)
