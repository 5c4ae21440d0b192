"""Centring and scaling tiles in the working precision, with as few sweeps as accuracy allows."""

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import RowVector, Shift, Standardization

# Leaving a remainder r of the mean in a row moves its error e by up to 2‖r‖√e. That is within a
# relative tolerance t if e ≥ (2/t)² ‖r‖². These are the factors (2/t)².
FLOAT32_REMAINDER_FACTOR = 4e8  # t = 1e-4, as promised
FLOAT64_REMAINDER_FACTOR = 1e20  # t = 2e-10, a fifth of what is promised
# The remainder is left in only if a usual error is this far above that bound, so that few rows
# fall below it and are done again. Empirical; it affects only speed.
USUAL_ERROR_MARGIN = 100


class TileStandardizer:
    """Subtracts the mean as the working precision holds it, and the remainder only if it matters.

    Reconstruction errors below `smallest_error` are not accurate for tiles that come from here.
    """

    def __init__(
        self, standardization: Standardization, usual_error: float, arithmetic: Arithmetic
    ) -> None:
        self._arithmetic = arithmetic
        self._shift = Shift(standardization.mean, arithmetic)
        self._inverse_scale: RowVector | None = None
        if standardization.is_scaled:
            self._inverse_scale = RowVector(1 / standardization.scale, arithmetic)

        remainder = standardization.mean_from(self._shift.origin)
        factor = FLOAT32_REMAINDER_FACTOR if arithmetic.float32 else FLOAT64_REMAINDER_FACTOR
        self.smallest_error = float(((remainder / standardization.scale) ** 2).sum()) * factor
        self._remainder: RowVector | None = None
        if self.smallest_error > usual_error / USUAL_ERROR_MARGIN:
            self._remainder = RowVector(remainder, arithmetic)
            self.smallest_error = 0.0

    def analysed(self, tile: np.ndarray, out: np.ndarray) -> np.ndarray:
        """out = the tile (n, d), centred and scaled."""
        xp = self._arithmetic.xp
        self._shift.subtract(tile, out)
        if self._remainder is not None:
            self._remainder.apply(xp.subtract, out, out)
        if self._inverse_scale is not None:
            self._inverse_scale.apply(xp.multiply, out, out)
        return out
