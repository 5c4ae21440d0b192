"""Digests of a source's rows, which are the same under any name, time, compression or format."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bigpca.engine.batches import Batch, BatchReader, PreparedDataset
from bigpca.errors import InputError
from bigpca.linalg.matrices import densified
from bigpca.pca.identity import digest
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.repeats import TELLING_VALUES
from bigpca.readers.source import Stamp
from bigpca.readers.times import first_date
from bigpca.steps.preprocessing import NO_STEPS

# A longer source is known by this much of its start, so that its digests cost little beside a pass.
KNOWN_CELLS = 1 << 21
KNOWN_ROWS = 1 << 17
TILE_CELLS = 1 << 15
# Rows are hashed before any plan is made. A source whose reader takes more has to do without.
LARGEST_READER_BYTES = 256 << 20
MARKS = 12  # for each half of the columns
CONTENT = "content"  # the key in a stamp


class Content(NamedTuple):
    """Digests of a source's first rows. Models store these fields, in this order."""

    columns: str  # digests of other columns cannot be compared
    n_rows: int
    first_row: str  # rounded
    first_label: str | None  # its dtype's kind, and then its text
    exact: str
    rounded: str  # to float32, which a conversion to another format leaves as it was
    marks: str = ""  # see `HashedRows.marks`

    @property
    def marks_by_half(self) -> list[list[int]]:
        return [np.frombuffer(b64decode(half), "<u4").tolist() for half in self.marks.split(",")]

    @classmethod
    def in_stamp(cls, stamp: Stamp | None) -> Self | None:
        fields = stamp.get(CONTENT) if stamp else None
        return cls._make(fields) if isinstance(fields, list | tuple) else None

    def added_to(self, stamp: Stamp | None) -> Stamp:
        return {**(stamp or {}), CONTENT: list(self)}

    def has_other_label(self, other: "Content") -> bool:
        """A conversion may turn times into text, so only labels of one kind are compared."""
        ours, theirs = self.first_label, other.first_label
        return bool(ours and theirs and ours[0] == theirs[0] and ours != theirs)


@dataclass(frozen=True, kw_only=True)
class HashedRows:
    """The start of a source as it is now."""

    columns: str
    hashes: np.ndarray  # (n, 4): each row's, exact and rounded, and then its two halves'
    is_whole: bool  # the source has no further rows
    first_row_digest: str  # as a pass takes it
    first_row_variety: int  # how many different values that row has
    first_label: str | None

    @classmethod
    def of(cls, dataset: Dataset, number: int, limit: int | None = None) -> Self | None:
        """At most `limit` rows, by default `known_rows`. None if no row can be had."""
        source = dataset.sources[number]
        if source.relayout_bytes is not None or source.read_bytes > LARGEST_READER_BYTES:
            return None
        limit = known_rows(dataset) if limit is None else limit
        reader, variety, label = _reader(dataset), 0, None
        parts: list[np.ndarray] = []
        try:
            for batch, hashes in _hashed_batches(reader, dataset, number, limit):
                if not parts:
                    variety = len(np.unique(densified(batch.rows[:1])))
                    label = _first_label(dataset, number, batch.labels)
                parts.append(hashes)
        except InputError:  # the pass that needs these rows says what is wrong with them
            return None
        if not parts:
            return None
        hashes = np.concatenate(parts)
        return cls(
            columns=_columns_digest(dataset),
            hashes=hashes,
            is_whole=len(hashes) < limit or len(hashes) == dataset.lengths[number],
            first_row_digest=dict(reader.counts.first_row_digests)[number],
            first_row_variety=variety,
            first_label=label,
        )

    def content(self, n_rows: int | None = None) -> Content:
        """Of the first `n_rows` rows, or of as many as there are."""
        hashes = self.hashes[:n_rows]
        return Content(
            columns=self.columns,
            n_rows=len(hashes),
            first_row=_digest_of(hashes[:1, 1]),
            first_label=self.first_label,
            exact=_digest_of(hashes[:, 0]),
            rounded=_digest_of(hashes[:, 1]),
        )

    def marks(self) -> str:
        """A sample of the rows that does not depend on their places, and so outlives an edit.

        It is the least hashes of pairs of rows (MinHash). The even and the odd columns each have
        their own, since an edit may be to a whole column.
        """
        halves = []
        for pairs in self._pairs().T:
            values, counts = np.unique(pairs, return_counts=True)
            halves.append(b64encode(values[counts == 1][:MARKS].astype("<u4").tobytes()).decode())
        return ",".join(halves)

    def among(self, marks: Sequence[int]) -> set[int]:
        """Those of the marks that these rows have too."""
        return set(np.intersect1d(self._pairs().astype("<u4"), np.array(marks, "<u4")).tolist())

    def _pairs(self) -> np.ndarray:
        return _mixed(_mixed(self.hashes[:-1, 2:]) + self.hashes[1:, 2:])

    @property
    def has_times(self) -> bool:
        return bool(self.first_label and self.first_label.startswith("M"))

    def is_telling(self, n_rows: int) -> bool:
        """Whether no other source begins with these rows by chance, as two idle days would."""
        if self.has_times:
            return True
        n_different = len(np.unique(self.hashes[:n_rows, 1]))
        is_frozen = n_different == 1 and n_rows > 1
        return not is_frozen and n_different * self.first_row_variety >= TELLING_VALUES


