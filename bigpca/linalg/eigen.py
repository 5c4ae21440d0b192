"""The leading eigenpairs of a covariance matrix that is in memory."""

import numpy as np

from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import KrylovState, block_width
from bigpca.linalg.spectrum import ComponentTarget, Eigenpairs

# With fewer features than this, or than this many blocks of vectors, LAPACK is as quick.
ITERATE_FROM_FEATURES = 384
ITERATE_FROM_BLOCKS = 12
# A hundredth of the 1e-9 that is promised, so that the iteration uses up none of that.
ITERATION_TOLERANCE = 1e-11
# Iterating pays while it has multiplied fewer vectors than this share of d, and is worth going on
# with only while that leaves room for a few more steps.
ITERATION_SHARE = 0.75
FEWEST_USEFUL_STEPS = 5


def eigendecompose(
    covariance: Covariance, target: ComponentTarget, may_use_lapack: bool = True
) -> Eigenpairs:
    """By iteration if few components are wanted, and otherwise by LAPACK.

    LAPACK takes four more (d, d) matrices. Without room for those, the iteration goes on to its
    end, or until it stalls.
    """
    matrix = covariance.matrix()
    total, width = float(covariance.diagonal.sum()), len(matrix)
    block = block_width(int(target.n_components))
    if width >= max(ITERATE_FROM_FEATURES, ITERATE_FROM_BLOCKS * block) or not may_use_lapack:
        vectors_left = int(ITERATION_SHARE * width) if may_use_lapack else np.inf
        state = KrylovState.start(target, width, total, ITERATION_TOLERANCE, None, in_memory=True)
        while state.result is None and FEWEST_USEFUL_STEPS * state.block.shape[1] <= vectors_left:
            vectors_left -= state.block.shape[1]
            state = state.advance(matrix @ state.block)
        if state.result is not None:
            return state.result
    values, vectors = all_eigenpairs(matrix)
    return Eigenpairs.leading(values, vectors, total, target)


def all_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (d,) in descending order, and the eigenvectors (d, d) as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]
