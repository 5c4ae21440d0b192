"""Stepping the block-Krylov iteration, with a pass over the rows for each product.

A product begins with X B, for a block B of the basis. The components are a combination of those
blocks, so the scores are the same combination of the X B. Where there is room these are kept.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine import host
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.reducers.gathering import MappedRowsReducer
from bigpca.engine.reducers.reducer import IfGiven, Together
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import KrylovState, block_width
from bigpca.linalg.row_sizes import RowSizes
from bigpca.linalg.sampled_subspace import SampleCovariance
from bigpca.linalg.spectrum import Eigenpairs, RowScores
from bigpca.matrices import tiles
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.products import (
    Product,
    ProductReducer,
    product_cost,
    products_fit_float32,
    step_seconds,
)
from bigpca.pca.solvers.solver import RouteFailed

Pieces = tuple[np.ndarray, ...]  # of one array, by its rows

BAND_ROWS = 4096  # of the scores, combined at a time
SCORE_COPIES = 1.5  # room for the kept products, and for the scores that are made of them


@dataclass(frozen=True)
class Iteration:
    state: KrylovState
    block_scores: tuple[Pieces, ...] | None = None  # X B for each block of the basis, if kept
    row_sizes: Pieces = ()
    offset: float = 0.0  # as in `RowScores`

    def after(
        self, image: np.ndarray, scores: Pieces, sample: SampleCovariance | None
    ) -> "Iteration":
        """Given A @ block (d, b), and X @ block if that was kept."""
        before = self.state
        state = host.dense_algebra(partial(before.advance, image, sample), image.size)
        has_grown = state.subspace.dimension == before.subspace.dimension + before.block.shape[1]
        if self.block_scores is None or not scores or not has_grown:  # a restart mixes the blocks
            return Iteration(state)
        return replace(self, state=state, block_scores=(*self.block_scores, scores))

    def has_room_for_scores(self, row_bytes: int) -> bool:
        """Whether those of the next block can be kept too, within so many bytes for each row."""
        state = self.state
        columns = state.subspace.dimension + state.block.shape[1]
        itemsize = 8 if state.needs_float64 else 4
        return self.block_scores is not None and SCORE_COPIES * columns * itemsize <= row_bytes

    def result(self) -> Eigenpairs:
        pairs = self.state.result
        assert pairs is not None
        if not self.block_scores or not self.row_sizes:
            return pairs
        sizes = np.concatenate(self.row_sizes)
        scores = np.zeros((len(sizes), len(pairs.vectors)), self.block_scores[0][0].dtype)
        blocks = list(zip(self.state.subspace.basis, self.block_scores, strict=True))
        for block, pieces in reversed(blocks):  # so that the small corrections are summed first
            combination, top = block.T @ pairs.vectors.T, 0
            for piece in pieces:
                for _, band in tiles(piece, BAND_ROWS):
                    scores[top : top + len(band)] += band @ combination
                    top += len(band)
        return replace(pairs, rows=RowScores(scores, sizes, self.offset))


ITERATION = Key[Iteration](Stage.FIT, "iteration")
PRODUCT_PASS = Pass[tuple[Product | None, Pieces | None]](
    Stage.FIT, "product pass", label="iterating", rereads=True
)


def random_start(problem: Eigenproblem, covariance: Covariance) -> Iteration:
    target, total = problem.target(covariance.moments), float(covariance.diagonal.sum())
    width, route = problem.size.width, problem.route
    state = KrylovState.start(target, width, total, problem.tolerance, route.basis_size)
    may_use_float32 = problem.allows_float32 and products_fit_float32(covariance)
    return Iteration(
        replace(state, needs_float64=not may_use_float32),
        block_scores=() if route.kept_row_bytes else None,
        offset=_sparse_offset(covariance) if problem.size.is_sparse else 0.0,
    )


def _sparse_offset(covariance: Covariance) -> float:
    """Sparse rows are multiplied with their mean still in them."""
    standardization = covariance.standardization
    return float(np.sum((standardization.mean / standardization.scale) ** 2))


def iterate(
    problem: Eigenproblem,
    covariance: Covariance,
    executor: Executor,
    sample: SampleCovariance | None = None,
) -> Eigenpairs:
    """Until it has converged, from the journal's iteration or else from a random start."""
    journal = executor.journal
    journal.once(ITERATION, lambda: random_start(problem, covariance))
    while (state := journal[ITERATION].state).result is None:
        # The estimate can be wrong, so the steps that are done count for something too.
        give_up_if_slow(problem, max(state.steps_left, state.steps / 2))
        del state
        journal[ITERATION] = _step(journal[ITERATION], problem, covariance, executor, sample)
        journal.discard(PRODUCT_PASS)
    return journal[ITERATION].result()


def give_up_if_slow(problem: Eigenproblem, steps: float) -> None:
    """If so many more steps would take longer than another solver."""
    seconds = step_seconds(problem.size, block_width(problem.expected_components))
    if steps * seconds > problem.route.most_seconds:
        raise RouteFailed("the spectrum is too flat for an iteration")


def _step(
    iteration: Iteration,
    problem: Eigenproblem,
    covariance: Covariance,
    executor: Executor,
    sample: SampleCovariance | None,
) -> Iteration:
    block, float32 = iteration.state.block, not iteration.state.needs_float64
    keeps_scores = iteration.has_room_for_scores(problem.route.kept_row_bytes)
    sizing = None
    if keeps_scores and not iteration.row_sizes:
        sizing = MappedRowsReducer(RowSizes(covariance.standardization, float32))
    multiplying = ProductReducer.of(covariance, block, problem.arithmetic(float32), keeps_scores)
    reducer = Together(multiplying, IfGiven(sizing))
    schedule = problem.schedule(product_cost(problem.size, problem.route, block.shape[1]), executor)

    product, sizes = executor.reduce(
        problem.rows_for(float32), reducer, schedule, PRODUCT_PASS
    ).value

    assert product is not None  # the first pass found rows
    iteration = replace(iteration, row_sizes=sizes or iteration.row_sizes)
    return iteration.after(product.scatter_times / covariance.divisor, product.scores, sample)
