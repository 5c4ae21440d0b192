"""The start of a source as it is now, read on the driver, to compare with what a model recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.matrices import densified
from bigpca.readers.contents import (
    Content,
    RowHasher,
    columns_digest,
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
from bigpca.readers.row_hashes import RowHashes


@dataclass(frozen=True, kw_only=True)
class HashedRows:
    columns: str
    hashes: RowHashes
    is_whole: bool  # the source has no further rows
    first_row_digest: str
    first_row_variety: int  # how many different values that row has
    first_label: str | None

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
        if (hashes := hasher.hashes()) is None or first_row is None:
            return None
        return cls(
            columns=columns_digest(dataset),
            hashes=hashes,
            is_whole=hashes.n_rows < limit or hashes.n_rows == length,
            first_row_digest=first_row_digest(first_row),
            first_row_variety=len(np.unique(first_row)),
            first_label=hasher.first_label,
        )

    def content(self, n_rows: int | None = None) -> Content:
        """Of the first `n_rows` rows, or of as many as there are. It has no marks."""
        return Content.of(self.hashes.head(n_rows), self.columns, self.first_label)

    def content_to_store(self, n_rows: int | None) -> Content:
        return self.content(n_rows)._replace(marks=marks_of(self.hashes.head(n_rows)))

    def among(self, marks: Sequence[int]) -> set[int]:
        """Those of the marks that these rows have too."""
        return set(np.intersect1d(pair_hashes(self.hashes), np.array(marks, np.uint32)).tolist())

    @property
    def has_times(self) -> bool:
        return bool(self.first_label and self.first_label.startswith("M"))

    def is_telling(self, n_rows: int) -> bool:
        """Whether no other source begins with these rows by chance, as two idle days would."""
        if self.has_times:
            return True
        n_different = len(np.unique(self.hashes.head(n_rows).rounded))
        is_frozen = n_different == 1 and n_rows > 1
        return not is_frozen and n_different * self.first_row_variety >= TELLING_VALUES


def rounded_digest(dataset: Dataset, number: int, n_rows: int) -> int:
    """As `Content.rounded`, for any number of rows."""
    total, start = 0, 0
    for block in replace(dataset, weights=None).blocks(Span(number, 0, None)):
        hashes = RowHashes.of(block.values, dataset.schema, block.weights)
        total += digest_of(hashes.head(n_rows - start).rounded, start)
        start += hashes.n_rows
        if start >= n_rows:
            break
    return total % 2**64
