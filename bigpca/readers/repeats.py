"""Finding rows that two files both hold, as when a day is exported twice.

Only rows whose times collide are read, and of those at most a megabyte or three times from a file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby, islice, pairwise

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.roles import Role, role_of_axis
from bigpca.readers.partitions import Span
from bigpca.readers.schema import Coordinate
from bigpca.readers.times import join_coordinates

COMPARED_BYTES = 1 << 20  # an overlap that is longer is compared at its start, middle and end
LABELS_COMPARED = 1 << 12  # of a table's overlap with another
# Rows with this many different values do not agree by chance, as those of a few sensors may.
TELLING_VALUES = 16


def refuse_repeated_rows(dataset: Dataset, among: Collection[int] | None = None) -> None:
    """Refuse two files with the same values at the same times, if one is `among` these sources.

    Files that only share times, such as the members of an ensemble, pass.
    """
    numbers = range(len(dataset.sources))
    among = set(numbers if among is None else among)
    if not dataset.is_stored or len(numbers) < 2 or dataset.schema.density is not None or not among:
        return
    label_dtype = dataset.schema.label_dtype
    if label_dtype is not None and label_dtype.kind == "M":
        overlaps = _overlaps_of_labels(dataset, among)
    else:
        overlaps = _overlaps(_time_coordinates(dataset))
    for places in overlaps:
        if not among.isdisjoint(places):
            _compare(dataset, places, among)


Overlap = Mapping[int, np.ndarray]
"""For each source that has some times, their places (m,) along its first sample axis."""


def _time_coordinates(dataset: Dataset) -> dict[int, np.ndarray]:
    """Each source's times in one unit; none if they cannot be compared."""
    parts = {}
    for number, source in enumerate(dataset.sources):
        if coordinate := _time_coordinate(source.schema.coords, source.schema.sample_dims[0]):
            parts[number] = coordinate
    if len(parts) < 2:
        return {}
    try:
        joined = join_coordinates(list(parts.values()), 0).values
    except InputError:
        return {}
    edges = np.cumsum([len(part.values) for part in parts.values()])
    return dict(zip(parts, np.split(joined, edges[:-1]), strict=True))


def _time_coordinate(coords: Mapping[str, Coordinate], dim: str) -> Coordinate | None:
    along = {name: coordinate for name, coordinate in coords.items() if coordinate.dims == (dim,)}
    if dim in along and (along[dim].is_time or role_of_axis(dim, coords) is Role.TIME):
        return along[dim]
    return next((coordinate for coordinate in along.values() if coordinate.is_time), None)


def _overlaps(times: Mapping[int, np.ndarray]) -> Iterator[Overlap]:
    """One for each set of sources that have some times in common."""
    if not times:
        return
    values, counts = np.unique(np.concatenate(list(times.values())), return_counts=True)
    repeated = values[counts > 1]
    if not len(repeated):
        return
    # For each source: which repeated times it has, and where it first has each.
    held = {}
    for number, own in times.items():
        distinct, places = np.unique(own, return_index=True)
        at = np.searchsorted(repeated, distinct).clip(max=len(repeated) - 1)
        is_shared = repeated[at] == distinct
        held[number] = at[is_shared], places[is_shared]
    group = np.zeros(len(repeated), np.int64)  # the same for times that have the same sources
    n_groups = 1
    for shared, _ in held.values():
        old, new = np.unique(group[shared], return_inverse=True)
        group[shared] = n_groups + new
        n_groups += len(old)
    overlaps: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    for number, (shared, places) in held.items():
        for each in np.unique(group[shared]).tolist():
            overlaps[each][number] = places[group[shared] == each]
    yield from (overlap for overlap in overlaps.values() if len(overlap) > 1)


def _overlaps_of_labels(dataset: Dataset, among: set[int]) -> Iterator[Overlap]:
    """A table's times are known only by reading, so each is compared with its neighbour in time.

    In files that are sorted by time, an overlap holds the first row of the one that starts later.
    """
    firsts, lasts = {}, {}
    for number in range(len(dataset.sources)):
        firsts[number], lasts[number] = _ends(dataset, number)
    in_order = sorted((n for n in firsts if len(firsts[n])), key=lambda n: firsts[n][0])
    for _, tied in groupby(in_order, key=lambda number: firsts[number][0]):
        numbers = list(tied)
        if len(numbers) > 1 and not among.isdisjoint(numbers):
            yield from _overlaps({n: _labels(dataset, n, 0, LABELS_COMPARED) for n in numbers})
    for earlier, later in pairwise(in_order):
        if firsts[earlier][0] == firsts[later][0] or among.isdisjoint((earlier, later)):
            continue
        last = lasts[earlier]
        if last is None:
            n_rows = dataset.lengths[earlier] or dataset.sources[earlier].count_rows()
            last = _labels(dataset, earlier, n_rows - 1, n_rows)
        if (last >= firsts[later][0]).any():
            start, times = _labels_from(dataset, earlier, firsts[later][0])
            pair = {earlier: times, later: _labels(dataset, later, 0, LABELS_COMPARED)}
            for overlap in _overlaps(pair):
                yield {**overlap, earlier: overlap[earlier] + start}


