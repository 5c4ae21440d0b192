"""The leading eigenpairs of a covariance matrix that is in memory."""

from contextlib import suppress
from functools import partial

import numpy as np

from bigpca.errors import AccuracyError
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import KrylovState, block_width
from bigpca.linalg.spectrum import ComponentTarget, Eigenpairs

# With fewer features than this, or than this many blocks of vectors, LAPACK is as quick.
ITERATE_FROM_FEATURES = 384
ITERATE_FROM_BLOCKS = 12
# A hundredth of the 1e-9 that is promised, so that the iteration uses up none of that.
ITERATION_TOLERANCE = 1e-11
STALLED_SHARE = 0.1  # of the promised tolerance; the margins of the error bound leave this much
# Iterating pays while it has multiplied fewer vectors than this share of d, and is worth going on
# with only while that leaves room for a few more steps.
ITERATION_SHARE = 0.75
FEWEST_USEFUL_STEPS = 5


def eigendecompose(
    covariance: Covariance,
    target: ComponentTarget,
    may_use_lapack: bool = True,
    tolerance: float = ITERATION_TOLERANCE,
) -> Eigenpairs:
    """By iteration if few components are wanted, and otherwise by LAPACK.

    LAPACK takes four more (d, d) matrices. Without room for those, the iteration goes on to its
    end. In a tight cluster of eigenvalues it can stall, and then settles for a part of `tolerance`.
    """
    matrix = covariance.matrix()
    total, width = float(covariance.diagonal.sum()), len(matrix)
    iterate = partial(_iterated, matrix, target, total)
    block = block_width(int(target.n_components))
    pairs = None
    if width >= max(ITERATE_FROM_FEATURES, ITERATE_FROM_BLOCKS * block) or not may_use_lapack:
        most_vectors = int(ITERATION_SHARE * width) if may_use_lapack else np.inf
        with suppress(AccuracyError):
            pairs = iterate(ITERATION_TOLERANCE, most_vectors)
    if pairs is None and not may_use_lapack:
        pairs = iterate(max(ITERATION_TOLERANCE, STALLED_SHARE * tolerance), np.inf)
    if pairs is not None:
        return pairs
    values, vectors = all_eigenpairs(matrix)
    return Eigenpairs.leading(values, vectors, total, target)


def _iterated(
    matrix: np.ndarray, target: ComponentTarget, total: float, tolerance: float, most_vectors: float
) -> Eigenpairs | None:
    """The eigenpairs of `matrix` (d, d); None if that takes products with more vectors."""
    state = KrylovState.start(target, len(matrix), total, tolerance, None, in_memory=True)
    while state.result is None and FEWEST_USEFUL_STEPS * state.block.shape[1] <= most_vectors:
        most_vectors -= state.block.shape[1]
        state = state.advance(matrix @ state.block)
    return state.result


def all_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues (d,) in descending order, and the eigenvectors (d, d) as rows."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]
