"""Scores, reconstruction errors and T² of rows under a model.

Each row's error is computed the cheapest way that is accurate for that row: the leading components
are subtracted from the row, and the rest as squares, where little cancels. Rows that this cannot
resolve are done again by the plain formula in float64.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bigpca.linalg.arithmetic import Arithmetic, to_host
from bigpca.linalg.centring import RowVector, Shift
from bigpca.linalg.matrices import as_float64, is_sparse, row_sums, tiles
from bigpca.linalg.model import Model
from bigpca.linalg.products import SPARSE_TILE_ROWS, sparse_times

# The smallest error, as a share of ‖x‖², that each method resolves.
SINGLE_DIFFERENCE = 3e-2  # ‖x‖² - ‖z‖² in float32 is off by up to 2e-6 of ‖x‖²
SINGLE_RESIDUAL = 1e-4
DOUBLE_DIFFERENCE = 1e-4
SINGLE_RANGE = (1e-20, 1e25)  # of variances whose squares float32 holds with room to spare


class Projection(NamedTuple):
    scores: np.ndarray
    errors: np.ndarray
    t2: np.ndarray


def fits_float32(variance: float) -> bool:
    return SINGLE_RANGE[0] < variance < SINGLE_RANGE[1]


def float32_suffices(model: Model) -> bool:
    """Whether float32 resolves the model's smallest score and its usual error."""
    total, k = model.total_variance, model.n_components
    complete = k == model.components.shape[1]
    errors = complete or model.discarded[k] > 10 * SINGLE_RESIDUAL * total
    scales = fits_float32(model.standardization.scale.min() ** 2) and fits_float32(
        model.standardization.scale.max() ** 2
    )
    return fits_float32(total) and scales and errors and model.variance[-1] > 1e-6 * total


