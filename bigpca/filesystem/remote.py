"""Object stores and web servers, through obstore."""

import io
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self
from urllib.parse import unquote, urlsplit

import obstore
import obstore.exceptions
import obstore.store

from bigpca.errors import InputError, NotFoundError, StorageError
from bigpca.filesystem.clients import connect
from bigpca.filesystem.location import Entry, Location, R, Request, T
from bigpca.filesystem.retrying import attempts

if TYPE_CHECKING:
    from zarr.abc.store import Store

SCHEMES = ("s3", "gs", "az", "abfs", "abfss", "http", "https")
# Names that users know from fsspec.
ALIASES = {
    "key": "access_key_id",
    "secret": "secret_access_key",
    "endpoint_url": "endpoint",
    "anon": "skip_signature",
}
CONCURRENT_REQUESTS = 32


def _entry(meta: Any) -> Entry:
    return Entry(meta["size"], (meta["e_tag"] or str(meta["last_modified"])).strip('"'))


def _version(meta: Any) -> dict[str, str]:
    return {name: meta[name] for name in ("e_tag", "version") if meta[name]}


@dataclass(frozen=True)
class RemoteLocation(Location):
    root: str = field(repr=False)  # may hold a password or a signed query
    key: str
    settings: tuple[tuple[str, str], ...] = field(repr=False)

    is_remote = True

    @classmethod
    def parse(cls, url: str, options: Mapping[str, str]) -> Self:
        parts = urlsplit(url)
        if parts.scheme not in SCHEMES:
            raise InputError(f"{parts.scheme}:// is not supported. Use s3, gs, az or https.")
        root = f"{parts.scheme}://{parts.netloc}"
        if parts.scheme.startswith("http"):
            query = f"/?{parts.query}" if parts.query else ""
            return cls(root + query, unquote(parts.path).strip("/"), ())
        named = {ALIASES.get(name.lower(), name.lower()): str(v) for name, v in options.items()}
        return cls(root, url[len(root) :].strip("/"), tuple(sorted(named.items())))

    def __str__(self) -> str:
        parts = urlsplit(self.root)
        is_container = parts.scheme.startswith("a") and parts.password is None  # NAME@ACCOUNT
        host = parts.netloc if is_container else parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}/{self.key}"

    @property
    def can_list(self) -> bool:
        return not self.root.startswith("http")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0])

    def __truediv__(self, key: str) -> Self:
        return replace(self, key=f"{self.key}/{key}".strip("/"))

    def _without_secrets(self, error: BaseException) -> str:
        text = re.sub(r"\?[^\s)]+|(?<=//)[^/\s]+@", "", str(error).partition("\n\nDebug")[0])
        hidden = re.compile("secret|key|token|password|credential|sas", re.IGNORECASE)
        for name, value in (*self.settings, *os.environ.items()):
            if hidden.search(name) and len(value) > 3:
                text = text.replace(value, "***")
        return text

    @contextmanager
    def guarded(self) -> Iterator[Any]:
        """The obstore store. Its failures leave as errors of ours, cleared of secrets."""
        try:
            yield connect(self.root, self.settings)
        except obstore.exceptions.UnknownConfigurationKeyError as error:
            raise InputError(f"bad --storage-option: {self._without_secrets(error)}") from None
        except obstore.exceptions.BaseError as error:
            if re.search("NoSuchBucket|ContainerNotFound", str(error)):
                raise self._no_bucket() from None
            raise StorageError(f"cannot use {self}: {self._without_secrets(error)}") from None

    def _no_bucket(self) -> NotFoundError:
        return NotFoundError(f"the bucket {replace(self, key='')} does not exist.")

    def _call(self, action: Callable[[Any], R]) -> R:
        with self.guarded() as store:
            for attempt in attempts():
                with attempt:
                    answer = action(store)
                    break
        return answer

    def _must(self, action: Callable[[Any], R]) -> R:
        try:
            return self._call(action)
        except FileNotFoundError as error:
            if "NoSuchKey" in str(error):  # the source of a copy
                raise StorageError(f"{self} vanished while bigpca was using it.") from None
            raise self._no_bucket() from None

    def _if_present(self, action: Callable[[Any], R]) -> R | None:
        try:
            return self._call(action)
        except FileNotFoundError as error:
            if isinstance(error, NotFoundError):  # the whole bucket
                raise
        return None

    def stat(self) -> Entry | None:
        return self._if_present(lambda store: _entry(store.head(self.key))) if self.key else None

    def exists(self) -> bool:
        return not self.can_list or super().exists()

    def children(self) -> list[str]:
        if not self.can_list:
            return []
        page = self._call(lambda store: store.list_with_delimiter(self.key))
        keys = [*page["common_prefixes"], *(item["path"] for item in page["objects"])]
        return sorted({key.rpartition("/")[2] for key in keys if key != self.key})

    def files(self) -> Iterator[tuple[str, Entry]]:
        items = self._call(lambda store: store.list(self.key, chunk_size=1000).collect())
        return ((item["path"][len(self.key) :].lstrip("/"), _entry(item)) for item in items)

    def _fetch(self, request: Request) -> Any:
        key, start, size = (self / request.key).key, request.start, request.size
        if size is None:
            return self._if_present(lambda store: store.get(key).bytes())
        return self._if_present(lambda store: store.get_range(key, start=start, length=size))

    def read(self) -> bytes | None:
        data = self._fetch(Request(""))
        return None if data is None else bytes(data)

    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[Any]:
        pool = ThreadPoolExecutor(min(ahead, CONCURRENT_REQUESTS))
        flying: deque[Future[Any]] = deque()
        try:
            for request in requests:
                flying.append(pool.submit(self._fetch, request))
                if len(flying) > ahead:
                    yield flying.popleft().result()
            while flying:
                yield flying.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def open(self) -> BinaryIO:
        entry = self.stat()
        if entry is None:
            raise FileNotFoundError(str(self))
        return io.BufferedReader(_RangeReader(self, entry.size), 1 << 18)

    def write(self, *parts: Any) -> None:
        data = b"".join(parts)
        self._must(lambda store: store.put(self.key, data, use_multipart=len(data) > 1 << 28))

    def read_versioned(self) -> tuple[bytes | None, Any]:
        """The file's bytes, and the version that `swap` takes."""

        def read(store: Any) -> tuple[bytes, Any]:
            answer = store.get(self.key)
            version = _version(answer.meta)
            return bytes(answer.bytes()), version

        return self._if_present(read) or (None, None)

    def swap(self, data: bytes, version: Any) -> Any:
        """Write if the file is at this version (None: absent). The new version, or None."""

        def put(store: Any) -> Any:
            errors = obstore.exceptions
            with suppress(errors.AlreadyExistsError, errors.PreconditionError):
                return _version(store.put(self.key, data, mode=version or "create"))
            return None

        if version is not None:
            return self._if_present(put)
        return self._must(put)

    def copy_to(self, target: Self) -> None:
        self._must(lambda store: store.copy(self.key, target.key))

    def move_in(self, path: Path) -> None:
        self._must(lambda store: store.put(self.key, path, max_concurrency=4))

    def delete_keys(self, keys: Iterable[str]) -> None:
        # S3 takes many keys in a request. The others would stop at the first that is absent.
        size = 1000 if self.root.startswith("s3:") else 1
        full = [(self / key).key for key in keys]

        def remove(start: int) -> None:
            self._if_present(lambda store: store.delete(full[start : start + size]))

        self.each(remove, range(0, len(full), size))

    def delete(self) -> None:
        steps: list[Callable[[], Any]] = [lambda: self.delete_keys([""]), self.walk]
        self.delete_keys(self.each(lambda step: step(), steps)[1])

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool:
            return list(pool.map(action, items))

    def zarr_store(self, read_only: bool = True) -> "Store":
        from bigpca.filesystem.remote_zarr import RetryingStore

        base, mark, query = self.root.partition("/?")
        with self.guarded():
            store = connect(f"{base}/{self.key}{mark[1:]}{query}", self.settings)
        return RetryingStore(store, read_only=read_only)


class _RangeReader(io.RawIOBase):
    """A remote file as the seekable stream that h5py, zipfile and pyarrow take."""

    def __init__(self, location: RemoteLocation, size: int) -> None:
        self._location, self._size, self._position = location, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._size - self._position))
        if size:
            data = self._location._fetch(Request("", self._position, size))
            if data is None:
                raise FileNotFoundError(str(self._location))
            memoryview(buffer).cast("B")[:size] = memoryview(data).cast("B")
        self._position += size
        return size

    def readall(self) -> bytes:
        data = bytearray(max(0, self._size - self._position))
        self.readinto(data)
        return bytes(data)
