"""Guessing from its first rows whether a pass can multiply in float32.

A wrong guess costs only time: the error bound of the result decides whether it is used.
"""

from dataclasses import replace

import numpy as np

from bigpca.linalg.arithmetic import TINY, Arithmetic
from bigpca.linalg.covariance import CovarianceOf
from bigpca.linalg.projection import fits_float32
from bigpca.linalg.scatter import AUDIT_EVERY, DenseScatter, Variances, scatter_rows
from bigpca.linalg.spectrum import ComponentTarget, leaves_tiny_errors
from bigpca.matrices import densified
from bigpca.types import Matrix

AUDITED_COLUMNS = 64
# What the error bound comes to for one tile, as shares of a sum of squares. They are a few times
# float32's unit roundoff of 6e-8.
TILE_NOISE = 2e-7  # averages out over the tiles
AUDIT_NOISE = 1e-7  # of the measured bias; averages out over the audited tiles
CHANCE_BIAS = 3e-7  # one tile may show this much bias by chance


def probe_rows(n_components: float) -> int:
    """How many rows show the spectrum well enough, down to the last component."""
    return 512 if n_components < 1 else int(min(max(4 * n_components, 256), 2048))


def float32_is_promising(
    first_rows: Matrix,
    covariance_of: CovarianceOf,
    target: ComponentTarget,
    n_rows: int,
    tolerance: float,
) -> bool:
    """Whether a float32 pass over `n_rows` rows like these would probably meet the tolerance."""
    rows = densified(first_rows[: probe_rows(target.n_components)])
    width = rows.shape[1]
    variances = Variances(width, Arithmetic())
    variances.add(rows)
    moments = variances.moments()
    if moments is None or len(rows) <= 2 or not np.isfinite(rows).all():
        return False
    spreads = moments.diagonal[moments.diagonal > 0] / len(rows)
    if not (len(spreads) and fits_float32(spreads.min()) and fits_float32(spreads.max())):
        return False

    scatter = replace(covariance_of(moments), divisor=1)
    analysed = scatter.standardization.analysed(rows)
    smaller_product = analysed.T @ analysed if width < len(rows) else analysed @ analysed.T
    values = np.linalg.eigvalsh(smaller_product)[::-1]
    k = target.count(values, scatter.diagonal.sum())
    if k > len(values) or leaves_tiny_errors(values, k, scatter.diagonal.sum(), width):
        return False
    error = _expected_rounding(rows, n_rows) * (scatter.diagonal.mean() + values[k - 1])
    return bool(error < tolerance * values[k - 1])


def _expected_rounding(rows: np.ndarray, n_rows: int) -> float:
    """The relative error of a sum of squares after the whole pass.

    Independent roundings average out over the tiles. Those of repeated values do not, which only
    trying shows.
    """
    float32, width = Arithmetic(float32=True), rows.shape[1]
    tiles = max(1, n_rows / scatter_rows(width, float32))
    noise = TILE_NOISE / np.sqrt(tiles) + AUDIT_NOISE / np.sqrt(max(1, tiles / AUDIT_EVERY))
    columns = np.linspace(0, width - 1, min(width, AUDITED_COLUMNS)).astype(int)
    trial = DenseScatter(len(columns), float32)
    trial.add(rows[:, columns])
    moments = trial.moments()
    assert moments is not None
    bias = np.mean(np.abs(moments.bias) / moments.diagonal.clip(TINY))
    return float(noise + 2 * max(0, bias - CHANCE_BIAS))
