"""One job at a time on a destination. The lock of a dead job frees itself."""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from bigpca.errors import BusyError, StorageError
from bigpca.filesystem import Location

if TYPE_CHECKING:
    from obstore import UpdateVersion

    from bigpca.filesystem.remote import RemoteLocation

LEASE_SECONDS = 10.0
RENEWALS = 5  # within one lease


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
        import filelock

        self._path = Path(str(file))
        self._lock = filelock.FileLock(self._path, thread_local=False)
        while True:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch()
                before = self._path.stat()
                self._lock.acquire(blocking=False)
                # A finishing job removes the file; a lock on the removed one excludes nobody.
                if os.path.samestat(before, self._path.stat()):
                    return
            except filelock.Timeout:
                raise _busy(target) from None
            except FileNotFoundError:
                pass
            self._lock.release(force=True)

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        with suppress(OSError):  # Windows removes it on release instead
            self._path.unlink()
        self._lock.release(force=True)
        with suppress(OSError):  # only if it is empty
            self._path.parent.rmdir()


class Lease:
    """An object that its holder keeps rewriting. One that stays unchanged for its term is dead.

    Watching it, rather than reading a time from it, needs no agreement between clocks.
    """

    def __init__(self, file: "RemoteLocation", target: Location) -> None:
        self._file, self._target = file, target
        self._seconds = float(os.environ.get("BIGPCA_LEASE_SECONDS", LEASE_SECONDS))
        self._owner = uuid.uuid4().hex
        self._version: UpdateVersion | None = None
        self._writing, self._released = threading.Lock(), threading.Event()
        self._lost, self._renewed = False, 0.0
        while not self._write():
            self._version = self._outlast()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def _write(self) -> bool:
        holder = f" (process {os.getpid()} on {socket.gethostname()})"
        term = {"owner": self._owner, "holder": holder, "seconds": self._seconds}
        data = json.dumps({**term, "renewal": uuid.uuid4().hex}).encode()
        sent, version = time.time(), self._file.swap(data, self._version)
        if version is None:  # also when a retry met our own write, whose answer was lost
            found, version = self._file.read_versioned()
            if found is None or json.loads(found)["owner"] != self._owner:
                return False
        self._version, self._renewed = version, sent
        return True

    def _outlast(self) -> "UpdateVersion | None":
        """The version of a dead lease, or None if it was released."""
        first, version = self._file.read_versioned()
        if first is None:
            return None
        term = json.loads(first)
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
        with suppress(StorageError, BusyError):  # it runs out by itself, or is another's by now
            self.confirm()
            self._file.delete_keys([""])


def acquire(file: Location, target: Location) -> Lock:
    if file.is_remote:
        return Lease(cast("RemoteLocation", file), target)
    return FileLock(file, target)