def known_rows(dataset: Dataset) -> int:
    """How many of a source's rows its `Content` covers at most."""
    return max(1, min(KNOWN_CELLS // dataset.schema.n_features, KNOWN_ROWS))


def rounded_digest(dataset: Dataset, number: int, n_rows: int) -> str:
    """As `Content.rounded`, for any number of rows."""
    total = hashlib.sha256()
    for _, hashes in _hashed_batches(_reader(dataset), dataset, number, n_rows):
        total.update(hashes[:, 1].tobytes())
    return total.hexdigest()[:16]


def _digest_of(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.tobytes()).hexdigest()[:16]


def _columns_digest(dataset: Dataset) -> str:
    return digest(dataset.schema.n_features, sorted(dataset.schema.names or ()))[:8]


def _reader(dataset: Dataset) -> BatchReader:
    """Weights that are given apart are no part of a file."""
    rows = PreparedDataset(replace(dataset, weights=None), NO_STEPS)
    return BatchReader(rows, max(1, TILE_CELLS // dataset.schema.n_features), with_labels=True)


def _hashed_batches(
    reader: BatchReader, dataset: Dataset, number: int, limit: int
) -> Iterator[tuple[Batch, np.ndarray]]:
    """A source's first `limit` rows, in batches, each with its rows' hashes (m, 4)."""
    names, width = dataset.schema.names, dataset.schema.n_features
    # Named columns count by name, since the data set has them in the order of its first file.
    places = np.argsort(np.argsort(names, kind="stable")) if names else np.arange(width)
    factors = _mixed(places.astype(np.uint64) + np.uint64(1)) | np.uint64(1)
    odd_factors = factors * (places % 2).astype(np.uint64)
    length = dataset.lengths[number]
    span = Span(number, 0, None if length is None else min(limit, length))
    for batch in reader.read(span, None):
        values = densified(batch.rows)
        exact, rounded = _bits(values, np.float64), _bits(values, np.float32)
        whole, odd = rounded @ factors, rounded @ odd_factors
        hashes = np.stack([exact @ factors, whole, whole - odd, odd], 1)
        if batch.weights is not None:
            hashes += _bits(batch.weights, np.float32)[:, None]
        yield batch, hashes[: limit - batch.start]
        if batch.start + batch.size >= limit:
            return


def _bits(values: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
    """Scrambled bits of the values in this dtype, with one pattern for NaN and one for zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.astype(dtype) + dtype(0)
    rounded[np.isnan(rounded)] = np.nan
    return _mixed(rounded.view(f"u{rounded.itemsize}").astype(np.uint64, copy=False))


def _mixed(bits: np.ndarray) -> np.ndarray:
    """Every bit reaches the low ones, which round numbers leave at zero. The factor is 2⁶⁴/φ."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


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
    return f"{first.dtype.kind}{digest(str(first[0]))[:16]}"
