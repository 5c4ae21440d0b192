"""Choosing the solver, and its route within the budget, from metadata alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from bigpca.engine.planning.routes import Route, beside_sample, sample_bytes, sample_sizes
from bigpca.engine.planning.schedule import (
    OverBudget,
    Schedule,
    megabytes,
    over_budget,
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


@dataclass(frozen=True, kw_only=True)
class Workload:
    """All that the choice depends on, beside the resources."""

    size: ProblemSize
    n_components: float
    solver: str = "auto"
    will_grow: bool = False
    output_row_bytes: int = 0  # if a scoring pass is to follow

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


def choose_plan(workload: Workload, resources: Resources) -> Plan:
    """The first solver, in order of preference, that has a route within the budget."""
    refused: dict[str, int] = {}  # the least memory that each would need
    for solver in _preferred_solvers(workload):
        for route in _routes(solver, workload, resources):
            try:
                reason = _reason(solver, workload, refused)
                return plan_route(route._replace(reason=reason), workload, resources)
            except OverBudget as error:
                refused[solver.name] = error.needed
    raise over_budget(workload.size, resources, min(refused.values()))


def _preferred_solvers(workload: Workload) -> Iterator[AnySolver]:
    """The fastest first, but on ordinary data those whose model can be added to come before."""
    if workload.solver != "auto":
        yield SOLVERS[workload.solver]
        return
    size, k = workload.size, workload.k
    is_ordinary = (
        size.width <= min(size.n_rows, TALL_FEATURES)
        or size.width <= (IN_MEMORY_FEATURES if size.in_memory else STORED_FEATURES)
        or (workload.will_grow and size.width <= GROWING_FEATURES)
    )
    preferred = [solver for solver in SOLVERS.values() if is_ordinary and solver.keeps_moments]
    others = [solver for solver in SOLVERS.values() if solver not in preferred]
    for solvers in (preferred, others):
        yield from sorted(solvers, key=lambda solver: solver.seconds(size, k))


def _routes(solver: AnySolver, workload: Workload, resources: Resources) -> Iterator[Route]:
    for sample_rows in sample_sizes(workload.size, resources, solver.sample_share):
        yield from solver.variants(workload.size, workload.k, Route(solver.name, sample_rows))


def _reason(solver: AnySolver, workload: Workload, refused: dict[str, int]) -> str:
    if workload.solver != "auto":
        return "--solver asks for it"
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
    if workload.output_row_bytes:
        costs.append(scoring_cost(size, k, workload.output_row_bytes, held=retained))
    schedules, needed = [], []
    for cost in costs:
        try:
            schedules.append(schedule(cost, resources))
        except OverBudget as error:
            needed.append(error.needed)
    if needed:
        raise over_budget(size, resources, max(needed))
    return Plan(route, tuple(schedules), retained)
