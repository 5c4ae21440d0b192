"""Outputs that are one file: tables, bare models and reports."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bigpca.errors import InputError, OutputExistsError
from bigpca.filesystem import Location, locate
from bigpca.filesystem.syncing import sync
from bigpca.pca.identity import digest
from bigpca.results.locks import acquire
from bigpca.results.transaction import beside

SEARCHED_BYTES = 1 << 20
OPEN_FILES = Path("/proc/self/fd")


def _carries(location: Location, size: int, mark: bytes) -> bool:
    with location.open() as file:
        head = file.read(SEARCHED_BYTES)
        file.seek(max(0, size - SEARCHED_BYTES))
        return mark in head or mark in file.read()


@contextmanager
def staged_file(
    location: Location, overwrite: bool, mark: bytes, needs_name: bool = False
) -> Iterator[Path]:
    """A local path to write, which becomes `location` whole or not at all.

    `mark` is something that every file of this kind from bigpca holds near one of its ends.
    `needs_name` is for a library that resolves the path, as HDF5 does, to find it in a folder.
    """
    location = location.resolved()
    if not location.can_list:
        raise InputError(f"cannot write to {location}: http(s) is for inputs only.")
    if location.exists():
        entry = location.stat()
        if entry is None or not _carries(location, entry.size, mark):
            raise OutputExistsError(
                f"{location} exists and is not bigpca's, so it is never replaced."
            )
        if not overwrite:
            raise OutputExistsError(f"{location} exists. Replace it with --overwrite.")
    # Beside a local output, so that it need not be copied; in the temporary folder otherwise.
    local = location
    if location.is_remote:
        local = locate(tempfile.gettempdir()) / digest(str(location))
    folder = Path(str(local.parent))
    folder.mkdir(parents=True, exist_ok=True)
    unnamed = None if needs_name else _open_unnamed(folder)
    if unnamed is None:
        with _work_folder(local, location) as work:
            yield work / location.name
            _put_in_place(work / location.name, location)
        return
    with unnamed:
        path = OPEN_FILES / str(unnamed.fileno())
        yield path
        if location.is_remote:
            location.move_in(path)
            return
        os.fsync(unnamed.fileno())  # the slow part, while a kill still leaves nothing
        with _work_folder(local, location) as work:
            named = work / location.name
            try:  # only with a `src_dir_fd`, which this path ignores, does Python follow the link
                os.link(path, named, src_dir_fd=unnamed.fileno())
            except OSError:  # a file system without links
                shutil.copyfile(path, named)
            _put_in_place(named, location)


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file in no folder, which ends with its process. Linux has these on most local disks."""
    flag = getattr(os, "O_TMPFILE", None)
    if flag is None or not OPEN_FILES.is_dir():
        return None
    try:
        return open(os.open(folder, flag | os.O_RDWR, 0o666), "rb")
    except OSError:
        return None


@contextmanager
def _work_folder(local: Location, target: Location) -> Iterator[Path]:
    """An empty folder, which takes the place of any that a killed job on this target left."""
    work = beside(local, "bigpca")
    lock, stage = acquire(work / "lock", target), work / "file"
    try:
        stage.delete()
        os.mkdir(str(stage))
        yield Path(str(stage))
    finally:
        stage.delete()
        lock.release()


def _put_in_place(path: Path, location: Location) -> None:
    if not location.is_remote:
        sync(locate(path))
    location.move_in(path)
    sync(location.parent)
