"""The route for few rows of many features: another solver's, on the transposed data.

The eigenvectors of the n×n Gram matrix are the scores. The transposed data times those vectors,
which are its own scores, give the components.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bigpca.engine import host
from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.memory import Needs, reading_needs
from bigpca.engine.planning.routes import Route, sample_bytes, with_shortcuts
from bigpca.engine.planning.schedule import (
    PassCost,
    fetching_seconds,
    product_seconds,
    seconds_per_row,
)
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.gathering import MappedRowsReducer
from bigpca.filesystem import Location
from bigpca.linalg.covariance import Covariance, unscaled_covariance
from bigpca.linalg.probe import probe_rows
from bigpca.linalg.spectrum import Eigenpairs, RowScores
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.bands import Band, BandPanels, BandsReducer
from bigpca.pca.solvers.first_pass import first_pass
from bigpca.pca.solvers.iteration import ITERATION
from bigpca.pca.solvers.krylov import KrylovSolver
from bigpca.pca.solvers.products import products_fit_float32
from bigpca.pca.solvers.scatter import ScatterSolver
from bigpca.pca.solvers.solver import AnySolver, FirstPass, RouteFailed, Solver
from bigpca.pca.solvers.stored_columns import StoredPanels
from bigpca.pca.solvers.transposition import (
    Panels,
    TransposedSource,
    bytes_to_transpose,
    panel_width,
)
from bigpca.readers.dataset import Dataset
from bigpca.steps.preprocessing import NO_STEPS


class GramSolution(NamedTuple):
    directions: Eigenpairs  # of the Gram matrix
    sizes: np.ndarray  # (n,) its diagonal: the rows' squared sizes


SCORE_DIRECTIONS = Key[GramSolution](Stage.FIT, "score directions")
NEEDS_GRAM_MATRIX = Key[bool](Stage.FIT, "iteration was too slow")
COMPONENTS_PASS = Pass[tuple[np.ndarray, ...]](
    Stage.FIT, "components pass", label="components", rereads=True
)
SETUP_SECONDS = 1e-3
# Of the total variance. G u is off by 1e-16 of that, which leaves such a score ten digits.
SMALLEST_SCORED = 1e-6
SCRATCH_BYTES_PER_SECOND = 1e9
# On squarer data, iterating on the rows as they are does as well, and needs no copy.
ITERATE_FROM_ASPECT = 8

SCATTER, KRYLOV = ScatterSolver(), KrylovSolver()


class GramSolver(Solver[tuple[Band, ...]]):
    name = "gram"
    needs_row_count = True
    scores_rows = True

    def extra_reducer(self, problem: Eigenproblem, executor: Executor) -> BandsReducer:
        return BandsReducer(_bands_folder(problem, executor), panel_width(problem.size))

    def eigensolve(
        self, first: FirstPass[tuple[Band, ...]], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        covariance = first.problem.covariance_of(first.moments)
        panels = _panels(first, executor)
        transposed = _transposed_problem(first.problem, panels, covariance)

        solve = partial(_solve, transposed, executor)
        directions, sizes = executor.journal.once(SCORE_DIRECTIONS, solve)
        executor.journal.discard(ITERATION)
        components, signs = _components(transposed, directions, executor)

        rows = None
        if first.outline is not None and panels.weights is None:
            rows = _row_scores(directions, signs, sizes, covariance.divisor, transposed)
        total = float(covariance.diagonal.sum())
        return Eigenpairs(directions.values, components, total, rows=rows), covariance

    def seconds(self, size: ProblemSize, k: int) -> float:
        seconds = size.n_rows * 2 * seconds_per_row(size, flops=0) + fetching_seconds(size)
        if not size.column_step and not size.in_memory:
            seconds += size.n_rows * size.width * size.itemsize / SCRATCH_BYTES_PER_SECOND
        transposed = _transposed_size(size, size.column_step)
        solving = min(solver.seconds(transposed, k) for solver in _inner_solvers(size))
        return seconds + solving + SETUP_SECONDS

    def reason(self, size: ProblemSize) -> str:
        n, d = size.n_rows, size.width
        return f"{n:,} rows of {d:,} features make the {n:,}×{n:,} Gram matrix the cheaper one"

    def variants(self, size: ProblemSize, k: int, route: Route, budget: int) -> Iterator[Route]:
        # The scores come from the eigenvectors, and so take no room for products.
        kept_row_bytes = min(route.kept_row_bytes, 16 * (k + 2))
        route = route._replace(start_rows=0, kept_row_bytes=kept_row_bytes)
        for column_step in dict.fromkeys([size.column_step, 0]):
            for inner in _inner_routes(size, _transposed_size(size, column_step), k, budget):
                yield route._replace(column_step=column_step, transposed=inner)

    def first_pass_cost(self, size: ProblemSize, k: int, route: Route) -> PassCost:
        if route.column_step:
            return column_pass_cost(size, route)
        return super().first_pass_cost(size, k, route)

    def later_costs(self, size: ProblemSize, k: int, route: Route) -> list[PassCost]:
        transposed, inner = _transposed_size(size, route.column_step), route.transposed
        assert inner is not None
        solver = _solver_of(inner)
        costs = [solver.first_pass_cost(transposed, k, inner)]
        costs += solver.later_costs(transposed, k, inner)
        if inner.most_seconds < math.inf:  # the matrix has to fit too
            costs[0] = _with_room_for(costs[0], SCATTER.first_pass_cost(transposed, k, inner))
        return [*costs, _components_cost(transposed, k)]

    def scratch_copies(self, route: Route) -> int:
        return 0 if route.column_step else 1


def _inner_solvers(size: ProblemSize) -> list[AnySolver]:
    return [SCATTER, KRYLOV] if size.width >= ITERATE_FROM_ASPECT * size.n_rows else [SCATTER]


def _solver_of(route: Route) -> AnySolver:
    return KRYLOV if route.solver == KRYLOV.name else SCATTER


def _inner_routes(size: ProblemSize, transposed: ProblemSize, k: int, budget: int) -> list[Route]:
    """The quickest first. An iteration gives way to the Gram matrix, if there is room for that."""
    by_matrix = Route(SCATTER.name, sample_rows=0)
    if KRYLOV not in _inner_solvers(size):
        return [by_matrix]
    route = with_shortcuts(Route(KRYLOV.name, 0), transposed, k, budget, will_score=True)
    iterating = list(KRYLOV.variants(transposed, k, route, budget))
    matrix_seconds = SCATTER.seconds(transposed, k)
    if matrix_seconds < KRYLOV.seconds(transposed, k):
        return [by_matrix, *iterating]
    limited = [each._replace(most_seconds=matrix_seconds) for each in iterating if each.start_rows]
    return [*limited, by_matrix, *iterating]


def _with_room_for(cost: PassCost, other: PassCost) -> PassCost:
    return cost._replace(needs=Needs(*map(max, cost.needs, other.needs)))


def _transposed_problem(
    problem: Eigenproblem, panels: Panels, covariance: Covariance
) -> Eigenproblem:
    def rows(float32: bool) -> PreparedDataset:
        source = TransposedSource(panels, covariance.standardization, float32)
        return PreparedDataset(Dataset.of([source]), NO_STEPS, is_input=False)

    size = replace(problem.size, n_rows=panels.n_rows, column_read_bytes=panels.read_bytes)
    size = _transposed_size(size, problem.route.column_step)
    allows_float32 = problem.allows_float32 and products_fit_float32(covariance)
    assert problem.route.transposed is not None
    return replace(
        problem,
        is_transposed=True,
        rows=rows(float32=False),
        float32_rows=rows(float32=True) if allows_float32 else None,
        allows_float32=allows_float32,
        size=replace(size, step=panels.widest),
        # Its rows are features, which are centred and scaled already.
        covariance_of=partial(unscaled_covariance, divisor=covariance.divisor, is_centred=False),
        route=problem.route.transposed,
    )


def _solve(transposed: Eigenproblem, executor: Executor) -> GramSolution:
    journal = executor.journal
    if NEEDS_GRAM_MATRIX not in journal:
        try:
            return _solve_by(transposed, executor, number=1)
        except RouteFailed:
            journal[NEEDS_GRAM_MATRIX] = True
            journal.discard(ITERATION)
    return _solve_by(replace(transposed, route=Route(SCATTER.name, 0)), executor, number=2)


def _solve_by(transposed: Eigenproblem, executor: Executor, number: int) -> GramSolution:
    def first_rows() -> np.ndarray:
        found = executor.first_rows(transposed.rows, probe_rows(transposed.n_components))
        assert found is not None
        return found.rows

    solver = _solver_of(transposed.route)
    first = first_pass(transposed, solver, executor, first_rows, number)
    pairs, gram = solver.eigensolve(first, executor)
    return GramSolution(pairs, sizes=gram.diagonal * gram.divisor - gram.moments.bias)


def _components(
    transposed: Eigenproblem, directions: Eigenpairs, executor: Executor
) -> tuple[np.ndarray, np.ndarray]:
    """The components (k, d), and the sign (k,) that each has against its scores."""
    if directions.rows is not None:
        images = directions.rows.scores.astype(np.float64)
    else:
        cost = _components_cost(transposed.size, len(directions.vectors))
        reducer = MappedRowsReducer(partial(_times, directions.vectors.T))
        schedule = transposed.schedule(cost, executor)
        images = np.vstack(
            executor.reduce(transposed.rows, reducer, schedule, COMPONENTS_PASS).value
        )
        executor.journal.discard(COMPONENTS_PASS)
    # QR takes from each vector what rounding leaked into it from the larger ones.
    components, triangle = host.dense_algebra(lambda: np.linalg.qr(images), images.size)
    return components.T.copy(), np.sign(triangle.diagonal())


def _row_scores(
    directions: Eigenpairs,
    signs: np.ndarray,
    sizes: np.ndarray,
    divisor: float,
    transposed: Eigenproblem,
) -> RowScores | None:
    """The component of an eigenvector u is Xᵀu / σ, so its scores are G u / σ."""
    values = directions.values[: len(directions.vectors), None]
    if not values[-1, 0] > SMALLEST_SCORED * directions.total:
        return None
    images = values * directions.vectors
    if directions.residuals is not None:
        images += directions.residuals
    scores = signs[:, None] * images * np.sqrt(divisor / values)
    dtype = transposed.arithmetic(transposed.allows_float32).dtype
    return RowScores(np.ascontiguousarray(scores.T, dtype), sizes)


def _times(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows @ matrix


def _panels(first: FirstPass[tuple[Band, ...]], executor: Executor) -> Panels:
    problem = first.problem
    if first.extra is None:  # the first pass went by columns
        return StoredPanels(problem.rows.dataset, problem.columns, problem.route.column_step)
    return BandPanels(_bands_folder(problem, executor), first.extra, problem.size.width)


def _bands_folder(problem: Eigenproblem, executor: Executor) -> Location | None:
    return None if problem.rows.dataset.in_memory else executor.scratch() / "panels"


def _transposed_size(size: ProblemSize, column_step: int) -> ProblemSize:
    n, step = size.n_rows, column_step or panel_width(size)
    itemsize = 4 if size.itemsize <= 4 else 8
    return ProblemSize(
        n_rows=size.width,
        width=n,
        row_bytes=itemsize * n,
        values_per_row=n,
        itemsize=itemsize,
        read_bytes=bytes_to_transpose(n, step) + (size.column_read_bytes if column_step else 0),
        step=step,
        is_remote=bool(column_step) and size.is_remote,
        needs_decoding=bool(column_step),
    )


def column_pass_cost(size: ProblemSize, route: Route) -> PassCost:
    """Of the first pass, if it goes by columns. The sample is copied as it is put together."""
    transposed = _transposed_size(size, route.column_step)
    held = reading_needs(size).held + 2 * sample_bytes(size, route)
    needs = Needs(task=reading_needs(transposed).task, held=held)
    return PassCost(transposed, needs, 2 * seconds_per_row(transposed, flops=0))


def _components_cost(transposed: ProblemSize, k: int) -> PassCost:
    """With the QR decomposition that follows."""
    components = 8 * k * transposed.n_rows
    needs = Needs(task=transposed.reader_bytes + components, held=components, solve=4 * components)
    return PassCost(transposed, needs, product_seconds(transposed, k))
