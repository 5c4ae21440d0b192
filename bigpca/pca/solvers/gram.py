"""The route for few rows of many features: the scatter route, on the transposed data.

The eigenvectors of the n×n Gram matrix are the scores. One more pass multiplies the transposed
data by them, which gives the components.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine import host
from bigpca.engine.batches import Batch, PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.memory import Needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import BYTES_PER_SECOND, FLOPS, PassCost, product_seconds
from bigpca.engine.planning.sizes import MB, ProblemSize
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.engine.reducers.reducer import Reducer
from bigpca.filesystem import Location
from bigpca.linalg.covariance import Covariance, unscaled_covariance
from bigpca.linalg.moments import Moments
from bigpca.linalg.probe import probe_rows
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.scatter import scatter_cost, solve_to_tolerance
from bigpca.pca.solvers.solver import FirstPass, Solver, eigensolve_seconds
from bigpca.pca.solvers.transposition import Bands, BandsReducer, TransposedSource
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition
from bigpca.steps.preprocessing import NO_STEPS

GRAM_PASS = Pass[Moments | None](Stage.FIT, "gram pass", label="forming the Gram matrix")
SCORE_DIRECTIONS = Key[Eigenpairs](Stage.FIT, "score directions")
COMPONENTS_PASS = Pass[tuple[np.ndarray, ...]](Stage.FIT, "components pass", label="components")
PANEL_BYTES = 16 * MB
NARROWEST_PANEL = 256  # columns
SETUP_SECONDS = 1e-3


class GramSolver(Solver[Bands]):
    name = "gram"
    needs_row_count = True
    scratch_copies = 1

    def extra_reducer(self, problem: Eigenproblem, executor: Executor) -> BandsReducer:
        return BandsReducer(_panels_folder(problem, executor), _panel_width(problem.size))

    def eigensolve(
        self, first: FirstPass[Bands], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        covariance = first.problem.covariance_of(first.moments)
        transposed = _transposed_problem(first, covariance, executor)
        gram = _gram_matrix(transposed, executor)
        scores = executor.journal.once(
            SCORE_DIRECTIONS, lambda: solve_to_tolerance(transposed, gram, executor)[0]
        )
        schedule = transposed.schedule(
            _components_cost(transposed.size, len(scores.vectors)), executor
        )
        reducer = TimesMatrixReducer(scores.vectors.T)
        images = np.vstack(
            executor.reduce(transposed.rows, reducer, schedule, COMPONENTS_PASS).value
        )
        executor.journal.discard(COMPONENTS_PASS)
        # QR takes from each vector what rounding leaked into it from the larger ones.
        components = host.dense_algebra(lambda: np.linalg.qr(images)[0].T.copy(), images.size)
        return replace(scores, vectors=components), covariance

    def seconds(self, size: ProblemSize, k: int) -> float:
        n, d = size.n_rows, size.width
        copying = 3 * n * d * size.itemsize / BYTES_PER_SECOND
        return copying + d * n**2 / FLOPS + eigensolve_seconds(n, k) + SETUP_SECONDS

    def reason(self, size: ProblemSize) -> str:
        n, d = size.n_rows, size.width
        return f"{n:,} rows of {d:,} features make the {n:,}×{n:,} Gram matrix the cheaper one"

    def later_costs(self, size: ProblemSize, k: int, route: Route) -> list[PassCost]:
        transposed = _transposed_size(size)
        return [scatter_cost(transposed, k, may_use_lapack=True), _components_cost(transposed, k)]


def _transposed_problem(
    first: FirstPass[Bands], covariance: Covariance, executor: Executor
) -> Eigenproblem:
    assert first.extra is not None
    folder = _panels_folder(first.problem, executor)
    source = TransposedSource(folder, first.extra, covariance.standardization)
    return replace(
        first.problem,
        rows=PreparedDataset(Dataset.of([source]), NO_STEPS, is_input=False),
        size=_transposed_size(replace(first.problem.size, n_rows=first.moments.count)),
        # Its rows are features, which are centred and scaled already.
        covariance_of=partial(unscaled_covariance, divisor=covariance.divisor, is_centred=False),
    )


def _gram_matrix(transposed: Eigenproblem, executor: Executor) -> Moments:
    def first_rows() -> np.ndarray:
        found = executor.first_rows(transposed.rows, probe_rows(transposed.n_components))
        assert found is not None
        return found.rows

    arithmetic = transposed.arithmetic(transposed.choose_float32(first_rows, executor))
    cost = scatter_cost(transposed.size, transposed.expected_components, may_use_lapack=True)
    schedule = transposed.schedule(cost, executor)
    gram = executor.reduce(transposed.rows, MomentsReducer(arithmetic), schedule, GRAM_PASS).value
    assert gram is not None
    return gram


@dataclass(frozen=True)
class TimesMatrixReducer(Reducer[tuple[np.ndarray, ...], list[np.ndarray]]):
    """The rows times a matrix, in a piece for each task."""

    matrix: np.ndarray

    def start(self, partition: Partition) -> list[np.ndarray]:
        return []

    def add(self, state: list[np.ndarray], batch: Batch) -> list[np.ndarray]:
        state.append(batch.rows @ self.matrix)
        return state

    def finish(self, state: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        return (np.concatenate(state),)

    def merge(
        self, first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]
    ) -> tuple[np.ndarray, ...]:
        return first + second


def _panels_folder(problem: Eigenproblem, executor: Executor) -> Location | None:
    return None if problem.rows.dataset.in_memory else executor.scratch() / "panels"


def _panel_width(size: ProblemSize) -> int:
    return min(size.width, max(NARROWEST_PANEL, PANEL_BYTES // (8 * size.n_rows)))


def _transposed_size(size: ProblemSize) -> ProblemSize:
    n, panel_width = size.n_rows, _panel_width(size)
    return ProblemSize(
        n_rows=size.width,
        width=n,
        row_bytes=8 * n,
        values_per_row=n,
        itemsize=8,
        read_bytes=TransposedSource.bytes_to_read(n, panel_width),
        step=panel_width,
    )


def _components_cost(transposed: ProblemSize, k: int) -> PassCost:
    """With the QR decomposition that follows."""
    components = 8 * k * transposed.n_rows
    needs = Needs(task=transposed.reader_bytes + components, held=components, solve=4 * components)
    return PassCost(transposed, needs, product_seconds(transposed, k))
