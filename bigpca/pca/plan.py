"""Choosing the solver, and its route within the budget, from metadata alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from bigpca.engine.planning.routes import (
    Route,
    beside_sample,
    sample_bytes,
    sample_sizes,
    with_shortcuts,
)
from bigpca.engine.planning.schedule import (
    OverBudget,
    PassCost,
    Schedule,
    fetching_seconds,
    megabytes,
    over_budget,
    product_seconds,
    schedule,
    scoring_cost,
)
from bigpca.engine.planning.sizes import ProblemSize, Resources
from bigpca.pca.eigenproblem import expected_components
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.pca.solvers.solver import AnySolver

# Up to these numbers of features, a model that can be added to is worth more than a faster fit.
TALL_FEATURES = 4096  # if there are at least as many rows
STORED_FEATURES = 2048  # however few the rows
IN_MEMORY_FEATURES = 256  # the same, for data in memory
GROWING_FEATURES = 8192  # if it is known that rows will be added
# `run` gives such a model up if that saves this much, by the estimates: as a share, and in seconds.
WORTHWHILE_SHARE = 0.2
WORTHWHILE_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Workload:
    """All that the choice depends on, beside the resources."""

    size: ProblemSize
    n_components: float
    solver: str = "auto"
    will_grow: bool = False
    output_row_bytes: int = 0  # if a scoring pass is to follow
    earlier_costs: tuple[PassCost, ...] = ()  # of the passes in which steps learn
    # Each with why it failed as its `reason`. None if the caller could not take another route.
    failed_routes: tuple[Route, ...] | None = None

    @property
    def will_score(self) -> bool:
        return bool(self.output_row_bytes)

    @property
    def k(self) -> int:
        return expected_components(self.size, self.n_components)


@dataclass(frozen=True)
class Plan:
    route: Route
    passes: tuple[Schedule, ...]  # the fewest, for a solver that iterates
    retained_bytes: int  # that the fit leaves in memory while rows are scored

    @property
    def solver(self) -> AnySolver:
        return SOLVERS[self.route.solver]

    @property
    def fewest_passes(self) -> int:
        """Without those that kept products may spare."""
        inner = self.route.transposed
        return len(self.passes) - sum(bool(r and r.kept_row_bytes) for r in (self.route, inner))


def choose_plan(workload: Workload, resources: Resources) -> Plan:
    """The first solver, in order of preference, that has a route within the budget."""
    refused: dict[str, int] = {}  # the least memory that each would need
    plans = _plans(workload, resources, refused)
    plan = next(plans, None)
    if plan is None:
        raise over_budget(workload.size, resources, min(refused.values()))
    may_give_up = plan.solver.may_give_up and workload.failed_routes is not None
    if may_give_up and (next_best := next(plans, None)):
        most_seconds = _job_seconds(next_best.solver, workload)
        return replace(plan, route=plan.route._replace(most_seconds=most_seconds))
    return plan


def _plans(workload: Workload, resources: Resources, refused: dict[str, int]) -> Iterator[Plan]:
    """The best of each solver that has one. The others are noted in `refused`."""
    for solver in _preferred_solvers(workload):
        fitting = _fitting_plans(solver, workload, resources, refused)
        if plan := next(fitting, None):
            yield _fastest(plan, fitting, workload)


def _fitting_plans(
    solver: AnySolver, workload: Workload, resources: Resources, refused: dict[str, int]
) -> Iterator[Plan]:
    for route in _routes(solver, workload, resources):
        reason = _reason(solver, workload, refused)
        try:
            yield plan_route(route._replace(reason=reason), workload, resources)
        except OverBudget as error:
            refused[solver.name] = error.needed


def _fastest(first: Plan, leaner: Iterator[Plan], workload: Workload) -> Plan:
    """A leaner route may leave room for more tasks at once. The limits' sample is not traded."""
    solver, k = first.solver, workload.k
    if solver.slowdown(first.route, k) is None:
        return first

    def speed(plan: Plan) -> float:
        tasks = min(each.concurrency for each in plan.passes)
        # On dense rows, BLAS makes some use of the cores that have no task.
        cores = tasks if workload.size.is_sparse else math.sqrt(tasks)
        return cores / (solver.slowdown(plan.route, k) or math.inf)

    alike = takewhile(lambda plan: plan.route.sample_rows == first.route.sample_rows, leaner)
    return max([first, *alike], key=speed)


