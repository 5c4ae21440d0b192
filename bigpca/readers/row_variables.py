"""What is known of each row apart from its features, for steps that need it: a time or a label.

These are held in memory, as coordinates are, at 4 to 8 bytes a row.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bigpca.readers.schema import NUMERIC_KINDS
from bigpca.readers.text import as_text

UNKNOWN = -1  # the code of a row that has no category


@dataclass(frozen=True)
class RowVariable:
    """A number or a category for each of some rows."""

    values: np.ndarray  # (n,) numbers, NaN where unknown; or else places in `categories`
    categories: np.ndarray | None = None  # (c,) of text, ascending

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """Text and flags are categories, of which the empty text is none."""
        if labels.dtype.kind in NUMERIC_KINDS and labels.dtype != bool:
            return cls(labels)
        categories, codes = np.unique(as_text(labels).astype(str), return_inverse=True)
        if len(categories) and not categories[0]:
            return cls((codes - 1).astype(np.int32), categories[1:])
        return cls(codes.astype(np.int32), categories)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def labels(self) -> np.ndarray:
        """The numbers (n,), or the categories' text."""
        if self.categories is None:
            return self.values
        return np.append(self.categories, "").astype(object)[self.values]
