"""Deflated HDF5 chunks, decoded outside h5py.

h5py holds one lock for the whole process while zlib inflates, so threads gain nothing there.
libdeflate needs no lock, and is two to four times as fast on each thread.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import deflate
import numpy as np

from bigpca.errors import require
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.regions import (
    Region,
    chunk_corner,
    chunk_indices,
    chunk_overlap,
    relative_to,
)
from bigpca.readers.hdf5.filters import filters_of

if TYPE_CHECKING:
    import h5py

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for its filters
SMALLEST_CHUNK_BYTES = 4096  # below this, Python's time for each chunk outweighs the gain


@dataclass(frozen=True)
class Inflater:
    """Reads a dataset whose chunks are numpy's own numbers, deflated and perhaps shuffled."""

    chunks: tuple[int, ...]
    dtype: np.dtype  # as stored
    is_shuffled: bool

    @classmethod
    def of(cls, dataset: "h5py.Dataset") -> "Inflater | None":
        """None for any other dataset."""
        dtype, filters = dataset.dtype, list(filters_of(dataset))
        if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]) or dtype.kind not in "iuf":
            return None
        if not dataset.id.get_storage_size():  # h5py cannot even look for a chunk of it
            return None
        # HDF5 also has numbers such as 12-bit integers, which it converts as it reads.
        if dataset.id.get_type() != require("h5py", "xarray").h5t.py_create(dtype):
            return None
        if math.prod(dataset.chunks) * dtype.itemsize < SMALLEST_CHUNK_BYTES:
            return None
        return cls(dataset.chunks, np.dtype(dtype.str), is_shuffled=SHUFFLE in filters)

    def read(self, dataset: "h5py.Dataset", region: Region, out: np.ndarray) -> None:
        """Fill `out`, which has the region's shape."""
        region_corner = [span.start for span in region]
        for index in chunk_indices(region, self.chunks):
            corner = chunk_corner(index, self.chunks)
            overlap = chunk_overlap(index, self.chunks, region)
            target = out[relative_to(overlap, region_corner)]
            in_chunk = relative_to(overlap, corner)
            data = self._inflated(dataset, corner)
            if data is None:
                target[...] = dataset[overlap]
            elif not self.is_shuffled:
                target[...] = data.view(self.dtype).reshape(self.chunks)[in_chunk]
            elif target.shape == self.chunks and target.flags.c_contiguous and self.dtype.isnative:
                _unshuffle(data, target)
            else:
                with borrowed(self.chunks, self.dtype) as chunk:
                    _unshuffle(data, chunk)
                    target[...] = chunk[in_chunk]

    def _inflated(self, dataset: "h5py.Dataset", corner: tuple[int, ...]) -> np.ndarray | None:
        """None for a chunk that is unwritten, unfiltered or damaged, which HDF5 tells apart."""
        size = math.prod(self.chunks) * self.dtype.itemsize
        try:
            skipped_filters, stored = read_stored_chunk(dataset, corner)
            if skipped_filters:
                return None
            data = deflate.zlib_decompress(stored, size)
        except (RuntimeError, OSError, deflate.DeflateError):
            return None
        return np.frombuffer(data, np.uint8) if len(data) == size else None


def read_stored_chunk(dataset: "h5py.Dataset", corner: tuple[int, ...]) -> tuple[int, bytes]:
    """A bit for each filter that this chunk was spared, and its bytes."""
    # `phil`, h5py's lock around HDF5, is private. But not every h5py takes it for this one call,
    # and HDF5 then crashes if another thread is in any other. No lock of ours would cover those.
    with require("h5py._objects", "xarray").phil:
        return dataset.id.read_direct_chunk(corner)


def is_stored(dataset: "h5py.Dataset", corner: tuple[int, ...]) -> bool:
    """Whether a chunk was written. It is not read: h5py first finds that it has no room for it."""
    try:
        with require("h5py._objects", "xarray").phil:  # see `read_stored_chunk`
            dataset.id.read_direct_chunk(corner, out=bytearray(1))
    except ValueError:
        return True
    except (RuntimeError, OSError):
        return False
    return True


def _unshuffle(data: np.ndarray, out: np.ndarray) -> None:
    """Shuffling stores every value's first byte, then every second one, and so on."""
    bytes_by_value = out.reshape(-1).view(np.uint8).reshape(-1, out.itemsize)
    for place, plane in enumerate(data.reshape(out.itemsize, -1)):
        bytes_by_value[:, place] = plane
