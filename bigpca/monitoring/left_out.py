"""What a fitted row's Q and T² would be had the model been fitted without it.

A row turns the components toward itself, so its error is smaller than a fresh row's. Leaving it out
takes γxxᵀ from the covariance C, and no refit is needed to see what that does. The function
m(ζ) = xᵀ(C - ζ)⁻¹x has a pole at each eigenvalue, with the row's squared score as its weight, and
without the row it is m / (1 - γm) (Sherman and Morrison). So Q and T² are integrals of that around
the discarded eigenvalues. The row's scores on those are unknown, and are taken to share its error
as their eigenvalues do.

A cut is a number of leading components that are kept. Statistics have the shape (2, c, n): Q and T²
at each of c cuts, for n rows. Q is in units of the total variance.
"""

from functools import cache

import numpy as np

from bigpca.linalg.model import Model, tail_sums
from bigpca.matrices import tiles
from bigpca.monitoring.gaussian import chi_squared

NODES = 16  # of the quadrature; its error is then under a thousandth of one component's part
TILE_VALUES = 1 << 16  # in each array that is worked on at a time, which then stays in the cache
# Where γ|m| stays below this, leaving a row out changes its Q and T² by under a thousandth.
NEGLIGIBLE_PULL = 3e-4
UNKNOWN_TERMS = 32  # values that stand for the eigenvalues that were never computed
# The contour crosses the gap below the last kept eigenvalue halfway, but at no more than this
# multiple of the next one: a row may hold up most of a component, which then stays without it.
HIGHEST_CROSSING = 1.5
CROSSING_ABOVE_ZERO = 1e-3  # of the last kept eigenvalue, where the next is 0
# Components in the noise give fitted rows a larger T² than fresh ones. So that fresh rows stay near
# alpha, this many times alpha of fitted rows may pass, where they are enough for their T² to be χ².
FITTED_ALPHAS = 1.5
ROWS_FOR_CHI_SQUARED = 100  # for each component
FEW_SPARE_ROWS = 20  # beyond the kept components; see `least_t2_limits`
NARROWEST_GAP = 1e-5  # relative; closer eigenvalues share a row's score between them


def variance_unit(model: Model) -> float:
    """In this unit no square overflows."""
    return model.total_variance or 1.0


