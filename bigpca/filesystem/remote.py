"""Object stores, through obstore."""

import io
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self
from urllib.parse import quote, urlsplit

import obstore.exceptions

from bigpca.errors import InputError, NotFoundError, StorageError
from bigpca.filesystem.clients import Settings, connect
from bigpca.filesystem.local_copy import ChangedError, Fetched, LocalCopy
from bigpca.filesystem.location import ByteBuffer, Entry, Location, R, Request, T
from bigpca.filesystem.range_reader import RangeReader
from bigpca.filesystem.redaction import without_secrets
from bigpca.filesystem.retrying import retried
from bigpca.options.secrets import public_url

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutResult, UpdateVersion
    from obstore.store import ObjectStore
    from zarr.abc.store import Store

AZURE_SCHEMES = ("az", "abfs", "abfss")
SCHEMES = ("s3", "gs", *AZURE_SCHEMES)
# Names that users know from fsspec, and obstore's for them.
OPTION_ALIASES = {
    "key": "access_key_id",
    "secret": "secret_access_key",
    "endpoint_url": "endpoint",
    "anon": "skip_signature",
}
CONCURRENT_REQUESTS = 32
CONCURRENT_UPLOAD_PARTS = 4  # each is held in memory
S3_KEYS_PER_REQUEST = 1000  # the most that S3 lists or deletes at once
READ_AHEAD_BYTES = 1 << 18
LARGEST_SINGLE_PUT = 1 << 28  # bytes; more goes up in parts


class ForbiddenError(StorageError):
    """The server answered 403."""


def entry_of(meta: "ObjectMeta") -> Entry:
    version = meta["e_tag"] or str(meta["last_modified"])
    return Entry(meta["size"], version.strip('"'))


def _update_version(meta: "ObjectMeta | PutResult") -> "UpdateVersion":
    """What a conditional write compares. Stores give an etag, a version or both."""
    version: UpdateVersion = {}
    if meta["e_tag"]:
        version["e_tag"] = meta["e_tag"]
    if meta["version"]:
        version["version"] = meta["version"]
    return version


