"""The memory model. docs/memory.md explains the terms, and each solver adds its own."""

from typing import NamedTuple

from bigpca.engine.planning.sizes import MB, THREAD_BYTES, ProblemSize, Resources
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.projection import projection_rows

PROCESS_BYTES = 16 * MB  # modules that are imported once the job runs, and setting the limits
NUMBA_BYTES = 170 * MB
OUTPUT_CHUNK_BYTES = 4 * MB
OPEN_OUTPUT_CHUNKS = 3  # a task's buffers for all its outputs come to at most this many


class Needs(NamedTuple):
    """Bytes for a pass, and for the step on the driver that follows it."""

    task: int  # a running task, its result included
    result: int = 0  # of one task
    held: int = 0  # by the driver throughout
    solve: int = 0  # by the driver after the pass, beside `held`
    shared: int = 0  # by every process that runs tasks
    written: int = 0  # for each row; a task collects them into chunks

    def for_tasks_of(self, rows: int) -> "Needs":
        chunks = min(rows * self.written, OPEN_OUTPUT_CHUNKS * OUTPUT_CHUNK_BYTES)
        return self._replace(task=self.task + chunks, written=0)


class Peaks(NamedTuple):
    """Locally, these are one process."""

    worker: int
    driver: int


def waiting_results(concurrency: int) -> int:
    """Finished results that may wait for a slower task ahead of them."""
    return 1 + concurrency // 4


def peaks(needs: Needs, resources: Resources, concurrency: int, tasks: int) -> Peaks:
    concurrency = min(concurrency, tasks)
    running = concurrency * needs.task
    driver_floor = (resources.driver or resources).base + PROCESS_BYTES + needs.held + needs.shared
    if resources.driver:
        # Results wait on workers, and are copied as they are sent. So is what the tasks share.
        results = (2 * concurrency + 2) * needs.result
        worker = resources.base + running + 2 * needs.shared + results
        return Peaks(worker, driver_floor + max(4 * needs.result, needs.solve))
    results_alive = min(waiting_results(concurrency), tasks - concurrency)
    if tasks > 1:
        results_alive += 1  # the total so far
    if tasks > concurrency:
        results_alive += 1  # the new total, while every thread has a task's buffers
    during_pass = running + results_alive * needs.result
    peak = driver_floor + max(during_pass, needs.solve + concurrency * THREAD_BYTES)
    return Peaks(peak, peak)


def reading_needs(size: ProblemSize) -> Needs:
    """For a pass that keeps a few vectors (d,), and may copy a batch."""
    vectors = 40 * 8 * size.width
    task = size.reader_bytes + vectors + size.batch_bytes
    return Needs(task=task, result=6 * 8 * size.width, held=vectors)


def scoring_needs(size: ProblemSize, k: int, output_row_bytes: int) -> Needs:
    width = size.width
    tiles = 3 * 8 * width * min(size.batch_rows, projection_rows(width, Arithmetic()))
    outputs = size.batch_rows * (2 * output_row_bytes + 8 * k + 64)
    task = size.reader_bytes + tiles + outputs
    if size.is_sparse:
        task += 2 * size.batch_bytes  # the values in float64, and their squares
    model = 8 * width * (3 * k + 16)  # the components as the projector lays them out, and vectors
    return Needs(task=task, shared=model, written=output_row_bytes)
