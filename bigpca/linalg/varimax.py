"""Kaiser's varimax rotation, which makes each loading either large or near zero."""

import numpy as np

from bigpca.errors import InputError

SETTLED = 1e-8  # the relative change in a round at which xeofs stops too
MOST_ROUNDS = 10_000
# Of the largest feature's size. A constant feature, less what --remove took, keeps about 1e-13.
ONLY_ROUNDING = 1e-10


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal R (k, k) that maximises the variance of the squares of `loadings` (d, k) @ R.

    Every feature has the same say, whatever its size: this is Kaiser's normalization.
    """
    sizes = np.linalg.norm(loadings, axis=1, keepdims=True)
    directions = loadings / np.where(sizes > ONLY_ROUNDING * sizes.max(), sizes, np.inf)
    rotation, previous = np.eye(loadings.shape[1]), 0.0
    for _ in range(MOST_ROUNDS):
        rotated = directions @ rotation
        squares = rotated**2
        squares -= squares.mean(axis=0)
        rotated *= squares
        # The next rotation is the orthogonal matrix nearest to the criterion's gradient.
        left, singular_values, right = np.linalg.svd(directions.T @ rotated)
        rotation, reached = left @ right, singular_values.sum()
        if abs(reached - previous) <= SETTLED * reached:
            return rotation
        previous = reached
    raise InputError(
        f"the varimax rotation of {len(rotation)} components did not settle in {MOST_ROUNDS:,} "
        "rounds.\nRotate fewer: transform with a smaller -k first."
    )
