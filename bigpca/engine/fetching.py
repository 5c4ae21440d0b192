"""Where a job on local threads keeps its copy of remote input, and how much of it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from bigpca.engine import host
from bigpca.engine.planning.sizes import Resources
from bigpca.errors import StorageError
from bigpca.filesystem import LocalLocation, locate
from bigpca.filesystem.copy_file import BACKGROUND_FETCHES, CopyFile, room_in
from bigpca.filesystem.local_copy import LocalCopy
from bigpca.filesystem.range_reader import FORESEEN_PIECE_BYTES
from bigpca.filesystem.temporary import lies_in_memory, temporary_folder
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Source

RECORDS_SHARE = 1 / 64  # of the budget; within the margin of the budget that a refusal names
# Of the free memory, for a folder that lies there: half of what the default budget leaves.
MEMORY_FOLDER_SHARE = (1 - host.DEFAULT_SHARE) / 2


class CopySpace(NamedTuple):
    folder: str
    room: int  # bytes
    lies_in_memory: bool


def copy_space(options: Options) -> CopySpace:
    """In `--scratch` if that is local, else in the temporary folder."""
    scratch = locate(options.scratch, options.storage_option) if options.scratch else None
    folder = scratch.path if isinstance(scratch, LocalLocation) else temporary_folder()
    room, in_memory = room_in(folder), lies_in_memory(folder)
    if in_memory:  # the tasks may need all of a budget that was given
        room = 0 if options.memory else min(room, int(MEMORY_FOLDER_SHARE * host.free_bytes()))
    return CopySpace(folder, room, in_memory)


def copy_memory(resources: Resources) -> int:
    """For the records of what is kept, and the pieces on their way: as they come, and joined."""
    return _record_memory(resources) + 2 * BACKGROUND_FETCHES * FORESEEN_PIECE_BYTES


def _record_memory(resources: Resources) -> int:
    return int(RECORDS_SHARE * resources.budget)


def new_copy_file(options: Options, resources: Resources) -> CopyFile:
    space = copy_space(options)
    return CopyFile(space.folder, space.room, _record_memory(resources))


def copies_of(dataset: Dataset) -> set[LocalCopy]:
    """One for each URL by which the data or its weights were opened."""
    locations = [source.location for source in (*dataset.sources, dataset.weights) if source]
    if not any(location and location.is_remote for location in locations):
        return set()
    from bigpca.filesystem.remote import RemoteLocation  # local jobs need not load obstore

    return {location.local_copy for location in locations if isinstance(location, RemoteLocation)}


def remote_bytes(dataset: Dataset) -> int:
    """The most that a pass fetches: the size of the remote files that hold the rows."""
    sources = {str(source.location): source for source in dataset.sources}
    first = dataset.sources[0].location
    return sum(first.each(_remote_bytes, sources.values())) if first else 0


def _remote_bytes(source: Source) -> int:
    location = source.location
    if location is None or not location.is_remote:
        return 0
    with suppress(StorageError):  # a web server may refuse the address of a folder
        if entry := location.stat():
            return entry.size
    if not location.can_list:  # each chunk would have to be asked about
        return (source.n_rows or 0) * source.schema.row_bytes

    def listed(key: str) -> int:
        return sum(entry.size for _, entry in (location / key).files())

    # Of a group, only the chosen arrays are read.
    return sum(listed(field.name) for field in source.schema.fields) or listed("")


@contextmanager
def fetching_once(dataset: Dataset, file: CopyFile | None) -> Iterator[None]:
    """Within this context the data set's remote bytes are kept in that file, and read from it."""
    copies = copies_of(dataset)
    for copy in copies:
        copy.begin(file)
    try:
        yield
    finally:
        for copy in copies:
            copy.end()
        if file:
            file.close()


@contextmanager
def reading(dataset: Dataset, *, again_later: bool) -> Iterator[None]:
    """A pass, which adds to the copy only if another is to read the same rows."""
    files = {copy.file for copy in copies_of(dataset) if copy.file and copy.file.is_keeping}
    for file in files:
        file.is_keeping = again_later
    try:
        yield
    finally:
        for file in files:
            file.is_keeping = True
