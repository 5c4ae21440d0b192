"""The three exact routes from rows to eigenpairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bigpca.engine import memory, planner, scheduling
from bigpca.engine.feed import Feed, Fold, Tally
from bigpca.engine.folds import MomentsFold, ProductFold, SampleFold
from bigpca.engine.memory import Needs, Problem
from bigpca.engine.panels import PanelFold, PanelSource, TimesFold
from bigpca.engine.planner import Route
from bigpca.engine.scanner import AS_STORED
from bigpca.engine.scheduling import Schedule
from bigpca.errors import BudgetError, InputError
from bigpca.jobs.job import Job
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.eigen import Covariance, Scaling, decompose
from bigpca.linalg.krylov import KrylovState, block_width
from bigpca.linalg.moments import Moments
from bigpca.linalg.preparation import Preparation
from bigpca.linalg.probe import float32_is_promising, probe_rows
from bigpca.linalg.projection import fits_float32
from bigpca.linalg.spectrum import EVERY_COMPONENT, ComponentTarget, Eigenpairs
from bigpca.monitoring.sample import RowSample
from bigpca.readers.dataset import Dataset

HUGE_CHUNK_BYTES = 100 << 20
SINGLE_FROM = 3e8  # multiplications; a smaller job gains nothing by float32


@dataclass(frozen=True)
class Solution:
    pairs: Eigenpairs
    moments: Moments  # with the whole scatter matrix only on the scatter route
    sample: RowSample | None
    tally: Tally


@dataclass(frozen=True)
class Rows:
    """Rows to be decomposed, and the means to pass over them."""

    job: Job
    dataset: Dataset
    preparation: Preparation
    problem: Problem
    route: Route
    n_components: float
    tolerance: float
    allows_single: bool
    name: str = "fitting"
    is_input: bool = True

    def arithmetic(self, float32: bool = False) -> Arithmetic:
        return Arithmetic(float32, self.job.options.device, scheduling.uses_numba(self.problem))

    @property
    def wants_probe(self) -> bool:
        problem = self.problem
        large = problem.n_rows * problem.width**2 > SINGLE_FROM and problem.width >= 16
        return self.allows_single and large and not scheduling.uses_numba(problem)

    @property
    def probes_in_tasks(self) -> bool:
        """Where the first rows cost a huge chunk, they are not decoded for the probe alone."""
        problem = self.problem
        suffices = problem.batch_rows >= probe_rows(ComponentTarget(self.n_components, 0))
        return self.wants_probe and suffices and problem.step * problem.row_bytes > HUGE_CHUNK_BYTES

    def target(self, moments: Moments) -> ComponentTarget:
        return ComponentTarget(self.n_components, min(moments.count, len(moments.origin)))

    def schedule(self, needs: Needs, row_seconds: float) -> Schedule:
        needs = planner.sample_needs(needs, self.problem, self.route.sample_rows)
        return scheduling.schedule(self.problem, self.job.resources, needs, row_seconds)

    def scatter_schedule(self, rotated: bool = False) -> Schedule:
        k = planner.expected_components(self.problem, self.n_components)
        needs = memory.scatter_needs(self.problem, k, self.route.decompose, rotated)
        return self.schedule(needs, scheduling.scatter_seconds(self.problem) * (1 + 4 * rotated))

    def scan(self, step: str, schedule: Schedule, *folds: Fold, multiple: int = 1) -> Any:
        feed = Feed(self.dataset, self.preparation, folds)
        return self.job.scanner.scan(
            f"{self.name}: {step}", feed, schedule, multiple, self.is_input
        )

    def forget(self, step: str) -> None:
        self.job.scanner.forget(f"{self.name}: {step}")

    def sample_fold(self) -> SampleFold:
        return SampleFold(RowSample.empty(self.route.sample_rows, self.dataset.n_rows))

    def counted(self, tally: Tally) -> "Rows":
        if not tally.lengths:
            return self
        dataset = self.dataset.with_lengths(dict(tally.lengths))
        return replace(self, dataset=dataset, problem=replace(self.problem, n_rows=tally.rows))


def check_size(count: int, weight: float, width: int, n_components: float, ddof: float) -> None:
    if not count:
        raise InputError(
            "the input has 0 rows, once those that are NaN or of zero weight are left out."
        )
    if count < 2 or weight <= ddof:
        detail = f", of total weight {weight:g}" if weight != count else ""
        raise InputError(
            f"the input has {count} usable row{'s' * (count != 1)} (n_samples = {count}{detail}). "
            f"PCA needs at least 2, and more than --ddof ({ddof:g})."
        )
    if min(count, width) < n_components < EVERY_COMPONENT:
        raise InputError(
            f"-k {n_components:g} is out of range: {count} rows of {width} features "
            f"(n_features = {width}) have at most {min(count, width)} components."
        )


def _checked(moments: Moments | None, rows: Rows, scaling: Scaling) -> Moments:
    count, weight = (moments.count, moments.weight) if moments else (0, 0)
    if not (count and rows.job.allows_few_rows):
        check_size(count, weight, rows.problem.width, rows.n_components, scaling.ddof)
    assert moments is not None
    return moments


def solve(rows: Rows, covariance: Covariance) -> Eigenpairs:
    target = rows.target(covariance.moments)
    return rows.job.solve(
        lambda: covariance.solve(target, rows.route.decompose), covariance.moments.scatter.size
    )


def to_tolerance(rows: Rows, moments: Moments, scaling: Scaling) -> tuple[Eigenpairs, Moments]:
    """Eigenpairs of these moments, with one more pass if their error bound asks for it."""
    covariance = scaling.covariance(moments)
    pairs = solve(rows, covariance)
    if covariance.shortfall(pairs, rows.tolerance) is None:
        return pairs, moments
    if covariance.float64_would_do(pairs, rows.tolerance):
        del covariance
        rows.forget("moments")
        moments = rows.scan("float64", rows.scatter_schedule(), MomentsFold(rows.arithmetic()))[1]
        return solve(rows, scaling.covariance(moments)), moments
    try:
        schedule = rows.scatter_schedule(rotated=True)
    except BudgetError:  # the Krylov route resolves small eigenvalues in little memory
        rows = replace(rows, route=replace(rows.route, basis=4 * block_width(len(pairs.vectors))))
        return _iterate(rows, covariance, float32=False), moments
    job, size = rows.job, moments.scatter.size
    basis = job.scanner.once(
        f"{rows.name}: basis",
        lambda: job.solve(lambda: decompose(covariance.matrix())[1].copy(), size),
    )
    fold = MomentsFold(rows.arithmetic(), rotation=(covariance.standardization, basis))
    turned = rows.scan("refining", schedule, fold)[1]
    return job.solve(lambda: covariance.refined(turned, basis, scaling, rows.target(moments)), size)


def by_scatter(rows: Rows, scaling: Scaling, first_rows: np.ndarray | None) -> Solution:
    if rows.probes_in_tasks:
        fold = MomentsFold(rows.arithmetic(), probe=_probe(rows, scaling))
    else:
        fold = MomentsFold(rows.arithmetic(_choose_single(rows, scaling, first_rows)))
    folds = (fold, rows.sample_fold())
    tally, moments, sample = rows.scan("moments", rows.scatter_schedule(), *folds)
    moments = _checked(moments, rows, scaling)
    pairs, moments = to_tolerance(rows.counted(tally), moments, scaling)
    return Solution(pairs, moments, sample, tally)


def _probe(rows: Rows, scaling: Scaling) -> Callable[[Any], bool]:
    n, width = rows.problem.n_rows, rows.problem.width
    target = ComponentTarget(rows.n_components, min(n, width))
    return partial(
        float32_is_promising, scaling=scaling, target=target, n_rows=n, tolerance=rows.tolerance
    )


def _choose_single(rows: Rows, scaling: Scaling, first_rows: np.ndarray | None) -> bool:
    def choose() -> bool:
        if first_rows is None:
            return False
        return rows.job.solve(partial(_probe(rows, scaling), first_rows), len(first_rows) ** 2)

    return rows.wants_probe and rows.job.scanner.once(f"{rows.name}: precision", choose)


def _first_pass(rows: Rows, scaling: Scaling, *more: Fold) -> Any:
    schedule = rows.schedule(
        memory.variances_needs(rows.problem), 2 * scheduling.seconds_per_row(rows.problem, 0)
    )
    folds = (MomentsFold(Arithmetic(), diagonal=True), rows.sample_fold(), *more)
    tally, moments, *rest = rows.scan("variances", schedule, *folds)
    return tally, scaling.covariance(_checked(moments, rows, scaling)), *rest


def by_gram(rows: Rows, scaling: Scaling) -> Solution:
    """The scatter route, on the transposed data, gives the scores and so the components."""
    job = rows.job
    folder = None if rows.dataset.in_memory else job.scratch() / "panels"
    fold = PanelFold(folder, planner.panel_width(rows.problem))
    tally, covariance, sample, bands = _first_pass(rows, scaling, fold)
    panels = Dataset.of([PanelSource(fold, bands.parts, covariance.standardization)])
    problem = planner.panel_problem(replace(rows.problem, n_rows=covariance.moments.count))
    held = min(rows.route.sample_rows, tally.rows) * rows.problem.sample_row_bytes
    route = Route("scatter", "", -(-held // problem.sample_row_bytes))
    turned = replace(
        rows,
        dataset=panels,
        preparation=replace(AS_STORED, checked=True),
        problem=problem,
        route=route,
        is_input=False,
    )
    uncentred = Scaling(center=False, fixed_divisor=covariance.divisor)
    count = probe_rows(rows.target(covariance.moments))
    first = job.scanner.first_rows(panels, AS_STORED, count) if turned.wants_probe else None
    float32 = _choose_single(turned, uncentred, first.rows if first else None)
    del first
    gram = turned.scan(
        "moments", turned.scatter_schedule(), MomentsFold(turned.arithmetic(float32))
    )[1]

    left = job.scanner.once(
        f"{rows.name}: directions", lambda: to_tolerance(turned, gram, uncentred)[0]
    )
    k = len(left.vectors)
    needs = memory.components_needs(problem, k)
    schedule = turned.schedule(needs, scheduling.product_seconds(problem, k))
    images = np.concatenate(turned.scan("components", schedule, TimesFold(left.vectors.T))[1].parts)
    turned.forget("components")
    # QR takes from each vector what rounding leaked into it from the larger ones.
    vectors = job.solve(lambda: np.linalg.qr(images)[0].T.copy(), images.size)
    return Solution(replace(left, vectors=vectors), covariance.moments, sample, tally)


def by_krylov(rows: Rows, scaling: Scaling) -> Solution:
    tally, covariance, sample = _first_pass(rows, scaling)
    variances = covariance.diagonal * covariance.standardization.scale**2
    float32 = rows.allows_single and all(
        map(fits_float32, (variances.max(), covariance.diagonal.sum()))
    )
    float32 = float32 and fits_float32(covariance.standardization.scale.min() ** 2)
    pairs = _iterate(rows.counted(tally), covariance, float32)
    return Solution(pairs, covariance.moments, sample, tally)


def _iterate(rows: Rows, covariance: Covariance, float32: bool) -> Eigenpairs:
    job, problem, entries = rows.job, rows.problem, rows.job.scanner.journal.entries
    name, deviation = f"{rows.name}: Krylov", covariance.deviation()
    if name not in entries:
        target, total = rows.target(covariance.moments), float(covariance.diagonal.sum())
        state = KrylovState.start(target, problem.width, total, rows.tolerance, rows.route.basis)
        entries[name] = replace(state, needs_float64=not float32)
    while entries[name].result is None:
        state, width = entries[name], entries[name].block.shape[1]
        needs = memory.krylov_needs(problem, rows.route.basis, width)
        schedule = rows.schedule(needs, scheduling.product_seconds(problem, width))
        arithmetic = rows.arithmetic(not state.needs_float64)
        image = rows.scan(
            "product",
            schedule,
            ProductFold(covariance.standardization, deviation, state.block, arithmetic),
        )[1]
        state = job.solve(partial(state.advance, image / covariance.divisor), image.size)
        rows.forget("product")
        entries[name] = state
        del image, state
    return entries[name].result
