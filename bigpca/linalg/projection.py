"""Scores, reconstruction errors and T² of rows under a model.

Each row's error is computed the cheapest way that is accurate for that row (see `row_errors`).
Rows that this cannot resolve are done again by the plain formulas in float64.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.linalg import row_errors
from bigpca.linalg.arithmetic import Arithmetic, no_float_warnings, to_host
from bigpca.linalg.model import Model
from bigpca.linalg.sparse_products import SPARSE_TILE_ROWS
from bigpca.linalg.sparse_projection import SparseProjector
from bigpca.linalg.tile_standardizer import TileStandardizer
from bigpca.matrices import densified, is_sparse, memory_order, tiles
from bigpca.types import Matrix

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A float32 score is off by about 6e-8 of ‖x‖. With this share of the variance, its deviation is
# 1e-3 of a usual ‖x‖, so it keeps four digits.
SMALLEST_FLOAT32_COMPONENT = 1e-6
# Of the usual error over the smallest that float32 resolves. Empirical: nearer to it, too many rows
# would be done again.
FLOAT32_ERROR_MARGIN = 10
LARGEST_T2 = 1e200  # a row beyond it has a sentinel, which may have to be cut
MOST_TILE_VALUES = 1 << 21  # very wide rows get lower tiles


class Projection(NamedTuple):
    scores: np.ndarray  # (n, k)
    errors: np.ndarray  # (n,) squared distances from the components' subspace
    t2: np.ndarray  # (n,) Hotelling's T²


def fits_float32(variance: float) -> bool:
    """Whether values with this variance can be squared and summed in float32."""
    return row_errors.SMALLEST_FLOAT32_VARIANCE < variance < row_errors.LARGEST_FLOAT32_VARIANCE


def float32_suffices(model: Model) -> bool:
    """Whether float32 resolves the model's smallest score and its usual error."""
    total, scale = model.total_variance, model.standardization.scale
    if not all(map(fits_float32, (total, scale.min() ** 2, scale.max() ** 2))):
        return False
    least_discarded = FLOAT32_ERROR_MARGIN * row_errors.FLOAT32_BY_RESIDUAL * total
    resolves_errors = model.is_complete or model.discarded[model.n_components] > least_discarded
    resolves_scores = model.variance[-1] > SMALLEST_FLOAT32_COMPONENT * total
    return bool(resolves_errors and resolves_scores)


