"""Finding the variables that steps ask for: among an input's coordinates, or in its columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.row_variables import RowVariable
from bigpca.readers.schema import Coordinate, Schema
from bigpca.readers.source import Source
from bigpca.readers.times import CALENDAR_PARTS, calendar_part

Reopen = Callable[[str], Dataset]
"""The same input, with the column of this name as its rows' labels."""


def with_row_variables(dataset: Dataset, names: Sequence[str], reopen: Reopen) -> Dataset:
    """`month`, `dayofyear` and `trend` come from the rows' times. Other names are labels."""
    if not names:
        return dataset
    times = cache(partial(_times, dataset))
    found = {}
    for name in names:
        if name in CALENDAR_PARTS and (held := times()) is not None:
            found[name] = tuple(RowVariable(calendar_part(each, name)) for each in held)
        else:
            found[name] = tuple(map(RowVariable.of, _labels(dataset, name, reopen)))
    lengths = {number: len(each.values) for number, each in enumerate(found[names[0]])}
    return replace(dataset.with_lengths(lengths), row_variables=found)


def _along_rows(schema: Schema) -> dict[str, Coordinate]:
    sample_dims = set(schema.sample_dims)
    return {name: c for name, c in schema.coords.items() if c.dims and set(c.dims) <= sample_dims}


def _for_each_row(coordinate: Coordinate, source: Source) -> Coordinate:
    """One of some sample axes, repeated along the others."""
    schema = source.schema
    dims, shape = (
        schema.sample_dims,
        ((source.n_rows or 0) // schema.slab_rows, *schema.sample_shape),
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


def _labels(dataset: Dataset, name: str, reopen: Reopen) -> list[np.ndarray]:
    """Those (n,) of each source."""
    coordinates = [_along_rows(source.schema).get(name) for source in dataset.sources]
    if all(coordinates):
        pairs = zip(coordinates, dataset.sources, strict=True)
        return [_for_each_row(each, source).values for each, source in pairs if each]
    is_other_column = dataset.sources[0].selects_columns and name != dataset.schema.label_name
    if is_other_column or dataset.schema.has_cell_names:
        try:
            dataset = reopen(name)
        except InputError as error:
            raise _not_found(dataset, name) from error
    if dataset.schema.label_dtype is None or dataset.schema.label_name != name:
        raise _not_found(dataset, name)
    return [source.all_labels() for source in dataset.sources]


def _not_found(dataset: Dataset, name: str) -> InputError:
    if name in CALENDAR_PARTS:
        return InputError(
            f"{name} needs the rows' dates, and {dataset.name} has none.\n"
            "They may be a coordinate of the rows with CF's units, or a column named by --index."
        )
    known = [*_along_rows(dataset.schema), *dataset.schema.label_columns]
    listed = f" It has: {', '.join(known)}." if known else ""
    return InputError(f"{dataset.name} has no label or coordinate {name!r} for its rows.{listed}")
