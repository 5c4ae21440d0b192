"""Digests of a source's first rows, by which it is known under any name, time or format."""

import hashlib
import json
import math
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bigpca.counting import GOLDEN
from bigpca.matrices import densified, row_slice
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.row_hashes import RowHashes, float32_bits, mixed
from bigpca.readers.source import Block, Source
from bigpca.readers.times import first_date
from bigpca.types import Matrix

# A longer source is known by this much of its start, so that its digests cost little beside a pass.
KNOWN_CELLS = 1 << 21
KNOWN_ROWS = 1 << 17
# A plain fit, which may never be added to, spends only this share of that.
FIT_SHARE = 1 / 16
# A source whose reader takes more is hashed only in a pass, for which there is a plan.
LARGEST_READER_BYTES = 256 << 20
MARKS = 12  # for each half of the columns


class Content(NamedTuple):
    """Digests of consecutive rows. Models store these fields, in this order, for first rows."""

    columns: str  # digests of other columns cannot be compared
    n_rows: int
    first_row: str  # a digest of its values as float32, in any order
    first_label: str | None  # its dtype's kind, and then its text
    exact: int
    rounded: int  # to float32
    marks: str = ""  # see `marks_of`

    def covering(self, hashes: RowHashes, start: int = 0) -> "Content":
        """The same source's, for these rows from `start` on. It has no marks."""
        rounded = digest_of(hashes.rounded, start)
        exact = digest_of(hashes.exact, start) if hashes.remainder.any() else rounded
        return self._replace(n_rows=hashes.n_rows, exact=exact, rounded=rounded, marks="")

    @property
    def marks_by_half(self) -> list[list[int]]:
        return [np.frombuffer(b64decode(half), "<u4").tolist() for half in self.marks.split(",")]

    def followed_by(self, later: "Content") -> "Content":
        halves = zip(self.marks_by_half, later.marks_by_half, strict=True)
        return self._replace(
            n_rows=self.n_rows + later.n_rows,
            exact=(self.exact + later.exact) % 2**64,
            rounded=(self.rounded + later.rounded) % 2**64,
            marks=_marks_text(sorted({*ours} ^ {*theirs}) for ours, theirs in halves),
        )

    def has_other_label(self, other: "Content") -> bool:
        """A conversion may turn times into text, so only labels of one kind are compared."""
        ours, theirs = self.first_label, other.first_label
        return bool(ours and theirs and ours[0] == theirs[0] and ours != theirs)


class ContentPiece(NamedTuple):
    """What one task has found of a source's `Content`."""

    source: int
    start: int
    content: Content


class RowHasher:
    """Takes the blocks of a span, and hashes those of its rows that a `Content` covers.

    A `share` below 1 stops sooner: at that share of the source, or else of `known_rows`.
    """

    def __init__(self, dataset: Dataset, span: Span, share: float = 1) -> None:
        self._dataset, self._span = dataset, span
        self._parts: list[RowHashes] = []
        self._heading = Content(columns_digest(dataset), 0, "", None, exact=0, rounded=0)
        limit = known_rows(dataset)
        stop = min(limit, math.ceil(share * max(limit, dataset.lengths[span.source] or 0)))
        self._rows_left = max(0, stop - span.start)

    @property
    def has_enough(self) -> bool:
        return not self._rows_left

    @property
    def wants_labels(self) -> bool:
        """Text is slow to read, and rarely all that tells two files apart."""
        dtype = self._dataset.schema.label_dtype
        return self._span.start == 0 and dtype is not None and dtype.kind != "O"

    def add(self, block: Block) -> None:
        dataset, n_rows = self._dataset, min(self._rows_left, block.values.shape[0])
        if not n_rows:
            return
        values, weights = row_slice(block.values, 0, n_rows), None
        if block.weights is not None and dataset.weights is None:  # they are in the file
            weights = block.weights[:n_rows]
        if self._span.start == 0 and not self._parts:
            label = _first_label(dataset, self._span.source, block.labels)
            self._heading = self._heading._replace(first_row=_any_order(values), first_label=label)
        self._parts.append(RowHashes.of(values, dataset.schema, weights))
        self._rows_left -= n_rows

    def hashes(self) -> RowHashes:
        return RowHashes.joined(self._parts)

    def piece(self) -> ContentPiece | None:
        if not self._parts:
            return None
        (source, start, _), hashes = self._span, self.hashes()
        content = self._heading.covering(hashes, start)._replace(marks=marks_of(hashes))
        return ContentPiece(source, start, content)


