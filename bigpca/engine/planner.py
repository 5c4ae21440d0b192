"""The route and passes of a fit: a pure function of the problem's sizes and the resources."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bigpca.engine import memory
from bigpca.engine.memory import MB, Needs, Problem, Resources
from bigpca.engine.scheduling import (
    BYTES_PER_SECOND,
    FLOPS,
    Schedule,
    TooLarge,
    megabytes,
    product_seconds,
    refusal,
    scatter_seconds,
    schedule,
    seconds_per_row,
    widest_schedule,
)
from bigpca.linalg.krylov import DEEPEST_BASIS, FIRST_GUESS, block_width

KRYLOV_PASSES = 15
SAMPLE_ROWS = 16384
SAMPLE_BYTES = 192 * MB
PANEL_BYTES = 16 * MB


@dataclass(frozen=True)
class Route:
    """The choices that a resumed job has to repeat."""

    solver: str
    reason: str
    sample_rows: int
    decompose: bool = True  # a full eigendecomposition fits
    basis: int = 0  # Krylov vectors


@dataclass(frozen=True)
class Plan:
    route: Route
    passes: tuple[Schedule, ...]  # the fewest, for Krylov
    retained: int  # bytes that the fit leaves in memory while rows are scored


def panel_problem(problem: Problem) -> Problem:
    """The transposed problem of the Gram route, whose rows are the features."""
    n, height = problem.n_rows, panel_width(problem)
    return Problem(problem.width, n, 8 * n, n, 8, False, 3 * 8 * n * height, None, height)


def panel_width(problem: Problem) -> int:
    return min(problem.width, max(256, PANEL_BYTES // (8 * problem.n_rows)))


def sample_needs(needs: Needs, problem: Problem, rows: int) -> Needs:
    size = min(problem.n_rows, rows) * problem.sample_row_bytes
    return needs._replace(held=needs.held + size + size // 16)


def _plan_route(
    problem: Problem, resources: Resources, route: Route, k: int, output_row_bytes: int
) -> Plan:
    block = block_width(k)
    # The allocator keeps some of the sample's many small pieces after they are freed.
    retained = min(problem.n_rows, route.sample_rows) * problem.sample_row_bytes // 2
    passes = [(problem, memory.variances_needs(problem), seconds_per_row(problem, 0))]
    if route.solver == "scatter":
        needs = memory.scatter_needs(problem, k, route.decompose)
        passes, retained = [(problem, needs, scatter_seconds(problem))], retained + needs.result
    elif route.solver == "gram":
        panels = panel_problem(problem)
        passes.append((panels, memory.scatter_needs(panels, k, True), scatter_seconds(panels)))
        passes.append((panels, memory.components_needs(panels, k), product_seconds(panels, k)))
    else:  # it takes at least two products
        passes += [
            (
                problem,
                memory.krylov_needs(problem, route.basis, block),
                product_seconds(problem, block),
            )
        ] * 2
    passes = [(p, sample_needs(needs, problem, route.sample_rows), t) for p, needs, t in passes]
    if output_row_bytes:
        passes.append((problem, *_scoring(problem, k, output_row_bytes, retained)))
    schedules, needed = [], []
    for sizes, needs, seconds in passes:
        try:
            schedules.append(widest_schedule(sizes, resources, needs, seconds))
        except TooLarge as error:
            needed.append(error.needed)
    if needed:
        raise TooLarge(max(needed))
    return Plan(route, tuple(schedules), retained)


def _costs(problem: Problem, k: int) -> dict[str, float]:
    n, d = problem.n_rows, problem.width

    def eigensolve(size: int) -> float:
        return min(10 * size, 100 * block_width(k)) * size**2 / FLOPS

    copying = 3 * n * d * problem.itemsize / BYTES_PER_SECOND
    return {
        "scatter": n * scatter_seconds(problem) + eigensolve(d),
        "gram": copying + d * n * n / FLOPS + eigensolve(n) + 1e-3,
        "krylov": KRYLOV_PASSES * (n * product_seconds(problem, block_width(k)) + 2e-3),
    }


def _variants(problem: Problem, resources: Resources, solver: str, k: int) -> Iterator[Route]:
    """Ways to take one route, from the best to the leanest."""
    room = min(SAMPLE_BYTES, (resources.driver or resources).budget // 8)
    if solver != "scatter":
        room //= 2
    most = min(SAMPLE_ROWS, room // problem.sample_row_bytes)
    for rows in (most, min(most, 4 * MB // problem.sample_row_bytes)):
        route = Route(solver, "", rows if rows >= min(100, problem.n_rows) else 0)
        if solver == "krylov":
            for depth in (DEEPEST_BASIS, 9, 7, 5, 4, 3):
                yield replace(route, basis=depth * block_width(k))
        else:
            yield route
        if solver == "scatter" and 12 * (k + 16) < problem.width:
            yield replace(route, decompose=False)


def expected_components(problem: Problem, n_components: float) -> int:
    guess = min(problem.n_rows, problem.width, 4 * FIRST_GUESS)
    return min(int(n_components), problem.n_rows, problem.width) if n_components >= 1 else guess


def plan_fit(
    problem: Problem,
    resources: Resources,
    n_components: float,
    solver: str = "auto",
    keep_moments: bool = False,
    output_row_bytes: int = 0,
    pinned: Route | None = None,
) -> Plan:
    """The cheapest route that fits, with a scoring pass too if rows have outputs.

    `keep_moments` prefers the route whose model can be added to later.
    """
    n, d = problem.n_rows, problem.width
    k = expected_components(problem, n_components)
    costs = _costs(problem, k)
    order = sorted(costs, key=costs.__getitem__) if solver == "auto" else [solver]
    ordinary = d <= min(n, 4096) or d <= (256 if problem.in_memory else 2048)
    if solver == "auto" and (ordinary or (keep_moments and d <= 8192)):
        order.sort(key=lambda name: name != "scatter")
    needed = {}
    for name in [pinned.solver] if pinned else order:
        for route in [pinned] if pinned else _variants(problem, resources, name, k):
            try:
                plan = _plan_route(problem, resources, route, k, output_row_bytes)
            except TooLarge as error:
                needed[name] = error.needed
                continue
            if pinned:
                return plan
            reason = _reason(name, problem, needed) if solver == "auto" else "--solver asks for it"
            return replace(plan, route=replace(route, reason=reason))
    raise refusal(problem, resources, min(needed.values()))


def _reason(solver: str, problem: Problem, needed: dict[str, int]) -> str:
    n, d = problem.n_rows, problem.width
    what = {
        "scatter": f"one pass accumulates the {d:,}×{d:,} scatter matrix",
        "gram": f"{n:,} rows of {d:,} features make the {n:,}×{n:,} Gram matrix the cheaper one",
        "krylov": f"for {n:,} rows of {d:,} features, thin products cost less than either matrix",
    }[solver]
    refused = [
        f"{name} would need {megabytes(size)}" for name, size in needed.items() if name != solver
    ]
    return f"{solver} fits the memory budget; {', '.join(refused)}" if refused else what


def wants_relayout(problem: Problem, resources: Resources) -> bool:
    """Whether the input's chunks are so tall that it is better copied to scratch first."""
    if problem.relayout_bytes is None or problem.relayout_bytes >= problem.read_bytes:
        return False
    few_steps = problem.n_rows < 2 * resources.threads * problem.step
    crowded = problem.read_bytes > (resources.budget - resources.base) / 3
    return crowded or (few_steps and problem.read_bytes > 256 * MB)


def relaid(problem: Problem) -> Problem:
    """The problem as it will be after a relayout."""
    assert problem.relayout_bytes is not None
    step = max(1, 8 * MB // problem.row_bytes)
    return replace(problem, read_bytes=problem.relayout_bytes, relayout_bytes=None, step=step)


def _scoring(problem: Problem, k: int, output_row_bytes: int, held: int) -> tuple[Needs, float]:
    needs = memory.scoring_needs(problem, k, output_row_bytes)._replace(held=held)
    return needs, product_seconds(problem, k) + output_row_bytes / BYTES_PER_SECOND


def plan_scoring(
    problem: Problem, resources: Resources, k: int, output_row_bytes: int, held: int = 0
) -> Schedule:
    return schedule(problem, resources, *_scoring(problem, k, output_row_bytes, held))
