"""Which files have times in common, and where in each file those lie."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.roles import Role, role_of_axis
from bigpca.readers.schema import Coordinate
from bigpca.readers.times import join_coordinates

LABELS_COMPARED = 1 << 12  # of a table's overlap with another

Overlap = Mapping[int, np.ndarray]
"""For each source that has some times, their places (m,) along its first sample axis."""


class TimeRange(NamedTuple):
    """The earliest and latest label of some rows, in microseconds since 1970."""

    first: int
    last: int

    @classmethod
    def of(cls, labels: np.ndarray) -> "TimeRange | None":
        times = labels[~np.isnat(labels)]
        if not len(times):
            return None
        return cls(
            *(int(time.astype("M8[us]").view(np.int64)) for time in (times.min(), times.max()))
        )

    def including(self, other: "TimeRange | None") -> "TimeRange":
        if other is None:
            return self
        return TimeRange(min(self.first, other.first), max(self.last, other.last))


def has_time_labels(dataset: Dataset) -> bool:
    """Whether these are files of tables with a time for each row."""
    label_dtype = dataset.schema.label_dtype
    return dataset.is_stored and label_dtype is not None and label_dtype.kind == "M"


def open_time_range(dataset: Dataset, number: int) -> TimeRange | None:
    """From a source's first label on, for one that no pass has measured."""
    start = TimeRange.of(_labels(dataset, number, 0, 1))
    return start._replace(last=np.iinfo(np.int64).max) if start else None


def overlaps_of_coordinates(dataset: Dataset) -> Iterator[Overlap]:
    return _overlaps(_time_coordinates(dataset))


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


def overlaps_of_labels(
    dataset: Dataset, ranges: Mapping[int, TimeRange], among: set[int]
) -> Iterator[Overlap]:
    """Each table is compared with those that start at the same time, and with the next to start."""
    in_order = sorted(ranges, key=ranges.__getitem__)
    for _, tied in groupby(in_order, key=lambda number: ranges[number].first):
        numbers = list(tied)
        if len(numbers) > 1 and not among.isdisjoint(numbers):
            yield from _overlaps({n: _labels(dataset, n, 0, LABELS_COMPARED) for n in numbers})
    for earlier, later in pairwise(in_order):
        (first, last), next_first = ranges[earlier], ranges[later].first
        if first < next_first <= last and not among.isdisjoint((earlier, later)):
            shared = TimeRange(next_first, min(last, ranges[later].last))
            found = {n: _labels_within(dataset, n, shared) for n in (earlier, later)}
            for overlap in _overlaps({number: times for number, (_, times) in found.items()}):
                yield {number: places + found[number][0] for number, places in overlap.items()}


def _labels(dataset: Dataset, number: int, start: int, stop: int) -> np.ndarray:
    source = dataset.sources[number]
    stop = stop if source.n_rows is None else min(stop, source.n_rows)
    parts = [np.array(block.labels) for block in source.blocks(start, stop, labels=True)]
    return np.concatenate([np.empty(0, dataset.schema.label_dtype), *parts])


def _labels_within(dataset: Dataset, number: int, times: TimeRange) -> tuple[int, np.ndarray]:
    """The first row of a source that lies within these times, and some labels from there on."""
    start = 0
    for block in dataset.sources[number].blocks(0, None, labels=True):
        labels = np.asarray(block.labels).astype("M8[us]").view(np.int64)
        is_within = (times.first <= labels) & (labels <= times.last)
        if is_within.any():
            start += int(is_within.argmax())
            break
        start += len(labels)
    return start, _labels(dataset, number, start, start + LABELS_COMPARED)
