"""The two things that a plan is made from: the sizes of the problem, and the resources."""

import importlib.util
import math
from dataclasses import dataclass, replace

from bigpca.engine.batches import batch_rows
from bigpca.readers.dataset import Dataset

MB = 1 << 20
THREAD_BYTES = 4 * MB  # a stack, BLAS's packing buffers, the allocator's slack
UNKNOWN_ROWS = 10**6  # assumed where only reading tells
NUMBA_FROM_FLOPS = 2e10  # that dense tiles would take; about the second that importing it costs


@dataclass(frozen=True)
class Resources:
    """Of each process that runs tasks. On a cluster, `driver` is the one that solves."""

    threads: int
    budget: int
    base: int = 0  # what is resident already and counts against the budget
    workers: int = 1
    driver: "Resources | None" = None

    @property
    def driver_budget(self) -> int:
        return (self.driver or self).budget


# For a job that is over before asking the machine what it has would pay.
TRIVIAL_RESOURCES = Resources(threads=1, budget=2**40)


@dataclass(frozen=True, kw_only=True)
class ProblemSize:
    n_rows: int
    width: int  # analysed features
    row_bytes: int  # as read
    values_per_row: float  # analysed: `width` unless rows are sparse
    itemsize: int
    read_bytes: int  # that one reader holds
    step: int  # tasks are best cut at multiples of this many rows
    is_sparse: bool = False
    rechunked_read_bytes: int | None = None  # if a copy in scratch space would need less
    is_remote: bool = False
    in_memory: bool = False
    batch_copies: int = 0  # float64 copies of a batch that the row steps make
    steps_bytes: int = 0  # of the arrays that they have learned
    small_reads: bool = False
    needs_decoding: bool = True  # or else it lies in memory or scratch space as it is needed
    column_step: int = 0  # if panels of so many columns are as cheap to read as rows
    column_read_bytes: int = 0
    is_computed: bool = False  # by dask, or parsed from text

    @classmethod
    def of(cls, dataset: Dataset, width: int, batch_copies: int = 0) -> "ProblemSize":
        schema = dataset.schema
        sources = [dataset.sources[span.source] for span in dataset.spans] or dataset.sources
        largest = max(sources, key=lambda source: source.read_bytes)
        return cls(
            n_rows=UNKNOWN_ROWS if dataset.n_rows is None else dataset.n_rows,
            width=width,
            row_bytes=schema.row_bytes,
            values_per_row=width if schema.density is None else width * schema.density,
            itemsize=schema.dtype.itemsize,
            read_bytes=dataset.reordering_bytes + largest.read_bytes,
            step=largest.step,
            is_sparse=schema.density is not None,
            rechunked_read_bytes=largest.relayout_bytes,
            is_remote=bool(largest.location and largest.location.is_remote),
            in_memory=dataset.in_memory,
            needs_decoding=not dataset.in_memory,
            batch_copies=batch_copies,
            small_reads=largest.small_reads,
            is_computed=dataset.is_deferred or largest.is_threaded,
        )

    def made_dense(self) -> "ProblemSize":
        """If a step fills in the zeros of sparse rows."""
        row_bytes = max(self.row_bytes, self.width * self.itemsize)
        return replace(self, row_bytes=row_bytes, values_per_row=self.width, is_sparse=False)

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
        """What a task needs just to get its prepared rows."""
        batch_bytes = self.batch_bytes
        copies = self.batch_copies + 1 if self.is_sparse else self.batch_copies
        # Missing values can turn up in any batch, and finding them takes masks and a copy.
        masks = batch_bytes // 2 if self.itemsize > 1 else 0
        return self.read_bytes + copies * batch_bytes + masks + THREAD_BYTES

    @property
    def sample_row_bytes(self) -> int:
        """One row of the sample, with its key and its weight."""
        value_bytes = 8 if self.batch_copies > 1 else self.itemsize
        if self.is_sparse:
            value_bytes += 4  # its index
        return math.ceil(self.values_per_row * value_bytes) + 16

    @property
    def uses_numba(self) -> bool:
        """Whether sparse work is large enough to repay importing the compiled kernels."""
        if not self.is_sparse:
            return False
        is_large = self.n_rows * self.width * min(self.width, 4096) > NUMBA_FROM_FLOPS
        return is_large and importlib.util.find_spec("numba") is not None
