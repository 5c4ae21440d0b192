"""The route for many features: passes multiply a few vectors by the covariance."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bigpca.engine.bad_cells import BadCellError
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.memory import reading_needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import PassCost
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import DEEPEST_BASIS, block_width
from bigpca.linalg.sampled_subspace import SampleCovariance
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.iteration import ITERATION, Iteration, iterate, random_start
from bigpca.pca.solvers.products import Product, ProductReducer, product_cost, step_seconds
from bigpca.pca.solvers.sampled_start import (
    SampledStart,
    after_first_product,
    sample_covariance,
    sampled_start,
    widest_block,
    with_missed_directions,
)
from bigpca.pca.solvers.solver import FirstPass, Solver

START = Key[SampledStart | None](Stage.ATTEMPT, "sampled start")
EXPECTED_PASSES = 6  # a flat spectrum takes far more, and then goes to another solver if it can
PASSES_SAVED_BY_SAMPLE = 3
FEWEST_PRODUCTS = 2
USUAL_BASIS = 7  # blocks; enough for the expected passes


class KrylovSolver(Solver[Product | None]):
    name = "krylov"
    scores_rows = True
    may_give_up = True

    def extra_reducer(self, problem: Eigenproblem, executor: Executor) -> ProductReducer | None:
        """The first product, if there is a sample to start from."""
        if problem.route.start_rows:
            with suppress(BadCellError):  # the pass itself names the first such cell
                executor.journal.once(START, lambda: sampled_start(problem, executor))
        start = executor.journal.get(START)
        if start is None:
            return None
        arithmetic = problem.arithmetic(problem.allows_float32)
        keeps_scores = bool(problem.route.kept_row_bytes)
        return ProductReducer.of(start.covariance, start.block, arithmetic, keeps_scores)

    def eigensolve(
        self, first: FirstPass[Product | None], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        problem, covariance = first.problem, first.problem.covariance_of(first.moments)
        sample = None
        if problem.route.start_rows and first.sample.count:
            sample = sample_covariance(first.sample, covariance, problem, executor)
        start = executor.journal.get(START)
        executor.journal.once(ITERATION, lambda: _first_step(first, start, covariance, sample))
        return iterate(problem, covariance, executor, sample), covariance

    def seconds(self, size: ProblemSize, k: int) -> float:
        return EXPECTED_PASSES * step_seconds(size, block_width(k))

    def reason(self, size: ProblemSize) -> str:
        return (
            f"for {size.n_rows:,} rows of {size.width:,} features, thin products cost less than "
            "either matrix"
        )

    def variants(self, size: ProblemSize, k: int, route: Route, budget: int) -> Iterator[Route]:
        block = block_width(k)
        if route.start_rows <= widest_block(k) or size.width < 4 * widest_block(k):
            route = route._replace(start_rows=0)
        route = route._replace(basis_size=DEEPEST_BASIS * block)
        yield route
        yield route._replace(basis_size=USUAL_BASIS * block)
        yield route._replace(kept_row_bytes=0)
        yield route._replace(basis_size=USUAL_BASIS * block, kept_row_bytes=0)
        for blocks in (DEEPEST_BASIS, 9, 7, 5, 4, 3):
            yield route._replace(basis_size=blocks * block, start_rows=0, kept_row_bytes=0)

    def slowdown(self, route: Route, k: int) -> float:
        passes = EXPECTED_PASSES
        if not route.start_rows:
            passes += PASSES_SAVED_BY_SAMPLE
        if not route.kept_row_bytes:
            passes += 1  # for the scores
        restarts = (DEEPEST_BASIS * block_width(k) / route.basis_size) ** 0.25
        return restarts * passes / EXPECTED_PASSES

    def first_pass_cost(self, size: ProblemSize, k: int, route: Route) -> PassCost:
        if not route.start_rows:
            return super().first_pass_cost(size, k, route)
        block = widest_block(k)
        so_far = route._replace(  # of the basis and of the kept products, there is only one block
            basis_size=2 * block, kept_row_bytes=min(route.kept_row_bytes, 8 * block)
        )
        _, needs, row_seconds = product_cost(size, so_far, block)
        variances = reading_needs(size)
        needs = needs._replace(
            task=needs.task + variances.task - size.reader_bytes,
            result=needs.result + variances.result,
            solve=needs.solve + size.n_rows * so_far.kept_row_bytes,  # as they are corrected
            # The allocator may keep what the sample took.
            held=needs.held + route.start_rows * size.sample_row_bytes,
        )
        return PassCost(size, needs, row_seconds)

    def later_costs(self, size: ProblemSize, k: int, route: Route) -> list[PassCost]:
        if route.start_rows:  # the first pass has taken a product
            return [product_cost(size, route, widest_block(k))] * (FEWEST_PRODUCTS - 1)
        return [product_cost(size, route, block_width(k))] * FEWEST_PRODUCTS


def _first_step(
    first: FirstPass[Product | None],
    start: SampledStart | None,
    covariance: Covariance,
    sample: SampleCovariance | None,
) -> Iteration:
    """The iteration as the first pass leaves it."""
    problem = first.problem
    fresh = random_start(problem, covariance)
    is_too_coarse = problem.allows_float32 and fresh.state.needs_float64
    if start is None or first.extra is None or is_too_coarse:
        return fresh
    stepped = after_first_product(fresh, start, first.extra, covariance, sample)
    if sample is None:
        return stepped
    state = with_missed_directions(stepped.state, sample, problem.expected_components)
    return replace(stepped, state=state)
