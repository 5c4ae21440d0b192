"""Choosing the precision of a pass from its first rows."""

from typing import Any

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.eigen import Covariance, Scaling
from bigpca.linalg.matrices import densified
from bigpca.linalg.projection import fits_float32
from bigpca.linalg.scatter import AUDIT_EVERY, DenseScatter, Variances, scatter_rows
from bigpca.linalg.spectrum import ComponentTarget, leaves_tiny_errors

AUDITED_COLUMNS = 64


def probe_rows(target: ComponentTarget) -> int:
    return 512 if target.is_fraction else int(np.clip(4 * target.n_components, 256, 2048))


def float32_is_promising(
    rows: Any, scaling: Scaling, target: ComponentTarget, n_rows: int, tolerance: float
) -> bool:
    """Whether a float32 pass would probably pass its check. A wrong guess costs only time."""
    rows = densified(rows[: probe_rows(target)])
    variances = Variances(rows.shape[1], Arithmetic())
    variances.add(rows)
    moments = variances.moments()
    if moments is None or len(rows) <= max(2, scaling.ddof) or not np.isfinite(rows).all():
        return False
    spreads = moments.diagonal[moments.diagonal > 0] / len(rows)
    if not (len(spreads) and fits_float32(spreads.min()) and fits_float32(spreads.max())):
        return False
    standardization = scaling.standardization(moments)
    diagonal = Covariance(moments, standardization, 1).diagonal
    analysed = standardization.analysed(rows)
    smaller = analysed.T @ analysed if rows.shape[1] < len(rows) else analysed @ analysed.T
    values = np.linalg.eigvalsh(smaller)[::-1]
    k = target.count(values, diagonal.sum())
    if k > len(values) or leaves_tiny_errors(values, k, diagonal.sum(), rows.shape[1]):
        return False
    # Independent roundings average out over the tiles; those of repeated values do not.
    tiles = max(1, n_rows / scatter_rows(rows.shape[1], Arithmetic(float32=True)))
    rounding = 2e-7 / np.sqrt(tiles) + 1e-7 / np.sqrt(max(1, tiles / AUDIT_EVERY))
    audit = DenseScatter(min(rows.shape[1], AUDITED_COLUMNS), Arithmetic(float32=True))
    audit.add(rows[:, np.linspace(0, rows.shape[1] - 1, audit.width).astype(int)])
    audited = audit.moments()
    assert audited is not None
    bias = np.mean(np.abs(audited.bias) / audited.diagonal.clip(1e-300))
    rounding += 2 * max(0, bias - 3e-7)
    return bool(rounding * (diagonal.mean() + values[k - 1]) < tolerance * values[k - 1])
