"""Making local files outlast a power cut. An object store has done so when a write returns."""

import errno
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bigpca.filesystem.location import Entry, Location

CONCURRENT_SYNCS = 16  # a file system serves those that wait together with one flush of the disk
# From a file system that cannot sync a folder, or for one that may be written but not read.
CANNOT_SYNC = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EACCES, errno.EBADF)


def sync(*places: Location) -> None:
    """Wait until these files' bytes, or these folders' lists of names, are on the disk."""
    paths = [str(place) for place in places if not place.is_remote]
    if len(paths) <= 3:  # not worth a thread
        _sync_paths(paths)
        return
    shares = [paths[first::CONCURRENT_SYNCS] for first in range(min(len(paths), CONCURRENT_SYNCS))]
    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(_sync_paths, shares))


def start_syncing(file: Location) -> None:
    """Let the disk work on a file while the job goes on, so that `sync` has little to wait for."""
    if file.is_remote or not hasattr(os, "posix_fadvise"):
        return
    with suppress(OSError), file.open() as opened:
        # This starts the writing. Pages that are not on the disk yet stay in the cache.
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _sync_paths(paths: Iterable[str]) -> None:
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except FileNotFoundError:  # a running task's temporary file
            pass
        except OSError as error:
            if error.errno not in CANNOT_SYNC:
                raise


class TreeSyncer:
    """Syncs what has been written below some folders since it was last asked."""

    def __init__(self) -> None:
        self._synced: dict[Location, dict[str, Entry]] = {}

    def watch(self, folder: Location) -> None:
        if not folder.is_remote:
            self._synced.setdefault(folder, {})

    def sync(self) -> None:
        for folder, before in self._synced.items():
            files = folder.walk()
            new = {key for key, entry in files.items() if before.get(key) != entry}
            sync(*(folder / key for key in new | _folders_of(new)))
            self._synced[folder] = files


def _folders_of(keys: set[str]) -> set[str]:
    """The keys of all folders above these, where "" is the top."""
    folders = set()
    for key in keys:
        while key:
            key = key.rpartition("/")[0]
            folders.add(key)
    return folders
