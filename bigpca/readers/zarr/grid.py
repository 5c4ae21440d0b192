"""A zarr array as a grid."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import zarr
from zarr.storage import StorePath

from bigpca.filesystem import Location
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.narrow_floats import is_narrow_float
from bigpca.readers.arrays.regions import Region, chunk_indices, chunk_overlap, chunk_test
from bigpca.readers.decisions.which_rows import unwritten
from bigpca.readers.schema import NUMERIC_KINDS
from bigpca.readers.source import BLOCK_BYTES, Absence, Stamp
from bigpca.readers.zarr.chunk_files import ChunkFiles
from bigpca.readers.zarr.chunks import ChunkDecoder, blaming
from bigpca.readers.zarr.region_reader import ASSEMBLY_BYTES, RegionReader
from bigpca.readers.zarr.store import is_zip, zarr_store

MOST_HASHED_BYTES = 128 << 20  # of values, for one stamp


class ZarrGrid(Grid):
    """`array`, which was opened from the store at `location`.

    If it is `complete`, an absent chunk is an error, and not the fill value.
    """

    def __init__(self, location: Location, array: zarr.Array, complete: bool = False) -> None:
        self.location = location
        self.path = array.path
        self.metadata = array.metadata
        self.complete = complete
        self.shape = array.shape
        self.chunks = array.chunks
        self.dtype = array.dtype
        if self.dtype.kind in NUMERIC_KINDS or is_narrow_float(self.dtype):
            self.dtype = self.dtype.newbyteorder("=")
        self.fill_value = 0 if array.fill_value is None else array.fill_value
        self._files = ChunkFiles(location, array)
        if is_zip(location) and self._files.shard_index is not None:
            self.chunks = self._files.file_shape  # a zip member is read whole
        self.small_reads = self.chunk_bytes < ASSEMBLY_BYTES and not location.is_remote
        self._reader = self._own_reader(array)
        self._absence_by_axis: dict[int, Absence] = {}

    def _own_reader(self, array: zarr.Array) -> RegionReader | None:
        """None if the array is left to zarr's pipeline."""
        has_unusual_shards = array.shards is not None and self._files.shard_index is None
        if is_zip(self.location) or has_unusual_shards:
            return None
        decoder = ChunkDecoder.of(array)
        if decoder is None:
            return None
        return RegionReader(
            files=self._files,
            decoder=decoder,
            shape=self.shape,
            chunks=self.chunks,
            dtype=self.dtype,
            fill_value=self.fill_value,
        )

    def read_bytes(self, region_bytes: int) -> int:
        if self._reader is not None:
            return self._reader.read_bytes(region_bytes)
        # The last region and the next, and the pipeline's copies of all their chunks at once.
        return 2 * region_bytes + 3 * max(self.chunk_bytes, region_bytes)

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        if self._reader is not None:
            return self._reader.regions(regions, self.complete)
        return self._through_pipeline(regions)

    def _through_pipeline(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with zarr_store(self.location) as store:
            # From the metadata as it was, so that it is neither fetched again nor seen to change.
            opened = zarr.AsyncArray(self.metadata, StorePath(store, self.path))
            array = zarr.Array(opened)  # type: ignore[type-var]  # of either format
            for region in regions:
                describe = partial(_describe_region, region)
                with blaming(self._files.folder, describe), self.location.guarded():
                    values = np.asarray(array[region], self.dtype)
                yield values

    def absence(self, axis: int) -> Absence:
        if axis not in self._absence_by_axis:
            stored, chunk_shape = self._files.stored_chunks()
            absent = unwritten(stored, self.shape, chunk_shape, axis, self.wanted)
            self.complete = not absent.chunks
            self._absence_by_axis[axis] = absent
        return self._absence_by_axis[axis]

    def stamp(self, axis: int, length: int) -> Stamp:
        """A hash of the array's form, its files' sizes and versions, and the last file's values.

        Appending rewrites the last, partial file, so its old rows are known by their values,
        unless that would take a pass of its own. Models hold these hashes: what goes into one,
        down to the punctuation, cannot change.
        """
        file_shape = self._files.file_shape
        axes_before, axes_after = self.shape[:axis], self.shape[axis + 1 :]
        slab_bytes = math.prod(axes_before + axes_after) * self.dtype.itemsize
        known_by_files = length - length % file_shape[axis]
        if (length - known_by_files) * slab_bytes > MOST_HASHED_BYTES:
            known_by_files = length

        form = (axes_before, axes_after, file_shape, self.dtype, self.fill_value)
        digest = hashlib.sha256(" ".join(map(str, form)).encode())

        digest.update(b"[")  # as in the repr of a list, which may be too long to make
        separator, is_wanted = "", chunk_test(self.wanted, file_shape)
        for index, size, version in self._files.listing():
            if index[axis] * file_shape[axis] < known_by_files and is_wanted(index):
                digest.update(f"{separator}{(index, size, version)!r}".encode())
                separator = ", "
        digest.update(b"]")

        for values in self._bounded_reads(axis, known_by_files, length, slab_bytes):
            digest.update(np.ascontiguousarray(values).data)
        return {"digest": digest.hexdigest()[:32]}

    def _bounded_reads(
        self, axis: int, start: int, stop: int, slab_bytes: int
    ) -> Iterator[np.ndarray]:
        """The values in a range of an axis, a block at a time; by chunks if blocks are large."""
        thickness = self.chunks[axis]
        step = thickness * max(1, BLOCK_BYTES // max(1, thickness * slab_bytes))
        for first in range(start, stop, step):
            band = self.along(axis, first, min(first + step, stop))
            pieces = [band]
            if step * slab_bytes > 2 * BLOCK_BYTES or self.wanted:
                is_wanted = chunk_test(self.wanted, self.chunks)
                indices = filter(is_wanted, chunk_indices(band, self.chunks))
                pieces = [chunk_overlap(index, self.chunks, band) for index in indices]
            yield from self.regions(pieces)


def _describe_region(region: Region) -> str:
    place = ", ".join(f"{span.start}:{span.stop}" for span in region)
    return f"a chunk in [{place}]"
