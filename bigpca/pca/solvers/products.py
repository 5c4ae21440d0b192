"""A pass that multiplies the covariance by a few vectors, and what that costs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.planning.memory import Needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import (
    FLOPS,
    PassCost,
    fetching_seconds,
    product_seconds,
)
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.reducer import Demands, Reducer
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.products import ScatterProduct, product_rows
from bigpca.linalg.projection import fits_float32
from bigpca.readers.partitions import Partition

PASS_SECONDS = 2e-3  # to start one, whatever its size
STEP_FLOPS = 100  # times d b², on the driver between two passes
SUMMING_BYTES_PER_SECOND = 3e9  # as each tile's product is added to the total


class Product(NamedTuple):
    """Of the analysed rows X (n, d), their weights w and some vectors V (d, b)."""

    scatter_times: np.ndarray  # Xᵀ diag(w) X V (d, b)
    scores: tuple[np.ndarray, ...]  # X V (n, b), in a piece for each task; none unless asked for


@dataclass(frozen=True, kw_only=True)
class ProductReducer(Reducer[Product | None, ScatterProduct]):
    standardization: Standardization
    deviation: np.ndarray
    vectors: np.ndarray
    arithmetic: Arithmetic
    keeps_scores: bool = False

    @classmethod
    def of(
        cls,
        covariance: Covariance,
        vectors: np.ndarray,
        arithmetic: Arithmetic,
        keeps_scores: bool = False,
    ) -> "ProductReducer":
        return cls(
            standardization=covariance.standardization,
            deviation=covariance.deviation(),
            vectors=vectors,
            arithmetic=arithmetic,
            keeps_scores=keeps_scores,
        )

    def start(self, partition: Partition) -> ScatterProduct:
        return ScatterProduct(
            self.standardization, self.deviation, self.vectors, self.arithmetic, self.keeps_scores
        )

    def add(self, state: ScatterProduct, batch: Batch) -> ScatterProduct:
        if batch.rows.shape[0]:
            state.add(batch.rows, batch.weights)
        return state

    def finish(self, state: ScatterProduct) -> Product | None:
        total = state.total()
        if total is None:
            return None
        return Product(total, (np.concatenate(state.scores),) if state.scores else ())

    def merge(self, first: Product | None, second: Product | None) -> Product | None:
        if first is None or second is None:
            return first or second
        return Product(first.scatter_times + second.scatter_times, first.scores + second.scores)

    @property
    def demands(self) -> Demands:
        return Demands(gpu=self.arithmetic.device != "cpu")


def products_fit_float32(covariance: Covariance) -> bool:
    """Whether they would neither overflow nor underflow."""
    scale, variances = covariance.standardization.scale, covariance.diagonal
    return all(map(fits_float32, ((variances * scale**2).max(), variances.sum(), scale.min() ** 2)))


def krylov_bytes(width: int, basis_size: int, block: int) -> int:
    """The basis and its images, half as much again while they are restarted, and a few blocks."""
    vectors = min(basis_size, width)
    projected_eigensolve = 6 * 8 * vectors**2
    return 8 * width * (3 * vectors + 5 * block) + projected_eigensolve


def product_cost(size: ProblemSize, route: Route, block: int) -> PassCost:
    """For a block of so many vectors, with the step of the iteration that follows."""
    width = size.width
    product = 8 * width * block
    tile = 0 if size.is_sparse else 8 * width * product_rows(width, Arithmetic())
    basis = 8 * width * (2 * min(route.basis_size, width) + block + 16)  # and its images
    needs = Needs(
        task=size.reader_bytes + tile + 5 * product,
        result=product,
        held=basis + size.n_rows * route.kept_row_bytes,
        solve=krylov_bytes(width, route.basis_size, block) - basis + product,
    )
    return PassCost(size, needs, product_seconds(size, block))


def step_seconds(size: ProblemSize, block: int) -> float:
    """Of one pass with so many vectors, and of the driver's work on them."""
    tile_rows = size.batch_rows if size.is_sparse else product_rows(size.width, Arithmetic())
    n_tiles = size.n_rows / min(tile_rows, size.batch_rows or 1)
    summing = n_tiles * 8 * size.width * block / SUMMING_BYTES_PER_SECOND
    on_driver = STEP_FLOPS * size.width * block**2 / FLOPS + PASS_SECONDS
    return size.n_rows * product_seconds(size, block) + fetching_seconds(size) + summing + on_driver