def projection_rows(width: int, arithmetic: Arithmetic) -> int:
    return arithmetic.tile_rows(width, at_least=min(256, max(16, (1 << 21) // width)))


class Projector:
    """Holds a model's arrays in the working precision. Safe to share between threads."""

    def __init__(self, model: Model, arithmetic: Arithmetic) -> None:
        self.model, self.arithmetic = model, arithmetic
        xp, dtype, standardization = arithmetic.xp, arithmetic.dtype, model.standardization
        self._complete = model.n_components == len(standardization.mean)
        self._components = xp.asarray(model.components, dtype)
        self._inverse_variance = xp.asarray(model.inverse_variance, dtype)
        self._shift = Shift(standardization.mean, arithmetic)
        self._scale = (
            RowVector(1 / standardization.scale, arithmetic) if standardization.is_scaled else None
        )
        # What the shift leaves of the mean takes a second subtraction, unless it is too small
        # to matter to a usual row. Rows with a smaller error are then done again.
        rest = (standardization.mean - self._shift.origin) + standardization.residue
        self._floor = float(((rest / standardization.scale) ** 2).sum()) * (
            4e8 if arithmetic.float32 else 1e20
        )
        usual = model.variance[-1] if self._complete else model.discarded[model.n_components]
        self._rest = None
        if self._floor > usual / 100:
            self._rest, self._floor = RowVector(rest, arithmetic), 0.0
        self._floor += SINGLE_RANGE[0] * 1e-8 * arithmetic.float32
        # Subtract just so many components from the rows that the rest can go by difference.
        cancels = SINGLE_DIFFERENCE if arithmetic.float32 else DOUBLE_DIFFERENCE
        k = model.n_components
        self._removed = int(np.append(usual > 4 * cancels * model.discarded[:k], True).argmax())
        self._removed += self._removed == 1 < k  # numpy is slow on an outer product
        by_difference = np.arange(k) >= self._removed
        self._by_difference = xp.asarray(by_difference, dtype)
        resolution = np.where(by_difference, cancels, 2 * SINGLE_RESIDUAL * arithmetic.float32)
        self._resolution = xp.asarray(resolution, dtype)
        to_host(self._resolution)  # other threads' GPU streams must find all of these complete

    def project(self, rows: Any, with_errors: bool = True) -> Projection:
        """In the working precision, or in float64 where that was needed."""
        count, k = rows.shape[0], self.model.n_components
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            if is_sparse(rows):
                out = Projection(np.empty((count, k)), np.empty(count), np.empty(count))
                for place, tile in tiles(rows, SPARSE_TILE_ROWS):
                    self._project_sparse(tile, Projection(*(array[place] for array in out)))
            else:
                out = self._project_dense(rows, with_errors and not self._complete)
            if self._complete:
                out.errors[:] = 0
            if self.model.whiten:
                out.scores[...] *= np.sqrt(self.model.inverse_variance).astype(out.scores.dtype)
        return out

    def _project_dense(self, rows: np.ndarray, with_errors: bool) -> Projection:
        xp, dtype, (count, width) = self.arithmetic.xp, self.arithmetic.dtype, rows.shape
        height = min(count, projection_rows(width, self.arithmetic)) or 1
        order = "F" if rows.strides[0] < rows.strides[1] else "C"
        buffer, spare = (xp.empty((height, width), dtype, order) for _ in range(2))
        scores = xp.empty((count, self.model.n_components), dtype)
        errors, spent, t2 = xp.zeros((3, count), dtype)
        for place, tile in tiles(rows, height):
            tile = self._analysed(tile, buffer[: len(tile)])
            xp.matmul(tile, self._components.T, out=scores[place])
            if with_errors:
                _squared_norms(self._residuals(tile, scores[place], spare), xp, errors[place])
        buffer = spare = tile = None  # doing rows again takes buffers of its own
        squares = xp.square(scores)
        resolved = xp.dot(squares, self._inverse_variance, out=t2) < np.inf
        if with_errors:
            errors -= xp.dot(squares, self._by_difference, out=spent)
            least = xp.dot(squares, self._resolution, out=spent)
            least += self._floor
            resolved &= (errors >= least) & (errors < np.inf)
        out = Projection(to_host(scores), to_host(errors), to_host(t2))
        if not resolved.all():
            out = Projection(out.scores, out.errors.astype(float), out.t2.astype(float))
            self._redo(rows, np.flatnonzero(~to_host(resolved)), out)
        return out

    def _analysed(self, tile: np.ndarray, out: Any) -> Any:
        xp = self.arithmetic.xp
        self._shift.subtract(tile, out)
        if self._rest:
            self._rest.apply(xp.subtract, out, out)
        if self._scale:
            self._scale.apply(xp.multiply, out, out)
        return out

    def _residuals(self, tile: Any, scores: Any, spare: Any) -> Any:
        xp, count = self.arithmetic.xp, self._removed
        if not count:
            return tile
        explained = xp.matmul(scores[:, :count], self._components[:count], out=spare[: len(tile)])
        return xp.subtract(tile, explained, out=explained)

    def _redo(self, rows: Any, chosen: np.ndarray, out: Projection) -> None:
        """The plain formulas, in float64."""
        model, height = self.model, projection_rows(rows.shape[1], Arithmetic())
        for _, part in tiles(chosen, height):
            tile = model.standardization.analysed(
                rows[part].toarray() if is_sparse(rows) else rows[part]
            )
            scores = out.scores[part] = tile @ model.components.T
            out.errors[part] = _squared_norms(
                tile - scores @ model.components, np, np.empty(len(tile))
            )
            out.t2[part] = scores**2 @ model.inverse_variance

    @cached_property
    def _sparse_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The loadings with the mean beside them, the mean's products with those, and weights."""
        standardization, k = self.model.standardization, self.model.n_components
        weights = standardization.scale**-2.0
        loadings = np.zeros((len(weights), -(-(k + 1) // 4) * 4))  # whole SIMD registers
        loadings[:, :k] = (self.model.components / standardization.scale).T
        loadings[:, k] = standardization.mean * weights
        return loadings, standardization.mean @ loadings, weights

    def _project_sparse(self, tile: Any, out: Projection) -> None:
        (loadings, of_mean, weights), k = self._sparse_terms, self.model.n_components
        doubled, values = as_float64(tile)
        products, mean_size = sparse_times(doubled, loadings, self.arithmetic), of_mean[k]
        np.subtract(products[:, :k], of_mean[:k], out=out.scores)
        np.square(values, out=values)
        if self.model.standardization.is_scaled:
            values *= weights.take(tile.indices)
        size, squares = row_sums(tile, values) - 2 * products[:, k] + mean_size, out.scores**2
        out.errors[:], out.t2[:] = size - squares.sum(axis=1), squares @ self.model.inverse_variance
        resolved = (size if self._complete else out.errors) >= DOUBLE_DIFFERENCE * (
            size + mean_size
        )
        self._redo(tile, np.flatnonzero(~resolved), out)


def _squared_norms(rows: Any, xp: Any, out: Any) -> Any:
    """May overwrite the rows."""
    if xp is np and rows.shape[1] >= 48 and rows.flags.c_contiguous:
        return np.vecdot(rows, rows, out=out)
    return xp.matmul(xp.square(rows, out=rows), xp.ones(rows.shape[1], rows.dtype), out=out)
