"""info: what a store holds, and the variance and error against k."""

from typing import cast

import numpy as np

from bigpca.commands import summary
from bigpca.commands.call import Call
from bigpca.linalg.model import Model
from bigpca.nightly.hold_file import load_watch
from bigpca.options import Options
from bigpca.results.format import SCORED_ROWS
from bigpca.results.result import open_store
from bigpca.results.undo import points_of
from bigpca.summaries import ArraySummary, CurvePoint, InfoSummary, StoreSummary
from bigpca.types import AUTO_COMPONENTS, PathLike


def info(path: PathLike, options: Options) -> InfoSummary:
    call = Call.begin("info", options)
    stored = open_store(path, options)
    fitted = stored.fitted()
    written = cast(
        StoreSummary, {k: v for k, v in stored.attrs["summary"].items() if k != SCORED_ROWS}
    )
    written.pop("limits_age_days", None)  # they have aged since
    auto = fitted.count_for(AUTO_COMPONENTS)
    arrays = {
        name: ArraySummary(
            dims=node["dimension_names"], shape=node["shape"], dtype=node["data_type"]
        )
        for name, node in stored.arrays().items()
    }
    return {
        **summary.of_model(fitted),
        **written,
        "format_version": stored.attrs["bigpca_format"],
        "has_moments": "moments/scatter_0" in stored,
        "settings": fitted.options.settings(),
        "provenance": stored.attrs["provenance"],
        "arrays": arrays,
        "auto_components": auto if auto <= len(fitted.model.spectrum) else None,
        "by_k": _curve(fitted.model),
        "history": fitted.history_entries(),
        **load_watch(stored).summary(),
        "undoable_updates": len(points_of(stored)),
        **call.summary(None, written["remarks"]),
    }


def _curve(model: Model) -> list[CurvePoint]:
    """The variance kept and the training rows' mean error, for each k that the spectrum covers."""
    kept = (np.cumsum(model.spectrum) / (model.total_variance or 1)).clip(0, 1)
    columns = zip(
        model.spectrum.tolist(), kept.tolist(), model.mean_errors[1:].tolist(), strict=True
    )
    return [
        CurvePoint(k=k, eigenvalue=value, variance_kept=share, mean_reconstruction_error=error)
        for k, (value, share, error) in enumerate(columns, 1)
    ]
