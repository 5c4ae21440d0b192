"""A list of xarray objects: variables to analyse together, single maps, or batches of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import cast

import xarray

from bigpca.errors import InputError
from bigpca.readers.cf.xarray_objects import xarray_sources
from bigpca.readers.source import Selection, Source

Labelled = xarray.DataArray | xarray.Dataset


def xarray_list_sources(items: Sequence[Labelled], selection: Selection) -> Sequence[Source]:
    """Their names and coordinates tell which of the three they are."""
    first = items[0]
    if len(items) == 1:
        return xarray_sources(first, selection)
    are_alike = all(_names(item) == _names(first) for item in items)
    if are_alike and (dim := _moving_scalar(items)):
        maps = cast(Sequence[xarray.Dataset], items)  # or all of them arrays
        stacked = xarray.concat(maps, dim, coords="different", compat="equals", join="exact")
        return xarray_sources(stacked, selection)
    sample_dims = xarray_sources(first, selection)[0].schema.sample_dims
    if are_alike and not all(_has_same_rows(item, first, sample_dims[0]) for item in items):
        return [source for item in items for source in xarray_sources(item, selection)]
    merged = _as_one_dataset(items, sample_dims)
    variables = selection.variable or tuple(map(str, merged))
    return xarray_sources(merged, replace(selection, variable=variables))


def _names(item: Labelled) -> set[Hashable]:
    return set(item.data_vars) if isinstance(item, xarray.Dataset) else {item.name}


def _moving_scalar(items: Sequence[Labelled]) -> str | None:
    """The time of which each holds one map, as `list(cube)` gives them."""
    first, last = items[0], items[-1]
    for name, coordinate in first.coords.items():
        is_time = coordinate.dtype.kind in "MO" or str(name).lower() == "time"
        if is_time and not coordinate.dims and not coordinate.equals(last.coords.get(name)):
            return str(name)
    return None


def _has_same_rows(item: Labelled, first: Labelled, dim: str) -> bool:
    if item.sizes.get(dim) != first.sizes[dim]:
        return False
    if dim not in item.indexes or dim not in first.indexes:
        return True
    return set(item.indexes[dim]) == set(first.indexes[dim])


def _as_one_dataset(items: Sequence[Labelled], sample_dims: Sequence[str]) -> xarray.Dataset:
    """Each variable keeps its own grid, under other names where the grids differ."""
    variables = [
        variable
        for item in items
        for variable in (item.values() if isinstance(item, xarray.Dataset) else [item])
    ]
    merged = xarray.Dataset()
    for number, variable in enumerate(variables):
        name = str(variable.name or "variable")
        if [other.name for other in variables].count(variable.name) > 1:
            name = f"{name}_{number}"
        for dim in sample_dims:
            if not _has_same_rows(variable, variables[0], dim):
                raise InputError(
                    f"the variables of the list differ along {dim}, so they do not share their "
                    "rows. Cut them to the same ones, as with xarray.align."
                )
        clashes = [
            key
            for key in {*variable.dims, *variable.coords} - set(sample_dims)
            if (key in merged.dims or key in merged.coords)
            and not merged[key].variable.equals(variable[key].variable)
        ]
        merged[name] = variable.rename({key: f"{key}_{name}" for key in clashes})
    return merged
