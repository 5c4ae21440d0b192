"""xarray objects: in memory, backed by a file, or lazy dask expressions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigpca.errors import InputError, require
from bigpca.readers.arrays.deferred import DeferredSource, row_blocks
from bigpca.readers.arrays.grids import Region, SlicedGrid
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.decoding import Labelled
from bigpca.readers.cf.layout import Layout, lay_out
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection, Source


class _XarrayGrid(SlicedGrid):
    """Slicing an xarray Variable reads only the slice, and caches nothing in the original."""

    def __init__(self, variable: Any) -> None:
        stored = variable.encoding.get("preferred_chunks", {})
        lengths = (int(np.max(stored.get(dim, 1))) for dim in variable.dims)
        chunks = (min(n, size) or 1 for n, size in zip(lengths, variable.shape, strict=True))
        super().__init__(variable, tuple(chunks))
        self.in_memory = bool(variable._in_memory)
        if not isinstance(self.dtype, np.dtype):  # one of pandas' own
            self.dtype = np.dtype(object)
        elif not self.dtype.isnative:
            self.dtype = self.dtype.newbyteorder("=")

    def read_bytes(self, region_bytes: int) -> int:
        return super().read_bytes(region_bytes) + 2 * region_bytes  # a backend's decoding copies

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        return (values.astype(self.dtype, copy=False) for values in super().regions(regions))


def _labelled(variable: Any, is_label: bool) -> Labelled:
    xarray = require("xarray", "xarray")
    # xarray moves the attributes that name other variables to `encoding`.
    attrs = {k: v for k, v in variable.encoding.items() if k in ("bounds", "grid_mapping")}
    attrs.update(variable.attrs)
    if is_label and variable.dtype.kind in "MmO":
        times = xarray.Variable(variable.dims, variable.values)
        for coder in (xarray.coders.CFDatetimeCoder(), xarray.coders.CFTimedeltaCoder()):
            times = coder.encode(times)
        variable, attrs = times, {**attrs, **times.attrs}
    return Labelled(_XarrayGrid(variable), tuple(map(str, variable.dims)), attrs)


def _catalogue(variables: dict[Any, Any], coords: Any, selection: Selection) -> Catalogue:
    # A stacked axis is labelled by its levels, which are coordinates too.
    stacked = {dim for dim, index in coords.indexes.items() if index.nlevels > 1} & set(coords.dims)
    arrays = {
        str(name): _labelled(variable, name in coords or name == selection.index)
        for name, variable in variables.items()
        if name not in stacked
    }
    return Catalogue("the input", arrays, [str(name) for name in coords])


def _band(schema: Schema, start: int, stop: int) -> Schema:
    """The schema of a range of the first sample axis."""
    first = schema.sample_dims[0]
    coords = dict(schema.coords)
    for name, coordinate in coords.items():
        if first in coordinate.dims:
            band = (slice(start, stop) if dim == first else slice(None) for dim in coordinate.dims)
            coords[name] = replace(coordinate, values=coordinate.values[tuple(band)])
    return replace(schema, coords=coords)


def _together(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _bind(layout: Layout, blocks: Sequence[Any]) -> Source:
    native = (np.asarray(block, block.dtype.newbyteorder("=")) for block in blocks)
    return layout.with_grids([SlicedGrid(block) for block in native]).source()


def _deferred(layout: Layout, variables: Sequence[Any]) -> list[Source]:
    import dask.array

    first = layout.schema.sample_dims[0]
    lengths = next(v.chunksizes[first] for v in variables if v.chunks)
    operands: list[Any] = []
    for number, variable in enumerate(variables):
        lazy = variable if variable.chunks else variable.chunk({first: lengths})
        axes = tuple(first if dim == first else f"{number}/{dim}" for dim in variable.dims)
        operands += [row_blocks(lazy.data, axes.index(first)), axes]
    # One graph for all the variables, so that what they have in common is computed once.
    bands = dask.array.blockwise(
        _together, (first,), *operands, concatenate=True, meta=np.empty(0, object)
    )
    # Readers are pickled, and must not take the whole expression along.
    bare = layout.with_grids([SlicedGrid(np.empty(0))] * len(variables))
    edges = itertools.pairwise(itertools.accumulate(bands.chunks[0], initial=0))
    sources: list[Source] = []
    for band, (start, stop) in zip(bands.to_delayed(), edges, strict=True):
        schema = _band(layout.schema, start, stop)
        reader = partial(_bind, replace(bare, schema=schema))
        sources.append(DeferredSource(band, reader, schema, (stop - start) * schema.slab_rows))
    return sources


def xarray_sources(obj: Any, selection: Selection) -> Sequence[Source]:
    xarray = require("xarray", "xarray")
    if isinstance(obj, xarray.DataArray):
        name = "" if obj.name is None or obj.name in obj.coords else str(obj.name)
        variables = {**obj.coords.variables, name: obj.variable}
        selection = replace(selection, variable=selection.variable or (name,))
    elif isinstance(obj, xarray.Dataset):
        variables = dict(obj.variables)
    else:
        raise InputError(f"the input is a {type(obj).__name__}. Pass a DataArray or a Dataset.")
    layout = lay_out(_catalogue(variables, obj.coords, selection), selection)
    chosen = [a.grid.values for a in layout.arrays if isinstance(a.grid, _XarrayGrid)]
    if any(variable.chunks for variable in chosen):
        return _deferred(layout, chosen)
    return [layout.source()]
