"""Reading the weights of rows and of features, from wherever the options point."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from bigpca.engine.executor import Executor
from bigpca.errors import InputError, NotFoundError
from bigpca.options import Options
from bigpca.readers.cf.weights import (
    LabelledWeights,
    check_shape,
    has_named_axes,
    labelled_object,
    weights_of_features,
)
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.cells import Cells
from bigpca.readers.decisions.roles import is_unnamed
from bigpca.readers.features import Features
from bigpca.readers.registry import has_known_suffix
from bigpca.readers.sample_coordinates import sample_coordinates
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.selecting.cuts import places_before_cut, uncut_sizes
from bigpca.readers.source import Block, Selection
from bigpca.readers.units import are_same_units


def column_name(weights: object) -> str | None:
    """The input's column or variable that these weights name, unless they are data of their own."""
    if not isinstance(weights, str):
        return None
    parts = weights.lower().replace("\\", "/").split("/")
    return None if any(map(has_known_suffix, parts)) else weights


def _open_weights(weights: object, options: Options, flag: str) -> Dataset | LabelledWeights:
    """Weights of any kind. Those of a data set have yet to be read."""
    if weights is True:
        raise InputError(f"the model was fitted with an array of {flag}. Give one again.")
    try:
        weights = labelled_object(weights)
        if isinstance(weights, LabelledWeights):
            return weights
        if not isinstance(weights, str) and not has_named_axes(weights):
            values = np.atleast_1d(np.asarray(weights))
            weights = values if values.dtype.kind in "biuf" else values.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{flag} must be numbers, a column's name or a path.") from None
    # Weights have no rows to infer: they are read in the order in which they are stored.
    selection = Selection(sample_dims=(0,), storage_options=options.storage_option or {})
    try:
        opened = Dataset.open(weights, selection)
    except NotFoundError as error:
        raise NotFoundError(
            f"{flag} {weights!r} is no column of the input, and {error.message}"
        ) from None
    if opened.schema.n_features == len(opened.schema.label_columns) == 1:  # names and weights
        opened = Dataset.open(weights, replace(selection, index=opened.schema.label_columns[0]))
    if opened.schema.label_dtype is not None and opened.schema.n_features == 1:
        labels = np.concatenate([source.all_labels() for source in opened.sources])
        return LabelledWeights.along(opened.schema.label_name, all_values(opened), labels)
    return opened


def all_values(dataset: Dataset) -> np.ndarray:
    """A small data set's values, flattened."""
    blocks = _blocks(dataset, labels=False)
    return np.concatenate([np.empty(0), *(block.values.astype(float).ravel() for block in blocks)])


def _blocks(dataset: Dataset, labels: bool) -> Iterator[Block]:
    for span in dataset.spans:
        yield from dataset.blocks_on_driver(span, labels)


