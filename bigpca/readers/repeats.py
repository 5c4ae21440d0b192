"""Finding rows that two files both hold, as when a day is exported twice.

Only rows whose times collide are read, and of those at most a megabyte or three times from a file.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.row_hashes import RowHashes, mixed
from bigpca.readers.shared_times import (
    Overlap,
    TimeRange,
    overlaps_of_coordinates,
    overlaps_of_labels,
)

COMPARED_BYTES = 1 << 20  # an overlap that is longer is compared at its start, middle and end
# Rows with this many different values do not agree by chance, as those of a few sensors may.
TELLING_VALUES = 16


def refuse_repeated_rows(dataset: Dataset, among: Collection[int] | None = None) -> None:
    """Refuse two files with the same values at the same times, if one is `among` these sources.

    Files that only share times, such as the members of an ensemble, pass.
    """
    among = set(range(len(dataset.sources)) if among is None else among)
    if dataset.is_stored and len(dataset.sources) > 1 and among:
        _compare_each(dataset, overlaps_of_coordinates(dataset), among)


def refuse_repeated_table_rows(
    dataset: Dataset, ranges: Mapping[int, TimeRange], among: Collection[int]
) -> None:
    """The same for tables. Only reading tells their times, so this follows the pass that does."""
    _compare_each(dataset, overlaps_of_labels(dataset, ranges, set(among)), set(among))


def _compare_each(dataset: Dataset, overlaps: Iterable[Overlap], among: set[int]) -> None:
    if dataset.schema.density is None:
        for overlap in overlaps:
            if not among.isdisjoint(overlap):
                _compare(dataset, overlap, among)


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

    hashes, variety = {}, {}
    for number, places in overlap.items():
        parts = [_fingerprints(dataset, number, places[piece], is_rounded) for piece in pieces]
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


def _fingerprints(
    dataset: Dataset, number: int, places: np.ndarray, is_rounded: bool
) -> np.ndarray:
    """For each of these times, a hash of its rows, and how many different values they have."""
    slab_rows = dataset.schema.slab_rows
    start, stop = int(places.min()), int(places.max()) + 1
    hashes, variety = np.zeros((2, stop - start), np.uint64)
    row = 0
    for block in dataset.blocks(Span(number, start * slab_rows, stop * slab_rows)):
        values = np.nan_to_num(block.values)
        of_rows = RowHashes.of(values, dataset.schema)
        slabs = np.arange(row, row + len(values)) // slab_rows
        np.add.at(hashes, slabs, mixed(of_rows.rounded if is_rounded else of_rows.exact))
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
