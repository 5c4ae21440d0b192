"""Folding tiles of rows into moments."""

import itertools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, to_host
from bigpca.linalg.centring import Shift, rough_mean, sparse_shift
from bigpca.linalg.matrices import densified, is_sparse, row_slice, tiles
from bigpca.linalg.moments import Moments, add_outer

# Typical relative rounding error of one tile's sum of squares.
SINGLE_NOISE = 6e-8
DOUBLE_NOISE = 3e-16
AUDIT_EVERY = 8  # float32 tiles; repeated values round the same way, which only measuring shows
PANEL = 1024  # columns; wider products go panel by panel, and skip the lower triangle
SMALLEST_SINGLE = 1e-28  # sums of squares near this have lost terms to underflow


def scatter_rows(width: int, arithmetic: Arithmetic) -> int:
    """Rows in one product: enough that adding the d×d result costs little beside it."""
    return arithmetic.tile_rows(width, at_least=min(2048, 8 * width))


class Accumulator(ABC):
    """Sums of rows and of their products, about an origin chosen from the first rows."""

    origin: np.ndarray

    def __init__(self, width: int, arithmetic: Arithmetic) -> None:
        self.width, self.arithmetic = width, arithmetic
        self.count, self.weight = 0, 0.0

    def add(self, rows: Any, weights: np.ndarray | None = None) -> None:
        if rows.shape[0]:
            with np.errstate(over="ignore", invalid="ignore", under="ignore"):
                if not self.count:
                    self._begin(rows)
                self._add(rows, weights)
            self.count += rows.shape[0]
            self.weight += rows.shape[0] if weights is None else float(weights.sum())

    def moments(self) -> Moments | None:
        """None if there were no rows. The accumulator is spent."""
        if not self.count:
            return None
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            sums, products, bias, noise = self._totals()
            gross = products.diagonal() if products.ndim == 2 else products
            noise = noise + DOUBLE_NOISE * gross
            offset = sums / self.weight
            add_outer(products, offset, -self.weight)
        return Moments(self.count, self.weight, self.origin, offset, products, bias, noise)

    @abstractmethod
    def _begin(self, rows: Any) -> None: ...

    @abstractmethod
    def _add(self, rows: Any, weights: np.ndarray | None) -> None: ...

    @abstractmethod
    def _totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Sums, products, and the bias and noise from any arithmetic below float64."""


class DenseScatter(Accumulator):
    def _begin(self, rows: Any) -> None:
        xp, width, dtype = self.arithmetic.xp, self.width, self.arithmetic.dtype
        height = scatter_rows(width, self.arithmetic)
        self._shift = Shift(rough_mean(some_rows(rows)), self.arithmetic)
        self.origin = self._shift.origin
        by_columns = not is_sparse(rows) and rows.strides[0] < rows.strides[1]
        self._tile = xp.empty((height, width), dtype, order="F" if by_columns else "C")
        self._roots = xp.ones(height, dtype)  # of the weights
        count = -(-width // PANEL) if xp is np else 1
        side = -(-width // count)
        self._panels = [slice(left, min(left + side, width)) for left in range(0, width, side)]
        self._product = xp.empty(side * side, dtype)
        self._products = xp.zeros((width, width))
        self._sums, self._noise, self._audited_error, self._audited_squares = xp.zeros((4, width))
        self._filled = self._multiplied = 0

    def _add(self, rows: Any, weights: np.ndarray | None) -> None:
        done = 0
        while done < rows.shape[0]:
            count = min(rows.shape[0] - done, len(self._tile) - self._filled)
            place = slice(self._filled, self._filled + count)
            part = self._tile[place]
            self._shift.subtract(densified(row_slice(rows, done, done + count)), part)
            if weights is not None:
                self._roots[place] = self.arithmetic.xp.asarray(np.sqrt(weights[done:][:count]))
                part *= self._roots[place, None]
            done, self._filled = done + count, self._filled + count
            if self._filled == len(self._tile):
                self._multiply()

    def _multiply(self) -> None:
        tile, roots = self._tile[: self._filled], self._roots[: self._filled]
        sums = self.arithmetic.xp.dot(roots, tile)
        squares = [self._square(tile[:, panel], sums[panel], panel) for panel in self._panels]
        if not all(squares):  # out of float32's range
            tile = tile.astype(np.float64)
            sums = roots @ tile
            for panel, done in zip(self._panels, squares, strict=True):
                if not done:
                    self._square(tile[:, panel], sums[panel], panel)
        for above, right in itertools.combinations(self._panels, 2):
            self._products[above, right] += self._times(tile[:, above], tile[:, right])
        self._sums += sums
        self._filled, self._multiplied = 0, self._multiplied + 1

    def _times(self, left: Any, right: Any) -> Any:
        shape = (left.shape[1], right.shape[1])
        out = self._product[: shape[0] * shape[1]].reshape(shape)
        xp = self.arithmetic.xp
        # `matmul` would hold the GIL for a small result, and `dot` would copy a part of a tile.
        multiply = xp.dot if left.flags.c_contiguous or left.flags.f_contiguous else xp.matmul
        return multiply(left.T, right, out=out if out.dtype == left.dtype else None)

    def _square(self, columns: Any, sums: Any, panel: slice) -> bool:
        """Add a diagonal block, unless float32 lost it."""
        product = self._times(columns, columns)  # one buffer twice is a syrk: half a gemm's cost
        if columns.dtype == np.float32:
            xp, squares = self.arithmetic.xp, product.diagonal().astype(np.float64)
            underflows = (squares < SMALLEST_SINGLE) & ((sums != 0) | (squares != 0))
            if underflows.any() or not xp.isfinite(squares.sum()):
                return False
            self._noise[panel] += squares**2
            if self._multiplied % AUDIT_EVERY == 0:
                exact = xp.einsum("ij,ij->j", columns, columns, dtype=np.float64)
                self._audited_error[panel] += squares - exact
                self._audited_squares[panel] += exact
        self._products[panel, panel] += product
        return True

    def _totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        if self._filled:
            self._multiply()
        products = to_host(self._products)
        for above, right in itertools.combinations(self._panels, 2):
            for top in range(above.start, above.stop, 32):  # strips keep the transpose in cache
                strip = slice(top, min(top + 32, above.stop))
                products[right, strip] = products[strip, right].copy().T
        bias = noise = np.zeros(self.width)
        if self.arithmetic.float32:
            share = to_host(self._audited_error / self._audited_squares.clip(1e-300, None))
            bias, noise = share * products.diagonal(), SINGLE_NOISE * np.sqrt(to_host(self._noise))
        return to_host(self._sums), products, bias, noise


class Variances(Accumulator):
    """The diagonal alone, in float64, for data too wide for the whole matrix."""

    def _begin(self, rows: Any) -> None:
        some = some_rows(rows)
        self.origin = rough_mean(some)
        if is_sparse(rows):
            self.origin[(some != 0).mean(axis=0) < 0.9] = 0
        self._shift = Shift(self.origin, Arithmetic())
        self._sums, self._squares = np.zeros((2, self.width))

    def _add(self, rows: Any, weights: np.ndarray | None) -> None:
        if is_sparse(rows):
            rows = sparse_shift(rows, self.origin)
            values = weighted = rows.data.astype(np.float64)
            if weights is not None:
                weighted = values * np.repeat(weights, np.diff(rows.indptr))
            self._sums += np.bincount(rows.indices, weighted, self.width)
            self._squares += np.bincount(rows.indices, weighted * values, self.width)
            return
        height = Arithmetic().tile_rows(self.width, at_least=8, cache_bytes=1 << 19)
        buffer = np.empty((min(height, len(rows)), self.width))
        for place, tile in tiles(rows, height):
            tile = self._shift.subtract(tile, buffer[: len(tile)])
            factors = np.ones(len(tile)) if weights is None else weights[place]
            self._sums += factors @ tile
            self._squares += factors @ np.square(tile, out=tile)

    def _totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self._sums, self._squares, np.zeros(self.width), np.zeros(self.width)


class SparseScatter(Accumulator):
    """Columns that are mostly stored go through BLAS, centred; the rest stay sparse."""

    HEAVY_SHARE = 0.3  # above it, dense arithmetic is the faster
    TILE_ROWS = 2048

    def _begin(self, rows: Any) -> None:
        share = np.bincount(rows.indices, minlength=self.width) / rows.shape[0]
        self._heavy = np.flatnonzero(share > self.HEAVY_SHARE)
        self._slots = np.full(self.width, -1, np.int32)
        self._slots[self._heavy] = np.arange(len(self._heavy))
        self.origin = np.zeros(self.width)
        self.origin[self._heavy] = rough_mean(some_rows(rows))[self._heavy]
        self._light_light = np.zeros((self.width, self.width))  # the upper triangle
        self._light_heavy = np.zeros((self.width, len(self._heavy) + 1))
        self._heavy_heavy = np.zeros((len(self._heavy) + 1,) * 2)

    def _add(self, rows: Any, weights: np.ndarray | None) -> None:
        from bigpca.linalg import sparse_kernels as kernels

        for place, tile in tiles(rows, self.TILE_ROWS):
            roots = np.ones(tile.shape[0]) if weights is None else np.sqrt(weights[place])
            dense = np.empty((len(roots), len(self._heavy) + 1))
            dense[:, -1] = roots  # its products are the sums
            stored = kernels.arrays(tile, np.float64)
            light = kernels.split(*stored, roots, self._slots, self.origin[self._heavy], dense)
            kernels.add_scatter(*light, self._light_light)
            kernels.add_transposed_times(*light, dense, self._light_heavy)
            self._heavy_heavy += np.dot(dense.T, dense)

    def _totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        from bigpca.linalg.sparse_kernels import mirror

        products, heavy = self._light_light, self._heavy
        mirror(products)
        self._light_heavy[heavy] = self._heavy_heavy[:-1]
        cross, sums = self._light_heavy[:, :-1], self._light_heavy[:, -1]
        products[:, heavy], products[heavy] = cross, cross.T
        return sums, products, np.zeros(self.width), np.zeros(self.width)


def some_rows(rows: Any) -> np.ndarray:
    """A few evenly spread rows, dense."""
    wanted = min(64, max(8, (1 << 19) // rows.shape[1]))
    return densified(rows[:: max(1, rows.shape[0] // wanted)])


def new_accumulator(rows: Any, arithmetic: Arithmetic, diagonal: bool = False) -> Accumulator:
    """An empty accumulator that suits rows like these."""
    compiled = arithmetic.compiled and is_sparse(rows)
    kind = Variances if diagonal else SparseScatter if compiled else DenseScatter
    return kind(rows.shape[1], arithmetic)
