"""The limits on Q and T² that fresh Gaussian rows with a model's spectrum would have.

A cut is a number of leading components that are kept. Limits are computed at c cuts at once.
"""

from statistics import NormalDist

import numpy as np

from bigpca.linalg.model import Model, tail_sums

TAIL_TERMS = 256  # the most values that stand for the eigenvalues that were never computed
# Floors under the sums of squares and of cubes, with the largest eigenvalue as 1, against 0/0. The
# second is the first to the power 3/2, so that nothing discarded makes one degree of freedom.
SMALLEST_THETA_2 = 1e-90
SMALLEST_THETA_3 = 1e-135
LARGEST_EXPONENT = 50  # keeps a T² limit finite; e⁵⁰ is 5e21, which is no limit in practice


def gaussian_limits(model: Model, cuts: tuple[int, ...], alpha: float) -> np.ndarray:
    """The Q limits and the T² limits (2, c) that a share `alpha` of fresh rows pass."""
    return np.array([_q_limits(model, cuts, alpha), _t2_limits(model, cuts, alpha)])


def effective_rows(model: Model) -> float:
    """The n of the formulas. A weight above 1 counts as repeats; one below 1 is still a row."""
    return max(model.weight, model.count)


def whole_spectrum(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (m,) and their multiplicities (m,); those never computed fall evenly."""
    known = model.spectrum
    n_unknown = model.rank - len(known)
    unknown_variance = model.discarded[-1]
    if n_unknown <= 0 or not unknown_variance:
        return known, np.ones(len(known))
    # The steepest line with the right mean that stays between 0 and the last known eigenvalue.
    mean = unknown_variance / n_unknown
    half_range = min(mean, max(known[-1] - mean, 0))
    terms = min(n_unknown, TAIL_TERMS)
    line = mean + half_range * np.linspace(1, -1, terms + 2)[1:-1]
    multiplicities = np.append(np.ones(len(known)), np.full(terms, n_unknown / terms))
    return np.append(known, line), multiplicities


def _q_limits(model: Model, cuts: tuple[int, ...], alpha: float) -> np.ndarray:
    """By Pearson's three-moment fit (c,); Jackson and Mudholkar's fails on long spectra.

    With θi the sum of the discarded eigenvalues to the power i, the limit is
    θ1 + (θ3/θ2)(χ²ν - ν), for ν = θ2³/θ3² degrees of freedom.
    """
    # The rows cannot show what fresh rows lack beyond half their own number of components.
    most = (model.count - 1) // 2 if model.count <= model.width else model.width
    kept = np.minimum(cuts, most)
    values, multiplicities = whole_spectrum(model)
    unit = values[0] or 1.0  # so that no cube overflows
    theta_1, theta_2, theta_3 = (
        tail_sums(multiplicities * (values / unit) ** power)[kept] for power in (1, 2, 3)
    )
    theta_2 = theta_2.clip(SMALLEST_THETA_2)
    theta_3 = theta_3.clip(SMALLEST_THETA_3)
    freedom = (theta_2**1.5 / theta_3) ** 2
    limits = (theta_1 + theta_3 / theta_2 * (chi_squared(freedom, alpha) - freedom)) * unit
    limits = np.where(theta_1 > 0, limits, 0.0)
    # The mean and the kept components were fitted to the rows, whose errors are smaller for it.
    n = effective_rows(model)
    return limits * ((n + 1) / np.maximum(n - kept - 1, 1))


def _t2_limits(model: Model, cuts: tuple[int, ...], alpha: float) -> np.ndarray:
    """By Bartlett's approximation to Hotelling's distribution (c,)."""
    n = effective_rows(model)
    # Components that are only rounding take no part in T².
    freedom = np.cumsum(model.inverse_variance > 0)[np.array(cuts) - 1].clip(1)
    exponent = chi_squared(freedom, alpha) / np.maximum(n - 1 - freedom / 2, 1)
    return (n * n - 1) / n * np.expm1(exponent.clip(None, LARGEST_EXPONENT))


def chi_squared(freedom: np.ndarray, alpha: float) -> np.ndarray:
    """The upper quantile (c,), by Wilson and Hilferty's cube root; scipy is slow to import."""
    variance = 2 / (9 * freedom)
    cube_root = 1 - variance - NormalDist().inv_cdf(alpha) * np.sqrt(variance)
    return freedom * cube_root.clip(0) ** 3
