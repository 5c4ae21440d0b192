"""Control limits from known-good rows that the model has not seen."""

import numpy as np

from bigpca.linalg.model import Model
from bigpca.linalg.projection import Projector
from bigpca.monitoring.left_out import at_cuts
from bigpca.monitoring.limits import Limits, cuts_of
from bigpca.monitoring.sample import RowSample
from bigpca.types import Matrix


def statistics_at_cuts(projector: Projector, rows: Matrix) -> np.ndarray:
    """Q at each cut and then T² at each cut (n, 2c), of rows (n, d). The model must not whiten."""
    model = projector.model
    scores, errors, _ = projector.project(rows)
    found = at_cuts(model, cuts_of(model), np.square(scores, dtype=np.float64), errors)
    return found.reshape(-1, len(errors)).T


def calibrated_limits(model: Model, sample: RowSample, alpha: float) -> Limits:
    """From a sample of the rows' `statistics_at_cuts`."""
    quantiles = []
    for i in range(2 * len(cuts_of(model))):  # one at a time, so that they are not all copied
        values = np.concatenate([piece.rows[:, i] for piece in sample.pieces])
        # Weibull's position is the one past which a fresh row falls with chance alpha.
        quantiles.append(np.quantile(values, 1 - alpha, method="weibull"))
    return Limits.measured(model, alpha, np.reshape(quantiles, (2, -1)), sample.count, "calibrated")
