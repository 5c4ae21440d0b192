"""What every kind of storage offers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Self, TypeAlias, TypeVar

if TYPE_CHECKING:
    from zarr.abc.store import Store

T = TypeVar("T")
R = TypeVar("R")

ByteBuffer: TypeAlias = bytes | bytearray | memoryview
"""Bytes in memory. A contiguous array's `.data` is one."""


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
        """False on a web server, which gives files but no listings."""
        return True

    @property
    def parts(self) -> list[str]:
        """The names along the whole path or URL."""
        return re.split(r"[/\\]", str(self))

    @property
    @abstractmethod
    def name(self) -> str:
        """The last part of the path."""

    @property
    @abstractmethod
    def parent(self) -> Self:
        """The folder above; the root is its own parent."""

    @abstractmethod
    def __truediv__(self, key: str) -> Self:
        """The place at a relative key, whose parts are joined by "/" on every system."""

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
    def stream(self, requests: Iterable[Request], ahead: int) -> Generator[memoryview | None]:
        """The bytes of each request in turn, valid until the next; None for an absent file.

        Remote storage fetches up to `ahead` requests before they are needed.
        """

    @abstractmethod
    def open(self) -> BinaryIO:
        """The file, seekable, for reading."""

    @abstractmethod
    def write(self, *parts: ByteBuffer) -> None:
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

    def delete_file(self) -> None:
        """As `delete`, where it is known to be no folder."""
        self.delete()

    @abstractmethod
    def delete_if_empty(self) -> None:
        """Remove the folder, if there is one and it holds nothing."""

    @abstractmethod
    def zarr_store(self, read_only: bool = True) -> "Store":
        """This folder as a store for the zarr library."""

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply an action that waits on this storage to each item, overlapping where that pays."""
        return [action(item) for item in items]

    def guarded(self) -> AbstractContextManager[object]:
        """A context for another library's use of this storage: its failures become ours."""
        return nullcontext()

    def walk(self) -> dict[str, Entry]:
        """`files`, by key."""
        return dict(self.files())

    def exists(self) -> bool:
        return self.stat() is not None or bool(self.children())

    def resolved(self) -> Self:
        """The same place with links followed."""
        return self

    def identity(self) -> Hashable:
        """The same for all the names and links that lead to one file or folder."""
        return str(self)

    def contains(self, other: "Location") -> bool:
        """Whether `other` is this location or lies inside it."""
        outer, inner = self.resolved(), other.resolved()
        while str(inner) != str(outer):
            if str(inner.parent) == str(inner):
                return False
            inner = inner.parent
        return True

    def is_pattern(self) -> bool:
        """Whether this is a glob. A file that is really named so is not."""
        return any(mark in str(self) for mark in "*?[") and not self.exists()

    def would_match(self, other: "Location") -> bool:
        """Whether this is a pattern that covers `other`, or a folder above it, once it exists."""
        if not self.is_pattern():
            return False
        pattern, parts = self.parts, other.parts
        if "**" in pattern:  # fnmatch's "*" crosses folders, so it can stand for "**/"
            return fnmatchcase(str(other), re.sub(r"\*\*.", "*", str(self)))
        return len(parts) >= len(pattern) and all(map(fnmatchcase, parts, pattern))

    def glob(self) -> list[Self]:
        """What this pattern matches, sorted. As in a shell, `*` passes over hidden names."""
        if not self.is_pattern():
            return [self] if self.exists() else []
        folders = self.parent.glob()
        matches: list[Self] = []
        if self.name == "**":
            for folder in folders:
                matches.extend(folder._folder_tree())
            return sorted(matches, key=str)
        for folder in folders:
            matches.extend(folder / name for name in folder.children() if _matches(name, self.name))
        return matches

    def _folder_tree(self) -> Iterator[Self]:
        """This folder and all below it that are not hidden."""
        yield self
        for name in self.children():
            if not name.startswith(".") and (self / name).stat() is None:
                yield from (self / name)._folder_tree()


def _matches(name: str, pattern: str) -> bool:
    if name.startswith(".") and not pattern.startswith("."):
        return False
    return fnmatchcase(name, pattern)