def _with_labels(weights: Dataset | LabelledWeights) -> LabelledWeights:
    """The weights, read, with all their axes."""
    if isinstance(weights, LabelledWeights):
        return weights
    schema, values = weights.schema, all_values(weights)
    if schema.names is not None and len(schema.names) == len(values):  # one row under a header
        return LabelledWeights.along("dim_0", values, np.array(schema.names, object))
    sizes = schema.sample_sizes(len(values) // schema.n_features) | schema.fields[0].sizes
    coords = {**schema.coords, **sample_coordinates(weights)}
    return LabelledWeights(values, Cells.of(sizes, coords))


def _rows_as_cells(dataset: Dataset, n_weights: int) -> Iterator[Cells]:
    """The sample axes of a counted data set, with their coordinates or labels.

    Labels come in runs, so that few more are held at once than the weights have themselves.
    """
    schema = dataset.schema
    if schema.label_dtype is None:
        sizes = schema.sample_sizes(dataset.offsets[-1] or 0)
        yield Cells.of(sizes, sample_coordinates(dataset))
        return
    dim, n_left = schema.sample_dims[0], dataset.n_rows or 0
    run, length = [], 0
    for block in _blocks(dataset, labels=True):
        run.append(np.array(block.labels, schema.label_dtype))
        length += len(run[-1])
        if length >= min(n_weights, n_left):
            yield Cells({dim: length}, {dim: Coordinate((dim,), np.concatenate(run))})
            run, length, n_left = [], 0, n_left - length


def with_sample_weights(dataset: Dataset, options: Options, executor: Executor) -> Dataset:
    """The data set with any weights that were given apart from it."""
    given: object = options.sample_weights
    if given is None or column_name(given):
        return dataset
    weights = _open_weights(given, options, "--sample-weights")
    dataset, by_label = executor.counted(dataset), None
    if isinstance(weights, LabelledWeights):
        by_label = _in_order_of_rows(weights, dataset)
        weights = Dataset.open(weights.values, Selection())
    else:
        absent = weights.is_stored and any(source.absence().rows for source in weights.sources)
        if absent and options.absent_chunks == "error":
            raise InputError(
                f"{weights.name} has absent chunks. If they are weights of 0, give "
                "--absent-chunks fill."
            )
        if weights.schema.coords or not all(map(is_unnamed, weights.schema.sample_dims)):
            by_label = _in_order_of_rows(_with_labels(weights), dataset)
    weights = by_label or _cut_like_rows(weights, dataset)

    source, is_grid = weights.sources[0], weights.schema.n_features > 1
    if len(weights.sources) > 1 or source.n_rows is None or is_grid or weights.is_deferred:
        source = Dataset.open(all_values(weights), Selection()).sources[0]
    is_misshapen = is_grid and weights.schema.fields[0].shape != dataset.schema.sample_shape
    if source.n_rows != dataset.offsets[-1] or is_misshapen:
        raise InputError(
            f"--sample-weights holds {source.n_rows} weights for {dataset.offsets[-1]} rows. "
            "It needs one for each row, along one axis or in the shape of the sample axes."
        )
    return replace(dataset, weights=source)


def _cut_like_rows(weights: Dataset, dataset: Dataset) -> Dataset:
    """Weights by position for all the rows that the input had before --select cut it."""
    # The blocks of one dask array share its cut, which has the length of the whole axis.
    rows_by_cut: dict[int, tuple[Schema, int]] = {}
    for source, length in zip(dataset.sources, dataset.lengths, strict=True):
        schema, count = rows_by_cut.get(id(source.schema.cut), (source.schema, 0))
        rows_by_cut[id(schema.cut)] = schema, count + (length or 0)
    parts = [(schema.cut, schema.sample_sizes(count)) for schema, count in rows_by_cut.values()]
    if all(cut.indices.keys().isdisjoint(sizes) for cut, sizes in parts):
        return weights
    values, (places, n_uncut) = all_values(weights), places_before_cut(parts)
    uncut_shape = tuple(uncut_sizes(*parts[0]).values())[1:]
    is_misshapen = weights.schema.n_features > 1 and weights.schema.fields[0].shape != uncut_shape
    if len(values) != n_uncut or is_misshapen:
        return weights
    return Dataset.open(values[places], Selection())


def _in_order_of_rows(weights: LabelledWeights, dataset: Dataset) -> Dataset | None:
    """A weight for each row; None if only their order can tell."""
    parts = [np.empty(0)]
    for cells in _rows_as_cells(dataset, len(weights.values)):
        values = weights.on(cells, "--sample-weights does not match the rows")
        if values is None:
            return None
        parts.append(values)
    return Dataset.open(np.concatenate(parts), Selection())


def feature_weights(dataset: Dataset, features: Features, options: Options) -> np.ndarray | None:
    """A weight for each of the chosen features, if the options give any."""
    given: object = options.feature_weights
    schema = dataset.schema
    is_in_input = isinstance(given, str) and given in schema.feature_columns
    # Cosines and cell areas are the same for every variable, so they make up for no units.
    # A model that is refitted cannot be given either option any more.
    if (given is None or is_in_input) and not (options.standardize or options.refit):
        _refuse_mixed_units(dataset, features)
    if given is None:
        return None
    if is_in_input:
        weights = schema.feature_columns[str(given)].astype(float).ravel()
        weights = weights if features.picked is None else weights[features.picked]
    elif isinstance(given, str) and given == "coslat":
        raise InputError(f"{dataset.name} has no latitude coordinate for --feature-weights coslat.")
    else:
        labelled = _with_labels(_open_weights(given, options, "--feature-weights"))
        weights = _in_order_of_features(labelled, schema, features)
    if len(weights) != len(features.active):
        raise InputError(
            f"--feature-weights holds {len(weights)} weights for {len(features.active)} features."
        )
    if len(schema.feature_axes) > 1:  # cell areas have the land mask of their data
        weights = np.where(np.isnan(weights), 0, weights)
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("--feature-weights must be finite, not negative, and not all 0.")
    return weights


def _in_order_of_features(
    weights: LabelledWeights, schema: Schema, features: Features
) -> np.ndarray:
    """Weights may be given for all of the input's features, or for the chosen ones only."""
    picked = features.picked
    places, n_uncut = np.empty(0, int), -1
    if schema.cut.indices:
        places, n_uncut = places_before_cut([(schema.cut, each.sizes) for each in schema.fields])
    is_for_all = picked is None or len(weights.values) in (schema.n_features, n_uncut)
    values = weights_of_features(weights, schema if is_for_all else features.schema)
    if values is None and len(weights.values) == n_uncut:  # they are cut as the input is
        check_shape(weights.cells, uncut_sizes(schema.cut, schema.feature_axes))
        values = weights.values[places]
    elif values is None:
        check_shape(weights.cells, schema.feature_axes)
        values = weights.values
    return values[picked] if picked is not None and is_for_all else values


def _refuse_mixed_units(dataset: Dataset, features: Features) -> None:
    """Variances in different units cannot be added: the largest numbers would swamp the rest."""
    fields = dataset.schema.fields
    if len(fields) > 1 and features.picked is not None:  # each is then one feature
        fields = tuple(fields[place] for place in features.picked)
    units = {field.name: str(field.attrs.get("units", "")) for field in fields}
    if not all(are_same_units(*pair) for pair in combinations(set(units.values()), 2)):
        listed = ", ".join(f"{name} in {each!r}" for name, each in units.items() if each)
        raise InputError(
            f"the variables of {dataset.name} have different units: {listed}.\n"
            "Give --standardize, or --feature-weights with a weight for each variable: a dict, or "
            "a CSV file of names and weights."
        )


def are_same_weights(first: np.ndarray, second: np.ndarray) -> bool:
    """Allowing for their having been computed in another way, or on another machine."""
    return np.allclose(first, second, rtol=1e-12, atol=0)
