"""`--join`: one set of features for sources that name different ones."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.decisions.alignment import (
    check_same_meaning,
    feature_coordinates,
    unless_in_place,
)
from bigpca.readers.decisions.joining import Orders, joined, lacks_features
from bigpca.readers.decisions.labels import LACKING, made_unique
from bigpca.readers.decisions.ranges import places_in_range
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection, Source
from bigpca.readers.text import some_of
from bigpca.types import Join


class FittedNames(NamedTuple):
    """The features of a model's own input, to which later data is joined."""

    names: tuple[str, ...]
    needed: np.ndarray  # (len(names),) bools: those on which a score depends


def with_each_other(sources: Sequence[Source], join: Join) -> tuple[Schema, Orders]:
    """The features that all sources have, or that any has, in the order of their first mention."""
    name_lists = list(dict.fromkeys(source.schema.names or () for source in sources))
    name_lists = [made_unique(names) for names in name_lists]
    names = _in_any(name_lists)
    if join == "inner":
        common = set(names).intersection(*name_lists)
        if not common:
            raise InputError(
                f"--join inner leaves no feature: none is in every file. The first has "
                f"{some_of(name_lists[0])}, and the last has {some_of(name_lists[-1])}.\n"
                "Name them alike, such as all by gene symbols or all by IDs."
            )
        names = tuple(name for name in names if name in common)
    # What is text in one file and numbers in another is a fault in the first, and not absent.
    in_any = set().union(*name_lists)
    for source in sources:
        _refuse_labels(source, in_any)
    return _on_names(sources, names)


def with_model(sources: Sequence[Source], fitted: FittedNames, join: Join) -> tuple[Schema, Orders]:
    """The features that the model was fitted on. Others are dropped, before any step."""
    schema, orders = _on_names(sources, fitted.names)
    needed = np.array(fitted.names, object)[fitted.needed]
    for number, order in orders.items():
        source = sources[number]
        lacking = needed[order[fitted.needed] == LACKING].tolist()
        _refuse_labels(source, lacking)
        if len(lacking) == len(needed):
            raise InputError(
                f"{lacks_features(source)}: it has none of {some_of(lacking)}, but "
                f"{some_of(source.schema.names or ())}.\nName them as the fitted data did."
            )
        if lacking and join == "inner":
            raise InputError(
                f"{lacks_features(source)}: it lacks {some_of(lacking)}.\n"
                "Take those as 0 with --join outer, or fit a new model with this file included."
            )
    return schema, orders


def table_columns_in_any(sources: Sequence[Source]) -> tuple[str, ...]:
    return _in_any(dict.fromkeys(source.schema.table_columns for source in sources))


def check_chosen_columns(sources: Sequence[Source], selection: Selection) -> None:
    """Under --join a table may lack what --columns or --exclude names, but not all of them."""
    columns = table_columns_in_any(sources)
    known = set(columns)
    for source in sources:
        known.update(source.schema.names or (), source.schema.label_columns)
    structs = {name[:at] for name in known for at, letter in enumerate(name) if letter == "."}
    for option, names in (("--columns", selection.columns), ("--exclude", selection.exclude)):
        for name in names:
            stem, _, number = name.rpartition(":")[2].rpartition("_")
            is_in_list = stem in known and number.isdecimal()  # as emb_3 and emb_0:emb_3 are
            is_name = name in known or name in structs or is_in_list
            if not is_name and not places_in_range(name, columns, len(columns)):
                raise InputError(
                    f"{option} names {name!r}, which is no column of any file. "
                    f"They have {some_of(columns)}."
                )
    for source in sources if selection.join == "inner" else ():
        lacking = set(selection.columns).intersection(columns) - set(source.schema.table_columns)
        if lacking:
            raise InputError(
                f"--columns names {some_of(sorted(lacking))}, which {source.location or 'a table'} "
                "lacks.\nLeave that out, or take it as 0 with --join outer."
            )


def _in_any(name_lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in name_lists for name in names))


def _refuse_labels(source: Source, features: Collection[str]) -> None:
    if found := [name for name in source.schema.label_columns if name in features]:
        raise InputError(
            f"{source.location or 'the input'} holds labels or nothing in {some_of(found)}, where "
            "other data holds features.\nStore numbers there, or leave that out with --exclude."
        )


def _on_names(sources: Sequence[Source], names: tuple[str, ...]) -> tuple[Schema, Orders]:
    """Names that repeat are matched in their order: the second with the second."""
    first, wanted = sources[0], made_unique(names)

    def order_of(source: Source) -> np.ndarray | None:
        check_same_meaning(first.schema, source.schema, source.location, first.location)
        places = {name: at for at, name in enumerate(made_unique(source.schema.names or ()))}
        order = np.array([places.get(name, LACKING) for name in wanted], np.intp)
        return unless_in_place(order, source.schema.n_features)

    schema, orders = joined(first.schema, sources, order_of)
    if 0 in orders:
        schema = _with_width(schema, len(names))
    if schema.density is not None:
        values_in_a_row = max((s.schema.density or 0) * s.schema.n_features for s in sources)
        schema = replace(schema, density=min(1, values_in_a_row / len(names)))
    unapplied = {name for source in sources for name in source.schema.unapplied_columns}
    return replace(
        schema,
        names=names,
        table_columns=table_columns_in_any(sources),
        label_columns=_in_any(source.schema.label_columns for source in sources),
        unapplied_columns=tuple(name for name in names if name in unapplied),
        feature_columns=_feature_columns(sources, orders, len(names)),
    ), orders


def _with_width(schema: Schema, width: int) -> Schema:
    """With one axis of features, and without the coordinates that fitted the old ones."""
    stale = {name for name, each in feature_coordinates(schema).items() if each.dims}
    coords = {name: each for name, each in schema.coords.items() if name not in stale}
    fields = Schema.plain(schema.dtype, width).fields
    if len(schema.fields) == len(schema.fields[0].dims) == 1:
        fields = (replace(schema.fields[0], shape=(width,)),)
    return replace(schema, fields=fields, coords=coords)


def _feature_columns(
    sources: Sequence[Source], orders: Orders, width: int
) -> dict[str, np.ndarray]:
    """Columns (width,) such as those of var. A feature's value is from the first file with it."""
    columns = {}
    for name, first in sources[0].schema.feature_columns.items():
        column = np.zeros(width, bool) if first.dtype == bool else np.full(width, np.nan)
        is_open = np.ones(width, bool)
        for number, source in enumerate(sources):
            if name in source.schema.feature_columns and is_open.any():
                order = orders.get(number, np.arange(width))
                taken = is_open & (order != LACKING)
                column[taken] = source.schema.feature_columns[name][order[taken]]
                is_open &= ~taken
        columns[name] = column
    return columns
