"""Eigenvalues far below the largest, from a second look at the rows.

The analysed rows are rotated onto rough eigenvectors. Their covariance is then nearly diagonal,
with each entry right to its own size. The singular values of a factor of it keep that accuracy,
which the eigenvalues of the matrix would not.
"""

from dataclasses import replace

import numpy as np

from bigpca.linalg.arithmetic import EPSILON, TINY
from bigpca.linalg.covariance import Covariance, CovarianceOf, unscaled_covariance
from bigpca.linalg.eigen import all_eigenpairs
from bigpca.linalg.moments import Moments
from bigpca.linalg.spectrum import NEGLIGIBLE, ComponentTarget, Eigenpairs


def refine(
    rough: Covariance,
    basis: np.ndarray,
    rotated: Moments,
    covariance_of: CovarianceOf,
    target: ComponentTarget,
) -> tuple[Eigenpairs, Covariance]:
    """Eigenpairs, given the moments of the analysed rows after a rotation onto `basis` (d, d).

    The covariance that is returned has float64 moments, even if the rough one had not.
    """
    covariance = rough
    if rough.moments.is_float32:
        covariance = covariance_of(_rotated_back(rough, basis, rotated))
    factor = _factor(unscaled_covariance(rotated, rough.divisor, rough.is_centred))
    rescaling = rough.standardization.scale / covariance.standardization.scale
    if (rescaling != 1).any():  # the deviations that standardize have been refined too
        factor = factor @ basis * rescaling
        basis = np.eye(len(basis))
    singular_values, rotation = np.linalg.svd(factor)[1:]
    total = float(singular_values @ singular_values)
    pairs = Eigenpairs.leading(singular_values**2, rotation, total, target)
    return replace(pairs, vectors=pairs.vectors @ basis), covariance


def _factor(covariance: Covariance) -> np.ndarray:
    """F (d, d) with FᵀF equal to the matrix, by way of the correlations, which are of one size."""
    matrix = covariance.matrix()
    deviations = np.sqrt(matrix.diagonal().clip(NEGLIGIBLE * EPSILON * matrix.trace() + TINY))
    matrix /= deviations
    matrix /= deviations[:, None]
    values, vectors = all_eigenpairs(matrix)
    del matrix
    return vectors * np.sqrt(values.clip(0))[:, None] * deviations


def _rotated_back(rough: Covariance, basis: np.ndarray, rotated: Moments) -> Moments:
    """The rotated moments in the input's own axes and units. Constant columns stay exactly so."""
    old, standardization = rough.moments, rough.standardization
    varies = old.diagonal > 0
    back = basis * np.where(varies, standardization.scale, 0)
    scatter = back.T @ rotated.scatter @ back
    scatter += scatter.T
    scatter /= 2
    offset = (standardization.mean - old.origin) + standardization.residue + rotated.mean @ back
    noise = EPSILON * (np.abs(back).T @ np.sqrt(rotated.diagonal)) ** 2
    return replace(
        old,
        offset=np.where(varies, offset, old.offset),
        scatter=scatter,
        bias=np.zeros(len(noise)),
        noise=noise,
    )
