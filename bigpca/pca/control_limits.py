"""The control limits of a model that has just been fitted."""

from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.monitoring.limits import PendingLimits
from bigpca.monitoring.measuring import LimitSettings, SampledRows, set_limits
from bigpca.monitoring.sample import RowSample
from bigpca.options import Options
from bigpca.pca.precision import projection_arithmetic
from bigpca.pca.request import FitRequest


def limit_settings(options: Options, alpha: float, arithmetic: Arithmetic) -> LimitSettings:
    return LimitSettings(
        alpha=alpha,
        is_standardized=options.standardize,
        has_window=bool(options.window),
        arithmetic=arithmetic,
    )


def pending_limits(
    model: Model, covariance: Covariance, sample: RowSample, request: FitRequest
) -> PendingLimits:
    options = request.options
    arithmetic = projection_arithmetic(request.dataset, model, options)
    settings = limit_settings(options, options.alpha, arithmetic)
    sampled = [SampledRows(covariance.moments, sample)]
    return PendingLimits(lambda: set_limits(model, covariance, settings, sampled=sampled), sample)
