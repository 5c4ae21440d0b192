"""What a fitted row's Q and T² would have been, had the row been left out of the fit.

A row rotates the components toward itself, so it looks better under the model than a fresh row.
Fresh rows have variance λ / |1 + g(λ)|² along a component, where g sums the pull of the other
eigenvalues (Ledoit and Péché). Here that is restated for single rows, at each of c cuts.
"""

import numpy as np

from bigpca.linalg.model import Model
from bigpca.monitoring.gaussian import effective_rows, whole_spectrum

BAND = 64  # components at a time, which bounds the memory
# Guards against dividing by 0, with the largest eigenvalue as 1. Their sizes are arbitrary.
SMALLEST_SPACING = 1e-30
SMALLEST_DENOMINATOR = 1e-6
# The corrections are 1 / (1 - h) for a leverage h, and hold while that is small. This cap is an
# empirical choice. It lets a row's residual, or its T², double at most.
MOST_LEVERAGE = 0.5


def as_if_left_out(
    model: Model, cuts: tuple[int, ...], q: np.ndarray, t2: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Q (c, n) and T² (c, n) of n fitted rows, corrected to those of fresh rows."""
    growth, shrinkage = _rates(model, cuts)
    residual_leverage = (growth[:, None] * t2).clip(None, MOST_LEVERAGE)
    score_leverage = (t2 / effective_rows(model)).clip(None, MOST_LEVERAGE)
    fresh_q = q / (1 - residual_leverage) ** 2
    fresh_t2 = t2 / (1 - score_leverage) / (1 + shrinkage[:, None] * q) ** 2
    return fresh_q, fresh_t2


def _rates(model: Model, cuts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """How much the residual grows for each unit of T² (c,), and the scores shrink for each of Q."""
    values, multiplicities = whole_spectrum(model)
    unit = values[0] or 1.0
    values = values / unit
    ratios = _variance_ratios(values, multiplicities, effective_rows(model), cuts)
    growth, shrinkage = np.zeros(len(cuts)), np.zeros(len(cuts))
    for i, cut in enumerate(cuts):
        discarded = model.discarded[cut]
        if not discarded:
            continue
        # What the discarded eigenvalues' pull takes from the scores goes into the residual.
        pulled_by_kept, pulled_by_all = ratios[:cut, i], ratios[:cut, -1]
        leaked = max(0, values[:cut] @ (pulled_by_kept - pulled_by_all)) * unit
        growth[i] = (1 - (1 + leaked / discarded) ** -0.5) / cut
        shrinkage[i] = max(0, np.sqrt(pulled_by_kept.sum() / pulled_by_all.sum()) - 1) / discarded
    return growth, shrinkage


def _variance_ratios(
    values: np.ndarray, multiplicities: np.ndarray, n: float, cuts: tuple[int, ...]
) -> np.ndarray:
    """1 / |1 + g(λ)|² (k, c + 1), for each of the leading k = cuts[-1] eigenvalues.

    Column i counts the pull of the first `cuts[i]` eigenvalues, and the last column that of all.
    """
    k = cuts[-1]
    columns = [*(cut - 1 for cut in cuts), -1]
    bands = []
    for start in range(0, k, BAND):
        kept = values[start : min(start + BAND, k), None]
        # n rows cannot tell apart eigenvalues that are closer than this.
        spacing = np.sqrt(kept * values / n) + SMALLEST_SPACING
        pulls = multiplicities * values / n / (kept - values + 1j * spacing)
        bands.append(pulls.cumsum(axis=1)[:, columns])
    g = np.concatenate(bands)
    return 1 / (np.abs(1 + g) ** 2).clip(SMALLEST_DENOMINATOR)
