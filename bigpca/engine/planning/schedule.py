"""How one pass is cut into tasks, and how many of them fit the budget at once."""

import math
from typing import NamedTuple

from bigpca.engine.planning import memory
from bigpca.engine.planning.memory import Needs
from bigpca.engine.planning.sizes import MB, TRIVIAL_RESOURCES, ProblemSize, Resources
from bigpca.errors import BudgetError

# A modest core. These choose routes and task sizes; no result depends on them.
BYTES_PER_SECOND = 0.6e9
FLOPS = 30e9  # in float64
SPARSE_FLOPS = 2e9
REMOTE_BYTES_PER_SECOND = 0.1e9
COMPUTED_BYTES_PER_SECOND = 0.1e9
ROW_SECONDS = 2e-8  # whatever the row holds
TASK_SECONDS = 1.0  # twice that on a cluster or object store
ROUNDS = 48  # of tasks, if they can be that short
LONGEST_TASK_SECONDS = 5.0  # a killed job loses the tasks that were running
SMALLEST_TASK_SECONDS = 0.01
RESULT_BYTES_PER_SECOND = 2e8  # handing over and merging
SMALL_READERS = 8  # more threads on small chunks only take the GIL from each other


class PassCost(NamedTuple):
    size: ProblemSize
    needs: Needs
    row_seconds: float


class Schedule(NamedTuple):
    task_rows: int
    tasks: int
    concurrency: int  # in each process
    peak: int  # bytes
    is_aligned: bool = False  # tasks begin at multiples of `task_rows`, where that is free


class OverBudget(BudgetError):
    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


def seconds_per_row(size: ProblemSize, flops: float, sparse_flops: float = 0) -> float:
    """To read a row and work on it: in `sparse_flops`, if those are given and the row is sparse."""
    reading = size.row_bytes / BYTES_PER_SECOND
    if not size.needs_decoding:
        reading /= 4
    if size.is_sparse and sparse_flops:
        return reading + sparse_flops / SPARSE_FLOPS
    return reading + flops / FLOPS * (0.5 if size.itemsize <= 4 else 1) + ROW_SECONDS


def fetching_seconds(size: ProblemSize) -> float:
    """What a whole pass may take beyond `seconds_per_row`, where rows are slow to get."""
    total_bytes = size.n_rows * size.row_bytes
    seconds = total_bytes / REMOTE_BYTES_PER_SECOND if size.is_remote else 0.0
    return seconds + (total_bytes / COMPUTED_BYTES_PER_SECOND if size.is_computed else 0.0)


def product_seconds(size: ProblemSize, vectors: int) -> float:
    """To multiply a row by so many vectors, and back."""
    return seconds_per_row(size, 4 * size.width * vectors, size.values_per_row * vectors)


def scoring_cost(size: ProblemSize, k: int, output_row_bytes: int, held: int = 0) -> PassCost:
    needs = memory.scoring_needs(size, k, output_row_bytes)._replace(held=held)
    return PassCost(size, needs, product_seconds(size, k) + output_row_bytes / BYTES_PER_SECOND)


def schedule(cost: PassCost, resources: Resources) -> Schedule:
    """The most concurrency that fits the budget, or a refusal with the budget that would do."""
    size, needs, row_seconds = cost
    if resources is TRIVIAL_RESOURCES:
        return Schedule(task_rows=size.n_rows or 1, tasks=1, concurrency=1, peak=0)
    needs = needs._replace(shared=needs.shared + size.steps_bytes)
    if size.uses_numba:
        needs = needs._replace(shared=needs.shared + memory.NUMBA_BYTES)
    most = resources.threads
    if size.is_remote and not resources.driver:
        most *= 2  # while one task waits for the network, another can compute
    if size.small_reads and row_seconds < 2 * size.row_bytes / BYTES_PER_SECOND:
        most = min(most, SMALL_READERS)
    for concurrency in range(most, 0, -1):
        tasks = _task_count(cost, resources, concurrency)
        rows = math.ceil(size.n_rows / tasks) or 1
        tallest = min(size.n_rows, math.ceil(rows / size.step) * size.step)
        peaks = memory.peaks(needs.for_tasks_of(tallest), resources, concurrency, tasks)
        if peaks.worker <= resources.budget and peaks.driver <= resources.driver_budget:
            return Schedule(task_rows=rows, tasks=tasks, concurrency=concurrency, peak=max(peaks))
    raise over_budget(size, resources, max(peaks))


def _task_count(cost: PassCost, resources: Resources, concurrency: int) -> int:
    """Short tasks leave little idle time at the end, but each has to be worth handing over."""
    size, slots = cost.size, concurrency * resources.workers
    seconds = size.n_rows * cost.row_seconds
    handover = max(SMALLEST_TASK_SECONDS, cost.needs.result / RESULT_BYTES_PER_SECOND)
    if size.is_remote or resources.driver:
        usual, handovers = 2 * TASK_SECONDS, 60
    else:
        usual, handovers = TASK_SECONDS, 8
    shortest = min(LONGEST_TASK_SECONDS, handovers * handover)
    task_seconds = max(shortest, min(usual, seconds / slots / ROUNDS))
    fewest_rounds = 4 if resources.driver else 1  # a worker that joins late finds work left
    rounds = max(math.ceil(seconds / task_seconds / slots), fewest_rounds)
    possible = math.ceil(size.n_rows / size.step)
    return max(1, min(slots * rounds, possible, math.ceil(seconds / handover)))


def reserve(resources: Resources, size: int) -> None:
    """Refuse a step on the driver alone that takes more bytes than the budget leaves."""
    needed = resources.base + memory.PROCESS_BYTES + size
    if needed > resources.budget:
        raise OverBudget(_too_small(resources.budget, needed), needed)


def over_budget(size: ProblemSize, resources: Resources, needed: int) -> OverBudget:
    if size.read_bytes >= needed / 4:
        cause = f"Reading one block of the input takes {megabytes(size.read_bytes)}"
    elif needed < 2 * resources.base:
        cause = f"Python and its libraries take {megabytes(resources.base)}"
    else:
        cause = f"Most of that is for {size.width:,} features and their components"
        if size.steps_bytes:
            cause += ", or for what steps such as --remove learn"
    budget = min(resources.budget, resources.driver_budget)
    return OverBudget(f"{_too_small(budget, needed)}\n{cause}.", needed)


def _too_small(budget: int, needed: int) -> str:
    enough = megabytes(needed * 1.02 + 3 * MB)  # the next process may start a little larger
    given = megabytes(budget) if budget >= 1e6 else f"{budget:,} bytes"  # its unit was left out
    return f"a budget of {given} is too small for this job, which needs --memory {enough}."


def megabytes(size: float) -> str:
    return f"{math.ceil(size / 1e6)}MB" if size < 1e10 else f"{math.ceil(size / 1e8) / 10}GB"
