"""Fetching remote bytes once: which ranges of which files are at hand, and of which version."""

import os
import sys
import threading
import time
import weakref
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from bigpca.filesystem.copy_file import CopyFile, room_in
from bigpca.filesystem.location import Entry
from bigpca.filesystem.temporary import lies_in_memory, temporary_folder

# What opening may keep, before a job has said where and within which budget.
OPENING_BYTES = 1 << 30
OPENING_RECORD_MEMORY = 4 << 20
END = sys.maxsize  # of a file whose size is not known yet


class Fetched(NamedTuple):
    data: memoryview
    entry: Entry | None  # of the whole file, if the answer tells


Fetch: TypeAlias = Callable[[int, int | None], Fetched | None]
"""Gets so many bytes (None: the whole file) from a start. None if the file is absent."""


class _Range(NamedTuple):
    """Some bytes of a remote file, and where they are kept, if they are."""

    start: int
    stop: int
    file: CopyFile | None = None
    offset: int = 0


@dataclass(slots=True)
class _Record:
    """What is known of one remote file."""

    entry: Entry
    kept: list[_Range] = field(default_factory=list)  # in order, and without overlaps
    # The version that came with the first bytes. A web server may word it otherwise for a HEAD.
    fetched_version: str | None = None

    def check(self, fetched: Entry) -> None:
        self.fetched_version = self.fetched_version or fetched.version
        if fetched != (self.entry.size, self.fetched_version):
            raise ChangedError

    def lacks(self, start: int, stop: int) -> bool:
        """Whether none of those bytes are kept."""
        return not any(part.file for part in self.ranges(start, stop))

    def ranges(self, start: int, stop: int) -> Iterator[_Range]:
        """Those bytes, cut into what is kept and what is not."""
        first = bisect_right(self.kept, start, key=lambda kept: kept.stop)
        for number in range(first, len(self.kept)):
            kept = self.kept[number]
            if kept.start >= stop:
                break
            if start < kept.start:
                yield _Range(start, kept.start)
                start = kept.start
            yield _Range(start, min(stop, kept.stop), kept.file, kept.offset + start - kept.start)
            start = kept.stop
        if start < stop:
            yield _Range(start, stop)


class LocalCopy:
    """Shared by a URL's location and all that are made from it, so it belongs to one call.

    While an input is being opened, only the files that are read as streams are kept, and each
    opening checks their version. Once a job has `begun`, chunks are kept too, and each file stays
    as it was first seen: it is an error if the rest of it turns out to have changed.
    """

    def __init__(self) -> None:
        self.has_begun = False
        self.file: CopyFile | None = None
        self._records: dict[str, _Record] = {}  # by URL
        self._under_way: list[tuple[str, int, int]] = []  # URL, start and stop
        self._turn = threading.Condition()

    def __reduce__(self) -> tuple[Callable[[], "LocalCopy"], tuple[()]]:
        return _keeping_nothing, ()  # on a worker

    def begin(self, file: CopyFile | None) -> None:
        """Keep in this file all that is fetched from now on."""
        _opening.forget()
        self.has_begun, self.file = True, file

    def end(self) -> None:
        with self._turn:
            self.has_begun, self.file, self._records = False, None, {}

    def entry(self, url: str) -> Entry | None:
        """The file as this job has seen it, if it has."""
        record = self._records.get(url)
        return record.entry if record and self.has_begun else None

    def expect(self, url: str, entry: Entry) -> None:
        """Note the version of a file that is about to be read."""
        with self._turn:
            if not self.has_begun:
                self.file = _opening.file()
            if url not in self._records or self._records[url].entry != entry:
                self._records[url] = _Record(entry)

    def read(self, url: str, start: int, size: int | None, fetch: Fetch) -> memoryview | None:
        """As `fetch`, which is asked only for what is not at hand."""
        stop = END if size is None else start + size
        with self._alone_with(url, start, stop):
            with self._turn:
                record = self._records.get(url)
                ranges = list(record.ranges(start, min(stop, record.entry.size))) if record else []
            if not any(part.file for part in ranges):
                return self._fetch(url, start, size, fetch)
            whole = np.empty(ranges[-1].stop - start, np.uint8).data
            for part in ranges:
                target = whole[part.start - start : part.stop - start]
                if part.file is None or not part.file.read_into(target, part.offset):
                    data = self._fetch(url, part.start, len(target), fetch)
                    if data is None or len(data) != len(target):
                        raise ChangedError
                    target[:] = data
            return whole

    def fetch_ahead(self, url: str, start: int, size: int, fetch: Fetch) -> None:
        """Add these bytes to the copy in the background. A failure is left for `read` to meet."""
        file = self.file

        def fetch_if_wanted() -> None:
            with self._alone_with(url, start, start + size):
                with self._turn:
                    is_lacking = self._records[url].lacks(start, start + size)
                if is_lacking and file and file.takes(size):
                    self._fetch(url, start, size, fetch)

        if self.has_begun and file and file.takes(size):
            file.in_background(fetch_if_wanted)

    @contextmanager
    def _alone_with(self, url: str, start: int, stop: int) -> Iterator[None]:
        """Waits for any other thread that is fetching some of these bytes, to use its copy."""

        def is_free() -> bool:
            if self.file is None or not self.file.takes(1):
                return True
            return not any(url == u and start < b and a < stop for u, a, b in self._under_way)

        with self._turn:
            self._turn.wait_for(is_free)
            self._under_way.append((url, start, stop))
        try:
            yield
        finally:
            with self._turn:
                self._under_way.remove((url, start, stop))
                self._turn.notify_all()

    def _fetch(self, url: str, start: int, size: int | None, fetch: Fetch) -> memoryview | None:
        file, began = self.file, time.monotonic()
        fetched = fetch(start, size)
        if fetched is None:
            return None
        data = fetched.data.cast("B")
        record = self._records.get(url)
        offset = None
        if file and data and (record or fetched.entry):
            offset = file.append(data, fetch_seconds=time.monotonic() - began)
        with self._turn:
            # A record for each chunk that is not kept would grow with the input, to no end.
            if fetched.entry and (record or offset is not None or size is not None):
                record = self._records.setdefault(url, _Record(fetched.entry))
                record.check(fetched.entry)
            if record and offset is not None and record.lacks(start, start + len(data)):
                kept = _Range(start, start + len(data), file, offset)
                insort(record.kept, kept, key=lambda kept: kept.start)
        return data


class ChangedError(Exception):
    """Two parts of a file came from different versions of it."""


def _keeping_nothing() -> LocalCopy:
    copy = LocalCopy()
    copy.has_begun = True
    return copy


class _OpeningFile:
    """One file for all the URLs that are being opened, which lives while any of them needs it."""

    def __init__(self) -> None:
        self._latest: weakref.ref[CopyFile] | None = None

    def file(self) -> CopyFile:
        file = latest() if (latest := self._latest) else None
        if file is None:
            folder = temporary_folder()
            room = 0 if lies_in_memory(folder) else min(OPENING_BYTES, room_in(folder))
            file = CopyFile(folder, room, OPENING_RECORD_MEMORY)
            self._latest = weakref.ref(file)
        return file

    def forget(self) -> None:
        """The next call gets a file of its own."""
        self._latest = None


_opening = _OpeningFile()
if sys.platform != "win32":  # a forked process would share the file's position with its parent
    os.register_at_fork(after_in_child=_opening.forget)
