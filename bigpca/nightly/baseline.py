"""A frozen model that judges new rows too, since a moving one absorbs a slow drift."""

from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.centring import Standardization
from bigpca.options import Options
from bigpca.options.spelling import flag
from bigpca.pca.fitted import FittedModel
from bigpca.readers.dataset import Dataset
from bigpca.readers.text import some_of
from bigpca.results.result import open_store

# Both models are given the same rows.
VALUE_STEPS = ("normalize_total", "normalize_l2", "log1p", "remove", "clip")


def open_baseline(options: Options) -> FittedModel | None:
    if options.baseline is None:
        return None
    if not options.has_gate:
        raise InputError(
            "--baseline is for the gates to judge by, and none is set.\n"
            "Add --max-outliers or --max-drift."
        )
    try:
        return open_store(options.baseline, options).fitted(with_moments=options.no_center)
    except InputError as error:
        raise type(error)(
            f"the baseline cannot be used: {error.message}\n"
            "Make one from known-good rows with bigpca fit, and give it with --baseline."
        ) from None


def lined_up(baseline: FittedModel, fitted: FittedModel, dataset: Dataset) -> FittedModel:
    """The baseline with its features in the model's order. It is an error if they are others."""
    advice = "Fit the baseline with the model's settings, or use a copy of the model."
    for name in VALUE_STEPS:
        ours, theirs = getattr(fitted.options, name), getattr(baseline.options, name)
        if ours != theirs:
            raise InputError(
                f"the baseline and the model have different settings: {flag(name)} is {theirs} "
                f"and {ours}.\n{advice}"
            )
    our_columns, their_columns = (_columns(each, dataset) for each in (fitted, baseline))
    if len(unshared := np.setxor1d(our_columns, their_columns)):
        names = [dataset.schema.feature_label(column) or str(column) for column in unshared]
        raise InputError(f"only one of the baseline and the model uses {some_of(names)}.\n{advice}")
    order = np.argsort(their_columns)[np.argsort(np.argsort(our_columns))]
    if not fitted.preprocessing.has_learned_as(baseline.preprocessing, order):
        flags = ", ".join(fitted.preprocessing.learned_flags)
        raise InputError(
            f"the baseline and the model have each learned their own {flags}.\n"
            "Use a copy of the model as the baseline."
        )
    if (order == np.arange(len(order))).all():
        return baseline
    was = baseline.model.standardization
    model = replace(
        baseline.model,
        standardization=Standardization(was.mean[order], was.residue[order], was.scale[order]),
        components=baseline.model.components[:, order],
        deviation=baseline.model.deviation[order],
    )
    return replace(baseline, model=model, ledger=None)


def _columns(fitted: FittedModel, dataset: Dataset) -> np.ndarray:
    """Where the data set has each of a model's active features (d,)."""
    columns = fitted.features.columns_in(dataset.schema, dataset.name)
    return np.arange(fitted.model.width) if columns is None else columns
