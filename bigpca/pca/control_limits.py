"""The control limits of a model that has just been fitted."""

from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.monitoring.limits import Limits, PendingLimits, measure_tails
from bigpca.monitoring.sample import RowSample
from bigpca.pca.precision import projection_arithmetic
from bigpca.pca.request import FitRequest


def pending_limits(
    model: Model, covariance: Covariance, sample: RowSample, request: FitRequest
) -> PendingLimits:
    alpha = request.options.alpha
    arithmetic = projection_arithmetic(request.dataset, model, request.options)

    def limits() -> Limits:
        tails = measure_tails(model, sample, alpha, model.weight, arithmetic)
        return Limits.of(model, alpha, tails, "sample")

    return PendingLimits(limits)
