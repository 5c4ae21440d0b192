"""When the Krylov solver may stop: the residual ‖A v - λ v‖ that each Ritz pair has to reach."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.linalg.arithmetic import EPSILON, TINY
from bigpca.linalg.spectrum import (
    NEGLIGIBLE,
    SMALLEST_PROMISED_EIGENVALUE,
    SMALLEST_ROW_ERROR,
    row_tolerance,
)
from bigpca.linalg.subspace import RitzPairs, Subspace

# Products with A are off by about EPSILON times the largest eigenvalue that is not deflated. So an
# eigenvalue meets a tolerance only down to EPSILON / tolerance of that one. Smaller ones wait until
# the larger are deflated.
ROUNDING_MARGIN = 100  # empirical: how far to stay above that depth
ALWAYS_RESOLVED = 1e-5  # of the largest: a tolerance of 1e-9 still has a margin of 45 there

# Empirical safety margins, all of them.
TOLERANCE_MARGIN = 2  # the solver takes half of the tolerance, and leaves the rest to rounding
ZERO_MARGIN = 10  # how far below the promised depth a remainder of 0 is shown to lie
NOISE_MARGIN = 4  # standard deviations of float32's noise that must fit in the tolerance
ROW_ERROR_MARGIN = 64  # of the worst rows over a usual one: large scores and a small error
SMALL_ERRORS_MARGIN = 100  # rows' errors count until their mean is this far below the promise
CLOSEST_EIGENVALUES = 100  # an eigengap counts as at least its eigenvalue over this
SMALLEST_RESIDUAL = 64 * EPSILON  # relative; rounding lets no residual fall much below it


class Convergence(NamedTuple):
    """How near the leading Ritz pairs are to the end."""

    excess: np.ndarray  # (j,) residual over target, for the j pairs that rounding does not hide
    must_deflate: bool  # more than those j are wanted

    @property
    def worst(self) -> float:
        return float(self.excess.max())


@dataclass(frozen=True)
class StoppingRule:
    tolerance: float  # relative, of each eigenvalue
    total: float  # the trace of A
    # A was formed and rounded beforehand. Deflating cannot undo that, and the rows' errors are
    # the caller's to check.
    in_memory: bool

    def judge(self, ritz: RitzPairs, locked_values: np.ndarray, wanted: int) -> Convergence:
        """Hold the first `wanted` pairs to their targets, given the deflated eigenvalues (l,)."""
        values, norms = ritz.values, ritz.residual_norms
        largest = max(locked_values[0] if len(locked_values) else values[0], TINY)
        count = min(wanted, len(norms))
        if values[0] < NEGLIGIBLE * largest:  # all that is left is 0, if it stays below the promise
            target = SMALLEST_PROMISED_EIGENVALUE * largest / ZERO_MARGIN
            return Convergence(excess=norms[:count] / target, must_deflate=False)
        resolved = count if self.in_memory else self._count_resolved(values[:count])
        must_deflate = resolved < count
        discarded = self.total - locked_values.sum() - values[:resolved].sum()
        targets = self._targets(ritz, resolved, must_deflate, largest, discarded)
        return Convergence(excess=norms[:resolved] / targets, must_deflate=must_deflate)

    def _count_resolved(self, values: np.ndarray) -> int:
        """How many of the Ritz values (j,) stand clear of the rounding in the products."""
        depth = min(ALWAYS_RESOLVED, ROUNDING_MARGIN * EPSILON / self.tolerance)
        return max(1, int((values >= depth * values[0]).sum()))

    def _targets(
        self, ritz: RitzPairs, count: int, must_deflate: bool, largest: float, discarded: float
    ) -> np.ndarray:
        """The residual (count,) that each of the first pairs must reach."""
        smallest = SMALLEST_PROMISED_EIGENVALUE * largest
        values = ritz.values[:count].clip(smallest)
        beyond = ritz.beyond
        eigengaps = (values - beyond).clip(0)

        # The error of a deflated pair passes on to every eigenvalue below it.
        relative_to = np.full(count, smallest) if must_deflate else values
        allowed = self.tolerance * relative_to / TOLERANCE_MARGIN
        # With residual r, an eigenvalue is off by at most r, and by at most r² / eigengap.
        for_values = np.maximum(allowed, np.sqrt(allowed * eigengaps))
        for_residuals = self.tolerance * largest / TOLERANCE_MARGIN  # as promised
        targets = np.minimum(for_residuals, for_values)

        errors_count = discarded > SMALLEST_ROW_ERROR * self.total / SMALL_ERRORS_MARGIN
        if errors_count and not self.in_memory:
            # A vector is off by the angle r / eigengap, which moves a usual row's error by about
            # that angle times σ_kept σ_discarded.
            leak = ROW_ERROR_MARGIN * np.sqrt(values * max(beyond, smallest))
            angles = row_tolerance(self.tolerance) * discarded / leak
            for_rows = angles * np.maximum(eigengaps, values / CLOSEST_EIGENVALUES)
            targets = np.minimum(targets, for_rows)
        return targets.clip(SMALLEST_RESIDUAL * np.sqrt(largest * ritz.values[0]))

    def is_too_noisy(self, subspace: Subspace, ritz: RitzPairs, count: int) -> bool:
        """Whether the products' rounding may spoil any of the first `count` Ritz values.

        A is symmetric, so any asymmetry of Qᵀ A Q measures that rounding.
        """
        size = len(ritz.residual_norms)
        leading = ritz.rotation[:, :size]
        asymmetry = leading.T @ (subspace.projected - subspace.projected.T) @ leading
        # The smaller half of the vectors, whose products are no noisier than an eigenvalue's own.
        noise = np.sqrt((asymmetry**2)[:count, size // 2 :].mean(axis=1))
        return bool((NOISE_MARGIN * noise > self.tolerance * ritz.values[:count]).any())


def steps_to_gain(factor: float, last: float, beyond: float) -> float:
    """About how many steps shrink an error by this factor, by Chebyshev's bound.

    `last` is the last wanted eigenvalue, and `beyond` the largest that the block lacks.
    """
    if factor <= 1 or beyond <= 0:
        return 0
    if last <= beyond:
        return math.inf
    return math.log(factor) / math.acosh(2 * last / beyond - 1)


def has_stalled(history: tuple[float, ...], worst: float, steps: int) -> bool:
    """Whether the worst excess is above 1, and has not halved since `steps` before the last."""
    if len(history) <= steps:
        return False
    before, since = history[-steps - 1], (*history[-steps:], worst)
    return worst > 1 and min(since) > before / 2
