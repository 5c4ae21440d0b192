"""The local file system."""

import io
import mmap
import os
import shutil
import uuid
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np

from bigpca.filesystem.location import ByteBuffer, Entry, Location, Request
from bigpca.filesystem.read_ahead import with_read_ahead

if TYPE_CHECKING:
    from zarr.abc.store import Store

ABSENT_ERRORS = (FileNotFoundError, NotADirectoryError)
# Reads of this many bytes are mapped: copying them out of the page cache would cost a tenth of
# decoding them.
MMAP_MIN_BYTES = 1 << 20


def _entry(status: os.stat_result) -> Entry:
    return Entry(status.st_size, str(status.st_mtime_ns))


def _files(folder: str, prefix: str) -> Iterator[tuple[str, Entry]]:
    with suppress(*ABSENT_ERRORS), os.scandir(folder) as items:
        for item in items:
            if item.is_dir():
                yield from _files(item.path, f"{prefix}{item.name}/")
            elif item.is_file():
                with suppress(*ABSENT_ERRORS):  # a writer's temporary file may be gone by now
                    yield prefix + item.name, _entry(item.stat())


def _mapped(file: io.FileIO, start: int, size: int | None) -> memoryview:
    """`size` bytes (None: all) from `start`, mapped until the last reference to them ends."""
    skipped = start % mmap.ALLOCATIONGRANULARITY  # a map must begin at a multiple of this
    left = os.fstat(file.fileno()).st_size - start
    length = skipped + (left if size is None else min(size, left))
    view = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start - skipped)
    return memoryview(view)[skipped:]


@dataclass(frozen=True)
class LocalLocation(Location):
    """The file or folder at an absolute path."""

    path: str

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> Self:
        return type(self)(os.path.dirname(self.path))

    def __truediv__(self, key: str) -> Self:
        return type(self)(os.path.join(self.path, *key.split("/"))) if key else self

    def resolved(self) -> Self:
        return type(self)(os.path.realpath(self.path))

    def identity(self) -> Hashable:
        status = os.stat(self.path)
        # Some network file systems make up inode numbers, so those only count for hard links.
        is_hard_linked = status.st_nlink > 1 and status.st_ino and not S_ISDIR(status.st_mode)
        return (status.st_dev, status.st_ino) if is_hard_linked else self.resolved().path

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def stat(self) -> Entry | None:
        with suppress(*ABSENT_ERRORS):
            status = os.stat(self.path)
            return None if S_ISDIR(status.st_mode) else _entry(status)
        return None

    def children(self) -> list[str]:
        with suppress(*ABSENT_ERRORS):
            return sorted(os.listdir(self.path))
        return []

    def files(self) -> Iterator[tuple[str, Entry]]:
        return _files(self.path, "")

    def read(self) -> bytes | None:
        if self.stat() is None:
            return None
        with suppress(*ABSENT_ERRORS), self.open() as file:
            return file.read()
        return None

    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[memoryview | None]:
        # Each system call hands the GIL over, which is what many threads on small files wait for.
        # So a file is read before its size is asked for.
        prefix = os.path.join(self.path, "")
        buffer = np.empty(MMAP_MIN_BYTES, np.uint8).data

        def read(key: str, start: int, size: int | None) -> memoryview | None:
            try:
                with io.FileIO(prefix + key) as file:
                    if start:
                        file.seek(start)
                    count = file.readinto(buffer[:size]) or 0
                    if count < len(buffer):
                        return buffer[:count]
                    return _mapped(file, start, size)
            except ABSENT_ERRORS:
                return None

        return (read(*request) for request in with_read_ahead(prefix, [*requests], ahead))

    def open(self) -> BinaryIO:
        return open(self.path, "rb")

    def write(self, *parts: ByteBuffer) -> None:
        os.makedirs(self.parent.path, exist_ok=True)
        temporary = self.parent / f".{uuid.uuid4().hex}.partial"
        try:
            with open(temporary.path, "wb") as file:
                file.writelines(parts)
            os.replace(temporary.path, self.path)
        except BaseException:
            temporary.delete()
            raise

    def copy_to(self, target: Self) -> None:
        os.makedirs(target.parent.path, exist_ok=True)
        shutil.copyfile(self.path, target.path)

    def move_in(self, path: Path) -> None:
        os.replace(path, self.path)

    def delete(self) -> None:
        with suppress(*ABSENT_ERRORS):
            if os.path.isdir(self.path):
                shutil.rmtree(self.path)
            else:
                os.remove(self.path)

    def delete_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)

    def zarr_store(self, read_only: bool = True) -> "Store":
        from zarr.storage import LocalStore  # zarr is slow to import

        return LocalStore(self.path, read_only=read_only)