def projection_rows(width: int, arithmetic: Arithmetic) -> int:
    """Rows in a dense tile: enough for BLAS to run at full speed, if memory allows."""
    return arithmetic.tile_rows(width, at_least=min(256, max(16, MOST_TILE_VALUES // width)))


class Projector:
    """Holds a model's arrays in the working precision. Safe to share between threads."""

    def __init__(self, model: Model, arithmetic: Arithmetic) -> None:
        self.model = model
        self.arithmetic = arithmetic
        xp, dtype = arithmetic.xp, arithmetic.dtype
        self._is_complete = model.is_complete
        self._components = xp.asarray(model.components, dtype)  # (k, d)
        self._inverse_variance = xp.asarray(model.inverse_variance, dtype)  # (k,)

        usual_error = row_errors.usual_error(model)
        self._standardizer = TileStandardizer(model.standardization, usual_error, arithmetic)
        self._smallest_error = self._standardizer.smallest_error
        if arithmetic.float32:
            self._smallest_error += row_errors.SMALLEST_FLOAT32_ERROR

        self._n_by_residual = row_errors.count_by_residual(model, arithmetic)
        by_difference = np.arange(model.n_components) >= self._n_by_residual
        self._by_difference = xp.asarray(by_difference, dtype)  # (k,) of 0 and 1
        self._resolution = xp.asarray(row_errors.resolution(by_difference, arithmetic), dtype)
        to_host(self._resolution)  # other threads' GPU streams must find all of these complete

    def project(self, rows: Matrix, with_errors: bool = True) -> Projection:
        """Scores (n, k), reconstruction errors (n,) and T² (n,) of rows (n, d).

        They are in the working precision, or in float64 where that was needed. Without
        `with_errors`, the errors mean nothing.
        """
        with no_float_warnings():
            if is_sparse(rows):
                out = self._project_sparse(rows)
            else:
                out = self._project_dense(rows, with_errors and not self._is_complete)
            if self._is_complete:
                out.errors[:] = 0
            if self.model.whiten:
                out.scores[...] *= np.sqrt(self.model.inverse_variance).astype(out.scores.dtype)
        return out

    def _project_dense(self, rows: np.ndarray, with_errors: bool) -> Projection:
        xp = self.arithmetic.xp
        scores, errors = self._scores_and_residuals(rows, with_errors)
        squared_scores = xp.square(scores)
        t2 = xp.dot(squared_scores, self._inverse_variance)
        is_accurate = t2 < min(LARGEST_T2, float(np.finfo(t2.dtype).max))
        if with_errors:
            by_difference = xp.dot(squared_scores, self._by_difference)
            errors -= by_difference
            smallest = xp.dot(squared_scores, self._resolution, out=by_difference)
            smallest += self._smallest_error
            is_accurate &= (errors >= smallest) & (errors < np.inf)
        out = Projection(to_host(scores), to_host(errors), to_host(t2))
        if not is_accurate.all():
            out = Projection(out.scores, out.errors.astype(float), out.t2.astype(float))
            self._redo_in_float64(rows, np.flatnonzero(~to_host(is_accurate)), out)
        return out

    def _scores_and_residuals(
        self, rows: np.ndarray, with_errors: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores (n, k), and the squared size (n,) of each row less its leading components."""
        xp, dtype = self.arithmetic.xp, self.arithmetic.dtype
        count, width = rows.shape
        height = max(1, min(count, projection_rows(width, self.arithmetic)))
        scores = xp.empty((count, len(self._components)), dtype)
        sizes = xp.zeros(count, dtype)
        with self.arithmetic.spare_tiles(2, (height, width), memory_order(rows)) as (buffer, spare):
            for place, tile in tiles(rows, height):
                analysed = self._standardizer.analysed(tile, buffer[: len(tile)])
                xp.matmul(analysed, self._components.T, out=scores[place])  # the scores, z = Wᵀx
                if with_errors:
                    residuals = self._residuals(analysed, scores[place], spare)
                    row_errors.squared_norms(residuals, sizes[place], xp)
        return scores, sizes

    def _residuals(self, tile: np.ndarray, scores: np.ndarray, spare: np.ndarray) -> np.ndarray:
        """An analysed tile (n, d) less the components that go by residual; may use `spare`."""
        xp, count = self.arithmetic.xp, self._n_by_residual
        if not count:
            return tile
        explained = xp.matmul(scores[:, :count], self._components[:count], out=spare[: len(tile)])
        return xp.subtract(tile, explained, out=explained)

    @cached_property
    def _sparse(self) -> SparseProjector:
        return SparseProjector(self.model, self.arithmetic)

    def _project_sparse(self, rows: "csr_array") -> Projection:
        count, k = rows.shape[0], self.model.n_components
        out = Projection(scores=np.empty((count, k)), errors=np.empty(count), t2=np.empty(count))
        for place, tile in tiles(rows, SPARSE_TILE_ROWS):
            part = Projection(out.scores[place], out.errors[place], out.t2[place])
            is_accurate = self._sparse.project_tile(tile, part.scores, part.errors, part.t2)
            self._redo_in_float64(tile, np.flatnonzero(~is_accurate), part)
        return out

    def _redo_in_float64(self, rows: Matrix, positions: np.ndarray, out: Projection) -> None:
        """Overwrite the results for `rows[positions]` with those of the plain formulas."""
        model = self.model
        for _, chosen in tiles(positions, projection_rows(model.width, Arithmetic())):
            analysed = model.analysed_within_range(densified(rows[chosen]))
            scores = analysed @ model.components.T
            out.scores[chosen] = scores
            out.errors[chosen] = row_errors.squared_norms(
                analysed - scores @ model.components, out=np.empty(len(chosen))
            )
            out.t2[chosen] = scores**2 @ model.inverse_variance
