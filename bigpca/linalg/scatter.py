"""Summing rows into moments: the scatter product XᵀX, one tile of centred rows X at a time."""

import itertools

import numpy as np

from bigpca.counting import ceil_div
from bigpca.linalg.accumulator import Accumulator
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings, to_host
from bigpca.linalg.moments import Moments
from bigpca.linalg.rounding import Float32Audit
from bigpca.linalg.sparse_scatter import SparseScatter
from bigpca.linalg.tile_buffer import TileBuffer
from bigpca.linalg.variances import Variances
from bigpca.matrices import is_sparse, memory_order
from bigpca.types import Matrix

AUDIT_EVERY = 8  # one float32 tile in so many has its rounding measured, which costs a sweep
PANEL = 1024  # columns; wider products go panel by panel, and skip the lower triangle
STRIP = 32  # rows that are transposed at a time, so that they stay in cache
RUN_VALUES = 8192  # in the rows that are summed in float32; fewer would cost calls of BLAS
SHORTEST_STRIDED_RUN = 16  # rows; BLAS is slow on fewer if the tile is stored by columns


def new_accumulator(rows: Matrix, arithmetic: Arithmetic, diagonal: bool = False) -> Accumulator:
    """An empty accumulator that suits rows (n, d) like these."""
    width = rows.shape[1]
    if diagonal:
        return Variances(width, arithmetic)
    if arithmetic.compiled and is_sparse(rows):
        return SparseScatter(width, arithmetic)
    return DenseScatter(width, arithmetic)


def scatter_rows(width: int, arithmetic: Arithmetic) -> int:
    """Rows in one product: enough that adding the d×d result costs little beside it."""
    return arithmetic.tile_rows(width, at_least=min(2048, 8 * width))


class DenseScatter(Accumulator):
    """The whole scatter matrix (d, d), by BLAS. Sparse rows are made dense a tile at a time."""

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        super().__init__(width, arithmetic)
        xp = arithmetic.xp
        self._sums = xp.zeros(width)  # Σ w (x - origin)
        self._products = xp.zeros((width, width))  # Σ w (x - origin)(x - origin)ᵀ, upper panels
        n_panels = ceil_div(width, PANEL) if xp is np else 1
        side = ceil_div(width, n_panels)
        self._panels = [slice(start, min(start + side, width)) for start in range(0, width, side)]
        self._scratch = xp.empty(side * side, arithmetic.dtype)  # for one product
        self._audit = Float32Audit(width, arithmetic) if arithmetic.float32 else None
        self._n_tiles = 0
        self._buffer: TileBuffer | None = None  # made from the first rows

    def add(self, rows: Matrix, weights: np.ndarray | None = None) -> None:
        """Centre rows (n, d) with weights (n,) into tiles, and multiply each tile that is full."""
        if not rows.shape[0]:
            return
        with no_float_warnings():
            if self._buffer is None:
                height = scatter_rows(self.width, self.arithmetic)
                self._buffer = TileBuffer(rows, height, self.arithmetic)
            start = 0
            while start < rows.shape[0]:
                start = self._buffer.fill(rows, weights, start)
                if self._buffer.is_full:
                    self._add_tile(*self._buffer.take())
        self._count_rows(rows, weights)

    def _add_tile(self, tile: np.ndarray, root_weights: np.ndarray) -> None:
        """products += tileᵀ tile, for a tile (n, d). Up to `PANEL` columns are a single panel."""
        sums = self._weighted_sums(tile, root_weights)
        out_of_range = []
        for panel in self._panels:
            columns = tile[:, panel]
            product = self._transposed_times(columns, columns)  # the scatter product, XᵀX
            if self._passes_audit(product, columns, sums, panel):
                self._products[panel, panel] += product
            else:
                out_of_range.append(panel)
        if out_of_range:  # of float32, so the rest of this tile is done in float64
            tile = tile.astype(np.float64)
            sums = root_weights @ tile
            for panel in out_of_range:
                columns = tile[:, panel]
                self._products[panel, panel] += self._transposed_times(columns, columns)
        for left, right in itertools.combinations(self._panels, 2):
            self._products[left, right] += self._transposed_times(tile[:, left], tile[:, right])
        self._sums += sums
        self._n_tiles += 1

    def _weighted_sums(self, tile: np.ndarray, root_weights: np.ndarray) -> np.ndarray:
        """Σ w (x - origin) (d,) over a tile (n, d).

        Centring multiplies the error of these sums by the distance from the origin to the mean.
        Both grow with √d, so the wider the rows, the fewer of them are summed in float32.
        """
        if not self.arithmetic.float32:
            return self.arithmetic.xp.dot(root_weights, tile)
        run = max(1, RUN_VALUES // self.width)
        end = len(tile) - len(tile) % run
        weights, rows = root_weights[:end], tile[:end]
        rest = np.dot(root_weights[end:], tile[end:])
        if run < SHORTEST_STRIDED_RUN and memory_order(tile) == "F":
            runs = np.einsum(
                "rm,rmj->mj", weights.reshape(run, -1), rows.reshape(run, -1, self.width)
            )
            return runs.sum(axis=0, dtype=np.float64) + rest
        runs = weights.reshape(-1, 1, run) @ rows.reshape(-1, run, self.width)
        return runs.sum(axis=(0, 1), dtype=np.float64) + rest

    def _transposed_times(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """leftᵀ right (p, q) of left (n, p) and right (n, q), valid until the next call.

        Given one buffer twice, numpy calls BLAS's syrk, at half the cost of gemm.
        """
        xp = self.arithmetic.xp
        out = None
        if left.dtype == self._scratch.dtype:
            p, q = left.shape[1], right.shape[1]
            out = self._scratch[: p * q].reshape(p, q)
        if left.flags.c_contiguous or left.flags.f_contiguous:
            return xp.dot(left.T, right, out=out)  # `matmul` would hold the GIL for a small result
        return xp.matmul(left.T, right, out=out)  # `dot` would copy a part of a tile

    def _passes_audit(
        self, product: np.ndarray, columns: np.ndarray, sums: np.ndarray, panel: slice
    ) -> bool:
        """Record the rounding of a float32 product (p, p). False if it left float32's range."""
        if self._audit is None:
            return True
        squares = product.diagonal().astype(np.float64)
        if not self._audit.in_range(squares, sums[panel]):
            return False
        self._audit.add_noise(panel, squares)
        if self._n_tiles % AUDIT_EVERY == 0:
            self._audit.measure_bias(panel, squares, columns)
        return True

    def moments(self) -> Moments | None:
        if self._buffer is None:
            return None
        with no_float_warnings():
            if self._buffer.filled:
                self._add_tile(*self._buffer.take())
            products = to_host(self._products)
            _mirror_panels(products, self._panels)
            rounding = self._audit.estimate(products.diagonal()) if self._audit else None
        return self._about_mean(self._buffer.origin, to_host(self._sums), products, rounding)


def _mirror_panels(products: np.ndarray, panels: list[slice]) -> None:
    """Fill the blocks below the diagonal of `products` (d, d) from those above it."""
    for left, right in itertools.combinations(panels, 2):
        for start in range(left.start, left.stop, STRIP):
            strip = slice(start, min(start + STRIP, left.stop))
            products[right, strip] = products[strip, right].copy().T