@dataclass(frozen=True)
class RemoteLocation(Location):
    """The object or prefix `key` in the bucket at the URL `root`."""

    root: str = field(repr=False)  # may hold a password or a signed query
    key: str
    settings: Settings = field(repr=False)
    local_copy: LocalCopy = field(default_factory=LocalCopy, repr=False, compare=False)

    is_remote = True

    @classmethod
    def parse(cls, url: str, options: Mapping[str, str]) -> Self:
        parts = urlsplit(url)
        if parts.scheme not in SCHEMES:
            raise InputError(f"{parts.scheme}:// is not supported. Use s3, gs, az or https.")
        root = f"{parts.scheme}://{parts.netloc}"
        settings = {}
        for name, value in options.items():
            settings[OPTION_ALIASES.get(name.lower(), name.lower())] = str(value)
        key = url[len(root) :].strip("/")  # not `parts.path`: a key may hold "?" and "#"
        if re.search(r"\?.*sig(nature)?=", key, re.IGNORECASE):
            raise InputError(
                f"{public_url(url)} is followed by a signature, which only an https:// URL takes.\n"
                "Give that URL, or on Azure --storage-option sas_key=TOKEN."
            )
        if key and not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise InputError(f'the key {key} holds "//", "." or "..". Give its plain name.')
        return cls(root, key=key, settings=tuple(sorted(settings.items())))

    def __str__(self) -> str:
        parts = urlsplit(self.root)
        # What stands before an "@" is a secret, except in Azure's CONTAINER@ACCOUNT.
        is_container = parts.scheme in AZURE_SCHEMES and parts.password is None
        host = parts.netloc if is_container else parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}/{self.key}"

    @property
    def url(self) -> str:
        """For a library that parses it, so with "#", "?" and "%" escaped. It may hold secrets."""
        return f"{self.root}/{quote(self.key)}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0])

    def __truediv__(self, key: str) -> Self:
        return replace(self, key=f"{self.key}/{key}".strip("/"))

    # Sending requests

    @contextmanager
    def guarded(self) -> Iterator["ObjectStore"]:
        """The obstore store. Its failures leave as errors of ours, cleared of secrets."""
        try:
            yield connect(self.root, self.settings)
        except obstore.exceptions.UnknownConfigurationKeyError as error:
            cause = without_secrets(error, self._secrets)
            raise InputError(f"bad --storage-option: {cause}") from None
        except obstore.exceptions.BaseError as error:
            if re.search("NoSuchBucket|ContainerNotFound", str(error)):
                raise self._missing_bucket_error() from None
            cause = without_secrets(error, self._secrets)
            is_forbidden = isinstance(error, obstore.exceptions.PermissionDeniedError)
            kind = ForbiddenError if is_forbidden else StorageError
            raise kind(f"cannot use {self}: {cause}") from None

    @property
    def _secrets(self) -> Settings:
        """(name, value) pairs, of which those with telling names are kept out of messages."""
        return self.settings

    def _missing_bucket_error(self) -> NotFoundError:
        return NotFoundError(f"the bucket {replace(self, key='')} does not exist.")

    def _send(self, request: Callable[["ObjectStore"], R]) -> R:
        with self.guarded() as store:
            return retried(lambda: request(store))

    def _send_write(self, request: Callable[["ObjectStore"], R]) -> R:
        """Send a request that makes an object, so that "not found" is about something else."""
        try:
            return self._send(request)
        except FileNotFoundError as error:
            if "NoSuchKey" in str(error):  # the source of a copy
                raise StorageError(f"{self} vanished while bigpca was using it.") from None
            raise self._missing_bucket_error() from None

    def _send_if_present(self, request: Callable[["ObjectStore"], R]) -> R | None:
        """Send a request about an object; None if there is no such object."""
        try:
            return self._send(request)
        except NotFoundError:  # the whole bucket
            raise
        except FileNotFoundError:
            return None

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            return list(pool.map(action, items))

    # Listing

    def stat(self) -> Entry | None:
        return self.local_copy.entry(self.url) or self._stat_now()

    def _stat_now(self) -> Entry | None:
        if not self.key:
            return None
        return self._send_if_present(lambda store: entry_of(store.head(self.key)))

    def children(self) -> list[str]:
        listing = self._send(lambda store: store.list_with_delimiter(self.key))
        keys = [*listing["common_prefixes"], *(meta["path"] for meta in listing["objects"])]
        return sorted({key.rpartition("/")[2] for key in keys if key != self.key})

    def files(self) -> Iterator[tuple[str, Entry]]:
        listing = self._send(
            lambda store: store.list(self.key, chunk_size=S3_KEYS_PER_REQUEST).collect()
        )
        return ((meta["path"][len(self.key) :].lstrip("/"), entry_of(meta)) for meta in listing)

    # Reading

    def _get(self, store: "ObjectStore", start: int, size: int | None) -> Fetched:
        if size is None:
            answer = store.get(self.key)
        else:
            answer = store.get(self.key, options={"range": (start, start + size)})
        entry = entry_of(answer.meta)  # reading the bytes uses the answer up
        return Fetched(memoryview(answer.bytes()), entry)

    def _fetch(self, start: int, size: int | None) -> Fetched | None:
        """From the server, as `local_copy.Fetch` says."""
        return self._send_if_present(lambda store: self._get(store, start, size))

    def _through_copy(self, start: int, size: int | None) -> memoryview | None:
        try:
            return self.local_copy.read(self.url, start, size, self._fetch)
        except ChangedError:
            raise StorageError(
                f"{self} changed while it was being read.\n"
                "Run the command again once its writer has finished."
            ) from None

    def _read_request(self, request: Request) -> memoryview | None:
        file = self / request.key
        if self.local_copy.has_begun:
            return file._through_copy(request.start, request.size)
        fetched = file._fetch(request.start, request.size)
        return fetched.data if fetched else None

    def _read_range(self, start: int, size: int) -> memoryview:
        data = self._through_copy(start, size)
        if data is None:
            raise FileNotFoundError(str(self))
        return data

    def read(self) -> bytes | None:
        fetched = self._fetch(0, None)
        return bytes(fetched.data) if fetched else None

    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[memoryview | None]:
        pool = ThreadPoolExecutor(min(ahead, CONCURRENT_REQUESTS))
        pending: deque[Future[memoryview | None]] = deque()
        try:
            for request in requests:
                pending.append(pool.submit(self._read_request, request))
                if len(pending) > ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def open(self) -> BinaryIO:
        entry = self.stat()
        if entry is None:
            raise FileNotFoundError(str(self))
        self.local_copy.expect(self.url, entry)
        foresee = partial(self.local_copy.fetch_ahead, self.url, fetch=self._fetch)
        reader = RangeReader(self._read_range, foresee, entry.size)
        return io.BufferedReader(reader, READ_AHEAD_BYTES)

    def read_versioned(self) -> tuple[bytes | None, "UpdateVersion | None"]:
        """The file's bytes, and the version that `swap` takes; both None if it is absent."""

        def get(store: "ObjectStore") -> tuple[bytes, "UpdateVersion"]:
            answer = store.get(self.key)
            version = _update_version(answer.meta)  # reading the bytes uses the answer up
            return bytes(answer.bytes()), version

        return self._send_if_present(get) or (None, None)

    def zarr_store(self, read_only: bool = True) -> "Store":
        from bigpca.filesystem.remote_zarr import FolderStore, RetryingStore  # slow to import

        with self.guarded():
            store = connect(self.url, self.settings)
        kind = FolderStore if self.local_copy.has_begun else RetryingStore
        return kind(store, self, read_only=read_only)

    # Writing

    def write(self, *parts: ByteBuffer) -> None:
        data = b"".join(parts)
        in_parts = len(data) > LARGEST_SINGLE_PUT
        self._send_write(lambda store: store.put(self.key, data, use_multipart=in_parts))

    def swap(self, data: bytes, version: "UpdateVersion | None") -> "UpdateVersion | None":
        """Write if the file is at this version (None: absent). The new version, or None."""

        def put(store: "ObjectStore") -> "UpdateVersion | None":
            try:
                return _update_version(store.put(self.key, data, mode=version or "create"))
            except (obstore.exceptions.AlreadyExistsError, obstore.exceptions.PreconditionError):
                return None

        if version is None:
            return self._send_write(put)
        return self._send_if_present(put)

    def copy_to(self, target: Self) -> None:
        self._send_write(lambda store: store.copy(self.key, target.key))

    def move_in(self, path: Path) -> None:
        self._send_write(
            lambda store: store.put(self.key, path, max_concurrency=CONCURRENT_UPLOAD_PARTS)
        )

    def delete_keys(self, keys: Iterable[str]) -> None:
        """Remove the files at these keys below here, if present. The key "" is this file."""
        # S3 takes many keys in a request. The others would stop at the first that is absent.
        size = S3_KEYS_PER_REQUEST if self.root.startswith("s3:") else 1
        full_keys = [(self / key).key for key in keys]
        batches = [full_keys[start : start + size] for start in range(0, len(full_keys), size)]
        self.each(lambda batch: self._send_if_present(lambda store: store.delete(batch)), batches)

    def delete(self) -> None:
        if self._may_have_folders:
            self.delete_keys(key for key in self.walk() if key)
            self._delete_emptied()
            return
        # This may be a file or a folder. Treating it as both at once saves a round trip.
        with ThreadPoolExecutor(1) as pool:
            as_file = pool.submit(self.delete_keys, [""])
            keys_below = self.walk()
            as_file.result()
        self.delete_keys(keys_below)

    def delete_file(self) -> None:
        self.delete_keys([""])

    def delete_if_empty(self) -> None:
        if self._may_have_folders and not self.children():
            self.delete_keys([""])

    @property
    def _may_have_folders(self) -> bool:
        """On ADLS Gen2 a folder outlives its files, and cannot be deleted before them."""
        return self.root.startswith(AZURE_SCHEMES)

    def _delete_emptied(self) -> None:
        """Remove a file, or a folder that holds only folders, from the inside out."""
        self.each(lambda name: (self / name)._delete_emptied(), self.children())
        self.delete_keys([""])