def extended(content: Content | None, pieces: Iterable[ContentPiece]) -> Content | None:
    """With those pieces of its source that follow it without a hole."""
    for piece in sorted(pieces, key=lambda piece: piece.start):
        if content is None and piece.start == 0:
            content = piece.content
        elif content and (content.n_rows, content.columns) == (piece.start, piece.content.columns):
            content = content.followed_by(piece.content)
    return content


def known_rows(dataset: Dataset) -> int:
    """How many of a source's rows its `Content` covers at most."""
    return max(1, min(KNOWN_CELLS // dataset.schema.n_features, KNOWN_ROWS))


def is_cheap_to_hash(source: Source) -> bool:
    return source.relayout_bytes is None and source.read_bytes <= LARGEST_READER_BYTES


def digest_of(hashes: np.ndarray, start: int) -> int:
    """Of rows' hashes (n,) and places. Those of consecutive parts add up, modulo 2⁶⁴."""
    places = np.arange(start, start + len(hashes), dtype=np.uint64)
    return int(mixed(hashes + places * GOLDEN).sum())


def pair_hashes(hashes: RowHashes) -> list[np.ndarray]:
    """Of each row with the next, as uint32 (n - 1,): for the even columns and for the odd."""
    return [
        (mixed(half[:-1] * GOLDEN + half[1:]) >> np.uint64(32)).astype(np.uint32)
        for half in (hashes.even, hashes.odd)
    ]


def marks_of(hashes: RowHashes) -> str:
    """A sample of the rows that does not depend on their places, and so outlives an edit.

    It is the least hashes of those pairs of rows that occur only once (MinHash).
    """
    halves = []
    for pairs in pair_hashes(hashes):
        pairs.sort()
        is_repeat = pairs[1:] == pairs[:-1]
        occurs_once = ~(np.append(is_repeat, False) | np.append(False, is_repeat))
        halves.append(pairs[occurs_once[: len(pairs)]][:MARKS].tolist())
    return _marks_text(halves)


def _marks_text(halves: Iterable[Sequence[int]]) -> str:
    return ",".join(b64encode(np.array(half[:MARKS], "<u4").tobytes()).decode() for half in halves)


def columns_digest(dataset: Dataset) -> str:
    return _names_digest(dataset.schema.names, dataset.schema.n_features)


@lru_cache(maxsize=2)
def _names_digest(names: tuple[str, ...] | None, width: int) -> str:
    return hashlib.sha256(json.dumps([sorted(names or ()), width]).encode()).hexdigest()[:8]


def first_row_digest(values: Matrix) -> str:
    """All that version 0.2.0 recorded of a source's rows."""
    first = np.ascontiguousarray(densified(values[:1]), np.float64)
    return hashlib.sha256(first.data).hexdigest()[:16]


def _any_order(values: Matrix) -> str:
    """A digest of the first of some rows (n, d) that needs no names for its columns."""
    bits = np.sort(float32_bits(densified(row_slice(values, 0, 1))), axis=None)
    return hashlib.sha256(bits.data).hexdigest()[:16]


def _first_label(dataset: Dataset, number: int, labels: np.ndarray | None) -> str | None:
    """The first row's time or name. It tells two days with the same values apart."""
    if labels is None:
        schema = dataset.sources[number].schema
        along_rows = (c for c in schema.coords.values() if c.dims == schema.sample_dims[:1])
        times = next((coordinate for coordinate in along_rows if coordinate.is_time), None)
        if times is None:
            return None
        if times.values.dtype.kind != "M":
            return f"M{first_date(times)}"
        labels = times.values
    first = np.asarray(labels[:1])
    if first.dtype.kind == "M":
        return None if np.isnat(first[0]) else f"M{first.astype('M8[us]')[0]}"
    return first.dtype.kind + hashlib.sha256(repr(str(first[0])).encode()).hexdigest()[:16]
