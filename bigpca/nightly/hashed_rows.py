"""A source's rows as they are now, read on the driver, to compare with what a model recorded."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.matrices import densified, row_slice
from bigpca.pca.ledger import StretchDigest
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import (
    Content,
    RowHasher,
    digest_of,
    first_row_digest,
    is_cheap_to_hash,
    known_rows,
    marks_of,
    pair_hashes,
)
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.repeats import TELLING_VALUES
from bigpca.readers.row_hashes import RowHashes, mixed
from bigpca.readers.source import Block

SEARCHED_SPANS = 8  # of `known_rows`, to either side, for a stretch that has shifted


@dataclass(frozen=True, kw_only=True)
class HashedRows:
    whole: Content  # of all the rows that were hashed
    hashes: RowHashes
    is_whole: bool  # the source has no further rows
    first_row_digest: str
    first_row_variety: int  # how many different values that row has

    @classmethod
    def of(cls, dataset: Dataset, number: int) -> Self | None:
        """As many rows as a `Content` covers. None if no row can be had."""
        if not is_cheap_to_hash(dataset.sources[number]):
            return None
        limit, length = known_rows(dataset), dataset.lengths[number]
        span = Span(number, 0, None if length is None else min(limit, length))
        hasher, first_row = RowHasher(dataset, span), None
        try:
            for block in replace(dataset, weights=None).blocks(span, labels=True):
                if first_row is None and block.values.shape[0]:
                    first_row = densified(block.values[:1]).copy()
                hasher.add(block)
                if hasher.has_enough:
                    break
        except InputError:  # the pass that needs these rows says what is wrong with them
            return None
        if (piece := hasher.piece()) is None or first_row is None:
            return None
        hashes = hasher.hashes()
        return cls(
            whole=piece.content,
            hashes=hashes,
            is_whole=hashes.n_rows < limit or hashes.n_rows == length,
            first_row_digest=first_row_digest(first_row),
            first_row_variety=len(np.unique(first_row)),
        )

    def content(self, n_rows: int) -> Content:
        """Of the first `n_rows` rows, or of as many as there are. It may lack its marks."""
        if n_rows >= self.whole.n_rows:
            return self.whole
        return self.whole.covering(self.hashes.head(n_rows))

    def content_to_store(self, n_rows: int) -> Content:
        return self.content(n_rows)._replace(marks=marks_of(self.hashes.head(n_rows)))

    def among(self, marks: Sequence[int]) -> set[int]:
        """Those of the marks that these rows have too."""
        return set(np.intersect1d(pair_hashes(self.hashes), np.array(marks, np.uint32)).tolist())

    @property
    def has_times(self) -> bool:
        return bool(self.whole.first_label and self.whole.first_label.startswith("M"))

    @property
    def is_varied(self) -> bool:
        """Whether most rows differ. A programme of setpoints has the same few on any day."""
        return 2 * len(np.unique(self.hashes.rounded)) > self.hashes.n_rows

    def is_telling(self, n_rows: int) -> bool:
        """Whether no other source begins with these rows by chance, as two idle days would."""
        if self.has_times:
            return True
        n_different = len(np.unique(self.hashes.head(n_rows).rounded))
        is_frozen = n_different == 1 and n_rows > 1
        return not is_frozen and n_different * self.first_row_variety >= TELLING_VALUES


def rounded_digest(dataset: Dataset, number: int, n_rows: int) -> int:
    """As `Content.rounded`, for any number of rows."""
    return _digests(dataset, number, [(0, n_rows)])[0]


def stretch_digests(
    dataset: Dataset, number: int, stretches: Sequence[tuple[int, int]]
) -> list[StretchDigest]:
    """The same for each (start, stop), in order. A long one is known by its two ends."""
    source, limit = dataset.sources[number], known_rows(dataset)
    ends = {(a, b): {(a, min(b, a + limit)), (max(a, b - limit), b)} for a, b in stretches}
    rows_before = {(start - 1, start) for start, _ in stretches if start}
    # Text can be read only from its start, and any other source from any of its steps.
    longest_gap = math.inf if source.n_rows is None else source.step
    groups: list[list[tuple[int, int]]] = []
    for start, stop in sorted(rows_before.union(*ends.values())):
        if not groups or start - groups[-1][-1][1] > longest_gap:
            groups.append([])
        groups[-1].append((start, stop))
    found = {
        rows: digest
        for group in groups
        for rows, digest in zip(group, _digests(dataset, number, group), strict=True)
    }
    return [
        StretchDigest(a, b, sum(found[end] for end in ends[a, b]) % 2**64, found.get((a - 1, a), 0))
        for a, b in stretches
    ]


def _digests(dataset: Dataset, number: int, stretches: Sequence[tuple[int, int]]) -> list[int]:
    """In one reading. They do not depend on where a stretch begins."""
    totals, (starts, stops) = [0] * len(stretches), np.array(stretches).T
    for top, block in _blocks(dataset, number, int(stops.max()), first=stretches[0][0]):
        touched = np.flatnonzero((starts < top + block.values.shape[0]) & (stops > top))
        if len(touched):
            hashes = RowHashes.of(block.values, dataset.schema, block.weights).rounded
            for index in touched:
                start = max(top, starts[index])
                part = hashes[start - top : stops[index] - top]
                totals[index] += digest_of(part, start - starts[index])
    return [total % 2**64 for total in totals]


def places_after(
    stretches: Sequence[StretchDigest], dataset: Dataset, number: int
) -> Mapping[int, list[int]]:
    """By `row_before`, the places that now follow such a row. The stretches are in order."""
    reach = SEARCHED_SPANS * known_rows(dataset)
    first, last = max(0, stretches[0].start - reach), stretches[-1].start + reach
    wanted = np.array([rows.row_before for rows in stretches], np.uint64)
    places, previous = defaultdict(list), None
    for top, block in _blocks(dataset, number, last, first):
        # The digest of a single row is its mixed hash.
        hashes = mixed(RowHashes.of(block.values, dataset.schema, block.weights).rounded)
        if len(hashes):
            # A frozen feed repeats its last live row, so only the first of a run counts.
            is_new = np.append(hashes[0] != previous, hashes[1:] != hashes[:-1])
            for index in np.flatnonzero(is_new & np.isin(hashes, wanted)).tolist():
                places[int(hashes[index])].append(top + index + 1)
            previous = hashes[-1]
    return places


def checksums(dataset: Dataset, number: int, lengths: Collection[int]) -> dict[int, Checksum]:
    """For each of these numbers of first rows that the source has, in one reading."""
    found, so_far = {}, Checksum()
    for start, block in _blocks(dataset, number, max(lengths)):
        for length in lengths:
            if start < length <= start + block.values.shape[0]:
                found[length] = so_far.adding(row_slice(block.values, 0, length - start))
        so_far = so_far.adding(block.values)
    return found


def comes_to_life(dataset: Dataset, number: int, n_rows: int) -> bool:
    """Whether many of the first `n_rows` rows differ, however long they begin by being idle."""
    seen = np.empty(0, np.uint64)
    for start, block in _blocks(dataset, number, n_rows):
        hashes = RowHashes.of(block.values, dataset.schema).head(n_rows - start)
        seen = np.union1d(seen, hashes.rounded)
        if len(seen) >= TELLING_VALUES:
            return True
    return False


def _blocks(
    dataset: Dataset, number: int, n_rows: int, first: int = 0
) -> Iterator[tuple[int, Block]]:
    """Those that hold the rows from `first` to `n_rows`, each with the place of its first row."""
    length, start = dataset.lengths[number], first
    span = Span(number, first, None if length is None else min(length, n_rows))
    with suppress(InputError):  # the pass that needs these rows says what is wrong with them
        for block in replace(dataset, weights=None).blocks(span):
            yield start, block
            start += block.values.shape[0]
            if start >= n_rows:
                return
