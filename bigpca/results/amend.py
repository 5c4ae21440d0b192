"""Giving a stored result other control limits."""

from typing import Any

import numpy as np

from bigpca.filesystem import Location
from bigpca.results.arrays import ArraySpec
from bigpca.results.destination import ROOT
from bigpca.results.layout import model_attributes
from bigpca.results.record import Fitted
from bigpca.results.result import Result


def restage_with_limits(result: Result, fitted: Fitted, stage: Location) -> dict[str, Any]:
    """Copy a result to `stage` with its rows flagged anew. Returns the root document."""
    source, limits = result.location, fitted.limits
    source.each(lambda key: (source / key).copy_to(stage / key), source.walk().keys() - {ROOT})
    attributes = {**result.attrs, **model_attributes(fitted)}
    changed = ("model_id", "q_limit", "t2_limit", "alpha", "limits_method")
    summary = attributes["summary"] = {
        **attributes["summary"],
        **{n: attributes[n] for n in changed},
    }
    if "outlier" in result:
        flags, errors, t2 = map(result.grid, ("outlier", "reconstruction_error", "t2"))
        spec, (length, *_), (step, *_) = (
            ArraySpec((), flags.shape, flags.chunks, flags.dtype),
            flags.shape,
            flags.chunks,
        )
        bands = [flags.along(0, top, min(top + step, length)) for top in range(0, length, step)]
        flagged = scored = 0
        for index, values in enumerate(zip(errors.regions(bands), t2.regions(bands), strict=True)):
            exceeded = limits.exceeded(*values)
            key, buffers = spec.encode(exceeded, index)
            (stage / "outlier" / key).write(*buffers)
            flagged += int(np.count_nonzero(exceeded))
            scored += int(np.count_nonzero(~np.isnan(values[0])))
        summary |= {"n_outliers": flagged, "outlier_fraction": flagged / (scored or 1)}
    return {**result.root, "attributes": attributes}
