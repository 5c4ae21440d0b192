"""How one pass is cut into tasks, and how many of them fit the budget at once."""

import importlib.util
import math
from typing import NamedTuple

from bigpca.engine import memory
from bigpca.engine.memory import MB, Needs, Problem, Resources
from bigpca.errors import BudgetError

# A modest core. These choose routes and task sizes; no result depends on them.
BYTES_PER_SECOND = 0.6e9
FLOPS = 30e9
SPARSE_FLOPS = 2e9
TASK_SECONDS = 1.0  # twice that on a cluster or object store
ROUNDS = 48  # of tasks, if they can be that short
LONGEST_TASK_SECONDS = 5.0  # a killed job loses the tasks that were running
SMALLEST_TASK_SECONDS = 0.01
RESULT_BYTES_PER_SECOND = 2e8  # handing over and merging
SMALL_READERS = 8  # more threads on small chunks only take the GIL from each other


class Schedule(NamedTuple):
    """How one pass is cut up and how much of it runs at once in each process."""

    task_rows: int
    tasks: int
    concurrency: int
    peak: int


def megabytes(size: float) -> str:
    return f"{math.ceil(size / 1e6)}MB" if size < 1e10 else f"{math.ceil(size / 1e8) / 10}GB"


def uses_numba(problem: Problem) -> bool:
    """Whether sparse work is large enough to repay importing the compiled kernels."""
    large = problem.n_rows * problem.width * min(problem.width, 4096) > 2e10
    return problem.is_sparse and large and importlib.util.find_spec("numba") is not None


def seconds_per_row(problem: Problem, flops: float, sparse_flops: float = 0) -> float:
    reading = problem.row_bytes / BYTES_PER_SECOND / (4 if problem.in_memory else 1)
    if problem.is_sparse and sparse_flops:
        return reading + sparse_flops / SPARSE_FLOPS
    return reading + flops / FLOPS + 2e-8


def scatter_seconds(problem: Problem) -> float:
    return seconds_per_row(problem, problem.width**2, uses_numba(problem) * problem.stored**2)


def product_seconds(problem: Problem, vectors: int) -> float:
    return seconds_per_row(problem, 4 * problem.width * vectors, problem.stored * vectors)


class TooLarge(BudgetError):
    def __init__(self, needed: int) -> None:
        super().__init__(needed)
        self.needed = needed


def _too_small(budget: int, needed: int) -> str:
    enough = megabytes(needed * 1.02 + 3 * MB)  # the next process may start a little larger
    return (
        f"a budget of {megabytes(budget)} is too small for this job, which needs --memory {enough}."
    )


def refusal(problem: Problem, resources: Resources, needed: int) -> BudgetError:
    budget = min(resources.budget, (resources.driver or resources).budget)
    cause = f"Reading one block of the input takes {megabytes(problem.read_bytes)}"
    if problem.read_bytes < needed / 4:
        cause = f"Most of that is for {problem.width:,} features and their components"
        if needed < 2 * resources.base:
            cause = f"Python and its libraries take {megabytes(resources.base)}"
    return BudgetError(f"{_too_small(budget, needed)}\n{cause}.")


def widest_schedule(
    problem: Problem, resources: Resources, needs: Needs, row_seconds: float
) -> Schedule:
    if uses_numba(problem):
        needs = needs._replace(shared=needs.shared + memory.NUMBA_BYTES)
    seconds, steps = problem.n_rows * row_seconds, -(-problem.n_rows // problem.step) or 1
    handover = max(SMALLEST_TASK_SECONDS, needs.result / RESULT_BYTES_PER_SECOND)
    useful = min(steps, math.ceil(seconds / handover) or 1)
    distant = problem.remote or resources.driver is not None
    # While one task waits for the network, another can compute.
    most = resources.threads * (2 if problem.remote and not resources.driver else 1)
    if problem.small_reads and row_seconds < 2 * problem.row_bytes / BYTES_PER_SECOND:
        most = min(most, SMALL_READERS)
    for concurrency in range(most, 0, -1):
        slots = concurrency * resources.workers
        # Short tasks leave little idle time at the end, but each has to be worth handing over.
        shortest = min(LONGEST_TASK_SECONDS, (20 if distant else 8) * handover)
        target = max(shortest, min(TASK_SECONDS * (1 + distant), seconds / slots / ROUNDS))
        rounds = max(math.ceil(seconds / target / slots), 4 if resources.driver else 1)
        tasks = min(useful, slots * rounds)
        rows = -(-problem.n_rows // tasks) or 1
        tallest = min(problem.n_rows, -(-rows // problem.step) * problem.step)
        runner, driver = memory.peaks(needs.for_tasks_of(tallest), resources, concurrency, tasks)
        if runner <= resources.budget and driver <= (resources.driver or resources).budget:
            return Schedule(rows, tasks, concurrency, max(runner, driver))
    raise TooLarge(max(runner, driver))


def schedule(problem: Problem, resources: Resources, needs: Needs, row_seconds: float) -> Schedule:
    """The most concurrency that fits the budget, or a refusal with the budget that would do."""
    try:
        return widest_schedule(problem, resources, needs, row_seconds)
    except TooLarge as error:
        raise refusal(problem, resources, error.needed) from None


def reserve(resources: Resources, size: int) -> None:
    """Refuse a step on the driver alone that takes more than the budget leaves."""
    needed = resources.base + memory.PROCESS_BYTES + size
    if needed > resources.budget:
        raise BudgetError(_too_small(resources.budget, needed))
