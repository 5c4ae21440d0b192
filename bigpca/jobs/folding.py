"""Adding rows to a model that exists: the shared core of update, merge and partial_fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bigpca.engine import memory, scheduling
from bigpca.engine.feed import Tally, merge_all, merged
from bigpca.engine.folds import MomentsFold
from bigpca.engine.planner import Route
from bigpca.engine.row_folds import Scored, ScoreFold
from bigpca.engine.scheduling import Schedule
from bigpca.errors import InputError
from bigpca.jobs import fitting, passes, routes
from bigpca.jobs.job import Job
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.linalg.spectrum import ComponentTarget, Eigenpairs
from bigpca.monitoring.limits import Limits, PendingLimits, Tails, measure_tails
from bigpca.monitoring.sample import RowSample
from bigpca.readers.dataset import Dataset
from bigpca.results.record import Fitted, Segment

STORED_TOLERANCE = 1e-6  # what moments alone promise, with no second look at the rows
STORED_DEPTH = 1e-9  # of the largest eigenvalue


@dataclass(frozen=True)
class Read:
    """What one pass over some rows gave."""

    tally: Tally
    moments: Moments | None
    sample: RowSample | None
    scored: Scored | None = None


def model_rows(job: Job, dataset: Dataset, fitted: Fitted, route: Route, name: str) -> routes.Rows:
    """Rows of other data, as this model's features."""
    preparation, dtype = fitted.preparation(dataset.schema, dataset.name), dataset.schema.dtype
    problem = passes.problem_of(job, dataset, fitted.features, bool(preparation.steps))
    accuracy = (fitting.tolerance(dtype), fitting.allows_single(job, dtype))
    return routes.Rows(
        job, dataset, preparation, problem, route, job.options.n_components, *accuracy, name
    )


def reading_schedule(rows: routes.Rows, k: int, with_moments: bool) -> Schedule:
    """For moments and scores in one pass."""
    problem = rows.problem
    needs = memory.scoring_needs(problem, k, 8 * k + 160)
    if not with_moments:
        return rows.schedule(needs, scheduling.product_seconds(problem, k))
    both = memory.scatter_needs(problem, k, rows.route.decompose)
    stored = 2 + 2 * (rows.job.options.window or 0)  # the stored moments, and their sum
    needs = both._replace(
        task=both.task + needs.task - problem.reader_bytes,
        held=stored * both.result,
        shared=needs.shared,
        written=needs.written,
    )
    return rows.schedule(needs, 2 * scheduling.scatter_seconds(problem))


def read(
    rows: routes.Rows,
    schedule: Schedule,
    scores: ScoreFold | None = None,
    with_moments: bool = True,
) -> Read:
    """Moments are always float64 here: a later solve may want more of them than today's."""
    folds = (MomentsFold(rows.arithmetic()), rows.sample_fold()) if with_moments else ()
    with passes.naming_cells(rows.job, rows.dataset, rows.preparation.missing):
        tally, *values = rows.scan(
            "reading",
            schedule,
            *folds,
            *filter(None, [scores]),
            multiple=schedule.task_rows if scores and scores.sink else 1,
        )
    return Read(tally, *(values if with_moments else [None, None, *values]))


def total_moments(segments: Sequence[Segment]) -> Moments:
    moments = merge_all(segment.moments for segment in segments)
    if moments is None:
        raise InputError("no usable row is left in the model.")
    return moments


def solve_stored(
    job: Job, fitted: Fitted, moments: Moments, n_components: float, strict: bool
) -> Eigenpairs:
    """Eigenpairs from moments alone. Float32 moments that fall short are always an error;
    with `strict`, so is a component too small for any moments."""
    covariance = fitted.scaling.covariance(moments)
    target = ComponentTarget(n_components, min(moments.count, len(moments.origin)))
    pairs = job.solve(lambda: covariance.solve(target), moments.scatter.size)
    short = covariance.shortfall(pairs, STORED_TOLERANCE)
    if short is None:
        return pairs
    too_deep = 0 < pairs.values[short] < STORED_DEPTH * pairs.values[0]
    if moments.is_float32 or (strict and too_deep):
        ways = [f"-k {short}"] * bool(short)
        ways += ["fit the parts again with --precision float64"] * moments.is_float32
        raise InputError(
            f"the stored moments cannot give component {short + 1}, which has "
            f"{pairs.values[short] / pairs.values[0]:.1e} of the largest variance, to 1e-6.\n"
            f"Use {', or '.join([*ways, 'fit all the rows in one call'])}."
        )
    return pairs


def new_model(old: Fitted, pairs: Eigenpairs, moments: Moments, keep_signs: bool = True) -> Model:
    dtype, previous = old.features.schema.dtype, old.model if keep_signs else None
    return fitting.build_model(
        pairs, old.scaling.covariance(moments), old.model.ddof, dtype, old.model.whiten, previous
    )


def measured_tails(
    model: Model, reads: Sequence[Read], alpha: float, arithmetic: Arithmetic
) -> Tails | None:
    tails = None
    for one in reads:
        if one.sample and one.moments:
            weight = one.moments.weight
            tails = merged(tails, measure_tails(model, one.sample, alpha, weight, arithmetic))
    return tails


def next_limits(
    old: Limits, model: Model, before: Model, fresh: Tails | None, kept_weight: float
) -> Limits:
    """`kept_weight` is of the rows that the old limits still speak for."""
    if old.calibrated_at:
        return old if model.n_components == before.n_components else old.carried_to(model)
    carried = replace(old.tails, weight=kept_weight) if old.tails and kept_weight > 0 else None
    return Limits.of(model, old.alpha, merged(carried, fresh), "carried" if carried else "sample")


def successor(
    old: Fitted, model: Model, limits: Limits | PendingLimits, moments: Moments
) -> Fitted:
    return replace(
        old, model=model, control=limits, fill=None if old.fill is None else moments.mean
    )
