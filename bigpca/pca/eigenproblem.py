"""What a solver is given: the rows, what is wanted of them, and the route that fits the budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine import host
from bigpca.engine.batches import PreparedDataset, ScanCounts
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.routes import Route, beside_sample, sample_bytes
from bigpca.engine.planning.schedule import PassCost, Schedule, schedule
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.sample import SampleReducer
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.covariance import CovarianceOf
from bigpca.linalg.krylov import FIRST_GUESS
from bigpca.linalg.moments import Moments
from bigpca.linalg.probe import float32_is_promising, probe_rows
from bigpca.linalg.spectrum import EVERY_COMPONENT, ComponentTarget
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.pca.precision import allows_float32, promised_tolerance
from bigpca.pca.step_costs import steps_bytes
from bigpca.readers.dataset import Dataset
from bigpca.steps.preprocessing import Preprocessing
from bigpca.types import Matrix

FLOAT32_FROM_FLOPS = 3e8  # a smaller scatter product gains less by float32 than the probe costs
FLOAT32_FROM_FEATURES = 16
HUGE_CHUNK_BYTES = 100 << 20
USES_FLOAT32 = Key[bool](Stage.ATTEMPT, "uses float32")
NO_USABLE_ROWS = (
    "the input has 0 rows, once those that are NaN or of zero weight are left out. "
    "A fill value counts as NaN, as does a value outside its variable's valid_range. "
    "--select and --min-nonzero leave rows out too."
)


def size_of(dataset: Dataset, preprocessing: Preprocessing) -> ProblemSize:
    batch_copies = preprocessing.batch_copies(dataset.schema)
    size = ProblemSize.of(dataset, preprocessing.width, batch_copies)
    if preprocessing.makes_dense:  # and it subtracts a product of the same size
        size = replace(size.made_dense(), batch_copies=batch_copies + 1)
    held = steps_bytes(dataset, preprocessing)
    return replace(size, steps_bytes=held) if held else size


def expected_components(size: ProblemSize, n_components: float) -> int:
    """For planning. How many a fraction of the variance takes, only the fit tells."""
    wanted = int(n_components) if n_components >= 1 else 4 * FIRST_GUESS
    return min(wanted, size.n_rows, size.width)


def check_enough_rows(count: int, weight: float, width: int, options: Options) -> None:
    if not count:
        raise InputError(NO_USABLE_ROWS)
    if count < 2 or weight <= options.ddof:
        rows = "1 usable row" if count == 1 else f"{count} usable rows"
        detail = f", of total weight {weight:g}" if weight != count else ""
        raise InputError(
            f"the input has {rows} (n_samples = {count}{detail}). "
            f"PCA needs at least 2, and more than --ddof ({options.ddof:g})."
        )
    if min(count, width) < options.n_components < EVERY_COMPONENT:
        raise InputError(
            f"-k {options.n_components:g} is out of range: {count} rows of {width} features "
            f"(n_features = {width}) have at most {min(count, width)} components."
        )


def component_target(n_components: float, moments: Moments) -> ComponentTarget:
    return ComponentTarget.of(n_components, moments.count, len(moments.origin))


@dataclass(frozen=True, kw_only=True)
class Eigenproblem:
    rows: PreparedDataset
    columns: np.ndarray | None  # where the fitted input has the features; None if in place
    size: ProblemSize
    covariance_of: CovarianceOf
    n_components: float
    tolerance: float
    allows_float32: bool
    device: str
    route: Route
    sample_bytes: int  # held by the driver during every pass
    is_transposed: bool = False  # its rows are the features
    float32_rows: PreparedDataset | None = None  # `rows` rounded, where that is quicker to get

    @classmethod
    def of(
        cls, rows: PreparedDataset, preprocessing: Preprocessing, options: Options, route: Route
    ) -> "Eigenproblem":
        size, dtype = size_of(rows.dataset, preprocessing), rows.dataset.schema.dtype
        return cls(
            rows=rows,
            columns=preprocessing.features.own_columns(),
            size=size,
            covariance_of=preprocessing.covariance,
            n_components=options.n_components,
            tolerance=promised_tolerance(dtype),
            allows_float32=allows_float32(dtype, options),
            device=options.device,
            route=route,
            sample_bytes=sample_bytes(size, route),
        )

    @property
    def expected_components(self) -> int:
        return expected_components(self.size, self.n_components)

    def target(self, moments: Moments) -> ComponentTarget:
        if self.is_transposed:
            return ComponentTarget.of(self.n_components, len(moments.origin), moments.count)
        return component_target(self.n_components, moments)

    def arithmetic(self, float32: bool = False) -> Arithmetic:
        return Arithmetic(float32=float32, device=self.device, compiled=self.size.uses_numba)

    def rows_for(self, float32: bool) -> PreparedDataset:
        """For a pass in this precision."""
        return self.float32_rows if float32 and self.float32_rows else self.rows

    def schedule(self, cost: PassCost, executor: Executor) -> Schedule:
        return schedule(beside_sample(cost, self.sample_bytes), executor.resources)

    def sample_reducer(self) -> SampleReducer:
        return SampleReducer(RowSample.empty(self.route.sample_rows, self.rows.dataset.n_rows))

    def counted(self, counts: ScanCounts) -> "Eigenproblem":
        """With the lengths that a pass has found."""
        if not counts.lengths:
            return self
        rows = replace(self.rows, dataset=self.rows.dataset.with_lengths(dict(counts.lengths)))
        return replace(self, rows=rows, size=replace(self.size, n_rows=counts.rows))

    @property
    def may_gain_by_float32(self) -> bool:
        """In the scatter product. The sparse kernels work in float64 alone."""
        n_rows, width = self.size.n_rows, self.size.width
        is_large = n_rows * width**2 > FLOAT32_FROM_FLOPS and width >= FLOAT32_FROM_FEATURES
        return self.allows_float32 and is_large and not self.size.uses_numba

    @property
    def probes_in_tasks(self) -> bool:
        """Where the first rows cost a huge chunk, they are not decoded for the probe alone."""
        size = self.size
        if not self.may_gain_by_float32 or size.step * size.row_bytes <= HUGE_CHUNK_BYTES:
            return False
        return size.batch_rows >= probe_rows(self.n_components)

    def float32_probe(self) -> Callable[[Matrix], bool]:
        """A picklable test of some first rows: whether float32 is likely to be accurate enough."""
        return partial(
            float32_is_promising,
            covariance_of=self.covariance_of,
            target=ComponentTarget.of(self.n_components, self.size.n_rows, self.size.width),
            n_rows=self.size.n_rows,
            tolerance=self.tolerance,
        )

    def choose_float32(self, first_rows: Callable[[], np.ndarray], executor: Executor) -> bool:
        """Whether to take the scatter product in float32. It gets the rows only if need be."""

        def probe() -> bool:
            rows = first_rows()
            return host.dense_algebra(partial(self.float32_probe(), rows), len(rows) ** 2)

        return self.may_gain_by_float32 and executor.journal.once(USES_FLOAT32, probe)
