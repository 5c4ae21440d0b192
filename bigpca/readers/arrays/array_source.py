"""Grids as a source of rows: the sample axes index rows and the other axes are features."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.counting import ceil_div
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid, linked_revision
from bigpca.readers.arrays.narrow_floats import widened
from bigpca.readers.arrays.scratch import ScratchGrid
from bigpca.readers.decisions.axes import SampleDims, unlabelled_schema
from bigpca.readers.limits import check_size
from bigpca.readers.schema import Schema
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp


@dataclass(frozen=True)
class SampledGrid:
    """A grid, and which of its axes are the sample axes, in the schema's order."""

    grid: Grid
    sample_axes: tuple[int, ...]

    @property
    def first_axis(self) -> int:
        return self.sample_axes[0]

    @property
    def samples_lead(self) -> bool:
        """Whether the stored order of the axes already is that of rows and features."""
        return self.sample_axes == tuple(range(len(self.sample_axes)))

    @property
    def _feature_axes(self) -> list[int]:
        return [axis for axis in range(len(self.grid.shape)) if axis not in self.sample_axes]

    @property
    def _stripe_width(self) -> int:
        """The features at one index of the first feature axis."""
        return math.prod(self.grid.shape[axis] for axis in self._feature_axes[1:])

    @property
    def column_step(self) -> int | None:
        axes = self._feature_axes
        return self.grid.chunks[axes[0]] * self._stripe_width if axes else None

    def rows(self, edges: Sequence[int], columns: slice | None = None) -> Iterator[np.ndarray]:
        """The rows (n, d) between each pair of indices of the first sample axis.

        `columns` must be cut at multiples of `column_step`.
        """
        axes, grid = self.sample_axes, self.grid
        n_features = math.prod(grid.shape[axis] for axis in self._feature_axes)
        regions = [grid.along(self.first_axis, *pair) for pair in itertools.pairwise(edges)]
        if columns is not None:
            axis, stripe = self._feature_axes[0], self._stripe_width
            stripes = slice(columns.start // stripe, columns.stop // stripe)
            regions = [(*region[:axis], stripes, *region[axis + 1 :]) for region in regions]
            n_features = columns.stop - columns.start
        for values in grid.regions(regions):
            if not self.samples_lead:
                values = np.moveaxis(values, axes, range(len(axes)))
            yield values.reshape(-1, n_features)


class ArraySource(Source):
    """Variables side by side. `weights` has the sample axes only.

    They are read by slabs. A slab is the rows at one index of the first sample axis, and so one
    row unless there are further sample axes.
    """

    def __init__(
        self,
        variables: Sequence[SampledGrid],
        schema: Schema,
        location: Location | None = None,
        weights: SampledGrid | None = None,
    ) -> None:
        self.variables = tuple(variables)
        self.schema = schema
        self.location = location
        self.weights = weights
        self.in_memory = all(variable.grid.in_memory for variable in variables)
        self.small_reads = any(variable.grid.small_reads for variable in variables)
        grids = [variable.grid for variable in self._variables_and_weights()]
        self.reading_rules = tuple(sorted({rule for grid in grids for rule in grid.reading_rules}))
        self.revision = linked_revision(grids)

        self.n_slabs = variables[0].grid.shape[variables[0].first_axis]
        self.n_rows = self.n_slabs * schema.slab_rows
        check_size(self.n_rows, schema.n_features, location or "the input")
        self._slab_bytes = max(1, schema.slab_rows * schema.row_bytes)

        # A block is as many whole chunks as fit in BLOCK_BYTES, and at least one.
        thickest = max(variables, key=lambda variable: variable.grid.chunks[variable.first_axis])
        slabs_per_chunk = max(1, min(self.n_slabs, thickest.grid.chunks[thickest.first_axis]))
        self._chunk_starts = thickest.grid.chunk_starts(thickest.first_axis)
        chunks_per_block = max(1, BLOCK_BYTES // (slabs_per_chunk * self._slab_bytes))
        self._chunks_per_block = chunks_per_block
        self.step = max(1, slabs_per_chunk * schema.slab_rows)

        block_bytes = min(slabs_per_chunk * chunks_per_block, self.n_slabs) * self._slab_bytes
        self.read_bytes = self._reader_bytes(block_bytes)
        self.relayout_bytes = self._relayout_bytes(block_bytes)
        self.column_step = variables[0].column_step if len(variables) == 1 else None

    def _reader_bytes(self, block_bytes: int) -> int:
        """The memory that reading blocks of this size takes."""
        total = self._block_copies() * block_bytes
        for variable, field in zip(self.variables, self.schema.fields, strict=True):
            share = field.size / max(1, self.schema.n_features)
            total += variable.grid.read_bytes(math.ceil(block_bytes * share))
        return total

    def _relayout_bytes(self, block_bytes: int) -> int | None:
        """The memory to make and read a copy with thin blocks; None if that would gain little."""
        grids = [variable.grid for variable in self.variables]
        chunk_bytes = max(grid.chunk_bytes for grid in grids)
        thin_block_bytes = max(BLOCK_BYTES, self._slab_bytes)
        if block_bytes <= 2 * max(chunk_bytes, thin_block_bytes):
            return None
        file_bytes = max(chunk_bytes, BLOCK_BYTES)
        to_make = file_bytes + max(grid.read_bytes(file_bytes) for grid in grids)
        to_read = (2 + self._block_copies()) * thin_block_bytes
        return max(to_make, to_read)

    def _block_copies(self) -> int:
        """Joining variables and reordering axes each hold two blocks: the last one and the next."""
        copies = 0
        if len(self.variables) > 1:
            copies += 2
        if not self.variables[0].samples_lead:
            copies += 2
        return copies

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        slab_rows = self.schema.slab_rows
        if stop is None:
            stop = self.n_slabs * slab_rows
        if stop <= start:
            return
        edges = self._block_edges(start // slab_rows, ceil_div(stop, slab_rows))
        weights = self.weights.rows(edges) if self.weights else None
        readers = [variable.rows(edges) for variable in self.variables]
        for first_slab, *parts in zip(edges[:-1], *readers, strict=True):
            first_row = first_slab * slab_rows
            wanted = slice(max(0, start - first_row), stop - first_row)
            values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
            yield Block(values[wanted], next(weights)[wanted, 0] if weights else None)

    def read_columns(self, left: int, right: int) -> Iterator[np.ndarray]:
        return self.variables[0].rows([0, self.n_slabs], slice(left, right))

    def column_bytes(self, width: int) -> int:
        return self._reader_bytes(self.n_slabs * self._slab_bytes * width // self.schema.n_features)

    def _block_edges(self, start: int, stop: int) -> list[int]:
        """Cuts of a range of slabs into blocks. The inner ones fall between chunks."""
        starts, step = self._chunk_starts, self._chunks_per_block
        first_chunk = bisect_right(starts, start) - 1
        return [start, *starts[first_chunk + step : bisect_left(starts, stop) : step], stop]

    def cuts(self) -> Sequence[int]:
        if isinstance(self._chunk_starts, range):
            return super().cuts()
        return [slab * self.schema.slab_rows for slab in self._chunk_starts]

    def _variables_and_weights(self) -> tuple[SampledGrid, ...]:
        return (*self.variables, self.weights) if self.weights else self.variables

    def stamp(self, n_rows: int | None) -> Stamp | None:
        n_slabs = self.n_slabs if n_rows is None else n_rows // self.schema.slab_rows
        stamps = [v.grid.stamp(v.first_axis, n_slabs) for v in self._variables_and_weights()]
        return super().stamp(n_rows) if None in stamps else {"variables": stamps}

    def absence(self) -> Absence:
        slab_rows = self.schema.slab_rows
        rows: set[tuple[int, int]] = set()
        n_chunks = 0
        for variable in self._variables_and_weights():
            absent = variable.grid.absence(variable.first_axis)
            rows.update((start * slab_rows, stop * slab_rows) for start, stop in absent.rows)
            n_chunks += absent.chunks
        return Absence(sorted(rows), n_chunks)

    def relayout(self, scratch: Location) -> Relayout:
        slabs_per_block = max(1, BLOCK_BYTES // self._slab_bytes)
        steps: list[Callable[[], None]] = []
        copies = []
        for number, variable in enumerate(self.variables):
            folder = scratch / str(number)
            copy = ScratchGrid(folder, variable.grid, variable.first_axis, slabs_per_block)
            steps += [partial(copy.fill, variable.grid, part) for part in copy.file_regions()]
            copies.append(replace(variable, grid=copy))
        return Relayout(steps, ArraySource(copies, self.schema, self.location, self.weights))


def unlabelled_source(
    grid: Grid, sample_dims: SampleDims = (), location: Location | None = None
) -> ArraySource:
    """The rows of one array whose axes have no names."""
    grid = widened(grid)
    schema, axes = unlabelled_schema(grid.shape, grid.dtype, sample_dims, location or "the input")
    return ArraySource([SampledGrid(grid, axes)], schema, location)
