"""The memory model: plain arithmetic on sizes. docs/memory.md explains the terms."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from bigpca.engine.feed import batch_rows
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.products import product_rows
from bigpca.linalg.projection import projection_rows
from bigpca.linalg.scatter import PANEL, scatter_rows
from bigpca.readers.dataset import Dataset

MB = 1 << 20
THREAD_BYTES = 4 * MB  # a stack, BLAS's packing buffers, the allocator's slack
PROCESS_BYTES = 16 * MB  # modules that are imported once the job runs, and setting the limits
NUMBA_BYTES = 170 * MB
OUTPUT_CHUNK_BYTES = 4 * MB
UNKNOWN_ROWS = 10**6
DOUBLE = Arithmetic()


@dataclass(frozen=True)
class Resources:
    """Of each process that runs tasks. On a cluster, `driver` is the one that solves."""

    threads: int
    budget: int
    base: int = 0  # what is resident already and counts against the budget
    workers: int = 1
    driver: "Resources | None" = None


@dataclass(frozen=True)
class Problem:
    """The sizes that planning needs."""

    n_rows: int
    width: int  # analysed features
    row_bytes: int  # as read
    stored: float  # values in an analysed row: `width` unless rows are sparse
    itemsize: int
    is_sparse: bool
    read_bytes: int
    relayout_bytes: int | None
    step: int
    remote: bool = False
    in_memory: bool = False
    copies: int = 0  # float64 copies of a batch that preparing it makes
    small_reads: bool = False

    @classmethod
    def of(cls, dataset: Dataset, width: int, copies: int = 0) -> "Problem":
        schema = dataset.schema
        sources = [dataset.sources[span.source] for span in dataset.spans] or dataset.sources
        largest = max(sources, key=lambda source: source.read_bytes)
        return cls(
            UNKNOWN_ROWS if dataset.n_rows is None else dataset.n_rows,
            width,
            schema.row_bytes,
            width * (1 if schema.density is None else schema.density),
            schema.dtype.itemsize,
            schema.density is not None,
            largest.read_bytes,
            largest.relayout_bytes,
            largest.step,
            bool(largest.location and largest.location.is_remote),
            dataset.in_memory,
            copies,
            largest.small_reads,
        )

    @property
    def batch_rows(self) -> int:
        block_rows = self.n_rows if self.in_memory else max(1, self.read_bytes // self.row_bytes)
        return min(batch_rows(self.row_bytes, self.is_sparse), self.n_rows, block_rows)

    @property
    def batch_bytes(self) -> int:
        """One batch in float64."""
        return self.batch_rows * self.row_bytes * 8 // self.itemsize

    @property
    def reader_bytes(self) -> int:
        # Gaps can turn up anywhere, and finding them takes masks and a copy of the batch.
        gaps = self.batch_bytes // 2 * (self.itemsize > 1)
        prepared = self.batch_bytes * (self.copies + self.is_sparse) + gaps
        return self.read_bytes + prepared + THREAD_BYTES

    @property
    def sample_row_bytes(self) -> int:
        itemsize = 8 if self.copies > 1 else self.itemsize
        return math.ceil(self.stored * (itemsize + 4 * self.is_sparse)) + 16


class Needs(NamedTuple):
    """Bytes for a pass and the step on the driver that follows it."""

    task: int  # a running task, its result included
    result: int  # of one task
    held: int  # by the driver throughout
    solve: int = 0  # by the driver after the pass, beside `held`
    shared: int = 0  # by every process that runs tasks
    written: int = 0  # for each row; a task collects them into chunks

    def for_tasks_of(self, rows: int) -> "Needs":
        chunks = min(rows * self.written, 3 * OUTPUT_CHUNK_BYTES)
        return self._replace(task=self.task + chunks, written=0)


def waiting_results(concurrency: int) -> int:
    """Finished results that may wait for a slower task ahead of them."""
    return 1 + concurrency // 4


def peaks(needs: Needs, resources: Resources, concurrency: int, tasks: int) -> tuple[int, int]:
    """The peak of a process that runs tasks, and of the driver. Locally they are the same."""
    concurrency = min(concurrency, tasks)
    waiting = min(waiting_results(concurrency), tasks - concurrency)
    running = concurrency * needs.task + needs.shared
    driver = resources.driver or resources
    floor = driver.base + PROCESS_BYTES + needs.held + needs.shared
    if resources.driver:
        # Results wait on workers, and are copied as they are sent.
        worker = resources.base + running + needs.shared + (2 * concurrency + 2) * needs.result
        return worker, floor + max(4 * needs.result, needs.solve)
    # The total so far; the thread that merges holds its new value in place of a task's buffers.
    merging = (waiting + (tasks > 1) + (tasks > concurrency)) * needs.result
    peak = floor + max(running - needs.shared + merging, needs.solve + concurrency * THREAD_BYTES)
    return peak, peak


def scatter_needs(problem: Problem, k: int, decompose: bool, rotated: bool = False) -> Needs:
    width = problem.width
    matrix, side = 8 * width * width, min(width, PANEL)
    tile = 8 * width * min(problem.n_rows, scatter_rows(width, DOUBLE))
    work = tile + 8 * side * side + (tile + matrix // 2) * problem.is_sparse
    # The scatter, the covariance, and LAPACK's copy, workspace and vectors; or a Krylov basis.
    solve = 6 * matrix if decompose else 2 * matrix + krylov_bytes(width, 12 * (k + 16), k + 16)
    if rotated:
        turning = 3 * 8 * width * product_rows(width, DOUBLE)
        return Needs(
            problem.reader_bytes + work + matrix + turning, matrix, matrix, 10 * matrix, matrix
        )
    return Needs(problem.reader_bytes + work + matrix, matrix, 0, solve)


def variances_needs(problem: Problem) -> Needs:
    """The first pass of the wide routes, which may copy a few batches to scratch."""
    vectors = 8 * problem.width * 40
    return Needs(problem.reader_bytes + vectors + problem.batch_bytes, 48 * problem.width, vectors)


def components_needs(panels: Problem, k: int) -> Needs:
    """The Gram route's last pass, and the QR decomposition after it."""
    components = 8 * k * panels.n_rows
    return Needs(panels.reader_bytes + components, 0, components, 4 * components)


def krylov_bytes(width: int, basis: int, block: int) -> int:
    """The basis and its images, half as much again while they are restarted, and a few blocks."""
    return 8 * width * (3 * min(basis, width) + 5 * block) + 48 * min(basis, width) ** 2


def krylov_needs(problem: Problem, basis: int, block: int) -> Needs:
    width = problem.width
    product = 8 * width * block
    tile = 0 if problem.is_sparse else 8 * width * product_rows(width, DOUBLE)
    held = 8 * width * (2 * min(basis, width) + block + 16)
    solve = krylov_bytes(width, basis, block) - held + product
    return Needs(problem.reader_bytes + tile + 5 * product, product, held, solve)


def scoring_needs(problem: Problem, k: int, output_row_bytes: int) -> Needs:
    width = problem.width
    tiles = 3 * 8 * width * min(problem.batch_rows, projection_rows(width, DOUBLE))
    outputs = problem.batch_rows * (2 * output_row_bytes + 8 * k + 64)
    task = problem.reader_bytes + tiles + outputs + 2 * problem.batch_bytes * problem.is_sparse
    return Needs(task, 0, 0, 0, 8 * width * (3 * k + 16), output_row_bytes)
