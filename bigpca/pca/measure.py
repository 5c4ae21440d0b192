"""One pass over rows that are to join a model: their moments, a sample, and their scores."""

from dataclasses import dataclass, replace

from bigpca.engine.batches import ScanCounts
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.planning.memory import scoring_needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import PassCost, Schedule, product_seconds
from bigpca.engine.rechunking import rechunked
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.engine.reducers.reducer import IfGiven, Together
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.engine.reducers.sample import SampleReducer
from bigpca.linalg.moments import Moments
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import prepared_for_model
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.pca.solvers.scatter import scatter_cost
from bigpca.readers.dataset import Dataset

MeasuringPass = Pass[tuple[tuple[Moments | None, RowSample] | None, RowTotals | None]]
OUTPUT_BYTES_BESIDE_SCORES = 160  # a row's statistics, number and label


@dataclass(frozen=True, kw_only=True)
class MeasuredRows:
    counts: ScanCounts
    moments: Moments | None = None
    sample: RowSample | None = None
    scored: RowTotals | None = None  # under the model as it stood before them


def problem_for(
    dataset: Dataset, fitted: FittedModel, route: Route, options: Options, executor: Executor
) -> Eigenproblem:
    """The chosen rows of a data set, as this model's features."""
    rows = prepared_for_model(rechunked(dataset, executor), options, fitted)
    return Eigenproblem.of(rows, fitted.preprocessing, options, route)


def measuring_schedule(problem: Eigenproblem, fitted: FittedModel, executor: Executor) -> Schedule:
    size, k = problem.size, fitted.model.n_components
    scoring = scoring_needs(size, k, 8 * k + OUTPUT_BYTES_BESIDE_SCORES)
    if not SOLVERS[problem.route.solver].keeps_moments:
        return problem.schedule(PassCost(size, scoring, product_seconds(size, k)), executor)
    _, scatter, scatter_seconds = scatter_cost(size, k, problem.route.may_use_lapack)
    stored_matrices = 2 + 2 * (fitted.options.window or 0)  # the stored moments, and their sum
    needs = scatter._replace(
        task=scatter.task + scoring.task - size.reader_bytes,
        held=stored_matrices * scatter.result,
        shared=scoring.shared,
        written=scoring.written,
    )
    return problem.schedule(PassCost(size, needs, 2 * scatter_seconds), executor)


def measure_rows(
    problem: Eigenproblem,
    schedule: Schedule,
    key: MeasuringPass,
    executor: Executor,
    scoring: RowOutputReducer | None = None,
    sampling: SampleReducer | None = None,
) -> MeasuredRows:
    """The moments are always in float64: a later solve may want more of them than today's."""
    summing = None
    if SOLVERS[problem.route.solver].keeps_moments:
        sampling = sampling or problem.sample_reducer()
        summing = Together(MomentsReducer(problem.arithmetic()), sampling)
    reducer = Together(IfGiven(summing), IfGiven(scoring))
    rows = replace(problem.rows, hashed_share=1)
    counts, (summed, scored) = executor.reduce(rows, reducer, schedule, key)
    moments, sample = summed or (None, None)
    return MeasuredRows(counts=counts, moments=moments, sample=sample, scored=scored)
