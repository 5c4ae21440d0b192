"""Features that are separate things, such as a table's columns or genes: named bars."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from bigpca.pca.fitted import FittedModel
from bigpca.readers.schema import Schema
from bigpca.reporting import canvas
from bigpca.reporting.canvas import Chart
from bigpca.reporting.feature_kinds.kind import FeatureKind, columns_for, long_dims
from bigpca.reporting.rulers import is_ordered

BARS = 15


def _is_measured(schema: Schema, dim: str) -> bool:
    """Whether an axis has a coordinate of numbers in order."""
    values = schema.coords[dim].values if dim in schema.coords else None
    return values is not None and values.dtype.kind in "iuf" and is_ordered(values.astype(float))


class Bars(FeatureKind):
    caption = (
        "How much each feature counts in the leading components. "
        f"Of more than {BARS} features, the largest are shown."
    )

    @classmethod
    def recognise(cls, fitted: FittedModel) -> Self | None:
        schema = fitted.features.schema
        dims_by_field = [long_dims(field) for field in schema.fields]
        if schema.names is not None or not any(dims_by_field):
            return cls(fitted)
        if any(len(dims) > 1 for dims in dims_by_field):
            return None
        unordered = [dim for dims in dims_by_field for dim in dims if not _is_measured(schema, dim)]
        has_labels = any(dim in schema.coords for dim in unordered)
        return cls(fitted) if has_labels or (unordered and schema.n_features <= BARS) else None

    def figure(self, chosen: Sequence[int]) -> Chart:
        model, label = self.fitted.model, self.fitted.features.label
        height = 0.9 + 0.17 * min(BARS, model.width)  # inches: the title and axis, and each bar
        figure, axes = canvas.panels(len(chosen), columns_for(len(chosen)), height)
        for panel, index in zip(axes, chosen, strict=True):
            values = model.components[index]
            if len(values) <= BARS:  # then every panel has the same order, and they can be compared
                shown = np.arange(len(values))
            else:
                shown = np.argsort(-np.abs(values), kind="stable")[:BARS]
            canvas.bars(panel, [label(i) for i in shown.tolist()], values[shown])
            panel.set_title(self.component_title(index))
        return figure
