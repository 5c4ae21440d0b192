"""Many features along one axis, with no units: the loadings as lines."""

from collections.abc import Sequence
from typing import Self

from bigpca.pca.fitted import FittedModel
from bigpca.reporting import canvas
from bigpca.reporting.canvas import Chart
from bigpca.reporting.feature_kinds.kind import FeatureKind, columns_for, draw_line, long_dims
from bigpca.reporting.rulers import Ruler


class Lines(FeatureKind):
    """Nothing says that they share their units, in which the largest would hide the others."""

    caption = "How much each feature counts in the leading components."

    @classmethod
    def recognise(cls, fitted: FittedModel) -> Self | None:
        field, *others = fitted.features.schema.fields
        is_plain = not others and len(long_dims(field)) == 1 and "units" not in field.attrs
        return cls(fitted) if is_plain else None

    def figure(self, chosen: Sequence[int]) -> Chart:
        features = self.fitted.features
        [dim] = long_dims(features.schema.fields[0])
        ruler = Ruler.of(dim, features.schema.n_features, features.schema.coords)
        figure, axes = canvas.panels(len(chosen), columns_for(len(chosen)), height=2.6)
        for panel, index in zip(axes, chosen, strict=True):
            draw_line(panel, ruler, features.expand(self.fitted.model.components[index]))
            panel.set_title(self.component_title(index))
        return figure
