"""Opening any input, by the tables of formats."""

import os
from collections.abc import Sequence
from typing import TypeGuard

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location
from bigpca.readers.array_formats import ARRAY_FORMATS, ZARR
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.decisions import which_data
from bigpca.readers.format import FileFormat, FolderFormat, ObjectFormat
from bigpca.readers.source import Selection, Source
from bigpca.readers.table_formats import TABLE_FORMATS
from bigpca.types import PathLike

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".xz")

# The first entry that fits is used. An object that none fits is taken for a matrix in memory.
FORMATS = [*ARRAY_FORMATS, *TABLE_FORMATS]


def open_sources(data: object, selection: Selection) -> Sequence[Source]:
    """The sources, in row order, of a path, URL or glob, a list of those, or an object."""
    if isinstance(data, str | os.PathLike):
        locations = which_data.matching_locations(data, selection.storage_options)
        return _open_each(locations, selection)
    if is_path_list(data):
        sources = [source for path in data for source in open_sources(path, selection)]
        which_data.refuse_repeated_files(sources)
        return sources
    object_format = format_of_object(data)
    if object_format is None:
        return [matrix_source(data, selection.sample_dims)]
    return object_format.open(data, selection)


def is_path_list(data: object) -> TypeGuard[Sequence[PathLike]]:
    if not isinstance(data, list | tuple) or not data:
        return False
    return all(isinstance(item, str | os.PathLike) for item in data)


def format_of_object(data: object) -> ObjectFormat | None:
    """The format whose package defines this object's class, or one of its base classes."""
    modules = [f"{base.__module__}." for base in type(data).__mro__]
    for entry in FORMATS:
        if isinstance(entry, ObjectFormat):
            prefix = f"{entry.package}."
            if any(module.startswith(prefix) for module in modules):
                return entry
    return None


def _file_formats() -> list[FileFormat]:
    return [entry for entry in FORMATS if isinstance(entry, FileFormat)]


def _format_of_file(name: str) -> FileFormat | None:
    stem, suffix = os.path.splitext(name.lower())
    if suffix in COMPRESSION_SUFFIXES:
        suffix = os.path.splitext(stem)[1]
    return next((entry for entry in _file_formats() if suffix in entry.suffixes), None)


def _open_each(locations: Sequence[Location], selection: Selection) -> list[Source]:
    return [source for location in locations for source in _open_location(location, selection)]


def _open_location(location: Location, selection: Selection) -> Sequence[Source]:
    """The sources of a file, a zarr store, or a folder of those."""
    file_format = _format_of_file(location.name)
    # A web server cannot be listed, and an object store is slow to list a store's many chunks.
    if not location.can_list or (file_format is ZARR and location.is_remote):
        return (file_format or ZARR).open(location, selection)

    names = location.children()
    if not which_data.ZARR_METADATA_FILES.isdisjoint(names):
        return ZARR.open(location, selection)
    for entry in FORMATS:
        if isinstance(entry, FolderFormat) and entry.recognises(location, names):
            return entry.open(location, selection)
    if names:
        members = which_data.folder_members(location, names, _format_of_file)
        if file_format is ZARR or not members:
            raise InputError(f"{location} holds no zarr metadata and no files that bigpca reads.")
        return _open_each(members, selection)

    if not location.exists():
        raise NotFoundError(f"{location} does not exist.")
    if file_format is None or location.stat() is None:
        known = ", ".join(entry.suffixes[0] for entry in _file_formats())
        raise InputError(f"{location} is empty or not in a format that bigpca reads: {known}.")
    return file_format.open(location, selection)
