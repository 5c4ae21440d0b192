"""Which of an array's chunk files exist, in a few dozen bytes for each."""

from collections.abc import Iterable, Iterator

import numpy as np

from bigpca.filesystem import Entry

Index = tuple[int, ...]


class Listing:
    def __init__(self, counts: Index, files: Iterable[tuple[Index, Entry]]) -> None:
        self._sizes = np.full(counts, -1)
        self._versions = np.empty(counts, np.dtypes.StringDType())
        for index, entry in files:
            self._sizes[index], self._versions[index] = entry

    @property
    def present(self) -> np.ndarray:
        return self._sizes >= 0

    def __iter__(self) -> Iterator[tuple[Index, int, str]]:
        """Each file's index, size and version, in C order."""
        files = zip(
            np.ndindex(self._sizes.shape), self._sizes.flat, self._versions.flat, strict=True
        )
        return ((index, int(size), version) for index, size, version in files if size >= 0)
