"""Remote files as GDAL sees them. Each read goes through `Location`, so GDAL requests nothing."""

import io
import os
import posixpath
from collections.abc import Mapping
from typing import BinaryIO

from rasterio.abc import FileContainer

from bigpca.filesystem import Location


class RemoteFiles(FileContainer):
    """A folder that holds just these files, with these sizes."""

    def __init__(self, sizes: Mapping[Location, int]) -> None:
        self._files = {location.name: (location, size) for location, size in sizes.items()}
        self.failure: BaseException | None = None  # an exception cannot pass through GDAL

    def _entry(self, path: str) -> tuple[Location, int]:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self._files[posixpath.basename(path)]

    def open(self, path: str, mode: str = "r", **details: object) -> io.RawIOBase:
        return _Stream(self, self._entry(path)[0])

    def isfile(self, path: str) -> bool:
        return posixpath.basename(path) in self._files

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return list(self._files)

    def size(self, path: str) -> int:
        return self._entry(path)[1] if self.isfile(path) else 0

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(f"{path} is an input")


class _Stream(io.RawIOBase):
    """To GDAL, a read that fails is a short one. Its cause is kept, to be raised afterwards."""

    def __init__(self, folder: RemoteFiles, location: Location) -> None:
        self._folder = folder
        self._location = location
        self._file: BinaryIO | None = None
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (
            offset + (0, self._position, self._folder.size(self._location.name))[whence]
        )
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self._folder.failure:
            return b""
        try:
            self._file = self._file or self._location.open()
            self._file.seek(self._position)
            data = self._file.read(size)
        except BaseException as error:
            self._folder.failure = error
            return b""
        self._position += len(data)
        return data

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()