def _preferred_solvers(workload: Workload) -> list[AnySolver]:
    """The fastest first, but on ordinary data those whose model can be added to come before."""
    if workload.solver != "auto":
        return [SOLVERS[workload.solver]]
    size = workload.size
    is_ordinary = (
        size.width <= min(size.n_rows, TALL_FEATURES)
        or size.width <= (IN_MEMORY_FEATURES if size.in_memory else STORED_FEATURES)
        or (workload.will_grow and size.width <= GROWING_FEATURES)
    )
    is_for_scores = workload.will_score and not workload.will_grow

    def rank(solver: AnySolver) -> tuple[bool, float]:
        seconds = _job_seconds(solver, workload)
        if not is_ordinary or solver.keeps_moments:
            return False, seconds
        return not is_for_scores, seconds / (1 - WORTHWHILE_SHARE) + WORTHWHILE_SECONDS

    return sorted(SOLVERS.values(), key=rank)


def _job_seconds(solver: AnySolver, workload: Workload) -> float:
    size, k = workload.size, workload.k
    seconds = solver.seconds(size, k)
    if workload.will_score and not solver.scores_rows:
        seconds += size.n_rows * product_seconds(size, k) + fetching_seconds(size)
    return seconds


def _routes(solver: AnySolver, workload: Workload, resources: Resources) -> Iterator[Route]:
    size, k = workload.size, workload.k
    failed = {(route.solver, route.column_step) for route in workload.failed_routes or ()}
    for sample_rows in sample_sizes(size, resources, solver.sample_share):
        route = Route(solver.name, sample_rows)
        route = with_shortcuts(route, size, k, resources.driver_budget, workload.will_score)
        for variant in solver.variants(size, k, route, resources.driver_budget):
            if (variant.solver, variant.column_step) not in failed:
                yield variant


def _reason(solver: AnySolver, workload: Workload, refused: dict[str, int]) -> str:
    if workload.solver != "auto":
        return "--solver asks for it"
    if workload.failed_routes:
        return f"{solver.reason(workload.size)}; {workload.failed_routes[-1].reason}"
    others = [
        f"{name} would need {megabytes(needed)}"
        for name, needed in refused.items()
        if name != solver.name
    ]
    if others:
        return f"{solver.name} fits the memory budget; {', '.join(others)}"
    return solver.reason(workload.size)


def plan_route(route: Route, workload: Workload, resources: Resources) -> Plan:
    """A schedule for each pass of this route, or a refusal with the most that any of them needs."""
    solver, size, k = SOLVERS[route.solver], workload.size, workload.k
    sample = sample_bytes(size, route)
    first = solver.first_pass_cost(size, k, route)
    costs = [beside_sample(cost, sample) for cost in (first, *solver.later_costs(size, k, route))]
    retained = sample // 2  # the allocator keeps some of the sample's many small pieces
    if solver.keeps_moments:
        retained += first.needs.result
    if route.kept_row_bytes:
        retained += size.n_rows * route.kept_row_bytes
    if workload.will_score:
        costs.append(scoring_cost(size, k, workload.output_row_bytes, held=retained))
    schedules, needed = [], []
    for cost in [*workload.earlier_costs, *costs]:
        try:
            schedules.append(schedule(cost, resources))
        except OverBudget as error:
            needed.append(error.needed)
    if needed:
        raise over_budget(size, resources, max(needed))
    return Plan(route, tuple(schedules), retained)
