"""Whether the rounding in some moments lets their eigenpairs keep the promised accuracy."""

import numpy as np

from bigpca.linalg.arithmetic import EPSILON, TINY
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.spectrum import (
    SMALLEST_PROMISED_EIGENVALUE,
    SMALLEST_ROW_ERROR,
    Eigenpairs,
    row_tolerance,
)

# The margins below are empirical. tests/pca/test_accuracy.py holds their outcome to the promise.
BIAS_MARGIN = 1.5  # the bias is measured on the diagonal alone, and on only some of the tiles
NOISE_MARGIN = 3  # standard deviations of the rounding noise
LEAK_MARGIN = 4  # twice the cross term, for a row two deviations out
SMALLEST_EIGENGAP = 100  # closer than its eigenvalue over this, a component has no own direction
ROW_ERROR_MARGIN = 10  # rows' errors are checked down to this much below the promised depth
FLOAT32_ERROR_MARGIN = 10  # on the error of an eigenvalue, when it has to be sure
# The noise in the product of two uncorrelated features, over that in a sum of squares. It is less
# because the partial sums stay small. Measured: 0.14 to 0.2.
UNCORRELATED_NOISE = 0.2
CLUSTER_REACH = 10  # eigenvalues within this many times the noise's norm count as equal
FLOAT64_ERROR = 16 * EPSILON  # of the largest eigenvalue, from a float64 pass and its eigensolve


def eigenvalue_errors(covariance: Covariance, pairs: Eigenpairs) -> np.ndarray:
    """An estimate from above of each kept eigenvalue's absolute error (k,).

    Rounding in entry (a, b) scales with the sums of squares of a and b, so a component meets it
    in proportion to its squared loadings. What the entries share scales with the eigenvalue.
    """
    moments, values = covariance.moments, pairs.values[: len(pairs.vectors)]
    rounding = BIAS_MARGIN * np.abs(moments.bias) + NOISE_MARGIN * moments.noise
    rounding /= covariance.standardization.scale**2 * covariance.divisor
    squared_loadings = pairs.vectors**2
    relative = squared_loadings @ np.minimum(rounding / covariance.diagonal.clip(TINY), 1)
    alone = squared_loadings @ rounding + relative * values + EPSILON * pairs.values[0]
    return alone + _cluster_errors(covariance, pairs, squared_loadings)


def _cluster_errors(
    covariance: Covariance, pairs: Eigenpairs, squared_loadings: np.ndarray
) -> np.ndarray:
    """What each kept eigenvalue (k,) suffers for having near neighbours, as in whitened data.

    Among m equal eigenvalues, the solver picks the directions in which the rounding is largest.
    Noise of deviation σ in each entry then moves them by 2σ√m, a random matrix's norm.
    """
    k, width = squared_loadings.shape
    noise = covariance.moments.noise / (covariance.standardization.scale**2 * covariance.divisor)
    squared_correlation = ((pairs.values / max(pairs.total, TINY)) ** 2).sum()  # the mean one
    deviations = (squared_loadings @ noise) * np.sqrt(UNCORRELATED_NOISE**2 + squared_correlation)

    reach = CLUSTER_REACH * 2 * deviations * np.sqrt(width)
    ascending, kept = pairs.values[::-1], pairs.values[:k]
    below = np.searchsorted(ascending, kept - reach, side="left")
    neighbours = np.searchsorted(ascending, kept + reach, side="right") - below - 1
    # A cluster that takes in the last known eigenvalue may take in all the unknown ones.
    neighbours[below == 0] += width - len(ascending)
    return np.where(kept > 0, 2 * deviations * np.sqrt(neighbours.clip(0)), 0)


def first_inaccurate(covariance: Covariance, pairs: Eigenpairs, tolerance: float) -> int | None:
    """The first component whose relative error may exceed the tolerance, if there is one."""
    values, largest = pairs.values[: len(pairs.vectors)], pairs.values[0]
    errors = eigenvalue_errors(covariance, pairs)
    inaccurate = np.where(
        values > 0, errors > tolerance * values, errors > SMALLEST_PROMISED_EIGENVALUE * largest
    )
    if _spoils_row_errors(pairs, errors, row_tolerance(tolerance)):
        inaccurate[-1] = True
    return int(inaccurate.argmax()) if inaccurate.any() and largest > 0 else None


def _spoils_row_errors(pairs: Eigenpairs, errors: np.ndarray, tolerance: float) -> bool:
    """A component tilts by its error over its eigengap, and so leaks into the rows' residuals."""
    kept, beyond = pairs.values[: len(errors)], pairs.values[len(errors) :]
    discarded = pairs.total - kept.sum()
    if not len(beyond) or discarded < SMALLEST_ROW_ERROR * pairs.total / ROW_ERROR_MARGIN:
        return False
    eigengaps = np.maximum(kept - beyond[0], kept / SMALLEST_EIGENGAP + TINY)
    leaks = errors / eigengaps * np.sqrt(kept) * np.sqrt(beyond[0])  # or the product may overflow
    return bool(LEAK_MARGIN * leaks.max() > tolerance * discarded)


def float64_would_do(covariance: Covariance, pairs: Eigenpairs, tolerance: float) -> bool:
    """Whether these moments are from float32, and float64 is sure to meet the tolerance."""
    if not covariance.moments.is_float32:
        return False
    values = pairs.values[: len(pairs.vectors)]
    smallest = (values - FLOAT32_ERROR_MARGIN * eigenvalue_errors(covariance, pairs)).min()
    return bool(smallest * tolerance > FLOAT64_ERROR * pairs.values[0])