def at_cuts(
    model: Model, cuts: tuple[int, ...], squares: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The statistics (2, c, n) of rows with these squared scores (n, k) and errors (n,)."""
    is_kept = np.arange(model.n_components) < np.array(cuts)[:, None]  # (c, k)
    q = (~is_kept @ squares.T + errors) / variance_unit(model)
    return np.array([q, (is_kept * model.inverse_variance) @ squares.T])


def completed_spectrum(model: Model, unknown_squares: float) -> tuple[np.ndarray, np.ndarray]:
    """All eigenvalues (m,) and the variance (m,) that each stands for, as shares of the total.

    The variance of those that were never computed is spread evenly over a range below the last
    known one, such that their squares sum to `unknown_squares`.
    """
    known, unknown = (v / variance_unit(model) for v in (model.spectrum, model.discarded[-1]))
    if not unknown:
        return known, known
    middle = min(max(unknown_squares / unknown, unknown / (model.rank - len(known))), known[-1])
    half_range = min(middle, known[-1] - middle)
    values = middle + half_range * (1 - (2 * np.arange(UNKNOWN_TERMS) + 1) / UNKNOWN_TERMS)
    variances = np.full(UNKNOWN_TERMS, unknown / UNKNOWN_TERMS)
    return np.append(known, values), np.append(known, variances)


class LeftOut:
    """Scores a model's own rows as the models without each of them would."""

    def __init__(
        self,
        model: Model,
        cuts: tuple[int, ...],
        unknown_squares: float,
        is_centred: bool,
        alpha: float,
    ) -> None:
        self.model, self.cuts, self.is_centred = model, cuts, is_centred
        values, variances = completed_spectrum(model, unknown_squares)
        # The sum of the squared eigenvalues (c,) that each cut discards.
        self.discarded_squares = tail_sums(values * variances)[list(cuts)]

        kept = np.array(cuts)
        discount = chi_squared(kept, min(FITTED_ALPHAS * alpha, 0.5)) / chi_squared(
            kept, min(alpha, 0.5)
        )
        is_chi_squared = (kept * ROWS_FOR_CHI_SQUARED <= model.count) & (discount < 1)
        self._fitted_t2_factors = np.where(is_chi_squared, discount, 1)[:, None]

        k = model.n_components
        nodes, self._steps = _contours(values, cuts, model.inverse_variance > 0)
        self._nodes = nodes
        self.tile_rows = max(1, TILE_VALUES // k)  # the most that `statistics` should be given
        discarded = np.zeros(nodes.size, complex)
        if total := variances[k:].sum():
            for cut_nodes, out in zip(nodes, discarded.reshape(nodes.shape), strict=True):
                out[:] = variances[k:] / total @ (1 / (values[k:, None] - cut_nodes))
        # m(ζ) at each node is a row's squared scores and error times this (k + 1, c · NODES).
        self._poles = np.vstack([1 / (values[:k, None] - nodes.ravel()), discarded])
        self._largest_poles = np.abs(self._poles).reshape(k + 1, *nodes.shape).max(axis=2)

    def statistics(
        self,
        squares: np.ndarray,
        errors: np.ndarray,
        weights: np.ndarray,
        stretch: np.ndarray | float = 1.0,
    ) -> np.ndarray:
        """Of rows with these squared scores (n, k), errors (n,) and weights (n,).

        Each is the larger of the row's own and its value when left out, so that a limit on them
        holds for fitted and fresh rows alike. `stretch` (n,) multiplies those when left out.
        """
        model = self.model
        fitted = at_cuts(model, self.cuts, squares, errors)
        divisor = max(model.weight - model.ddof, 0) or 1.0
        # Without the row, the mean is further from it.
        further = further_from_mean(model, weights) if self.is_centred else 1.0
        pull = (weights * further / divisor)[:, None]  # γ

        parts = np.column_stack([squares, errors]) / variance_unit(model)
        left_out = fitted.copy()
        largest_m = (parts @ self._largest_poles).max(axis=1)
        turning = np.flatnonzero(pull[:, 0] * largest_m > NEGLIGIBLE_PULL)
        for _, rows in tiles(turning, TILE_VALUES // self._nodes.size):
            left_out[..., rows] += self._changes(parts[rows], pull[rows])
        left_out[1] *= 1 - weights / divisor
        left_out *= stretch * further**2
        fitted[1] *= self._fitted_t2_factors
        return np.fmax(fitted, left_out)

    def _changes(self, parts: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """The integrals (2, c, n), for rows with squared scores and error (n, k + 1), and γ."""
        m = (parts @ self._poles.view(float)).view(complex)
        pulled = pull * m
        change = (pulled * m / (1 - pulled)).reshape(len(parts), *self._nodes.shape)
        q = -np.einsum("ncp,cp->cn", change, self._steps).real
        t2 = np.einsum("ncp,cp->cn", change, self._steps / self._nodes).real
        return np.array([q, t2])


def least_t2_limits(
    model: Model, cuts: tuple[int, ...], q_limits: np.ndarray, alpha: float
) -> np.ndarray:
    """A floor (c,) under the T² limits, from those on Q (c,), where k is nearly n.

    If d is nearly n too, the last eigenvalue is tiny by chance and rules T², and leaving a row out
    draws it anew. Fresh rows vary along that component as along a discarded direction.
    """
    kept = np.array(cuts)
    directions = np.maximum(model.width - np.minimum(kept, model.count - 2), 1)
    noise = q_limits * variance_unit(model) / chi_squared(directions, alpha)
    noise[1:] = np.maximum(noise[1:], noise[:-1])  # the last errors are small by that same chance
    inverse = model.inverse_variance
    t2 = inverse.cumsum() + np.maximum.accumulate(inverse) * (chi_squared(np.ones(1), alpha) - 1)
    return np.where(model.count - kept <= FEW_SPARE_ROWS, noise * t2[kept - 1], 0)


def further_from_mean(model: Model, weights: np.ndarray) -> np.ndarray:
    """The factor (n,) by which rows of these weights are further from the mean of the others."""
    others = np.maximum(model.weight - weights, np.finfo(float).eps * model.weight)
    return model.weight / others


def _contours(
    values: np.ndarray, cuts: tuple[int, ...], is_real: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes ζ (c, NODES) and steps dζ / πi (c, NODES) of a half circle about each cut's discarded.

    Components that are only rounding, as `is_real` (k,) tells, count as discarded.
    """
    if not is_real.any():
        return np.full((len(cuts), NODES), 1j), np.zeros((len(cuts), NODES), complex)
    kept = np.minimum(cuts, np.flatnonzero(is_real)[-1] + 1)
    above, below = values[kept - 1, None], np.append(values, 0)[kept, None]
    highest = np.maximum(HIGHEST_CROSSING * below, CROSSING_ABOVE_ZERO * above)
    crossing = np.minimum((above + below) / 2, highest)
    radius = 2 * crossing  # it also takes in the eigenvalues that approximation puts below 0
    # The nodes crowd toward the crossing, as closely as the nearest eigenvalue lies to it.
    nearest = np.maximum((crossing - below) / radius, NARROWEST_GAP)
    span = np.arcsinh(np.pi / nearest)
    points, weights = _gauss_legendre()
    angles = nearest * np.sinh(span * points)
    arms = radius * np.exp(1j * angles)
    angle_steps = nearest * span * np.cosh(span * points) * weights
    return crossing - radius + arms, arms * angle_steps / np.pi


@cache
def _gauss_legendre() -> tuple[np.ndarray, np.ndarray]:
    """Points and weights (NODES,) between 0 and 1."""
    points, weights = np.polynomial.legendre.leggauss(NODES)
    return (points + 1) / 2, weights / 2
