"""Gathering blocks of any height into centred tiles of one height."""

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Shift
from bigpca.linalg.origin import rough_mean, spaced_rows
from bigpca.matrices import densified, memory_order, row_slice
from bigpca.types import Matrix


class TileBuffer:
    """Holds up to `height` rows as √w (x - origin), in the working precision.

    The first rows decide the origin and the memory order. They are not added.
    """

    def __init__(self, first_rows: Matrix, height: int, arithmetic: Arithmetic) -> None:
        self._xp = arithmetic.xp
        self._shift = Shift(rough_mean(spaced_rows(first_rows)), arithmetic)
        self.origin = self._shift.origin  # (d,)
        shape = (height, first_rows.shape[1])
        self._tile = self._xp.empty(shape, arithmetic.dtype, order=memory_order(first_rows))
        self._root_weights = self._xp.ones(height, arithmetic.dtype)
        self.filled = 0

    @property
    def is_full(self) -> bool:
        return self.filled == len(self._tile)

    def fill(self, rows: Matrix, weights: np.ndarray | None, start: int) -> int:
        """Copy in as many of `rows[start:]` as fit, and return where that stopped."""
        count = min(rows.shape[0] - start, len(self._tile) - self.filled)
        stop = start + count
        place = slice(self.filled, self.filled + count)
        part = self._tile[place]
        self._shift.subtract(densified(row_slice(rows, start, stop)), out=part)
        if weights is not None:
            self._root_weights[place] = self._xp.asarray(np.sqrt(weights[start:stop]))
            part *= self._root_weights[place, None]
        self.filled += count
        return stop

    def take(self) -> tuple[np.ndarray, np.ndarray]:
        """The tile (n, d) and the roots of its weights (n,), valid until the next `fill`."""
        count, self.filled = self.filled, 0
        return self._tile[:count], self._root_weights[:count]
