"""The usual route: one pass forms the d×d scatter matrix, and the driver eigendecomposes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine import host
from bigpca.engine.batches import Batch
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.memory import Needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import PassCost, Schedule, fetching_seconds, seconds_per_row
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.moments import MomentsReducer, dense_tiles
from bigpca.errors import BudgetError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.eigen import all_eigenpairs, eigendecompose
from bigpca.linalg.error_bounds import first_inaccurate, float64_would_do
from bigpca.linalg.krylov import DEEPEST_BASIS, block_width
from bigpca.linalg.moments import Moments
from bigpca.linalg.products import product_rows
from bigpca.linalg.refinement import refine
from bigpca.linalg.scatter import PANEL, Accumulator, new_accumulator, scatter_rows
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.iteration import iterate
from bigpca.pca.solvers.products import krylov_bytes
from bigpca.pca.solvers.solver import FirstPass, Solver, eigensolve_seconds

FLOAT64_PASS = Pass[Moments | None](
    Stage.FIT, "float64 pass", label="fitting again in float64", rereads=True
)
ROUGH_BASIS = Key[np.ndarray](Stage.FIT, "rough basis")
REFINING_PASS = Pass[Moments | None](Stage.FIT, "refining pass", label="refining", rereads=True)
FALLBACK_BLOCKS = 4  # in the basis of the iteration that stands in for the refining pass


class ScatterSolver(Solver[None]):
    name = "scatter"
    keeps_moments = True
    sample_share = 1.0

    def eigensolve(
        self, first: FirstPass[None], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        return solve_to_tolerance(first.problem, first.moments, executor)

    def seconds(self, size: ProblemSize, k: int) -> float:
        one_pass = size.n_rows * scatter_seconds(size) + fetching_seconds(size)
        return one_pass + eigensolve_seconds(size.width, k)

    def reason(self, size: ProblemSize) -> str:
        return f"one pass accumulates the {size.width:,}×{size.width:,} scatter matrix"

    def variants(self, size: ProblemSize, k: int, route: Route, budget: int) -> Iterator[Route]:
        route = route._replace(start_rows=0, kept_row_bytes=0)
        yield route
        if DEEPEST_BASIS * _widest_block(k) < size.width:
            yield route._replace(may_use_lapack=False)

    def first_pass_cost(self, size: ProblemSize, k: int, route: Route) -> PassCost:
        return scatter_cost(size, k, route.may_use_lapack)


def solve_to_tolerance(
    problem: Eigenproblem, moments: Moments, executor: Executor
) -> tuple[Eigenpairs, Covariance]:
    """The eigenpairs of these moments, with further passes if their error bound asks for them.

    The first remedy is a pass in float64. Tiny eigenvalues need the refining pass, or, where that
    is over the budget, the Krylov iteration.
    """
    covariance = problem.covariance_of(moments)
    pairs = _eigendecompose(problem, covariance)
    if first_inaccurate(covariance, pairs, problem.tolerance) is None:
        return pairs, covariance
    if float64_would_do(covariance, pairs, problem.tolerance):
        covariance = problem.covariance_of(_float64_moments(problem, executor))
        return _eigendecompose(problem, covariance), covariance
    try:
        schedule = problem.schedule(_refining_cost(problem.size), executor)
    except BudgetError:  # iterating resolves small eigenvalues in little memory
        basis_size = FALLBACK_BLOCKS * block_width(len(pairs.vectors))
        route = problem.route._replace(basis_size=basis_size, most_seconds=math.inf)
        pairs = iterate(replace(problem, route=route, allows_float32=False), covariance, executor)
        return pairs, covariance
    return _refined(problem, covariance, schedule, executor)


def _eigendecompose(problem: Eigenproblem, covariance: Covariance) -> Eigenpairs:
    target, may_use_lapack = problem.target(covariance.moments), problem.route.may_use_lapack
    return host.dense_algebra(
        lambda: eigendecompose(covariance, target, may_use_lapack, problem.tolerance),
        covariance.moments.scatter.size,
    )


def _float64_moments(problem: Eigenproblem, executor: Executor) -> Moments:
    cost = scatter_cost(problem.size, problem.expected_components, problem.route.may_use_lapack)
    reducer, schedule = MomentsReducer(problem.arithmetic()), problem.schedule(cost, executor)
    moments = executor.reduce(problem.rows, reducer, schedule, FLOAT64_PASS).value
    assert moments is not None  # the first pass found rows
    return moments


def _refined(
    problem: Eigenproblem, rough: Covariance, schedule: Schedule, executor: Executor
) -> tuple[Eigenpairs, Covariance]:
    entries = rough.moments.scatter.size

    def rough_eigenvectors() -> np.ndarray:
        return all_eigenpairs(rough.matrix())[1].copy()

    basis = executor.journal.once(
        ROUGH_BASIS, lambda: host.dense_algebra(rough_eigenvectors, entries)
    )
    reducer = RotatedMomentsReducer(
        problem.arithmetic(), standardization=rough.standardization, basis=basis
    )
    rotated = executor.reduce(problem.rows, reducer, schedule, REFINING_PASS).value
    assert rotated is not None  # the first pass found rows
    target = problem.target(rough.moments)
    solve = partial(refine, rough, basis, rotated, problem.covariance_of, target)
    return host.dense_algebra(solve, entries)


@dataclass(frozen=True, kw_only=True)
class RotatedMomentsReducer(MomentsReducer):
    """The moments of the analysed rows after a rotation onto `basis` (d, d)."""

    standardization: Standardization
    basis: np.ndarray

    def add(self, state: Accumulator | None, batch: Batch) -> Accumulator | None:
        for _, tile, weights in dense_tiles(batch.without_zero_weights()):
            rotated = self.standardization.analysed(tile) @ self.basis.T
            state = state or new_accumulator(rotated, self.arithmetic)
            state.add(rotated, weights)
        return state


def scatter_seconds(size: ProblemSize) -> float:
    """For one row."""
    sparse_flops = size.values_per_row**2 if size.uses_numba else 0
    return seconds_per_row(size, size.width**2, sparse_flops)


def scatter_cost(size: ProblemSize, k: int, may_use_lapack: bool) -> PassCost:
    matrix = 8 * size.width**2
    if may_use_lapack:  # the scatter, the covariance, and LAPACK's copy, workspace and vectors
        solve = 6 * matrix
    else:
        block = _widest_block(k)
        solve = 2 * matrix + krylov_bytes(size.width, DEEPEST_BASIS * block, block)
    needs = Needs(task=_task_bytes(size), result=matrix, solve=solve)
    return PassCost(size, needs, scatter_seconds(size))


def _refining_cost(size: ProblemSize) -> PassCost:
    matrix = 8 * size.width**2
    rotating = 3 * 8 * size.width * product_rows(size.width, Arithmetic())
    needs = Needs(
        task=_task_bytes(size) + rotating,
        result=matrix,
        held=matrix,  # the first pass's
        solve=10 * matrix,  # an eigendecomposition, and then a singular value decomposition
        shared=matrix,  # the basis
    )
    return PassCost(size, needs, 5 * scatter_seconds(size))


def _task_bytes(size: ProblemSize) -> int:
    width = size.width
    matrix, panel_product = 8 * width**2, 8 * min(width, PANEL) ** 2
    tile = 8 * width * min(size.n_rows, scatter_rows(width, Arithmetic()))
    sparse_parts = tile + matrix // 2 if size.is_sparse else 0
    return size.reader_bytes + tile + panel_product + sparse_parts + matrix


def _widest_block(k: int) -> int:
    return k + 16
