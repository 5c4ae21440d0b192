"""Which data: the files that a path stands for, and the rows that were never written."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from bigpca.errors import InputError, NotFoundError
from bigpca.filesystem import Location, locate
from bigpca.readers.source import Absence, Source
from bigpca.types import PathLike

ZARR_METADATA_FILES = {"zarr.json", ".zarray", ".zgroup"}  # these make a folder one store
SKIPPED_PREFIXES = (".", "_")  # hidden files, and writers' markers such as _SUCCESS


def matching_locations(path: PathLike, storage_options: Mapping[str, str]) -> list[Location]:
    """What a path, URL or glob names, in the order of the alphabet."""
    if not os.fspath(path):  # it would stand for the working directory
        raise InputError("the input's path is empty. Give a path, URL or glob.")
    location = locate(path, storage_options)
    if not location.is_pattern():
        return [location]
    matches = location.glob()
    if not matches:
        raise NotFoundError(f"nothing matches {location}.")
    return matches


def folder_members(
    folder: Location, names: Sequence[str], format_of: Callable[[str], Hashable | None]
) -> list[Location]:
    """Those of a folder's entries that hold data: files of one format, and further folders."""
    visible = [folder / name for name in names if not name.startswith(SKIPPED_PREFIXES)]
    members = [entry for entry in visible if format_of(entry.name) or entry.children()]
    formats = {format_of(member.name) for member in members} - {None}
    if len(formats) > 1:
        raise InputError(f"{folder} holds files of several formats. Choose with a glob.")
    return members


def refuse_repeated_files(sources: Sequence[Source]) -> None:
    """A file that is listed twice would count twice."""
    counts = Counter(str(source.location) for source in sources)
    for name, count in counts.most_common(1):
        if count > 1:
            raise InputError(f"the paths name {name} {count} times. List each file once.")


def refuse_member_names(array: Location, *names: str | None) -> None:
    """Options such as --variable name a member of a group, and a lone array has none."""
    for name in names:
        if name:
            raise InputError(f"{array} is one array, not a group that could hold {name!r}.")


def unwritten(is_stored: np.ndarray, axis: int, chunk_length: int, length: int) -> Absence:
    """The ranges of an axis in which no chunk is stored. `is_stored` has a bool for each chunk."""
    other_axes = tuple(other for other in range(is_stored.ndim) if other != axis)
    is_blank = ~is_stored.any(axis=other_axes)
    changes = np.flatnonzero(np.diff(is_blank, prepend=False, append=False))
    edges = np.minimum(changes * chunk_length, length).tolist()
    ranges = list(zip(edges[::2], edges[1::2], strict=True))
    return Absence(rows=ranges, chunks=int((~is_stored).sum()))
