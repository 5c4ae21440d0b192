"""A checksum of all of a source's values, which costs a pass next to nothing.

It is the sum of their bits as float32, and so is blind to their places. The digests of
`contents.py` are not, but cover only a source's first rows.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bigpca.matrices import is_sparse, tiles
from bigpca.readers.row_hashes import TILE_CELLS
from bigpca.types import Matrix


class Checksum(NamedTuple):
    """Of consecutive rows. Models store these fields, in this order, for a source's first rows."""

    n_rows: int = 0
    value: int = 0

    def adding(self, rows: Matrix) -> "Checksum":
        """With the next rows (n, d)."""
        values = rows.data if is_sparse(rows) else rows
        return self.followed_by(Checksum(rows.shape[0], _sum_of_bits(values)))

    def followed_by(self, later: "Checksum") -> "Checksum":
        return Checksum(self.n_rows + later.n_rows, (self.value + later.value) % 2**32)


class ChecksumPiece(NamedTuple):
    """What one task has found of a source's `Checksum`."""

    source: int
    start: int
    checksum: Checksum


def continued(checksum: Checksum, pieces: Iterable[ChecksumPiece]) -> Checksum:
    """With those pieces of its source that follow it without a hole."""
    for piece in sorted(pieces):
        if piece.start == checksum.n_rows:
            checksum = checksum.followed_by(piece.checksum)
    return checksum


def _sum_of_bits(values: np.ndarray) -> int:
    if values.dtype in (np.float32, np.float16):  # float16 is too slow to convert
        return int(values.view(f"u{values.itemsize}").sum(dtype=np.uint32))
    total = 0
    for _, tile in tiles(values, max(1, TILE_CELLS * len(values) // (values.size or 1))):
        with np.errstate(over="ignore", invalid="ignore"):
            total += _sum_of_bits(tile.astype(np.float32))
    return total
