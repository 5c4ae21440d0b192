"""Files on a web server, which need offer no more than a plain GET."""

import re
import uuid
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote, urlsplit

from obstore.exceptions import BaseError

from bigpca.errors import StorageError
from bigpca.filesystem.clients import Settings, connect
from bigpca.filesystem.local_copy import Fetched
from bigpca.filesystem.location import Entry, R
from bigpca.filesystem.remote import ForbiddenError, RemoteLocation, entry_of
from bigpca.filesystem.web_session import WebSession

if TYPE_CHECKING:
    from obstore.store import ObjectStore
    from zarr.abc.store import Store

# zarr finds out what a folder holds by asking for each of these.
ZARR_METADATA = frozenset({"zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata"})
# What obstore says of an answer that it cannot use, but that a browser could.
NO_RANGE = re.compile("Range request not supported|416 Range|Content-Range", re.IGNORECASE)
NO_LENGTH = re.compile("Content-Length Header missing", re.IGNORECASE)


@dataclass(frozen=True)
class WebLocation(RemoteLocation):
    """The file `key` below the URL `root`, whose query goes with every request."""

    session: WebSession = field(default_factory=WebSession, repr=False, compare=False)

    @classmethod
    def of(cls, url: str) -> Self:
        parts = urlsplit(url)
        path = parts.path.strip("/")
        if re.search(r"%|//|(^|/)\.\.?(/|$)", path):  # a signature may cover this very spelling
            return cls(parts._replace(path=f"/{path}", fragment="").geturl(), "", ())
        # Files with the same root share their connections.
        return cls(parts._replace(path="/", fragment="").geturl(), path, ())

    @property
    def _path(self) -> str:
        return f"{unquote(urlsplit(self.root).path)}/{self.key}".strip("/")

    def __str__(self) -> str:
        parts = urlsplit(self.root)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{self._path}"

    @property
    def can_list(self) -> bool:
        return False

    @property
    def name(self) -> str:
        return self._path.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        if self.key:
            return super().parent
        parts = urlsplit(self.root)
        above = parts.path.rpartition("/")[0] or "/"
        return replace(self, root=parts._replace(path=above).geturl())

    def exists(self) -> bool:
        """A web server cannot tell of a folder, so only reading finds out."""
        if self.session.has_refused and not self.session.has_answered:
            raise self._refusal()
        return True

    def identity(self) -> Hashable:
        return self.url  # with its query, which may be all that tells two files apart

    def children(self) -> list[str]:
        return []

    def zarr_store(self, read_only: bool = True) -> "Store":
        from bigpca.filesystem.remote_zarr import FolderStore  # zarr is slow to import

        with self.guarded() as store:
            return FolderStore(store, self, read_only=read_only)

    # Reading

    def _stat_now(self) -> Entry | None:
        if self.session.tries_head:
            with suppress(BaseError, FileNotFoundError):  # whatever it means, a GET will tell
                entry = entry_of(connect(self.root, (), retries=False).head(self.key))
                if entry.size:  # a server that makes its files on demand may say 0
                    self.session.has_answered = True
                    return entry
        found = self._stat_by_get()
        if found is not None and found.size:  # as with a URL that is signed for GET alone
            self.session.tries_head = False
        return found

    def _stat_by_get(self) -> Entry | None:
        def describe(store: "ObjectStore") -> Entry:
            try:
                answer = store.get(self.key, options={"range": (0, 1)})
            except BaseError as error:
                if not NO_RANGE.search(str(error)):
                    raise
                return entry_of(store.get(self.key).meta)  # its body is left unread
            entry = entry_of(answer.meta)
            answer.bytes()  # which frees the connection for the next request
            return entry

        try:
            return self._answer(describe)
        except StorageError as error:
            if not NO_LENGTH.search(error.message):
                raise
        return self.session.download(self.url, str(self)).entry

    def _fetch(self, start: int, size: int | None) -> Fetched | None:
        if not self.session.holds(self.url):
            try:
                return self._answer(lambda store: self._get(store, start, size))
            except StorageError as error:
                if not (NO_RANGE.search(error.message) or NO_LENGTH.search(error.message)):
                    raise
        return Fetched(self.session.download(self.url, str(self)).read(start, size), entry=None)

    @property
    def url(self) -> str:
        base, mark, query = self.root.partition("?")
        if self.key:
            base = f"{base.rstrip('/')}/{quote(self.key, safe='/+=,:@')}"
        return base + mark + query

    @property
    def _secrets(self) -> Settings:
        """The values in the query, as sent and decoded: an error page may repeat them."""
        query = urlsplit(self.root).query
        values = [pair.split("=", 1)[-1] for pair in query.split("&")]
        return tuple(("secret", form) for value in values for form in (value, unquote(value)))

    # What an answer means

    def _answer(self, request: Callable[["ObjectStore"], R]) -> R | None:
        """Send a request about this file; None if it is absent."""
        try:
            answer = self._send(request)
        except FileNotFoundError as error:
            if "405 Method" in str(error):  # which obstore takes for "not found"
                raise StorageError(f"cannot read {self}: the server allows no GET.") from None
            return None
        except ForbiddenError:
            self.session.has_refused = True
            # Never for a chunk: a forbidden one would be read as the fill value.
            if self.name in ZARR_METADATA and self._hides_absence():
                return None
            raise self._refusal() from None
        self.session.has_answered = True
        return answer

    def _hides_absence(self) -> bool:
        """Whether the server also forbids a name like this one that cannot exist."""
        invented = self.parent / f"{self.name}.{uuid.uuid4().hex}"
        try:
            invented._send_if_present(lambda store: store.get(invented.key))
        except ForbiddenError:
            return True
        return False

    def _refusal(self) -> StorageError:
        return StorageError(
            f"cannot read {self}: the server answers 403 Forbidden.\n"
            "Check the address, and that its signature has not expired. Some servers answer so "
            "for absent files too, but a chunk that may only be forbidden is never taken for "
            "absent: let the server answer 404 (on S3, allow s3:ListBucket), or write every chunk."
        )
