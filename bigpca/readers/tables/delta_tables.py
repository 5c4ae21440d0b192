"""Delta tables. deltalake reads the log, and the files that it lists are read as Parquet."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import numpy as np

from bigpca.errors import InputError, require
from bigpca.filesystem import Location, locate
from bigpca.filesystem.redaction import without_secrets
from bigpca.filesystem.remote import RemoteLocation
from bigpca.readers.decisions.which_files import is_among
from bigpca.readers.format import ListedFiles
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables.arrow_evolved import opened_evolved, stored_name
from bigpca.readers.tables.arrow_numpy import to_numbers
from bigpca.readers.tables.arrow_source import arrow_sources
from bigpca.readers.tables.parquet_files import opened_parquet

if TYPE_CHECKING:
    import deltalake
    import pyarrow as pa
else:
    deltalake = require("deltalake", "delta")
    pa = require("pyarrow", "delta")

# What a table may ask of its readers. Any other feature could change what its files mean.
KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}


def delta_files(root: Location, selection: Selection) -> ListedFiles:
    """The files of the table's latest version."""
    require("deltalake", "delta")  # the check at import runs only once in a process
    settings = dict(root.settings) if isinstance(root, RemoteLocation) else {}
    with _reading_log(root, settings):
        options = {"allow_http": "true", **settings} if root.is_remote else None
        uri = root.url if isinstance(root, RemoteLocation) else str(root)
        return _files_of(deltalake.DeltaTable(uri, storage_options=options), root, selection)


def delta_object_sources(table: "deltalake.DeltaTable", selection: Selection) -> Sequence[Source]:
    """The rows of the version that is loaded."""
    root = _locate_uri(table.table_uri, selection)
    with _reading_log(root, selection.storage_options):
        files = _files_of(table, root, selection)
    return [source for open_file in files.values() for source in open_file()]


@contextmanager
def _reading_log(root: Location, settings: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = without_secrets(error, settings.items())
        raise InputError(
            f"cannot read the log of the Delta table {root}: {cause}\n"
            "Upgrade deltalake, or export the table's rows to Parquet."
        ) from None


def _files_of(table: "deltalake.DeltaTable", root: Location, selection: Selection) -> ListedFiles:
    """In the order in which they were written, so that appended rows come last."""
    if unknown := set(table.protocol().reader_features or ()) - KNOWN_FEATURES:
        raise InputError(
            f"the Delta table {root} uses {', '.join(sorted(unknown))}, which bigpca does not "
            "read. Export its rows to Parquet."
        )
    metadata, whole = table.metadata(), pa.schema(table.schema().to_arrow())
    schema = pa.schema(field for field in whole if field.name not in metadata.partition_columns)
    is_by_id = metadata.configuration.get("delta.columnMapping.mode") == "id"
    deleted = dict(_deleted_rows(table))

    actions = pa.RecordBatchReader.from_stream(table.get_add_actions()).read_all()
    paths = actions["path"].to_pylist()
    times = actions["modification_time"].to_pylist()
    numbered = set(selection.alphabetical_files)
    files = []
    for row, path in enumerate(paths):
        location = _locate_uri(path, selection) if "://" in path else root / unquote(path)
        keys = {name: actions["partition"][row][name] for name in metadata.partition_columns}
        gone = deleted.pop(unquote(path), np.empty(0, int))
        open_file = partial(_open_file, location, schema, keys, gone, is_by_id, selection)
        place = (0 if is_among(location, numbered) else times[row], str(location))
        files.append((place, open_file))
    if deleted:
        raise InputError(f"the Delta table {root} deletes rows of {min(deleted)}, which it lacks.")
    return {name: open_file for (_, name), open_file in sorted(files, key=lambda file: file[0])}


def _deleted_rows(table: "deltalake.DeltaTable") -> Iterator[tuple[str, np.ndarray]]:
    """For each file with a deletion vector, its path as the log gives it, and those rows."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return
    prefix = unquote(table.table_uri).rstrip("/") + "/"
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, is_kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
            rows = np.flatnonzero(~to_numbers(is_kept.values))
            yield unquote(uri.as_py()).removeprefix(prefix), rows


def _open_file(
    location: Location,
    schema: pa.Schema,
    keys: Mapping[str, pa.Scalar],
    deleted: np.ndarray,
    is_by_id: bool,
    selection: Selection,
) -> Sequence[Source]:
    if is_by_id:
        _check_names_match_ids(location, schema)
    opener = partial(opened_evolved, partial(opened_parquet, location), schema, deleted)
    sources = arrow_sources(opener, location, selection, keys)
    mapped = [(f.name, stored_name(f)) for f in schema if stored_name(f) != f.name]
    for source in sources:
        source.is_rewritten_by_table = True
        if len(deleted) or mapped:
            source.reading_rules = ("Delta log",)
            digest = hashlib.sha256(deleted.tobytes() + repr(mapped).encode())
            source.revision = digest.hexdigest()[:16]
    return sources


def _check_names_match_ids(location: Location, schema: pa.Schema) -> None:
    """Columns are found by their stored names, which mostly agree with their ids."""
    names = {f.metadata[b"delta.columnMapping.id"]: stored_name(f) for f in schema}
    with opened_parquet(location) as file:
        for field in file.schema:
            if names.get((field.metadata or {}).get(b"PARQUET:field_id"), field.name) != field.name:
                raise InputError(
                    f'column "{field.name}" of {location} is known to its Delta table only through '
                    "column mapping by id, which bigpca does not read. Export the rows to Parquet."
                )


def _locate_uri(uri: str, selection: Selection) -> Location:
    if uri.startswith("file:"):
        return locate(url2pathname(urlsplit(uri).path))
    return locate(unquote(uri), selection.storage_options)
