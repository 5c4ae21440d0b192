"""Recognising an input again, so that a job can resume or find its work done."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from bigpca.options import Options
from bigpca.pca.weights import all_values
from bigpca.readers.dataset import Dataset
from bigpca.readers.row_variables import labels_digest
from bigpca.readers.source import Stamp
from bigpca.types import Json

# Results store their keys, so an option that was added later counts only where it is used.
LATER_OPTIONS = (
    "header",
    "nodata",
    "baseline",
    "select",
    "join",
    "min_nonzero",
    "top_variable",
    "remove",
    "clip",
)


def digest(*parts: Json) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def stamps_of(dataset: Dataset) -> list[Stamp | None]:
    """To be taken before reading, so that a change during the job shows next time."""
    location = dataset.sources[0].location
    if location is None:
        return [None] * len(dataset.sources)
    return location.each(lambda source: source.stamp(source.n_rows), dataset.sources)


def identity(
    dataset: Dataset, stamps: Sequence[Stamp | None], arrays: Sequence[np.ndarray] = ()
) -> Json:
    """What the data, its weights and these arrays are; None if a change could pass unseen."""
    if None in stamps:
        return None
    weights, others = dataset.weights, list[Json]()
    if weights is not None:
        stamp = weights.stamp(weights.n_rows) if weights.location else None
        if stamp:
            others += [stamp, weights.n_rows]
        else:
            arrays = [*arrays, all_values(Dataset.of([weights]))]
    others += [hashlib.sha256(values.tobytes()).hexdigest() for values in arrays]
    if variables := dataset.row_variables:
        others += [labels_digest(variables, number) for number in range(len(dataset.sources))]
    sources: list[Json] = [(str(source.location), source.n_rows) for source in dataset.sources]
    others += sorted({rule for source in dataset.sources for rule in source.reading_rules})
    return [sources, stamps, dataset.chosen, others]


def job_key(command: str, options: Options, input_identity: Json, *more: Json) -> str | None:
    """The same for the same command on unchanged input, whatever it runs on and is gated by."""
    if input_identity is None:
        return None
    settings = {**options.settings(), "max_outliers": None, "max_drift": None}
    for name in LATER_OPTIONS:
        if not settings[name]:
            del settings[name]
    return digest(command, settings, options.solver, input_identity, *more)
