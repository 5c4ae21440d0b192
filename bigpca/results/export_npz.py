"""The bare model as an .npz file, for a service that has only numpy."""

from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from bigpca.engine.planning.schedule import reserve
from bigpca.engine.startup import local_resources
from bigpca.errors import InputError
from bigpca.linalg.modes import Modes
from bigpca.options import Options
from bigpca.results.format import MARK
from bigpca.results.result import Result
from bigpca.steps.clip import LIMITS
from bigpca.steps.median_total import MEDIAN_TOTAL


def write_npz(
    result: Result, path: Path, options: Options, memory_baseline: int
) -> tuple[int, list[str]]:
    """The scores are `(x - mean) @ matrix`. Masked features have zeros in both."""
    rotate = options.rotate
    if rotate:
        reserve(local_resources(options, memory_baseline), result.modes_bytes)
    fitted = result.fitted()
    model, features, options = fitted.model, fitted.features, fitted.options
    if options.remove or options.missing == "iterative":
        raise InputError(
            "a model with --remove or --missing iterative is no single matrix, and so has no .npz "
            "form.\nApply it with bigpca.load."
        )
    matrix = model.components / model.standardization.scale
    if model.whiten:
        matrix *= np.sqrt(model.inverse_variance)[:, None]
    modes = Modes.of(model, rotate)
    arrays: dict[str, ArrayLike] = {
        "mean": features.expand(model.standardization.mean, 0),
        "matrix": modes.scores(features.expand(matrix, 0).T),  # each row is one feature's scores
        "active": features.active,
        "explained_variance": modes.variance,
        MARK: result.attrs["bigpca_format"],
    }
    if features.schema.names:
        arrays["feature_names"] = np.array(features.schema.names, str)
    if features.picked is not None:
        arrays["columns"] = features.picked
    if options.nodata:
        arrays["nodata"] = options.nodata
    if fitted.preprocessing.changes_values:
        arrays["normalize_total"] = cast(
            float, fitted.preprocessing.constants.get(MEDIAN_TOTAL, options.normalize_total or 0)
        )
        arrays["normalize_l2"] = options.normalize_l2
        arrays["log1p"] = options.log1p
    if options.min_nonzero:
        arrays["min_nonzero"] = options.min_nonzero
    if options.clip:
        arrays["clip_limits"] = features.expand(fitted.preprocessing.arrays[LIMITS], 0)
    with path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]  # no key is "allow_pickle"
    if fitted.preprocessing.changes_values:
        return 0, ["Apply the model's row steps before (x - mean) @ matrix; the file lists them."]
    return 0, []
