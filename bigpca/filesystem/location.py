"""What every kind of storage offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self, TypeVar

if TYPE_CHECKING:
    from zarr.abc.store import Store

T = TypeVar("T")
R = TypeVar("R")


class Entry(NamedTuple):
    """A stored file. `version` (a time or an etag) changes when it is written again."""

    size: int
    version: str


class Request(NamedTuple):
    """Some bytes of the file at `key`; by default all of them."""

    key: str
    start: int = 0
    size: int | None = None


class Location(ABC):
    """A file or folder. Picklable and absolute; `str` gives a name that holds no secret."""

    is_remote = False

    @property
    def can_list(self) -> bool:
        return True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def __truediv__(self, key: str) -> Self: ...

    @abstractmethod
    def stat(self) -> Entry | None:
        """The file here; None for a folder or nothing."""

    @abstractmethod
    def children(self) -> list[str]:
        """Names directly below this folder, sorted."""

    @abstractmethod
    def files(self) -> Iterator[tuple[str, Entry]]:
        """Every file below this folder, with its relative key."""

    @abstractmethod
    def read(self) -> bytes | None:
        """The file's bytes; None only if it is certainly absent."""

    @abstractmethod
    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[Any]:
        """A buffer for each request in turn, valid until the next; None for an absent file."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """The file, seekable, for reading."""

    @abstractmethod
    def write(self, *parts: Any) -> None:
        """Replace the file, atomically, by these buffers end to end."""

    @abstractmethod
    def copy_to(self, target: Self) -> None:
        """Copy the file to another place in the same storage."""

    @abstractmethod
    def move_in(self, path: Path) -> None:
        """Replace the file, atomically, by a local one that is not needed afterwards."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the file or folder, if there is one."""

    @abstractmethod
    def zarr_store(self, read_only: bool = True) -> "Store": ...

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply an action that waits on this storage to each item, overlapping where that pays."""
        return [action(item) for item in items]

    def guarded(self) -> AbstractContextManager[Any]:
        """A context for another library's use of this storage: its failures become ours."""
        return nullcontext()

    def walk(self) -> dict[str, Entry]:
        return dict(self.files())

    def exists(self) -> bool:
        return self.stat() is not None or bool(self.children())

    def resolved(self) -> Self:
        """The same place with links followed."""
        return self

    def contains(self, other: "Location") -> bool:
        """Whether `other` is this location or lies inside it."""
        outer, inner = self.resolved(), other.resolved()
        while str(inner) != str(outer):
            if str(inner.parent) == str(inner):
                return False
            inner = inner.parent
        return True

    def is_pattern(self) -> bool:
        return any(mark in str(self) for mark in "*?[") and not self.exists()

    def would_match(self, other: "Location") -> bool:
        """Whether this is a pattern that covers `other`, or a folder above it, once it exists."""
        if not self.is_pattern():
            return False
        pattern, parts = (re.split(r"[/\\]", str(item)) for item in (self, other))
        if "**" in pattern:
            return fnmatchcase(str(other), re.sub(r"\*\*.", "*", str(self)))
        return len(parts) >= len(pattern) and all(map(fnmatchcase, parts, pattern))

    def glob(self) -> list[Self]:
        """What this pattern matches, sorted. As in a shell, `*` passes over hidden names."""
        if not self.is_pattern():
            return [self] if self.exists() else []
        folders = self.parent.glob()
        if self.name == "**":
            for folder in folders:  # grows as subfolders are found
                inside = (folder / name for name in folder.children() if name[0] != ".")
                folders.extend(child for child in inside if child.stat() is None)
            return sorted(folders, key=str)
        return [
            folder / name
            for folder in folders
            for name in folder.children()
            if fnmatchcase(name, self.name) and (name[0] != "." or self.name[0] == ".")
        ]
