"""From a data set and options to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bigpca.engine import planner, scheduling
from bigpca.engine.feed import Tally
from bigpca.engine.planner import Plan
from bigpca.errors import BudgetError, InputError
from bigpca.jobs import inputs, passes, routes
from bigpca.jobs.gaps import Cleaning, solve_around_gaps
from bigpca.jobs.job import Job
from bigpca.linalg.arithmetic import Arithmetic, float_type
from bigpca.linalg.eigen import Covariance
from bigpca.linalg.model import Model
from bigpca.linalg.preparation import Preparation
from bigpca.linalg.projection import float32_suffices
from bigpca.linalg.spectrum import EVERY_COMPONENT, Eigenpairs, with_sign_convention
from bigpca.monitoring.limits import Limits, PendingLimits, measure_tails
from bigpca.monitoring.sample import RowSample
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.readers.source import Stamp
from bigpca.results.destination import Destination
from bigpca.results.record import Fitted, Ledger, Rows, Seen, Segment, row_steps, scaling

WIDE = 2048  # features; beyond this the route depends on the number of rows


@dataclass(frozen=True)
class Fit:
    fitted: Fitted
    tally: Tally
    reason: str
    rising: tuple[str, ...] = ()


def tolerance(dtype: np.dtype) -> float:
    return 1e-6 if float_type(dtype) == np.float32 else 1e-9


def allows_single(job: Job, dtype: np.dtype) -> bool:
    # A GPU's float64 outruns the decoding, and its long float32 sums would fail the check.
    on_cpu = job.options.device == "cpu"
    return on_cpu and job.options.precision == "auto" and float_type(dtype) == np.float32


def projection_arithmetic(job: Job, dataset: Dataset, model: Model) -> Arithmetic:
    float32 = allows_single(job, dataset.schema.dtype) and job.options.dtype != "float64"
    problem = planner.Problem.of(dataset, model.components.shape[1])
    return Arithmetic(
        float32 and float32_suffices(model), job.options.device, scheduling.uses_numba(problem)
    )


def output_row_bytes(job: Job, dataset: Dataset, k: int) -> int:
    itemsize = np.dtype(job.options.dtype or float_type(dataset.schema.dtype)).itemsize
    return k * itemsize + 17 + 128 * (dataset.schema.label_dtype is not None)


def plan_fit(
    job: Job, dataset: Dataset, features: Features, keep_moments: bool = False, scored: bool = False
) -> Plan:
    """The plan from metadata; a resumed job keeps its route if the budget still allows that."""
    options, entries = job.options, job.scanner.journal.entries
    width = int(np.count_nonzero(features.active))
    if dataset.n_rows is not None and not job.allows_few_rows:
        weight = dataset.n_rows if options.sample_weights is None else np.inf
        routes.check_size(dataset.n_rows, weight, width, options.n_components, options.ddof)
    elif width < options.n_components < EVERY_COMPONENT:
        raise InputError(
            f"-k {options.n_components:g} is out of range: there are {width} features."
        )
    steps = bool(row_steps(options.settings()))
    problem = passes.planned_problem(job, dataset, features, steps)
    k = planner.expected_components(problem, options.n_components)
    row_bytes = output_row_bytes(job, dataset, k) if scored else 0
    wanted = (problem, job.resources, options.n_components, options.solver, keep_moments, row_bytes)
    try:
        plan = planner.plan_fit(*wanted, pinned=entries.get("route"))
    except BudgetError:
        job.scanner.forget("")
        plan = planner.plan_fit(*wanted)
    job.retained = plan.retained
    return plan


def build_model(
    pairs: Eigenpairs,
    covariance: Covariance,
    ddof: float,
    dtype: np.dtype,
    whiten: bool,
    previous: Model | None = None,
) -> Model:
    return Model(
        covariance.standardization,
        with_sign_convention(pairs.vectors, previous.components if previous else None),
        pairs.values,
        pairs.total,
        covariance.deviation(),
        covariance.moments.count,
        covariance.moments.weight,
        ddof,
        float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0,
        whiten,
    )


def pending_limits(
    model: Model, sample: RowSample | None, alpha: float, arithmetic: Arithmetic
) -> PendingLimits:
    def limits() -> Limits:
        tails = measure_tails(model, sample, alpha, model.weight, arithmetic) if sample else None
        return Limits.of(model, alpha, tails, "sample")

    return PendingLimits(limits)


def named_rows(dataset: Dataset) -> tuple[Rows, ...]:
    if not dataset.is_stored:
        return ()
    return tuple(
        Rows(str(dataset.sources[number].location), start, stop or 0)
        for number, start, stop in dataset.spans
        if (stop or 0) > start
    )


def seen_sources(dataset: Dataset, stamps: Sequence[Stamp | None], tally: Tally) -> dict[str, Seen]:
    heads = dict(tally.heads)
    return {
        str(source.location): Seen.of(
            dataset, number, dataset.lengths[number], stamps[number], heads.get(number)
        )
        for number, source in enumerate(dataset.sources)
        if source.location
    }


def count_if_wide(job: Job, dataset: Dataset) -> Dataset:
    wide = dataset.schema.n_features > WIDE or job.options.solver == "gram"
    return job.scanner.counted(dataset) if wide else dataset


class PlannedFit:
    """A fit that has been planned from metadata, and so was refused before reading if it must be.

    A `growing` model will be added to, and keeps its moments in float64.
    """

    def __init__(
        self,
        job: Job,
        dataset: Dataset,
        cleaning: Cleaning,
        growing: bool = False,
        scored: bool = False,
    ) -> None:
        self.job, self.dataset = job, count_if_wide(job, dataset)
        self._cleaning, self._growing = cleaning, growing
        self._plan_again = partial(plan_fit, job, self.dataset, cleaning.features, growing, scored)
        self._plan = self._plan_again()
        self._stamps = inputs.stamps(self.dataset)

    @cached_property
    def key(self) -> str | None:
        return self.job.key_for(inputs.identity(self.dataset, self._stamps, self._cleaning.weights))

    def run(self, destination: Destination | None = None) -> tuple[Fit, Dataset]:
        """The fit, and the data set as further passes should read it."""
        job = self.job
        passes.check_absence(job, self.dataset)
        if destination:
            job.begin(destination, self.key)
        if job.scanner.journal.entries:  # a resumed job keeps its route
            self._plan = self._plan_again()
        dataset = passes.relayout(job, self.dataset)
        if destination:
            fit = job.scanner.once("model", lambda: _settled(job, self._fit(dataset)))
        else:
            fit = self._fit(dataset)
        return fit, dataset.with_lengths(dict(fit.tally.lengths))

    def _rows(self, dataset: Dataset) -> routes.Rows:
        job, route, dtype = self.job, self._plan.route, dataset.schema.dtype
        steps = row_steps(job.options.settings())
        return routes.Rows(
            job,
            dataset,
            Preparation(steps),
            passes.problem_of(job, dataset, self._cleaning.features, bool(steps)),
            route,
            job.options.n_components,
            tolerance(dtype),
            allows_single(job, dtype) and not (self._growing and route.solver == "scatter"),
        )

    def _fit(self, dataset: Dataset) -> Fit:
        job, route, rows = self.job, self._plan.route, self._rows(dataset)
        options, settings = job.options, job.options.settings()
        job.scanner.journal.entries["route"] = route
        solution, cleaning = solve_around_gaps(job, rows, self._cleaning)
        features, moments, sample = cleaning.features, solution.moments, solution.sample
        dataset = dataset.with_lengths(dict(solution.tally.lengths))
        covariance = scaling(settings, cleaning.weights).covariance(moments)
        model = build_model(
            solution.pairs, covariance, options.ddof, dataset.schema.dtype, options.whiten
        )
        arithmetic = projection_arithmetic(job, dataset, model)
        whole = moments if moments.scatter.ndim == 2 else None
        segment = Segment(named_rows(dataset), whole, lost=not dataset.is_stored)
        fitted = Fitted(
            model,
            features,
            pending_limits(model, sample, options.alpha, arithmetic),
            settings,
            route.solver,
            cleaning.weights,
            fill=moments.mean if options.missing == "mean" else None,
            ledger=Ledger((segment,), seen_sources(dataset, self._stamps, solution.tally)),
        )
        tabular = dataset.is_stored and features.schema.names and not rows.problem.is_sparse
        rising = sample.rising() if tabular and sample and sample.pieces else ()
        job.scanner.forget(rows.name)
        return Fit(fitted, solution.tally, route.reason, tuple(map(features.label, rising)))


def _settled(job: Job, fit: Fit) -> Fit:
    """With the limits worked out, and so the sample let go."""
    limits = job.solve(lambda: fit.fitted.limits, 8 * fit.fitted.model.components.size)
    return replace(fit, fitted=replace(fit.fitted, control=limits))
