"""Showing that a subspace lacks no large eigenvalue, although it was started from a sample.

Small residuals say that the Ritz pairs are eigenpairs, but not that they are the largest. A random
start has a part along every eigenvector. A start from some of the rows has none along one that
lives only in the others, such as a spike in a column that is constant elsewhere.

So random vectors g go along. Within the subspace, (μ - A) x = g is solved for μ at the last wanted
eigenvalue. No product shrinks the part of g along an eigenvector above μ, until that vector is in
the subspace. Once the residual is shorter than such a part would be, there is none.
"""

import numpy as np

from bigpca.linalg.subspace import RitzPairs, Subspace

N_PROBES = 8
# The squared parts of 8 standard normal vectors along one direction sum to χ² with 8 degrees of
# freedom, which is less than this once in a million times.
SHORTEST_SQUARED_PART = 0.14


def random_probes(width: int) -> np.ndarray:
    """The vectors g (d, 8)."""
    return np.random.default_rng(1).standard_normal((width, N_PROBES))


def probe_residuals(
    probes: np.ndarray, subspace: Subspace, ritz: RitzPairs, n_found: int, level: float
) -> np.ndarray:
    """g - (μ - A) x (d, 8) for μ = `level`, without g's part along the first Ritz vectors."""
    coordinates = ritz.rotation.T @ subspace.coordinates(probes)
    found = ritz.rotation[:, :n_found] @ coordinates[:n_found]
    distances = level - ritz.values[n_found:, None]
    solution = ritz.rotation[:, n_found:] @ (coordinates[n_found:] / distances)
    return probes - subspace.vectors(found + level * solution) + subspace.image(solution)


def may_hide_eigenvalue(residuals: np.ndarray) -> bool:
    """Whether the probes' residuals (d, 8) are long enough in any one direction."""
    return bool(np.linalg.eigvalsh(residuals.T @ residuals)[-1] >= SHORTEST_SQUARED_PART)
