"""One job at a time on a destination. The lock of a dead job frees itself."""

import errno
import json
import os
import socket
import sys
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Generic, Protocol, TypedDict, TypeVar, cast

from bigpca.errors import BusyError
from bigpca.filesystem import Location

if TYPE_CHECKING:
    from bigpca.filesystem.remote import RemoteLocation

Version = TypeVar("Version")

LEASE_SECONDS = 10.0
RENEWALS = 5  # within one lease
SETTLING_SHARE = 0.02  # of a lease; far longer than a disk takes from a look to a write
KERNEL_ENOTSUPP = 524  # Linux lets this one out, although it has no public name
# Lustre mounted without flock, NFS without its lock service, and many FUSE file systems.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, KERNEL_ENOTSUPP)


class Lock(Protocol):
    def confirm(self) -> None:
        """Raise BusyError unless the lock is still held."""

    def release(self) -> None:
        """Let go, and leave no file behind."""


def _busy(target: Location, holder: str = "") -> BusyError:
    return BusyError(f"another bigpca job{holder} is writing {target}.\nWait for it to finish.")


class FileLock:
    """An operating system lock, which ends with its process."""

    def __init__(self, file: Location, target: Location) -> None:
        self._file = file
        while not self._take(target):
            pass

    def _take(self, target: Location) -> bool:
        """False if a finishing job removed the file meanwhile: that lock would exclude nobody."""
        if sys.platform == "win32":
            raise OSError(errno.ENOSYS, "Windows has no flock")
        import fcntl

        path = str(self._file)
        os.makedirs(str(self._file.parent), exist_ok=True)
        with ExitStack() as unless_held, suppress(FileNotFoundError):
            self._handle = unless_held.enter_context(open(path, "ab"))
            try:
                fcntl.flock(self._handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):  # the second is how SMB says it
                raise _busy(target) from None
            if os.path.samestat(os.fstat(self._handle.fileno()), os.stat(path)):
                unless_held.pop_all()
                return True
        return False

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        with self._handle, suppress(OSError):
            self._file.delete()
        self._file.parent.delete_if_empty()


class VersionedFile(Protocol[Version]):
    """What a lease is kept in. An object store has these operations of its own."""

    def read_versioned(self) -> tuple[bytes | None, Version | None]:
        """The bytes and their version; both None if the file is absent."""

    def swap(self, data: bytes, version: Version | None) -> Version | None:
        """Write if the file is at this version (None: absent). The new version, or None."""


class _DiskFile:
    """Its bytes are their own version. Its swap is not atomic, so a new lease has to settle."""

    def __init__(self, file: Location) -> None:
        self._file = file

    def read_versioned(self) -> tuple[bytes | None, bytes | None]:
        data = self._file.read() or None  # trying flock has left an empty file
        return data, data

    def swap(self, data: bytes, version: bytes | None) -> bytes | None:
        if self.read_versioned()[1] != version:
            return None
        self._file.write(data)
        return data


class Term(TypedDict):
    """What a lease's file says."""

    owner: str
    holder: str
    seconds: float


class Lease(Generic[Version]):
    """A file that its holder keeps rewriting. One that stays unchanged for its term is dead.

    Watching it, rather than reading a time from it, needs no agreement between clocks.
    """

    def __init__(self, file: Location, versioned: VersionedFile[Version], target: Location) -> None:
        self._file, self._versioned, self._target = file, versioned, target
        self._seconds = float(os.environ.get("BIGPCA_LEASE_SECONDS", LEASE_SECONDS))
        self._owner = uuid.uuid4().hex
        self._version: Version | None = None
        self._writing, self._released = threading.Lock(), threading.Event()
        self._lost, self._renewed = False, 0.0
        while not self._write():
            self._version = self._outlast()
        if not file.is_remote:  # of jobs that wrote at once, the last one wins (Fischer's lock)
            time.sleep(SETTLING_SHARE * self._seconds)
            if not self._write():
                raise _busy(target)
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def _write(self) -> bool:
        holder = f" (process {os.getpid()} on {socket.gethostname()})"
        term = Term(owner=self._owner, holder=holder, seconds=self._seconds)
        data = json.dumps({**term, "renewal": uuid.uuid4().hex}).encode()
        sent, version = time.time(), self._versioned.swap(data, self._version)
        if version is None:  # also when a retry met our own write, whose answer was lost
            found, version = self._versioned.read_versioned()
            if found is None or self._term_of(found)["owner"] != self._owner:
                return False
        self._version, self._renewed = version, sent
        return True

    def _term_of(self, data: bytes) -> Term:
        try:
            return json.loads(data)
        except ValueError:  # torn by a power cut
            return Term(owner="", holder="", seconds=self._seconds)

    def _outlast(self) -> Version | None:
        """The version of a dead lease, or None if it was released."""
        first, version = self._versioned.read_versioned()
        if first is None:
            return None
        term = self._term_of(first)
        deadline = time.monotonic() + term["seconds"]
        while time.monotonic() < deadline:
            time.sleep(term["seconds"] / (4 * RENEWALS))
            latest = self._file.read()
            if latest is None:
                return None
            if latest != first:
                raise _busy(self._target, term["holder"])
        return version

    def _renew(self) -> None:
        with self._writing:
            self._lost = self._lost or not self._write()

    def _keep(self) -> None:
        while not self._released.wait(self._seconds / RENEWALS):
            with suppress(OSError):  # the next renewal will tell
                self._renew()

    def confirm(self) -> None:
        # Nobody can take over within a term. The wall clock also runs while a machine sleeps.
        if not 0 <= time.time() - self._renewed < self._seconds / 2:
            self._renew()
        if self._lost:
            raise BusyError(f"this job stalled, and another took over {self._target}.")

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        with suppress(OSError, BusyError):  # it runs out by itself, or is another's by now
            self.confirm()
            self._file.delete_file()
            self._file.parent.delete_if_empty()


def acquire(file: Location, target: Location) -> Lock:
    """The lock on `target` that is kept in `file`; a BusyError if a live job holds it."""
    if file.is_remote:
        return Lease(file, cast("RemoteLocation", file), target)
    try:
        return FileLock(file, target)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
    return Lease(file, _DiskFile(file), target)
