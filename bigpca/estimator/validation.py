"""Arrays get scikit-learn's checks and messages. The readers check everything else."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from bigpca.errors import InputError
from bigpca.pca.fitted import FittedModel
from bigpca.readers.arrays.objects import needs_widening
from bigpca.readers.registry import has_reader
from bigpca.types import Data


def checked(data: Data, estimator: BaseEstimator) -> Data:
    if isinstance(data, np.ndarray) and data.ndim > 1 and data.size and data.dtype.kind in "biuf":
        return data
    if has_reader(data) or needs_widening(data):
        return data
    return check_array(
        data, accept_sparse=True, ensure_all_finite=False, allow_nd=True, estimator=estimator
    )


def checked_for_model(data: Data, fitted: FittedModel, estimator: BaseEstimator) -> Data:
    """A matrix must have the fitted input's columns, or those of them that were read."""
    if has_reader(data) or fitted.options.sample_dims:
        return checked(data, estimator)
    data = checked(data, estimator)
    shape, expected = np.shape(data), fitted.features.input_width  # type: ignore[arg-type]
    if len(shape) != 2 or shape[1] == expected:
        return data
    names, columns = fitted.features.schema.names or (), fitted.input_columns
    if shape[1] == len(columns) and len(names) == expected and set(names) <= set(columns):
        # The values of a whole table, whose reader had left some columns out.
        place = {name: position for position, name in enumerate(columns)}
        return data[:, [place[name] for name in names]]  # type: ignore[index, call-overload]
    raise InputError(
        f"X has {shape[1]} features, but {type(estimator).__name__} is expecting {expected} "
        "features as input."
    )
