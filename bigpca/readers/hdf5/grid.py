"""An HDF5 dataset as a grid. h5py's objects do not pickle, so each reader opens the file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.base import Grid
from bigpca.readers.arrays.raw_grid import contiguous_chunks
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.damage import reading
from bigpca.readers.hdf5.chunks import Inflater

if TYPE_CHECKING:
    import h5py

CACHE_BYTES = 1 << 20  # HDF5's cache of decoded chunks


@contextmanager
def hdf5_file(location: Location) -> Iterator["h5py.File"]:
    """The file, open for reading. A failure within this context is blamed on it."""
    h5py = require("h5py", "xarray")
    with reading(location), ExitStack() as stack:
        # Only by its path can HDF5 follow a file's links to other files.
        target = stack.enter_context(location.open()) if location.is_remote else str(location)
        yield stack.enter_context(h5py.File(target, "r", rdcc_nbytes=CACHE_BYTES))


class Hdf5Grid(Grid):
    """`dataset`, or one `field` of its records, which was opened from the file at `location`.

    Give its `path` there if it may have been reached by a link: it knows only its path in the
    other file.
    """

    def __init__(
        self,
        location: Location,
        dataset: "h5py.Dataset",
        *,
        field: str | None = None,
        path: str | None = None,
    ) -> None:
        self.location = location
        self.path = path or dataset.name
        self.field = field
        dtype = dataset.dtype if field is None else dataset.dtype[field]
        self.dtype = np.dtype(dtype.base.str).newbyteorder("=")  # without h5py's enum labels
        chunks = dataset.chunks
        if chunks is None:
            chunks = contiguous_chunks(dataset.shape, dataset.dtype.itemsize, location)
        self.shape = dataset.shape + dtype.shape  # a field may itself be an array
        self.chunks = chunks + dtype.shape
        self._is_virtual = dataset.is_virtual
        self._inflater = Inflater.of(dataset)

    def read_bytes(self, region_bytes: int) -> int:
        copies = 1
        if self.field is not None:
            copies += 1  # h5py's, which is then converted
        if self.location.is_remote:
            copies += 2  # the response, and the file object's buffer
        return copies * region_bytes + 3 * self.chunk_bytes + 3 * CACHE_BYTES

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        if self._is_virtual and self.location.is_remote:  # HDF5 would read it as its fill value
            raise InputError(f"{self.path} in {self.location} lies in other files. Download them.")
        with hdf5_file(self.location) as file:
            dataset = file[self.path]
            for region in regions:
                shape = shape_of(region)
                if self.field is not None:
                    yield dataset.fields(self.field)[region[0]][:, *region[1:]].astype(self.dtype)
                elif self.dtype.kind not in "iuf" or not shape or 0 in shape:
                    yield np.asarray(dataset[region], self.dtype)  # `read_direct` cannot do these
                else:
                    with borrowed(shape, self.dtype) as out:
                        if self._inflater:
                            self._inflater.read(dataset, region, out)
                        else:
                            dataset.read_direct(out, region)
                        yield out
