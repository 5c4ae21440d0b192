"""Finding the variables that steps ask for: among an input's coordinates, or in its columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.row_variables import RowVariable
from bigpca.readers.sample_coordinates import FILE_COORDINATE
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.selecting.conditions import conditions_of
from bigpca.readers.selecting.cuts import nothing_meets_all
from bigpca.readers.source import Source
from bigpca.readers.times import CALENDAR_PARTS, calendar_part

MOST_LISTED = 50  # names, in a message

Reopen = Callable[[str], Dataset]
"""The same input, with the column of this name as its rows' labels."""


def with_row_variables(dataset: Dataset, names: Sequence[str], reopen: Reopen) -> Dataset:
    """`month`, `dayofyear` and `trend` come from the rows' times. Other names are labels.

    `file` is each row's file, unless the input has a label of that name.
    """
    if not names:
        return dataset
    times = cache(partial(_times, dataset))
    found = {}
    for name in names:
        if name in CALENDAR_PARTS and (held := times()) is not None:
            found[name] = tuple(RowVariable(calendar_part(each, name)) for each in held)
        elif name == FILE_COORDINATE:
            found[name] = tuple(_files(dataset, reopen))
        else:
            found[name] = tuple(_labels(dataset, name, reopen))
    lengths = {number: len(each.values) for number, each in enumerate(found[names[0]])}
    return replace(dataset.with_lengths(lengths), row_variables=found)


def refuse_empty_selection(dataset: Dataset, select: Sequence[str]) -> None:
    """Refuse conditions on the rows' labels that no row meets, before any values are read."""
    chosen = None
    for condition in conditions_of(select):
        if parts := dataset.row_variables.get(condition.name):
            meets = np.concatenate([part.meets(condition) for part in parts])
            if not meets.any():
                raise condition.unmet([part.distinct()[0] for part in parts], dataset.name)
            chosen = meets if chosen is None else chosen & meets
    if chosen is not None and not chosen.any():
        raise nothing_meets_all(select)


def _along_rows(schema: Schema) -> dict[str, Coordinate]:
    sample_dims = set(schema.sample_dims)
    return {name: c for name, c in schema.coords.items() if c.dims and set(c.dims) <= sample_dims}


def _for_each_row(coordinate: Coordinate, source: Source) -> Coordinate:
    """One of some sample axes, repeated along the others."""
    schema = source.schema
    dims, shape = (
        schema.sample_dims,
        tuple(schema.sample_sizes(source.n_rows or 0).values()),
    )
    values = coordinate.values.transpose(np.argsort([dims.index(d) for d in coordinate.dims]))
    lacking = tuple(axis for axis, dim in enumerate(dims) if dim not in coordinate.dims)
    return replace(
        coordinate, values=np.broadcast_to(np.expand_dims(values, lacking), shape).ravel()
    )


def _times(dataset: Dataset) -> list[Coordinate] | None:
    """Those (n,) of each source, as numbers with units or as numpy's dates. None if it has none."""
    found = []
    for source in dataset.sources:
        schema = source.schema
        times = {name: c for name, c in _along_rows(schema).items() if c.is_time}
        if times:  # the axis's own, rather than such as the start of a forecast
            name = next((dim for dim in schema.sample_dims if dim in times), next(iter(times)))
            found.append(_for_each_row(times[name], source))
        elif schema.label_dtype is not None and schema.label_dtype.kind == "M":
            found.append(Coordinate(schema.sample_dims, source.all_labels()))
        else:
            return None
    return found


def _labels(dataset: Dataset, name: str, reopen: Reopen) -> list[RowVariable]:
    """Those (n,) of each source."""
    coordinates = [_along_rows(source.schema).get(name) for source in dataset.sources]
    if all(coordinates):
        pairs = zip(coordinates, dataset.sources, strict=True)
        return [
            RowVariable.of(_for_each_row(c, source).values, c.attrs) for c, source in pairs if c
        ]
    is_other_column = dataset.sources[0].selects_columns and name != dataset.schema.label_name
    if is_other_column or dataset.schema.has_cell_names:
        try:
            dataset = _on_same_files(reopen(name), dataset)
        except InputError as error:
            if dataset.schema.has_cell_names and name not in CALENDAR_PARTS:  # it lists obs
                message = error.message.replace("--index", "--select or --remove")
                if dataset.is_stored and len(dataset.sources) > 1:
                    message += "\nEach file's own mean is removed by --remove file."
                raise InputError(message) from None
            raise _not_found(dataset, name) from error
    if dataset.schema.label_dtype is None or dataset.schema.label_name != name:
        raise _not_found(dataset, name)
    return [RowVariable.of(source.all_labels()) for source in dataset.sources]


def _files(dataset: Dataset, reopen: Reopen) -> list[RowVariable]:
    """Those (n,) of each source."""
    try:
        return _labels(dataset, FILE_COORDINATE, reopen)
    except InputError as error:
        if FILE_COORDINATE in dataset.schema.table_columns:  # it is there, but cannot be read
            raise
        if not dataset.is_stored:
            raise InputError(
                "the input is a Python object with no label 'file', so its rows have no file.\n"
                "Give the files' paths in its place, or name a label that tells them apart."
            ) from error
    locations = {source.location for source in dataset.sources}
    if len({str(location) for location in locations}) < len(locations):
        raise InputError(
            "a file is known by its path, and these URLs differ only in their queries, which are "
            "not stored.\nDownload the files under names of their own."
        )
    lengths = (s.count_rows() if s.n_rows is None else s.n_rows for s in dataset.sources)
    return [
        RowVariable.of_files(np.zeros(n_rows, np.int8), [str(source.location)])
        for source, n_rows in zip(dataset.sources, lengths, strict=True)
    ]


def _on_same_files(reopened: Dataset, dataset: Dataset) -> Dataset:
    """`update` ends a file that is being written at its last whole line, and so its labels too."""
    for source, first in zip(reopened.sources, dataset.sources, strict=False):
        if str(source.location) == str(first.location):
            source.location = first.location
    return reopened


def _not_found(dataset: Dataset, name: str) -> InputError:
    if name in CALENDAR_PARTS:
        return InputError(
            f"{name} needs the rows' dates, and {dataset.name} has none.\n"
            "They may be a coordinate of the rows with CF's units, or a column named by --index."
        )
    schema = dataset.schema
    known = [*_along_rows(schema), *(schema.table_columns or schema.label_columns)]
    listed = f" It has: {', '.join(known[:MOST_LISTED])}." if known else ""
    of_features = [key for key, each in schema.coords.items() if key not in known and each.dims]
    if of_features:
        listed += f" Its features have: {', '.join(of_features)}."
    return InputError(f"{dataset.name} has no label or coordinate {name!r} for its rows.{listed}")
