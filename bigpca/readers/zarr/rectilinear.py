"""Arrays whose chunks have several lengths, which zarr opens only as an experiment, or not at all.

Each chunk is an ordinary one, so zarr decodes it as part of a regular array of that chunk's shape.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import StorePath

from bigpca.counting import ceil_div
from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.regions import ChunkIndex, Region, chunk_corner, relative_to, shape_of
from bigpca.readers.decisions.which_rows import uncovered
from bigpca.readers.limits import MOST_CHUNKS, check_limit
from bigpca.readers.source import Absence, Stamp
from bigpca.readers.zarr.chunks import blaming
from bigpca.readers.zarr.grid import ZarrGrid
from bigpca.readers.zarr.store import zarr_store

EDGES = "_bigpca_chunk_edges"  # the attribute that marks a stand-in

# An axis has one length for all its chunks, or a list of lengths and of [length, repeats].
AxisLengths = int | list[int | list[int]]


def stand_in(location: Location, store: Store) -> zarr.Array | None:
    """A regular array with the metadata of the rectilinear one here, if there is such a one."""
    metadata = json.loads((location / "zarr.json").read() or b"{}")
    chunk_grid = metadata.get("chunk_grid", {})
    if chunk_grid.get("name") != "rectilinear":
        return None
    axes = zip(chunk_grid["configuration"]["chunk_shapes"], metadata["shape"], strict=True)
    edges = [_edges(lengths, size, location) for lengths, size in axes]
    metadata["attributes"] = {**metadata.get("attributes", {}), EDGES: edges}
    largest = [int(np.diff(each).max(initial=1)) for each in edges]
    return _regular_array(store, metadata, metadata["shape"], largest)


def grid_of(location: Location, array: zarr.Array) -> Grid:
    return RectilinearGrid(location, array) if EDGES in array.attrs else ZarrGrid(location, array)


def _edges(lengths: AxisLengths, size: int, location: Location) -> list[int]:
    """Where each chunk along an axis begins, and where the last ends, which may be past `size`."""
    if isinstance(lengths, int):
        lengths = [[lengths, ceil_div(size, lengths)]]
    runs = np.array([[each, 1] if isinstance(each, int) else each for each in lengths], np.int64)
    check_limit(int(runs[:, 1].sum()), MOST_CHUNKS, "chunks", location)
    edges = np.append(0, np.repeat(runs[:, 0], runs[:, 1]).cumsum())
    if edges[-1] < size:
        raise ValueError(f"its chunks cover {edges[-1]} of the {size} indices of an axis")
    return edges[: np.searchsorted(edges, size) + 1].tolist()


def _regular_array(
    store: Store, metadata: Mapping[str, object], shape: Sequence[int], chunks: Sequence[int]
) -> zarr.Array:
    chunk_grid = {"name": "regular", "configuration": {"chunk_shape": list(chunks)}}
    regular = {**metadata, "shape": list(shape), "chunk_grid": chunk_grid}
    return zarr.Array.from_dict(StorePath(store, ""), cast(dict, regular))


class RectilinearGrid(Grid):
    def __init__(self, location: Location, array: zarr.Array) -> None:
        self.location = location
        self.shape, self.chunks = array.shape, array.shards or array.chunks
        self.dtype = array.dtype.newbyteorder("=")
        self._edges = [np.array(each) for each in cast(list[list[int]], array.attrs[EDGES])]
        self._metadata = {**array.metadata.to_dict(), "attributes": {}}

    def read_bytes(self, region_bytes: int) -> int:
        return super().read_bytes(region_bytes) + self.chunk_bytes  # a part on its way

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with zarr_store(self.location) as store:
            for region in regions:
                values = np.empty(shape_of(region), self.dtype)
                touched = [
                    range(
                        edges.searchsorted(span.start, "right") - 1, edges.searchsorted(span.stop)
                    )
                    for edges, span in zip(self._edges, region, strict=True)
                ]
                for index in itertools.product(*touched):
                    part, found = self._read_part(store, index, region)
                    values[relative_to(part, [span.start for span in region])] = found
                yield values

    def _read_part(
        self, store: Store, index: ChunkIndex, region: Region
    ) -> tuple[Region, np.ndarray]:
        """The part of a region that lies in one chunk, and its values."""
        chunk = tuple(
            slice(int(edges[i]), int(edges[i + 1]))
            for edges, i in zip(self._edges, index, strict=True)
        )
        part = tuple(
            slice(max(own.start, span.start), min(own.stop, span.stop))
            for own, span in zip(chunk, region, strict=True)
        )
        lengths = shape_of(chunk)
        corner = chunk_corner(index, lengths)  # where the regular array has this chunk
        array = _regular_array(store, self._metadata, np.add(corner, lengths).tolist(), lengths)
        shift = [own.start - start for own, start in zip(chunk, corner, strict=True)]
        with blaming(self.location, lambda: f"chunk {index}"), self.location.guarded():
            return part, np.asarray(array[relative_to(part, shift)])

    def absence(self, axis: int) -> Absence:
        if not self.location.can_list:
            return Absence()
        keys = (key for key, _ in self.location.files() if re.fullmatch(r"[c\d./]+", key))
        indices = {tuple(map(int, re.findall(r"\d+", key))) for key in keys}
        counts = [len(edges) - 1 for edges in self._edges]
        stored = [i for i in indices if len(i) == len(counts) and np.less(i, counts).all()]
        edges, places = self._edges[axis], np.array([index[axis] for index in stored], np.intp)
        rows = uncovered(np.column_stack([edges[places], edges[places + 1]]), self.shape[axis])
        return Absence(rows=rows, chunks=int(np.prod(counts)) - len(stored))

    def stamp(self, axis: int, length: int) -> Stamp | None:
        """Of all its files, so an update after an append reads the old rows again."""
        if not self.location.can_list:
            return None
        files = repr(sorted(self.location.files()))
        return {"digest": hashlib.sha256(files.encode()).hexdigest()[:32]}
