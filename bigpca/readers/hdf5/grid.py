"""An HDF5 dataset as a grid. h5py's objects do not pickle, so each reader opens the file."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from bigpca.errors import InputError, require
from bigpca.filesystem import Location, locate
from bigpca.filesystem.buffers import borrowed
from bigpca.readers.arrays.base import Grid, SlicedGrid
from bigpca.readers.arrays.raw_grid import contiguous_chunks
from bigpca.readers.arrays.regions import Region, shape_of
from bigpca.readers.damage import reading
from bigpca.readers.hdf5.chunks import Inflater
from bigpca.readers.hdf5.filters import BUILT_IN, filters_of, load_plugins, refuse_missing_filter
from bigpca.readers.hdf5.storage import absence_of, files_behind
from bigpca.readers.source import Absence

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
    other file. Without a location, it is read through `dataset`, which must stay open.
    """

    def __init__(
        self,
        location: Location | None,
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
        self._is_remote = location is not None and location.is_remote
        chunks = dataset.chunks
        if chunks is None:
            chunks = contiguous_chunks(dataset.shape, dataset.dtype.itemsize, self._is_remote)
        self.shape = dataset.shape + dtype.shape  # a field may itself be an array
        self.chunks = chunks + dtype.shape
        self._name = f"{self.path} in {location or 'the input'}"
        self._open_dataset = dataset if location is None else None
        self._lies_in_other_files = dataset.is_virtual or bool(dataset.external)
        is_elsewhere = self._lies_in_other_files or dataset.file.filename != str(location)
        self._has_linked_files = is_elsewhere and location is not None and not self._is_remote
        self._is_virtual = dataset.is_virtual
        self._filters = filters_of(dataset)
        self._inflater = Inflater.of(dataset)
        self._absence_by_axis: dict[int, Absence] = {}

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if self.location is None:  # an open file cannot travel to another process
            return SlicedGrid, (self.read_all(),)
        return super().__reduce_ex__(protocol)

    def read_bytes(self, region_bytes: int) -> int:
        copies = 1
        if self.field is not None:
            copies += 1  # h5py's, which is then converted
        if self._is_remote:
            copies += 2  # the response, and the file object's buffer
        return copies * region_bytes + 3 * self.chunk_bytes + 3 * CACHE_BYTES

    @contextmanager
    def _opened(self) -> Iterator["h5py.Dataset"]:
        if self._lies_in_other_files and self._is_remote:  # HDF5 would look for them on this disk
            raise InputError(f"{self._name} lies in other files. Download them.")
        if self._is_virtual or not self._filters.keys() <= BUILT_IN:  # its sources may be filtered
            load_plugins()
        if self.location is None:
            with reading(self._name):
                yield self._open_dataset
        else:
            with hdf5_file(self.location) as file:
                yield file[self.path]

    def regions(self, regions: Sequence[Region]) -> Iterator[np.ndarray]:
        with self._opened() as dataset:
            try:
                yield from self._read(dataset, regions)
            except OSError:
                refuse_missing_filter(self._filters, self._name)
                raise

    def _read(self, dataset: "h5py.Dataset", regions: Sequence[Region]) -> Iterator[np.ndarray]:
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

    def absence(self, axis: int) -> Absence:
        if axis not in self._absence_by_axis:
            with self._opened() as dataset:
                self._absence_by_axis[axis] = absence_of(
                    dataset, axis, self._name, wanted=self.wanted
                )
        return self._absence_by_axis[axis]

    def linked_files(self) -> Sequence[Location]:
        if not self._has_linked_files:
            return ()
        with self._opened() as dataset:
            files = [locate(path) for path in sorted(files_behind(dataset))]
        return [file for file in files if str(file) != str(self.location)]
