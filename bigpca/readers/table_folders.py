"""Files that lie in a table's folder. Its metadata says which of them count, however named."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from bigpca.errors import InputError, StorageError
from bigpca.filesystem import Location
from bigpca.readers.format import Format, ListedFiles, TableFolderFormat
from bigpca.readers.listing import Member
from bigpca.readers.source import Selection, Source

LONGEST_PREFIX = 3  # of the random folders over which a Delta table spreads its files


def open_members(
    members: Sequence[Member],
    formats: Sequence[Format],
    named: Collection[str],
    selection: Selection,
) -> list[Source]:
    """The sources of what some paths stand for. `named` are those paths, spelled out."""
    finder = TableFinder(formats)
    whole_tables = {location for location, kind in members if isinstance(kind, TableFolderFormat)}
    listed: dict[Location, ListedFiles] = {}
    sources: list[Source] = []
    removed = None
    for member in members:
        location, is_named = member.location, str(member.location) in named
        found = finder.table_of(member, is_named)
        if found is None:
            sources += member.format.open(location, selection)
            continue
        table, kind = found
        if table in whole_tables:
            continue
        if table not in listed:
            listed[table] = kind.files(table, selection)
        if open_file := listed[table].get(str(location)):
            sources += open_file()
            continue
        removed = InputError(
            f"{location} lies in the table {table}, but is not one of its current files. "
            "Give the table's folder, or copy the file elsewhere."
        )
        if is_named:
            raise removed
    if removed and not sources:
        raise removed
    return sources


class TableFinder:
    """Looks for a table above a file, and into each folder only once."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._kinds = [entry for entry in formats if isinstance(entry, TableFolderFormat)]
        self._found: dict[tuple[Location, TableFolderFormat], Location | None] = {}

    def table_of(self, file: Member, is_named: bool) -> tuple[Location, TableFolderFormat] | None:
        if not file.location.can_list:
            return None
        for kind in self._kinds:
            if file.format is not kind.file_format or (is_named and kind.trusts_named_files):
                continue
            if table := self._table_around(file.location.parent, kind):
                return table, kind
        return None

    def _table_around(self, folder: Location, kind: TableFolderFormat) -> Location | None:
        if (folder, kind) not in self._found:
            table = folder if _is_table(folder, kind) else None
            if table is None and _may_be_partition(folder.name) and folder.parent != folder:
                table = self._table_around(folder.parent, kind)
            self._found[folder, kind] = table
        return self._found[folder, kind]


def _is_table(folder: Location, kind: TableFolderFormat) -> bool:
    with suppress(OSError, StorageError):  # a user may have no right to look this far up
        return (folder / kind.marker).exists() and kind.recognises(folder, folder.children())
    return False


def _may_be_partition(name: str) -> bool:
    """`data` is where Iceberg keeps its files."""
    return "=" in name or name.isdecimal() or len(name) <= LONGEST_PREFIX or name == "data"
