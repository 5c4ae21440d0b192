"""N-d arrays as rows: the sample axes index rows and the other axes are features."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.schema import Field, Schema, check_numeric
from bigpca.readers.source import BLOCK_BYTES, Absence, Block, Relayout, Source, Stamp

Region = tuple[slice, ...]


class Grid(ABC):
    """A stored N-d array that can be read by regions. Picklable and safe across threads."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]  # the smallest region that can be read by itself
    in_memory = False
    small_reads = False  # as `Source.small_reads`

    @abstractmethod
    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        """Each region's values in turn, valid until the next. Slices have a start and a stop."""

    def read_bytes(self, region_bytes: int) -> int:
        """The memory that reading a region of this size takes, the result included."""
        return 2 * region_bytes + 2 * self.chunk_bytes

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    def along(self, axis: int, start: int, stop: int) -> Region:
        """The region that is whole on all axes but one."""
        return tuple(
            slice(start, stop) if i == axis else slice(0, size) for i, size in enumerate(self.shape)
        )

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """As `Source.stamp`, for `length` indices of an axis. None leaves it to the file's."""
        return None

    def absence(self, axis: int) -> Absence:
        """As `Source.absence`, in indices of an axis."""
        return Absence()


class SlicedGrid(Grid):
    """Anything that slices as numpy does."""

    def __init__(self, values: Any, chunks: tuple[int, ...] | None = None) -> None:
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks = chunks or (1,) * values.ndim
        self.in_memory = isinstance(values, np.ndarray)

    def read_bytes(self, region_bytes: int) -> int:
        return 1 if self.in_memory else super().read_bytes(region_bytes)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        return (np.asarray(self.values[region]) for region in regions)


@dataclass(frozen=True)
class Variable:
    """A grid, and which of its axes are the sample axes, in the schema's order."""

    grid: Grid
    sample_axes: tuple[int, ...]

    def rows(self, edges: Sequence[int]) -> Iterator[np.ndarray]:
        """The rows between each pair of indices of the first sample axis."""
        axes, grid = self.sample_axes, self.grid
        width = math.prod(size for i, size in enumerate(grid.shape) if i not in axes)
        leading = tuple(range(len(axes)))
        for values in grid.regions([grid.along(axes[0], *e) for e in itertools.pairwise(edges)]):
            ordered = values if axes == leading else np.moveaxis(values, axes, leading)
            yield ordered.reshape(-1, width)


