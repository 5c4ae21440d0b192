"""The route for many rows and many features: passes multiply a few vectors by the covariance."""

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
from bigpca.engine.planning.schedule import PassCost, product_seconds
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.reducer import Demands, Reducer
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import DEEPEST_BASIS, KrylovState, block_width
from bigpca.linalg.products import ScatterProduct, product_rows
from bigpca.linalg.projection import fits_float32
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.solver import FirstPass, Solver
from bigpca.readers.partitions import Partition

ITERATION = Key[KrylovState](Stage.FIT, "iteration")
PRODUCT_PASS = Pass[np.ndarray | None](Stage.FIT, "product pass", label="iterating")
EXPECTED_PASSES = 15  # on the high side, since the spectrum is not known yet
FEWEST_PRODUCTS = 2
PASS_SECONDS = 2e-3  # to start one, whatever its size


class KrylovSolver(Solver[None]):
    name = "krylov"

    def eigensolve(
        self, first: FirstPass[None], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        covariance = first.problem.covariance_of(first.moments)
        scale = covariance.standardization.scale
        sizes = (
            (covariance.diagonal * scale**2).max(),
            covariance.diagonal.sum(),
            scale.min() ** 2,
        )
        try_float32 = first.problem.allows_float32 and all(map(fits_float32, sizes))
        return iterate(first.problem, covariance, executor, try_float32=try_float32), covariance

    def seconds(self, size: ProblemSize, k: int) -> float:
        one_pass = size.n_rows * product_seconds(size, block_width(k)) + PASS_SECONDS
        return EXPECTED_PASSES * one_pass

    def reason(self, size: ProblemSize) -> str:
        return (
            f"for {size.n_rows:,} rows of {size.width:,} features, thin products cost less than "
            "either matrix"
        )

    def variants(self, size: ProblemSize, k: int, route: Route) -> Iterator[Route]:
        for blocks in (DEEPEST_BASIS, 9, 7, 5, 4, 3):
            yield route._replace(basis_size=blocks * block_width(k))

    def later_costs(self, size: ProblemSize, k: int, route: Route) -> list[PassCost]:
        return [_product_cost(size, route.basis_size, block_width(k))] * FEWEST_PRODUCTS


def iterate(
    problem: Eigenproblem, covariance: Covariance, executor: Executor, *, try_float32: bool
) -> Eigenpairs:
    """Step the block-Krylov iteration, with a pass for each product, until it has converged."""
    journal, size, basis_size = executor.journal, problem.size, problem.route.basis_size
    if ITERATION not in journal:
        target, total = problem.target(covariance.moments), float(covariance.diagonal.sum())
        state = KrylovState.start(target, size.width, total, problem.tolerance, basis_size)
        journal[ITERATION] = replace(state, needs_float64=not try_float32)
    deviation = covariance.deviation()
    while (state := journal[ITERATION]).result is None:
        reducer = ProductReducer(
            standardization=covariance.standardization,
            deviation=deviation,
            vectors=state.block,
            arithmetic=problem.arithmetic(float32=not state.needs_float64),
        )
        schedule = problem.schedule(_product_cost(size, basis_size, state.block.shape[1]), executor)
        product = executor.reduce(problem.rows, reducer, schedule, PRODUCT_PASS).value
        assert product is not None  # the first pass found rows
        state = host.dense_algebra(
            partial(state.advance, product / covariance.divisor), product.size
        )
        journal.discard(PRODUCT_PASS)
        journal[ITERATION] = state
        del product, reducer  # before the next pass makes its own
    assert state.result is not None
    return state.result


@dataclass(frozen=True, kw_only=True)
class ProductReducer(Reducer[np.ndarray | None, ScatterProduct]):
    """The scatter matrix of the analysed rows times `vectors` (d, b), without forming it."""

    standardization: Standardization
    deviation: np.ndarray
    vectors: np.ndarray
    arithmetic: Arithmetic

    def start(self, partition: Partition) -> ScatterProduct:
        return ScatterProduct(self.standardization, self.deviation, self.vectors, self.arithmetic)

    def add(self, state: ScatterProduct, batch: Batch) -> ScatterProduct:
        state.add(batch.rows, batch.weights)
        return state

    def finish(self, state: ScatterProduct) -> np.ndarray | None:
        return state.total()

    def merge(self, first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
        if first is None or second is None:
            return second if first is None else first
        return first + second

    @property
    def demands(self) -> Demands:
        return Demands(gpu=self.arithmetic.device != "cpu")


def krylov_bytes(width: int, basis_size: int, block: int) -> int:
    """The basis and its images, half as much again while they are restarted, and a few blocks."""
    vectors = min(basis_size, width)
    projected_eigensolve = 6 * 8 * vectors**2
    return 8 * width * (3 * vectors + 5 * block) + projected_eigensolve


def _product_cost(size: ProblemSize, basis_size: int, block: int) -> PassCost:
    width = size.width
    product = 8 * width * block
    tile = 0 if size.is_sparse else 8 * width * product_rows(width, Arithmetic())
    held = 8 * width * (2 * min(basis_size, width) + block + 16)  # the basis and its images
    needs = Needs(
        task=size.reader_bytes + tile + 5 * product,
        result=product,
        held=held,
        solve=krylov_bytes(width, basis_size, block) - held + product,
    )
    return PassCost(size, needs, product_seconds(size, block))
