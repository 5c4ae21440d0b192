"""Deflated HDF5 chunks, decoded outside h5py.

h5py holds one lock for the whole process while zlib inflates, so threads gain nothing there.
libdeflate needs no lock, and is two to four times as fast on each thread.
"""

import math
from dataclasses import dataclass
from typing import Any

import deflate
import numpy as np

from bigpca.errors import require
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.grids import Region, chunk_indices, chunk_overlap, relative_to

DEFLATE, SHUFFLE = 1, 2  # HDF5's numbers for its filters
SMALLEST_CHUNK_BYTES = 4096  # below this, Python's time for each chunk outweighs the gain


@dataclass(frozen=True)
class Inflater:
    chunks: tuple[int, ...]
    dtype: np.dtype  # as stored
    is_shuffled: bool

    @classmethod
    def of(cls, dataset: Any) -> "Inflater | None":
        """None unless the chunks are numpy's own numbers, deflated and perhaps shuffled."""
        dtype, settings = dataset.dtype, dataset.id.get_create_plist()
        filters = [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]
        if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]) or dtype.kind not in "iuf":
            return None
        if not dataset.id.get_storage_size():  # h5py cannot even look for a chunk of it
            return None
        is_standard = dataset.id.get_type() == require("h5py", "xarray").h5t.py_create(dtype)
        if not is_standard or math.prod(dataset.chunks) * dtype.itemsize < SMALLEST_CHUNK_BYTES:
            return None
        return cls(dataset.chunks, np.dtype(dtype.str), SHUFFLE in filters)

    def read(self, dataset: Any, region: Region, out: np.ndarray) -> None:
        for index in chunk_indices(region, self.chunks):
            corner = tuple(i * size for i, size in zip(index, self.chunks, strict=True))
            part = chunk_overlap(index, self.chunks, region)
            target = out[relative_to(part, tuple(span.start for span in region))]
            if (data := self._inflated(dataset, corner)) is None:
                target[...] = dataset[part]
            elif not self.is_shuffled:
                target[...] = data.view(self.dtype).reshape(self.chunks)[relative_to(part, corner)]
            elif target.shape == self.chunks and target.flags.c_contiguous and self.dtype.isnative:
                _unshuffle(data, target)
            else:
                with borrowed(self.chunks, self.dtype) as chunk:
                    target[...] = _unshuffle(data, chunk)[relative_to(part, corner)]

    def _inflated(self, dataset: Any, corner: tuple[int, ...]) -> np.ndarray | None:
        """None for a chunk that is unwritten, unfiltered or damaged, which HDF5 tells apart."""
        size = math.prod(self.chunks) * self.dtype.itemsize
        try:
            # Not every h5py takes its own lock for this call, and HDF5 crashes without it.
            with require("h5py._objects", "xarray").phil:
                skipped_filters, stored = dataset.id.read_direct_chunk(corner)
            data = b"" if skipped_filters else deflate.zlib_decompress(stored, size)
        except (RuntimeError, OSError, deflate.DeflateError):
            return None
        return np.frombuffer(data, np.uint8) if len(data) == size else None


def _unshuffle(data: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Shuffling stores every value's first byte, then every second one, and so on."""
    values = out.reshape(-1).view(np.uint8).reshape(-1, out.itemsize)
    for place, plane in enumerate(data.reshape(out.itemsize, -1)):
        values[:, place] = plane
    return out
