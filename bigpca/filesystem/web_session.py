"""What one call has learned of a web server, and its copies of files that come only whole."""

import functools
import hashlib
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable
from http.client import HTTPException, IncompleteRead
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bigpca.errors import StorageError
from bigpca.filesystem.clients import REQUEST_TIMEOUT, split_login
from bigpca.filesystem.location import Entry
from bigpca.filesystem.redaction import without_secrets
from bigpca.filesystem.retrying import ATTEMPTS

COPY_BYTES = 1 << 20  # at a time
MOST_DOWNLOADS = 64  # that are kept; each holds a file open


class Download:
    """A copy in a temporary file without a name, so that even a killed job leaves nothing."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._is_complete = False
        self.entry = Entry(0, "")

    def complete(self, url: str, name: str) -> None:
        """Fetch the file, unless that has been done. `name` is the URL without its secrets."""
        with self._lock:
            attempts_left = ATTEMPTS
            while not self._is_complete:
                attempts_left -= 1
                try:
                    self.entry, self._is_complete = self._copy(url), True
                except (OSError, HTTPException) as error:
                    if isinstance(error, HTTPError):
                        error.close()
                    if not attempts_left:
                        raise StorageError(
                            f"cannot download {name} to {tempfile.gettempdir()}: "
                            f"{without_secrets(error, ())}.\n"
                            "Its server gives only whole files. TMPDIR says where they are kept."
                        ) from None

    def _copy(self, url: str) -> Entry:
        """Through urllib, since obstore refuses an answer that does not state its length."""
        url, headers = split_login(url)
        request = Request(url)
        for header, value in headers.items():
            request.add_unredirected_header(header, value)
        self._file.seek(0)
        self._file.truncate()
        digest = hashlib.sha256()
        with urlopen(request, timeout=REQUEST_TIMEOUT.total_seconds()) as answer:
            while data := answer.read(COPY_BYTES):
                self._file.write(data)
                digest.update(data)
            if answer.length:  # bytes that were promised and did not come
                raise IncompleteRead(b"", answer.length)
        return Entry(self._file.tell(), digest.hexdigest()[:32])

    def read(self, start: int, size: int | None) -> memoryview:
        with self._lock:
            self._file.seek(start)
            return memoryview(self._file.read(-1 if size is None else size))


class WebSession:
    """Shared by a URL's location and all that are made from it, and gone when they are."""

    def __init__(self, name: str = "") -> None:
        self._name = name or uuid.uuid4().hex
        self.tries_head = True
        self.has_answered = False  # with a file
        self.has_refused = False  # with a 403
        self._downloads: dict[str, Download] = {}  # by URL, the least recently used first
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[str], "WebSession"], tuple[str]]:
        return _on_worker, (self._name,)

    def download(self, url: str, name: str) -> Download:
        with self._lock:
            download = self._downloads.pop(url, None) or Download()
            self._downloads[url] = download
            if len(self._downloads) > MOST_DOWNLOADS:
                del self._downloads[next(iter(self._downloads))]
        download.complete(url, name)
        return download

    def holds(self, url: str) -> bool:
        return url in self._downloads


@functools.lru_cache(maxsize=8)
def _on_worker(name: str) -> WebSession:
    """So that a worker's tasks share one copy of a file."""
    return WebSession(name)
