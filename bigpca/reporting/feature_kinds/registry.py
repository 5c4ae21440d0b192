"""The kinds of feature. The first that recognises a model draws it, and the last takes any."""

from collections.abc import Sequence

from bigpca.errors import InputError
from bigpca.pca.fitted import FittedModel
from bigpca.reporting import canvas
from bigpca.reporting.canvas import Chart
from bigpca.reporting.feature_kinds.bars import Bars
from bigpca.reporting.feature_kinds.grids import Grids
from bigpca.reporting.feature_kinds.kind import FeatureKind
from bigpca.reporting.feature_kinds.lines import Lines
from bigpca.reporting.feature_kinds.spectra import Spectra

FEATURE_KINDS: list[type[FeatureKind]] = [Spectra, Bars, Lines, Grids]


def feature_kind(fitted: FittedModel) -> FeatureKind:
    return next(found for kind in FEATURE_KINDS if (found := kind.recognise(fitted)))


@canvas.styled()
def loadings(kind: FeatureKind, components: Sequence[int] | None = None) -> Chart:
    """The components with these numbers, counted from 0; by default the first few."""
    k = kind.fitted.model.n_components
    chosen = range(min(k, kind.most_components)) if components is None else list(components)
    if not chosen or not all(0 <= index < k for index in chosen):
        raise InputError(f"components is {list(chosen)}. Choose some from 0 to {k - 1}.")
    return kind.figure(chosen)
