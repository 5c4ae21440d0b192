"""xarray objects: in memory, backed by a file, or lazy dask expressions."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import xarray

from bigpca.errors import InputError
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.arrays.cut import CutGrid
from bigpca.readers.arrays.deferred import (
    BLOCK_COPIES,
    DeferredSource,
    chunked_along_one_axis,
    count_held_blocks,
    largest_block_bytes,
    share_absence,
)
from bigpca.readers.arrays.narrow_floats import WidenedGrid
from bigpca.readers.arrays.objects import object_grid
from bigpca.readers.arrays.regions import Indices, Region, as_slice
from bigpca.readers.arrays.tall_chunks import RowsOf, TallChunks
from bigpca.readers.cf.catalogue import Catalogue
from bigpca.readers.cf.layout import CfLayout, lay_out
from bigpca.readers.cf.lazy_arrays import absence_behind, without_dask
from bigpca.readers.cf.stored_chunks import cache_bytes, is_badly_chunked, stored_chunks
from bigpca.readers.cf.transposed import INDEX_BYTES, Transposed, is_indexed_by_value
from bigpca.readers.cf.variables import CfVariable
from bigpca.readers.cf.xarray_encoding import is_as_opened, remaining_encoding
from bigpca.readers.schema import Schema
from bigpca.readers.source import Absence, Selection, Source
from bigpca.readers.times import TIME_KINDS, encode_times


def xarray_sources(data: object, selection: Selection) -> Sequence[Source]:
    if isinstance(data, xarray.DataArray):
        name = "" if data.name is None or data.name in data.coords else str(data.name)
        variables = {**data.coords.variables, name: data.variable}
        selection = replace(selection, variable=selection.variable or (name,))
    elif isinstance(data, xarray.Dataset):
        variables = dict(data.variables)
    else:
        raise InputError(f"the input is a {type(data).__name__}. Pass a DataArray or a Dataset.")
    layout = lay_out(_catalogue(variables, data.coords, selection), selection)
    grids = [_unconverted(variable.grid) for variable in layout.variables]
    chosen = [grid.variable for grid in grids if isinstance(grid, _XarrayGrid)]
    if not any(variable.chunks for variable in chosen):
        return [layout.source()]
    most_bytes = largest_block_bytes(selection)
    cuts = [_cut_of(variable.grid) for variable in layout.variables]
    # dask would read whole chunks of its own, of which a cut may need few stored ones.
    if any(cuts) or any(is_badly_chunked(variable, most_bytes) for variable in chosen):
        stored = [without_dask(variable) for variable in chosen]
        if not any(variable.chunks for variable in stored):
            pairs = zip(map(_XarrayGrid, stored), cuts, strict=True)
            return [layout.with_grids([CutGrid(g, cut) if cut else g for g, cut in pairs]).source()]
    return _deferred_sources(layout, chosen, most_bytes // len(chosen))


def _unconverted(grid: Grid) -> Grid:
    return _unconverted(grid.stored) if isinstance(grid, WidenedGrid | CutGrid) else grid


def _cut_of(grid: Grid) -> Indices:
    return grid.indices if isinstance(grid, CutGrid) else {}


def _lazily_cut(variable: xarray.Variable, cut: Indices) -> xarray.Variable:
    return variable.isel({variable.dims[axis]: as_slice(each) for axis, each in cut.items()})


def _largest_chunk_bytes(variable: xarray.Variable) -> int:
    return math.prod(map(max, variable.chunks)) * variable.dtype.itemsize if variable.chunks else 0


def is_loaded(variable: xarray.Variable) -> bool:
    """Whether its values are in memory, rather than read from a file when they are asked for."""
    # This is private, but every public way to the values would load them.
    return bool(variable._in_memory)


class _XarrayGrid(SlicedGrid):
    """Slicing an xarray Variable reads only the slice, and caches nothing in the original."""

    def __init__(self, variable: xarray.Variable) -> None:
        super().__init__(variable, stored_chunks(variable))
        self.variable = variable
        self._transposed = Transposed.of(variable)
        self._absence_by_axis: dict[int, Absence] = {}
        self.in_memory = is_loaded(variable)
        if not isinstance(self.dtype, np.dtype):  # one of pandas' own
            self.dtype = np.dtype(object)
        elif not self.dtype.isnative:
            self.dtype = self.dtype.newbyteorder("=")

    def read_bytes(self, region_bytes: int) -> int:
        decoding_copies = 2 * region_bytes
        if is_indexed_by_value(self.variable) and not self._transposed:
            decoding_copies += INDEX_BYTES * len(self.shape) * region_bytes // self.dtype.itemsize
        return super().read_bytes(region_bytes) + decoding_copies + cache_bytes(self.variable)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        read = map(self._transposed.read, regions) if self._transposed else super().regions(regions)
        return (values.astype(self.dtype, copy=False) for values in read)

    def absence(self, axis: int) -> Absence:
        if axis not in self._absence_by_axis:
            path = self.variable.encoding.get("source")
            self._absence_by_axis[axis] = absence_behind(self.variable, axis, path, self.wanted)
        return self._absence_by_axis[axis]


def _catalogue(
    variables: Mapping[Hashable, xarray.Variable], coords: xarray.Coordinates, selection: Selection
) -> Catalogue:
    # A stacked axis is labelled by its levels, which are coordinates too.
    stacked = {dim for dim, index in coords.indexes.items() if index.nlevels > 1} & set(coords.dims)
    from_file = any(map(is_as_opened, variables.values()))
    by_name = {}
    for name, variable in variables.items():
        if name not in stacked:
            is_label = name in coords or name == selection.index
            by_name[str(name)] = _cf_variable(str(name), variable, is_label, from_file)
    return Catalogue("the input", by_name, [str(name) for name in coords])


def _cf_variable(
    name: str, variable: xarray.Variable, is_label: bool, from_file: bool
) -> CfVariable:
    """The variable as a file would hold it. Times that label something become numbers again."""
    dims = tuple(map(str, variable.dims))
    # xarray moves the attributes that name other variables to `encoding`.
    attrs = {k: v for k, v in variable.encoding.items() if k in ("bounds", "grid_mapping")}
    attrs.update(variable.attrs)
    if is_label and variable.dtype.kind in TIME_KINDS:
        variable = encode_times(dims, variable.values)
        attrs.update(variable.attrs)
    return CfVariable(
        _XarrayGrid(variable),
        dims,
        {str(key): value for key, value in attrs.items()},
        find_encoding=cache(partial(remaining_encoding, name, variable, from_file)),
    )


def _deferred_sources(
    layout: CfLayout, variables: Sequence[xarray.Variable], most_bytes: int
) -> Sequence[Source]:
    """A source for each dask chunk of the first sample axis."""
    import dask.array

    caches = sum(map(cache_bytes, variables))
    cuts = [_cut_of(each.grid) for each in layout.variables]
    if any(cuts):  # dask computes a whole chunk before it cuts it
        caches += BLOCK_COPIES * sum(map(_largest_chunk_bytes, variables))
        variables = list(map(_lazily_cut, variables, cuts))
    row_dim = layout.schema.sample_dims[0]
    lengths = next(variable.chunksizes[row_dim] for variable in variables if variable.chunks)
    arrays_and_axes: list[object] = []
    originals = []
    for number, variable in enumerate(variables):
        lazy = variable if variable.chunks else variable.chunk({row_dim: lengths})
        # They share only that axis, as far as dask is to know.
        axes = tuple(dim if dim == row_dim else f"{number}/{dim}" for dim in variable.dims)
        originals.append(RowsOf(lazy.data, axes.index(row_dim)))
        arrays_and_axes += [chunked_along_one_axis(originals[-1], most_bytes), axes]
    # One graph for all the variables, so that what they have in common is computed once.
    bands = dask.array.blockwise(
        _as_tuple, (row_dim,), *arrays_and_axes, concatenate=True, meta=np.empty(0, object)
    )
    absences = [each.grid.absence(list(each.sizes).index(row_dim)) for each in layout.variables]
    # Readers are pickled, and must not take the whole expression along.
    settled = tuple(variable.with_settled_encoding() for variable in layout.variables)
    layout = replace(layout, variables=settled)
    without_values = layout.with_grids([SlicedGrid(np.empty(0))] * len(variables))
    edges = itertools.accumulate(bands.chunks[0], initial=0)
    sources = []
    for band, (start, stop) in zip(bands.to_delayed(), itertools.pairwise(edges), strict=True):
        schema = _schema_of_band(layout.schema, start, stop)
        reader = partial(_computed_source, replace(without_values, schema=schema))
        sources.append(DeferredSource(band, reader, schema, (stop - start) * schema.slab_rows))
    count_held_blocks(sources, TallChunks(originals, _as_tuple), caches)
    rows = sorted({pair for absent in absences for pair in absent.rows})
    share_absence(sources, Absence(rows, sum(absent.chunks for absent in absences)))
    return sources


def _as_tuple(*blocks: np.ndarray) -> tuple[np.ndarray, ...]:
    return blocks


def _computed_source(layout: CfLayout, blocks: Sequence[np.ndarray]) -> Source:
    """The rows of a band, given a computed block of each variable."""
    native = (block.astype(block.dtype.newbyteorder("="), copy=False) for block in blocks)
    return layout.with_grids([object_grid(block) for block in native]).source()


def _schema_of_band(schema: Schema, start: int, stop: int) -> Schema:
    """The schema of a range of the first sample axis."""
    row_dim = schema.sample_dims[0]
    coords = dict(schema.coords)
    for name, coordinate in coords.items():
        if row_dim in coordinate.dims:
            band = [slice(start, stop) if d == row_dim else slice(None) for d in coordinate.dims]
            coords[name] = replace(coordinate, values=coordinate.values[tuple(band)])
    return replace(schema, coords=coords)
