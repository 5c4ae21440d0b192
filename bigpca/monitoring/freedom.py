"""How many directions share Q and T². The fewer they are, the longer the statistic's tail."""

from collections.abc import Sequence

import numpy as np

from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.matrices import densified, tiles
from bigpca.monitoring.cohorts import Centres, Cohort
from bigpca.monitoring.left_out import TILE_VALUES, LeftOut, variance_unit
from bigpca.monitoring.sample import RowSample

PROBE_ROWS = 96  # their 4,560 pairs give a mean to a few percent, which is all that is needed
BAND_COLUMNS = 2048  # of those rows at a time
# By chance, n rows add this over n to tr(W²) / tr(W)²: 1 if Gaussian, 3 if t with 5 degrees.
CHANCE_SQUARES = 3
RESOLVED_SQUARES = 1e-12  # of a sum of squares; a smaller remainder of it is mostly rounding


def unknown_squares(model: Model, covariance: Covariance, samples: Sequence[RowSample]) -> float:
    """The sum of the squares of the eigenvalues that were never computed, as shares of the total.

    It is exact with a scatter matrix. Otherwise the one sample of all the rows gives an estimate.
    """
    if not model.discarded[-1]:
        return 0.0
    known = model.spectrum / variance_unit(model)
    if covariance.moments.scatter.ndim == 2:
        matrix = covariance.matrix().ravel()
        matrix /= variance_unit(model)
        return float(matrix @ matrix - known @ known)
    if not samples or samples[0].count < 2:
        return 0.0
    squares = _residual_products(model, samples[0]) ** 2
    n, own = len(squares), np.trace(squares)
    # The squared eigenvalues of all the residuals sum to the mean squared product of any two.
    of_residuals = own / n / model.count + (squares.sum() - own) / (n * (n - 1))
    return float(of_residuals - np.square(known[model.n_components :]).sum())


def _residual_products(model: Model, sample: RowSample) -> np.ndarray:
    """The inner products (n, n) of a few sampled rows' residuals, over the total variance."""
    rows = sample.few_rows(PROBE_ROWS)
    products, scores = np.zeros((len(rows), len(rows))), np.zeros((len(rows), model.n_components))
    for start in range(0, model.width, BAND_COLUMNS):
        band = slice(start, start + BAND_COLUMNS)
        values = np.vstack([densified(row[:, band]) for row in rows])
        analysed = model.standardization[band].analysed(values)
        products += analysed @ analysed.T
        scores += analysed @ model.components[:, band].T
    return (products - scores @ scores.T) / variance_unit(model)


def degrees_of_freedom(
    left_out: LeftOut, covariance: Covariance, centres: Centres, cohorts: Sequence[Cohort]
) -> np.ndarray:
    """Those (2, c) of Q and T² about the cohorts' centres, were the rows Gaussian.

    With W their covariance in a statistic's own directions and units, it has tr(W)² / tr(W²).
    W is the model's covariance less that of the centres.
    """
    model, cuts = left_out.model, np.array(left_out.cuts)
    unit = variance_unit(model)
    n_real = np.cumsum(model.inverse_variance > 0)[cuts - 1]
    traces = np.array([model.discarded[cuts] / unit, n_real])
    squares = np.array([left_out.discarded_squares, n_real])
    apart = [
        (centres.project(cohort.offset), np.sqrt(cohort.weight / covariance.divisor))
        for cohort in cohorts
        if cohort.offset is not None and covariance.is_centred
    ]
    if apart:
        scores = np.array([found[0] * root for found, root in apart])
        residuals = np.array([found[1] * root for found, root in apart]) / np.sqrt(unit)
        whitened, scores = scores * np.sqrt(model.inverse_variance), scores / np.sqrt(unit)
        loadings = residuals / model.standardization.scale
        along = np.vdot(loadings @ covariance.moments.scatter, loadings) / covariance.divisor / unit
        beyond_k = residuals @ residuals.T
        for i, cut in enumerate(cuts):
            discarded, kept = scores[:, cut:], whitened[:, :cut]
            q, t2 = beyond_k + discarded @ discarded.T, kept @ kept.T
            q_along = along + (discarded**2 @ model.variance[cut:]).sum() / unit
            traces[:, i] -= np.trace(q), np.trace(t2)
            squares[:, i] += np.vdot(q, q) - 2 * q_along, np.vdot(t2, t2) - 2 * np.trace(t2)
    freedom = np.divide(traces**2, squares, out=np.ones_like(traces), where=squares > 0)
    freedom = freedom.clip(1, model.width)
    # Fitted rows' T² is bounded by their number, and so varies less than χ².
    freedom[1] *= model.count / np.maximum(model.count - n_real, 1)
    return freedom


def freedom_of_part(model: Model, cuts: tuple[int, ...], moments: Moments) -> np.ndarray:
    """Likewise (2, c) for some of the model's rows, about their mean; infinite where not shown.

    A site that varies along one direction of its own has far fewer than all the sites together.
    """
    scale = model.standardization.scale * np.sqrt(variance_unit(model) * moments.weight)
    images = (model.components / scale) @ moments.scatter / scale  # (k, d) VW
    within = images @ model.components.T  # (k, k)
    all_squares = sum(
        np.square(band / scale / scale[place, None]).sum()
        for place, band in tiles(moments.scatter, max(1, TILE_VALUES // model.width))
    )
    total = (moments.diagonal / scale**2).sum()
    whitening = np.sqrt(model.inverse_variance * variance_unit(model))
    whitened = within * whitening * whitening[:, None]
    freedom = np.full((2, len(cuts)), np.inf)
    for i, cut in enumerate(cuts):
        q, t2 = within[:cut, :cut], whitened[:cut, :cut]
        q_squares = all_squares - 2 * np.square(images[:cut]).sum() + np.square(q).sum()
        if q_squares < RESOLVED_SQUARES * all_squares:
            q_squares = 0
        pairs = ((total - np.trace(q), q_squares), (np.trace(t2), np.square(t2).sum()))
        for statistic, (trace, squares) in enumerate(pairs):
            if (beyond_chance := squares - CHANCE_SQUARES * trace**2 / moments.count) > 0:
                freedom[statistic, i] = max(1, trace**2 / beyond_chance)
    return freedom
