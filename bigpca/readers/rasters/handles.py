"""Ways to an open rasterio data set: a file that each reader opens, or the caller's own object."""

import contextvars
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location
from bigpca.readers.damage import damaged, reading
from bigpca.readers.rasters.names import TIFF_MAGIC, begins_with, header_of, sidecars_of
from bigpca.readers.rasters.remote_files import RemoteFiles

T = TypeVar("T")

# Neither the filters of warnings nor GDAL's table of openers is safe across threads.
_opening = threading.RLock()


def gdal_environment(**settings: object) -> AbstractContextManager[object]:
    """GDAL's messages go to `logging` in it, and rasterio looks for no credentials."""
    return rasterio.Env(session=DummySession(), **settings)


@contextmanager
def opening() -> Iterator[None]:
    """For opening a raster, which may well lack a place on the globe."""
    with _opening, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


class Session:
    """One reader's use of an open data set."""

    def __init__(self, name: object, remote: RemoteFiles | None = None) -> None:
        self.name = name
        self.remote = remote
        # rasterio keeps its openers in the context, and a reader may be closed on another thread.
        self._context = contextvars.copy_context()

    def run(self, action: Callable[[], T]) -> T:
        """Call rasterio. A failure is blamed on the storage if that failed, else on the file."""
        with reading(self.name), gdal_environment():
            try:
                return self._context.run(action)
            except RasterioError as error:  # whose own text only points to its cause
                cause = str(error.__cause__ or error).partition("\n")[0]
                raise damaged(self.name, cause.rstrip(".")) from error
            finally:
                if self.remote and self.remote.failure:
                    raise self.remote.failure


class RasterHandle(ABC):
    name: object  # for messages
    location: Location | None = None
    sidecars: tuple[Location, ...] = ()

    @abstractmethod
    def opened(self) -> AbstractContextManager[tuple[DatasetReader, Session]]:
        """The data set, each use of which goes through the session."""

    def exclusive(self) -> AbstractContextManager[object]:
        """To be held while reading, since a data set serves one thread at a time."""
        return nullcontext()


class RasterFile(RasterHandle):
    """A GeoTIFF or an ENVI data file. No other driver is tried: some, as VRT's, follow URLs."""

    location: Location

    def __init__(self, location: Location) -> None:
        self.name = self.location = location
        with reading(location):
            self.header = None if begins_with(location, TIFF_MAGIC) else self._find_header()
            self.sidecars = (*sidecars_of(location), *filter(None, [self.header]))
            for file in self.sidecars:
                if file.name.endswith(".msk") and not begins_with(file, TIFF_MAGIC):
                    raise damaged(file, "it is no TIFF, as a mask must be")
        self.sizes = {file: _size(file) for file in (location, *self.sidecars)}

    def _find_header(self) -> Location:
        if header := header_of(self.location):
            return header
        raise damaged(self.location, "it is no TIFF, and has no ENVI header (.hdr) beside it")

    @contextmanager
    def opened(self) -> Iterator[tuple[DatasetReader, Session]]:
        remote = RemoteFiles(self.sizes) if self.location.is_remote else None
        session = Session(self.location, remote)
        with opening():
            dataset = session.run(partial(self._open, remote))
        try:
            yield dataset, session
        finally:
            with _opening:
                session.run(dataset.close)

    def _open(self, remote: RemoteFiles | None) -> DatasetReader:
        path = Path("/", self.location.name) if remote else Path(str(self.location))
        driver = "ENVI" if self.header else "GTiff"
        dataset = rasterio.open(path, driver=driver, opener=remote, sharing=False)
        _ = dataset.mask_flag_enums  # this opens any file of masks, now that the lock is held
        return dataset


def _size(file: Location) -> int:
    if (entry := file.stat()) is None:
        raise NotFoundError(f"{file} does not exist.")
    return entry.size


class OpenRaster(RasterHandle):
    """Whatever the caller has opened, such as a WarpedVRT. It must stay open."""

    name = "the input"

    def __init__(self, dataset: DatasetReader) -> None:
        self._dataset = dataset
        self._lock = threading.Lock()

    @contextmanager
    def opened(self) -> Iterator[tuple[DatasetReader, Session]]:
        if self._dataset.closed:
            raise InputError("the input is a closed raster. Keep it open, or give its path.")
        yield self._dataset, Session(self.name)

    def exclusive(self) -> AbstractContextManager[object]:
        return self._lock
