"""Sources as one data set: its schema, and where each source has its features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import (
    check_same_meaning,
    check_same_variable,
    column_order,
    feature_coordinates,
    find_features,
    has_same_features,
    unless_in_place,
)
from bigpca.readers.decisions.labels import LACKING, positions
from bigpca.readers.decisions.values import float_holding
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection, Source

Orders: TypeAlias = Mapping[int, np.ndarray]
"""For each source whose columns are not the data set's as they are: where it has those."""

BY_COORDINATES = "cells matched by coordinate"  # a reading rule
JOIN_ADVICE = (
    "\nKeep the common ones with --join inner, or take absent ones as 0 with --join outer."
)
OUTER_ADVICE = "\nWith --join outer, absent ones are taken as 0, and repeated ones in their order."
WEIGHTS_RTOL = 1e-5  # each file's own cell areas or cosines may have been rounded to float32


def like_the_first(sources: Sequence[Source]) -> tuple[Schema, Orders]:
    """For sources that must all have the features of the first."""
    first = sources[0]

    def order_of(source: Source) -> np.ndarray | None:
        ours, theirs = first.schema.names, source.schema.names
        try:
            return column_order(first.schema, source.schema, source.location, first.location)
        except InputError as error:
            if ours and theirs and (set(ours) != set(theirs) or len(set(ours)) < len(ours)):
                raise InputError(error.message + JOIN_ADVICE) from None
            raise

    return joined(first.schema, sources, order_of)


def with_named_features(sources: Sequence[Source], names: tuple[str, ...]) -> tuple[Schema, Orders]:
    """For these features only, which each source must have."""
    first = sources[0].schema
    schema = replace(first, fields=Schema.plain(float, len(names)).fields, names=names)

    def order_of(source: Source) -> np.ndarray:
        return positions(names, source.schema.names or (), lacks_features(source), OUTER_ADVICE)

    return joined(schema, sources, order_of)


def on_model_grid(
    sources: Sequence[Source], model: Schema, needed: np.ndarray
) -> tuple[Schema, Orders]:
    """For a model's cells only. Each source must have the `needed` ones: (d,) bools."""

    def order_of(source: Source) -> np.ndarray | None:
        order = find_features(model, source.schema, lacks_features(source), needed)
        return unless_in_place(order, source.schema.n_features)

    if any(source.selects_columns for source in sources):  # tables have names, and no grid
        return like_the_first(sources)
    schema, orders = joined(sources[0].schema, sources, order_of)
    if any(LACKING in order for order in orders.values()):  # those are read as NaN
        schema = replace(schema, dtype=float_holding(schema.dtype))
    if 0 not in orders:
        return schema, orders
    of_features = feature_coordinates(schema)
    of_rows = {name: coord for name, coord in schema.coords.items() if name not in of_features}
    on_grid = replace(
        schema,
        fields=model.fields,
        names=model.names,
        coords={**model.coords, **of_rows},
        feature_columns={name: each[orders[0]] for name, each in schema.feature_columns.items()},
    )
    return on_grid, orders


def lacks_features(source: Source) -> str:
    return f"{source.location or 'the input'} does not have the model's features"


def joined(
    schema: Schema, sources: Sequence[Source], order_of: Callable[[Source], np.ndarray | None]
) -> tuple[Schema, Orders]:
    """`schema` with what all the sources' rows have in common, and their orders."""
    orders = {}
    previous, order = None, None
    for number, source in enumerate(sources):
        if source.schema is not sources[0].schema:
            schema = _with_source(schema, source, sources[0])
        # Thousands of files or dask blocks on one grid share one search, and one array.
        if previous is None or not has_same_features(previous, source.schema):
            previous, order = source.schema, order_of(source)
        if order is None:
            continue
        orders[number] = order
        if source.schema.names is None and BY_COORDINATES not in source.reading_rules:
            source.reading_rules += (BY_COORDINATES,)
    return schema, orders


def check_variables(sources: Sequence[Source], selection: Selection) -> None:
    """Refuse sources that hold another quantity than the first does, or than their model."""
    first, model = sources[0], selection.model
    for source in sources:
        if source is not first and source.schema.fields is first.schema.fields:
            continue
        schema, name = source.schema, source.location or "the input"
        if model is not None:
            check_same_meaning(model, schema, name, "the model")
        if selection.variable:  # then the user has said which is meant
            continue
        # An array that is given by its own path is named for its part of the data, as by a year.
        is_path = source.location is not None and source.location.name == schema.fields[0].name
        if model is not None:
            is_in_file = source.location is not None and not is_path
            check_same_variable(model, schema, name, "the model", names_tell=is_in_file)
        check_same_variable(first.schema, schema, name, first.location, names_tell=not is_path)


def check_feature_columns(
    sources: Sequence[Source], schema: Schema, orders: Orders, selection: Selection
) -> None:
    """Refuse files that disagree on a per-feature column that chooses or weighs the features."""
    first = sources[0]
    for name in (*selection.columns, *selection.exclude, selection.feature_weights):
        ours = schema.feature_columns.get(name or "")
        if ours is None or name == "coslat":  # latitudes have been compared already
            continue
        for number, source in enumerate(sources[1:], start=1):
            theirs = source.schema.feature_columns.get(name or "")
            if theirs is None:
                continue
            if number in orders:
                theirs = np.where(orders[number] == LACKING, ours, theirs[orders[number]])
            differing = np.count_nonzero(~np.isclose(ours, theirs, WEIGHTS_RTOL, 0, equal_nan=True))
            if differing:
                option = "--feature-weights" if name == selection.feature_weights else "--columns"
                raise InputError(
                    f"{source.location} and {first.location} differ in {name!r}, for "
                    f"{differing:,} features.\nWrite the same {name!r} to every file, or give "
                    f"{option} the names or values themselves."
                )


def _with_source(schema: Schema, source: Source, first: Source) -> Schema:
    """The schema of a data set, which begins with `first`, once `source` is part of it."""
    other = source.schema
    only_one_is_sparse = (schema.density is None) != (other.density is None)
    if only_one_is_sparse or schema.sample_shape != other.sample_shape:
        raise InputError(
            f"{source.location} and {first.location} cannot be one data set: their sample axes "
            "differ, or only one is sparse."
        )
    return replace(
        schema,
        dtype=np.result_type(schema.dtype, other.dtype),
        density=None if schema.density is None else max(schema.density, other.density or 0),
        label_dtype=_common_label_dtype(schema.label_dtype, other.label_dtype),
    )


def _common_label_dtype(a: np.dtype | None, b: np.dtype | None) -> np.dtype | None:
    """Rows have labels only if those of every file do. Labels of different kinds become text."""
    if a is None or b is None:
        return None
    if a.kind == b.kind or (a.kind in "iu" and b.kind in "iu"):
        return np.result_type(a, b)
    return np.dtype(object)
