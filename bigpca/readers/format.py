"""The entries of the tables of formats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bigpca.filesystem import Location
from bigpca.readers.source import Selection, Source

# These may follow a format's own suffix.
CODEC_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}


@dataclass(frozen=True)
class FileFormat:
    """Files or stores, known by their suffixes. Messages name the first."""

    suffixes: tuple[str, ...]
    open: Callable[[Location, Selection], Sequence[Source]]
    magic: bytes | tuple[bytes, ...] = ()  # what its files begin with; that stands for a suffix
    recognises: Callable[[Location], bool] | None = None  # a file that neither of those tells
    # For all the files of an input at once, where they may be parts of one source.
    open_together: Callable[[Sequence[Location], Selection], Sequence[Source]] | None = None


@dataclass(frozen=True)
class FolderFormat:
    """Folders whose own metadata says which of their files count."""

    recognises: Callable[[Location, Sequence[str]], bool]  # given the names in the folder
    open: Callable[[Location, Selection], Sequence[Source]]


ListedFiles: TypeAlias = Mapping[str, Callable[[], Sequence[Source]]]
"""The files that count, by name and in the order of their rows, each with what opens it."""


@dataclass(frozen=True, kw_only=True)
class TableFolderFormat(FolderFormat):
    """Such folders, where a glob or a deeper path may also reach files that do not count."""

    marker: str  # a name that each such folder holds
    file_format: FileFormat
    files: Callable[[Location, Selection], ListedFiles]
    trusts_named_files: bool = True  # a file whose path is spelled out is read as it is


@dataclass(frozen=True)
class ObjectFormat:
    """Objects, known by the package that defines their class, so that none has to be imported."""

    package: str
    open: Callable[..., Sequence[Source]]  # takes such an object, and a Selection
    # Likewise for a list of them, if that may mean something other than batches of rows.
    open_list: Callable[..., Sequence[Source]] | None = None


Format = FileFormat | FolderFormat | ObjectFormat
