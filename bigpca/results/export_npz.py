"""The bare model as an .npz file, for a service that has only numpy."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bigpca.pca.fitted import FittedModel
from bigpca.results.format import FORMAT_VERSION, MARK


def write_npz(fitted: FittedModel, path: Path) -> None:
    """The scores are `(x - mean) @ matrix`. Masked features have zeros in both."""
    model, features, options = fitted.model, fitted.features, fitted.options
    matrix = model.components / model.standardization.scale
    if model.whiten:
        matrix *= np.sqrt(model.inverse_variance)[:, None]
    arrays: dict[str, ArrayLike] = {
        "mean": features.expand(model.standardization.mean, 0),
        "matrix": features.expand(matrix, 0).T,
        "active": features.active,
        "explained_variance": model.variance,
        MARK: FORMAT_VERSION,
    }
    if features.schema.names:
        arrays["feature_names"] = np.array(features.schema.names, str)
    if features.picked is not None:
        arrays["columns"] = features.picked
    if options.nodata:
        arrays["nodata"] = options.nodata
    if fitted.preprocessing.changes_values:
        arrays["normalize_total"] = options.normalize_total or 0
        arrays["normalize_l2"] = options.normalize_l2
        arrays["log1p"] = options.log1p
    with path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]  # no key is "allow_pickle"
