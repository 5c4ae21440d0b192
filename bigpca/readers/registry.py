"""Opening any input, by the tables of formats."""

import os
from collections.abc import Sequence
from typing import TypeGuard

from bigpca.readers.array_formats import ARRAY_FORMATS
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.decisions.which_files import refuse_repeated_files
from bigpca.readers.format import ObjectFormat
from bigpca.readers.listing import Lister
from bigpca.readers.source import Selection, Source
from bigpca.readers.table_formats import TABLE_FORMATS
from bigpca.types import PathLike

# The first entry that fits is used. An object that none fits is taken for a matrix in memory.
FORMATS = [*ARRAY_FORMATS, *TABLE_FORMATS]


def open_sources(data: object, selection: Selection) -> Sequence[Source]:
    """The sources, in row order, of a path, URL or glob, a list of those, or an object."""
    if isinstance(data, str | os.PathLike):
        return _open_paths([data], selection)
    if is_path_list(data):
        return _open_paths(data, selection)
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


def _open_paths(paths: Sequence[PathLike], selection: Selection) -> list[Source]:
    lister = Lister(FORMATS, selection)
    members = [member for path in paths for member in lister.members(path)]
    if len(paths) > 1:
        refuse_repeated_files([member.location for member in members])
    return [source for location, kind in members for source in kind.open(location, selection)]
