"""What the file system tells of a source, without any reading."""

import hashlib
import os

from bigpca.filesystem.local import LocalLocation
from bigpca.pca.identity import digest
from bigpca.readers.source import Source


def files_digest(source: Source) -> str | None:
    """Of the sizes and versions of a source's files. While it holds, nothing is read.

    A file on disk adds its inode's time of change, which no program can set back.
    """
    location = source.location
    if location is None or not location.can_list:
        return None
    if entry := location.stat():
        state = digest(entry._replace(version=entry.version + source.revision))
        status = _status(source)
        return f"{state}:{status.st_ctime_ns}" if status else state
    # A sum needs no order, and so no list of what may be millions of files.
    hashes = (hashlib.sha256(repr((key, *entry)).encode()) for key, entry in location.files())
    return digest(sum(int.from_bytes(each.digest()) for each in hashes))


def is_untouched(source: Source, then: str | None, now: str | None) -> bool:
    """Whether two files' digests show that nothing was written in between."""
    if then is None or now is None:
        return False
    if ":" in then:
        return then == now
    return then == now.partition(":")[0] and not may_be_backdated(source)


def may_be_backdated(source: Source) -> bool:
    """Whether a file on disk may have been written later than its time says."""
    status = _status(source)
    return status is not None and status.st_ctime_ns != status.st_mtime_ns


def _status(source: Source) -> os.stat_result | None:
    location = source.location
    is_file = isinstance(location, LocalLocation) and os.path.isfile(location.path)
    return os.stat(str(location)) if is_file else None
