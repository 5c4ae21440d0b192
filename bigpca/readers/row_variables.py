"""What is known of each row apart from its features, for steps that need it: a time or a label.

These are held in memory, as coordinates are, at 4 to 8 bytes a row.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from bigpca.readers.schema import Coordinate
from bigpca.readers.selecting.conditions import Condition
from bigpca.readers.text import as_text
from bigpca.types import Json

PATHS = "paths"  # the attribute that lists the files, of a label that numbers them


@dataclass(frozen=True)
class RowVariable:
    """A number, a date or a category for each of some rows."""

    values: np.ndarray  # (n,) numbers or dates, NaN where unknown; or else places in `categories`
    categories: np.ndarray | None = None  # (c,) of text, ascending; the place -1 is none of them
    attrs: Mapping[str, Json] = field(default_factory=dict)  # of numbers, such as a time's units

    @classmethod
    def of(cls, labels: np.ndarray, attrs: Mapping[str, Json] | None = None) -> Self:
        """Text and flags are categories, of which the empty text is none."""
        if attrs and PATHS in attrs and labels.dtype.kind in "iu":
            return cls.of_files(labels, cast(list[str], attrs[PATHS]))
        if labels.dtype.kind in "iufM":
            return cls(labels, attrs=attrs or {})
        categories, codes = np.unique(as_text(labels).astype(str), return_inverse=True)
        if len(categories) and not categories[0]:
            return cls((codes - 1).astype(np.int32), categories[1:])
        return cls(codes.astype(np.int32), categories)

    @classmethod
    def of_files(cls, numbers: np.ndarray, paths: Sequence[str]) -> Self:
        """Files are known by their paths, since other input gives them other numbers (n,)."""
        categories, codes = np.unique(paths, return_inverse=True)
        return cls(codes.astype(np.int32)[numbers], categories, {PATHS: list(paths)})

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def distinct(self) -> tuple[Coordinate, np.ndarray]:
        """The labels that occur, and each row's place (n,) among them."""
        values, places = np.unique(self.values, return_inverse=True)
        return Coordinate((), replace(self, values=values).labels(), self.attrs), places

    def meets(self, condition: Condition) -> np.ndarray:
        """A bool (n,) for each row."""
        labels, places = self.distinct()
        return condition.met_by(labels)[places]

    def labels(self) -> np.ndarray:
        """The numbers or dates (n,), or the categories' text."""
        if self.categories is None:
            return self.values
        return np.append(self.categories, "").astype(object)[self.values]


def labels_digest(
    variables: Mapping[str, Sequence[RowVariable]], source: int, n_rows: int | None = None
) -> str:
    """A hash of a source's first rows' variables, which stamps leave out; empty if it has none."""
    digest = hashlib.sha256()
    for by_source in variables.values():
        labels, places = by_source[source][:n_rows].distinct()
        values = labels.values
        digest.update(
            repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
        )
        digest.update(places.astype("<i8").data)
    return digest.hexdigest()[:16] if variables else ""
