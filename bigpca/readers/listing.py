"""From a path, URL or glob to the files and stores that it stands for, each with its format."""

import os
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.array_formats import ZARR
from bigpca.readers.decisions import which_files
from bigpca.readers.decisions.which_rows import ZARR_METADATA_FILES
from bigpca.readers.format import CODEC_BY_SUFFIX, FileFormat, FolderFormat, Format
from bigpca.readers.source import Selection
from bigpca.types import PathLike


class Member(NamedTuple):
    """A file, or a folder that is read as one."""

    location: Location
    format: FileFormat | FolderFormat


class Lister:
    def __init__(self, formats: Sequence[Format], selection: Selection) -> None:
        self._file_formats = [entry for entry in formats if isinstance(entry, FileFormat)]
        self._folder_formats = [entry for entry in formats if isinstance(entry, FolderFormat)]
        self._selection = selection

    def members(self, path: PathLike) -> list[Member]:
        """In the order of their rows."""
        if not os.fspath(path):  # it would stand for the working directory
            raise InputError("the input's path is empty. Give a path, URL or glob.")
        matches = self._matches(locate(path, self._selection.storage_options))
        members = [member for match in matches for member in self._at(match)]
        if len(members) == 1:
            return members
        by_name = {str(member.location): member for member in members}
        locations = [member.location for member in by_name.values()]
        ordered = which_files.in_row_order(locations, self._selection.alphabetical_files)
        return [by_name[str(location)] for location in which_files.without_links(ordered)]

    def _matches(self, location: Location) -> list[Location]:
        if not location.is_pattern():
            return [location]
        matches = [match for match in location.glob() if not self._is_passed_over(match, location)]
        if not matches:
            raise NotFoundError(f"nothing matches {location}.")
        return matches

    def _is_passed_over(self, match: Location, pattern: Location) -> bool:
        """A wildcard does not reach what a writer has hidden, unless it has a data suffix."""
        is_marker = which_files.is_hidden(match.name) and not self.format_of_name(match.name)
        if is_marker and not which_files.is_hidden(pattern.name):
            return True
        return which_files.is_in_hidden_folder(match, pattern)

    def _at(self, location: Location, above: frozenset[Hashable] = frozenset()) -> Iterator[Member]:
        """`above` are the folders that led here, to which a link may lead back."""
        named = self.format_of_name(location.name)
        # A web server cannot be listed, and an object store is slow to list a store's many chunks.
        if not location.can_list or (named is ZARR and location.is_remote):
            yield Member(location, named or ZARR)
            return
        names = location.children()
        if not names:
            yield self._file(location, named)
        elif whole := self._format_of_folder(location, names):
            yield Member(location, whole)
        elif named is ZARR:
            raise InputError(f"{location} holds no zarr metadata and no files that bigpca reads.")
        elif location.identity() not in above:
            yield from self._in_folder(location, names, above)

    def _file(self, location: Location, named: FileFormat | None) -> Member:
        if not location.exists():
            raise NotFoundError(f"{location} does not exist.")
        file_format = named or self._format_of_content(location, _head(location))
        if file_format is None or location.stat() is None:
            raise InputError(
                f"{location} is empty or not in a format that bigpca reads: {self._suffixes()}."
            )
        return Member(location, file_format)

    def _in_folder(
        self, folder: Location, names: Sequence[str], above: frozenset[Hashable]
    ) -> list[Member]:
        """Files of one format, and whatever further folders hold."""
        entries = [folder / name for name in names if not which_files.is_hidden(name)]
        formats = folder.each(self._format_of_entry, entries)
        if len(set(formats) - {None}) > 1:
            raise InputError(f"{folder} holds files of several formats. Choose with a glob.")
        members: list[Member] = []
        for entry, file_format in zip(entries, formats, strict=True):
            if file_format or entry.children():
                members += self._at(entry, above | {folder.identity()})
        if not members and not above:
            raise InputError(f"{folder} holds no zarr metadata and no files that bigpca reads.")
        return members

    def _format_of_entry(self, entry: Location) -> FileFormat | None:
        """None for a plain folder, or a file that holds no data."""
        named = self.format_of_name(entry.name)
        if named or which_files.is_set_aside(entry.name):
            return named
        head = _head(entry)
        file_format = self._format_of_content(entry, head)
        if head and not file_format and which_files.may_hold_data(_uncompressed(entry.name), head):
            raise InputError(
                f"{entry} seems to hold data, but is in no format that bigpca knows: "
                f"{self._suffixes()}.\nRename or convert it, or leave it out with a glob."
            )
        return file_format

    def format_of_name(self, name: str) -> FileFormat | None:
        endings = (name.lower(), _uncompressed(name))
        for entry in self._file_formats:
            if any(ending.endswith(entry.suffixes) for ending in endings):
                return entry
        return None

    def _format_of_content(self, file: Location, head: bytes) -> FileFormat | None:
        for entry in self._file_formats:
            if head.startswith(entry.magic):
                return entry
        for entry in self._file_formats:
            if head and entry.recognises and entry.recognises(file):
                return entry
        return None

    def _format_of_folder(
        self, folder: Location, names: Sequence[str]
    ) -> FileFormat | FolderFormat | None:
        if not ZARR_METADATA_FILES.isdisjoint(names):
            return ZARR
        return next((each for each in self._folder_formats if each.recognises(folder, names)), None)

    def _suffixes(self) -> str:
        return ", ".join(entry.suffixes[0] for entry in self._file_formats)


def _uncompressed(name: str) -> str:
    """In lower case, and without a suffix such as .gz."""
    stem, suffix = os.path.splitext(name.lower())
    return stem if suffix in CODEC_BY_SUFFIX else name.lower()


def _head(location: Location) -> bytes:
    """A file's first bytes; none for a folder."""
    if location.stat() is None:
        return b""
    with location.open() as file:
        return file.read(which_files.HEAD_BYTES)