class ArraySource(Source):
    """Variables side by side. `weights` has the sample axes only."""

    def __init__(
        self,
        variables: Sequence[Variable],
        schema: Schema,
        location: Location | None = None,
        weights: Variable | None = None,
    ) -> None:
        self.variables, self.schema, self.location = tuple(variables), schema, location
        self.weights = weights
        self.in_memory = all(v.grid.in_memory for v in variables)
        self.small_reads = any(v.grid.small_reads for v in variables)
        self.length = variables[0].grid.shape[variables[0].sample_axes[0]]
        self.n_rows = self.length * schema.slab_rows
        thickness = min(self.length, max(v.grid.chunks[v.sample_axes[0]] for v in variables)) or 1
        self.step = thickness * schema.slab_rows or 1
        self._index_bytes = schema.slab_rows * schema.row_bytes or 1
        self._thickness = thickness * max(1, BLOCK_BYTES // (thickness * self._index_bytes))
        block_bytes = min(self._thickness, self.length) * self._index_bytes
        self.read_bytes = self._reader_bytes(block_bytes)
        chunk_bytes = max(v.grid.chunk_bytes for v in variables)
        thin_bytes = max(BLOCK_BYTES, self._index_bytes)
        if block_bytes > 2 * max(chunk_bytes, thin_bytes):
            part = max(chunk_bytes, BLOCK_BYTES)
            copying = part + max(v.grid.read_bytes(part) for v in variables)
            self.relayout_bytes = max(copying, (2 + self._copies()) * thin_bytes)

    def _reader_bytes(self, block_bytes: int) -> int:
        shares = [field.size / (self.schema.n_features or 1) for field in self.schema.fields]
        held = sum(
            v.grid.read_bytes(math.ceil(block_bytes * share))
            for v, share in zip(self.variables, shares, strict=True)
        )
        return held + self._copies() * block_bytes

    def _copies(self) -> int:
        """Blocks held by joining variables and reordering axes: the last one and the next."""
        axes = self.variables[0].sample_axes
        return 2 * ((len(self.variables) > 1) + (axes != tuple(range(len(axes)))))

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        slab = self.schema.slab_rows
        stop = self.length * slab if stop is None else stop
        if stop <= start:
            return
        first, last = start // slab, -(-stop // slab)
        aligned = first - first % (self.step // slab)
        edges = [first, *range(aligned + self._thickness, last, self._thickness), last]
        weights = self.weights.rows(edges) if self.weights else None
        readers = [variable.rows(edges) for variable in self.variables]
        for edge, *parts in zip(edges[:-1], *readers, strict=True):
            wanted = slice(max(0, start - edge * slab), stop - edge * slab)
            values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
            yield Block(values[wanted], next(weights)[wanted, 0] if weights else None)

    def _all_variables(self) -> tuple[Variable, ...]:
        return (*self.variables, self.weights) if self.weights else self.variables

    def stamp(self, n_rows: int | None) -> Stamp | None:
        length = self.length if n_rows is None else n_rows // self.schema.slab_rows
        stamps = [v.grid.stamp(v.sample_axes[0], length) for v in self._all_variables()]
        return super().stamp(n_rows) if None in stamps else {"variables": stamps}

    def absence(self) -> Absence:
        found = [v.grid.absence(v.sample_axes[0]) for v in self._all_variables()]
        slab = self.schema.slab_rows
        rows = sorted({(start * slab, stop * slab) for one in found for start, stop in one.rows})
        return Absence(rows, sum(one.chunks for one in found))

    def relayout(self, scratch: Location) -> Relayout:
        from bigpca.readers.arrays.scratch import ScratchGrid

        thickness = max(1, BLOCK_BYTES // self._index_bytes)
        steps: list[Any] = []
        copies = []
        for number, variable in enumerate(self.variables):
            copy = ScratchGrid(
                scratch / str(number), variable.grid, variable.sample_axes[0], thickness
            )
            steps += [partial(copy.fill, variable.grid, part) for part in copy.parts()]
            copies.append(replace(variable, grid=copy))
        return Relayout(steps, ArraySource(copies, self.schema, self.location, self.weights))


def sample_axes(dims: Sequence[str], wanted: Sequence[str | int], name: object) -> tuple[int, ...]:
    """The positions of the axes that --sample-dims names; by default the first."""
    if not dims:
        raise InputError(f"{name} is a single value. PCA needs rows.")
    axes = []
    for dim in wanted or (0,):
        if dim in dims:
            axes.append(list(dims).index(str(dim)))
        elif str(dim).lstrip("-").isdigit() and -len(dims) <= int(dim) < len(dims):
            axes.append(int(dim) % len(dims))
        else:
            raise InputError(
                f"{name} has no axis {dim!r}. Give --sample-dims one of {', '.join(dims)}, "
                f"or a number below {len(dims)}."
            )
    if len(set(axes)) < len(axes):
        raise InputError("--sample-dims names one axis twice.")
    return tuple(axes)


def unlabelled_layout(
    shape: Sequence[int], dtype: Any, wanted: Sequence[str | int], name: object
) -> tuple[Schema, tuple[int, ...]]:
    """The schema and sample axes of an array whose axes have no names."""
    dims = [f"dim_{axis}" for axis in range(len(shape))]
    axes = sample_axes(dims, wanted, name)
    others = [axis for axis in range(len(shape)) if axis not in axes]
    for group, role in ((axes, "sample"), (others, "feature")):
        if len(group) == 1:
            dims[group[0]] = role
    field = Field(
        "", tuple(dims[i] for i in others), tuple(shape[i] for i in others), {}, tuple(dims)
    )
    schema = Schema(
        check_numeric(dtype, name),
        (field,),
        tuple(dims[i] for i in axes),
        tuple(shape[i] for i in axes[1:]),
    )
    return schema, axes


def unlabelled_source(
    grid: Grid, wanted: Sequence[str | int] = (), location: Location | None = None
) -> ArraySource:
    schema, axes = unlabelled_layout(grid.shape, grid.dtype, wanted, location or "the input")
    return ArraySource([Variable(grid, axes)], schema, location)


def chunk_indices(region: Region, chunks: Sequence[int]) -> list[tuple[int, ...]]:
    """The chunks that a region touches."""
    spans = (range(s.start // c, -(-s.stop // c)) for s, c in zip(region, chunks, strict=True))
    return list(itertools.product(*spans))


def chunk_overlap(index: Sequence[int], chunks: Sequence[int], region: Region) -> Region:
    """The part of a region that lies in one chunk."""
    return tuple(
        slice(max(i * size, span.start), min((i + 1) * size, span.stop))
        for i, size, span in zip(index, chunks, region, strict=True)
    )


def relative_to(region: Region, corner: Sequence[int]) -> Region:
    return tuple(slice(s.start - c, s.stop - c) for s, c in zip(region, corner, strict=True))
