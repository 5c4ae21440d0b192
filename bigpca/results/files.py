"""Outputs that are one file: tables, bare models and reports."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bigpca.errors import OutputExistsError
from bigpca.filesystem import Location

SEARCHED_BYTES = 1 << 20


def _carries(location: Location, size: int, mark: bytes) -> bool:
    with location.open() as file:
        head = file.read(SEARCHED_BYTES)
        file.seek(max(0, size - SEARCHED_BYTES))
        return mark in head or mark in file.read()


@contextmanager
def staged_file(location: Location, overwrite: bool, mark: bytes) -> Iterator[Path]:
    """A local path to write, which becomes `location` whole or not at all.

    `mark` is something that every file of this kind from bigpca holds near one of its ends.
    """
    location = location.resolved()
    if location.exists():
        entry = location.stat()
        if entry is None or not _carries(location, entry.size, mark):
            raise OutputExistsError(
                f"{location} exists and is not bigpca's, so it is never replaced."
            )
        if not overwrite:
            raise OutputExistsError(f"{location} exists. Replace it with --overwrite.")
    folder = None if location.is_remote else Path(str(location.parent))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bigpca-", dir=folder) as staging:
        path = Path(staging, location.name)
        yield path
        location.move_in(path)