def _ends(dataset: Dataset, number: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A source's first label (1,); and its last, if that comes of the same read."""
    source = dataset.sources[number]
    if dataset.lengths[number] is not None:
        return _labels(dataset, number, 0, 1), None
    parts = [np.array(block.labels) for block in islice(source.blocks(0, None, labels=True), 2)]
    if not parts:
        return np.empty(0), None
    return parts[0][:1].copy(), parts[0][-1:].copy() if len(parts) == 1 else None


def _labels(dataset: Dataset, number: int, start: int, stop: int) -> np.ndarray:
    source = dataset.sources[number]
    stop = stop if source.n_rows is None else min(stop, source.n_rows)
    parts = [np.array(block.labels) for block in source.blocks(start, stop, labels=True)]
    return np.concatenate([np.empty(0, dataset.schema.label_dtype), *parts])


def _labels_from(dataset: Dataset, number: int, time: np.datetime64) -> tuple[int, np.ndarray]:
    """The first row of a source that is at or after a time, and some labels from there on."""
    start = 0
    for block in dataset.sources[number].blocks(0, None, labels=True):
        is_later = np.asarray(block.labels) >= time
        if is_later.any():
            start += int(is_later.argmax())
            break
        start += len(is_later)
    return start, _labels(dataset, number, start, start + LABELS_COMPARED)


def _compare(dataset: Dataset, overlap: Overlap, among: set[int]) -> None:
    slab_bytes = dataset.schema.slab_rows * dataset.schema.row_bytes
    n_times = len(next(iter(overlap.values())))
    longest = max(int(np.ptp(places)) + 1 for places in overlap.values())
    if longest * slab_bytes <= COMPARED_BYTES:
        pieces = [np.arange(n_times)]
    else:
        pieces = [np.array([time]) for time in sorted({0, n_times // 2, n_times - 1})]
    # One file may hold as float32 what another holds as float64.
    is_rounded = any(dataset.sources[n].schema.dtype == np.float32 for n in overlap)
    dtype = np.dtype(np.float32 if is_rounded else np.float64)

    hashes, variety = {}, {}
    for number, places in overlap.items():
        parts = [_fingerprints(dataset, number, places[piece], dtype) for piece in pieces]
        hashes[number], variety[number] = np.concatenate(parts, axis=1)
    for first, second in _colliding_pairs(hashes):
        # Rows that are blank or constant, as on a dry day, are alike in any two files.
        is_compared = (variety[first] > 1) | (variety[second] > 1)
        is_equal = is_compared & (hashes[first] == hashes[second])
        is_telling = is_equal & (variety[first] >= TELLING_VALUES)
        is_telling[0] &= overlap[first][0] != overlap[second][0]  # members may share their start
        is_repeated = is_telling.any() or 2 * is_equal.sum() > is_compared.sum()
        if is_repeated and not among.isdisjoint((first, second)):
            time = np.concatenate(pieces)[is_equal.argmax()]
            raise _repeated(dataset, first, second, overlap[first][time], overlap[second][time])


def _colliding_pairs(hashes: Mapping[int, np.ndarray]) -> list[tuple[int, int]]:
    """Sources with the same hash at some time, found by sorting: an ensemble has many pairs."""
    table = np.stack(list(hashes.values()))  # (sources, times)
    order = np.argsort(table, axis=0, kind="stable")
    in_order, numbers = np.take_along_axis(table, order, axis=0), np.array(list(hashes))[order]
    collides = in_order[1:] == in_order[:-1]
    pairs = zip(numbers[:-1][collides].tolist(), numbers[1:][collides].tolist(), strict=True)
    return sorted(set(pairs))


def _fingerprints(dataset: Dataset, number: int, places: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For each of these times, a hash of its rows, and how many different values they have."""
    slab_rows, width = dataset.schema.slab_rows, dataset.schema.n_features
    start, stop = int(places.min()), int(places.max()) + 1
    factors = np.random.default_rng(0).integers(1 << 62, size=width, dtype=np.uint64) * 2 + 1
    hashes, variety = np.zeros((2, stop - start), np.uint64)
    row = 0
    for block in dataset.blocks(Span(number, start * slab_rows, stop * slab_rows)):
        with np.errstate(over="ignore"):
            values = np.nan_to_num(np.asarray(block.values, dtype)) + dtype.type(0)  # not -0.0
        bits = values.view(f"u{dtype.itemsize}").astype(np.uint64)
        row_hashes = ((bits ^ (bits >> 31)) * factors).sum(axis=1)
        slabs = np.arange(row, row + len(values)) // slab_rows
        np.add.at(hashes, slabs, row_hashes)
        values.sort(axis=1)
        n_different = 1 + np.count_nonzero(values[:, 1:] != values[:, :-1], axis=1)
        np.maximum.at(variety, slabs, n_different.astype(np.uint64))
        row += len(values)
    return np.stack([hashes, variety])[:, places - start]


def _repeated(dataset: Dataset, first: int, second: int, place: int, other: int) -> InputError:
    paths = [dataset.sources[number].location for number in (first, second)]
    rows = [index * dataset.schema.slab_rows for index in (place, other)]
    return InputError(
        f"{paths[0]} and {paths[1]} hold the same times with the same values, such as row "
        f"{rows[0]} of the first and row {rows[1]} of the second. Those would be counted twice.\n"
        "Remove one of the files, or cut the overlap out of it."
    )
