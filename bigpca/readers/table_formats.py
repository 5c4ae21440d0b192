"""The formats that hold tables."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from bigpca.errors import InputError, require
from bigpca.filesystem import Location
from bigpca.readers.format import (
    FileFormat,
    FolderFormat,
    Format,
    ListedFiles,
    ObjectFormat,
    TableFolderFormat,
)
from bigpca.readers.source import Selection, Source

if TYPE_CHECKING:
    import dask.dataframe
    import deltalake
    import pandas

# Most readers are imported on use, since their libraries are slow to load or optional.


def _parquet(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.parquet_files import open_parquet

    return open_parquet(location, selection)


def _ipc(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.ipc_files import open_ipc

    return open_ipc(location, selection)


def _csv(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.csv_files import open_csv

    return open_csv(location, selection)


def _pandas_frame(frame: "pandas.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.frames import pandas_sources
    from bigpca.readers.tables.nested_frames import holds_nested_numbers

    if holds_nested_numbers(frame):
        pyarrow = require("pyarrow", "tables")
        with suppress(pyarrow.ArrowException):  # cells of mixed kinds are no table's numbers
            return _pyarrow_object(pyarrow.table(frame), selection)
    return pandas_sources(frame, selection)


def _dask_frame(frame: "dask.dataframe.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.dask_frames import dask_frame_sources

    return dask_frame_sources(frame, selection)


def _pyarrow_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.arrow_objects import pyarrow_sources

    return pyarrow_sources(data, selection)


def _polars_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.arrow_objects import polars_sources

    return polars_sources(data, selection)


def _hugging_face_object(data: object, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.arrow_objects import hugging_face_sources

    return hugging_face_sources(data, selection)


def _delta_object(table: "deltalake.DeltaTable", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.delta_tables import delta_object_sources

    return delta_object_sources(table, selection)


def _delta_files(root: Location, selection: Selection) -> ListedFiles:
    from bigpca.readers.tables.delta_tables import delta_files

    return delta_files(root, selection)


def _hugging_face_files(folder: Location, selection: Selection) -> ListedFiles:
    from bigpca.readers.tables.hugging_face import saved_files

    return saved_files(folder, selection)


def _hugging_face_splits(folder: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.hugging_face import open_splits

    return open_splits(folder, selection)


def _refuse(kind: str, folder: Location, selection: Selection) -> NoReturn:
    raise InputError(
        f"{folder} holds {kind}, whose metadata says which of its files and rows count. bigpca "
        "does not read that metadata.\n"
        "Export the current rows to Parquet with the table's own library."
    )


def _table_folder(
    marker: str,
    file_format: FileFormat,
    files: Callable[[Location, Selection], ListedFiles],
    *,
    is_confirmed: Callable[[Location], bool] = lambda folder: True,
    trusts_named_files: bool = True,
) -> TableFolderFormat:
    """The format of the folders that hold `marker`."""

    def open_all(folder: Location, selection: Selection) -> Sequence[Source]:
        return [source for open_file in files(folder, selection).values() for source in open_file()]

    return TableFolderFormat(
        recognises=lambda folder, names: marker in names and is_confirmed(folder),
        open=open_all,
        marker=marker,
        file_format=file_format,
        files=files,
        trusts_named_files=trusts_named_files,
    )


def _holds(subfolder: str, ending: str, folder: Location) -> bool:
    return any(
        name.removesuffix(".gz").endswith(ending) for name in (folder / subfolder).children()
    )


def _is_lance_table(folder: Location, names: Sequence[str]) -> bool:
    return "_versions" in names and _holds("_versions", ".manifest", folder)


def _is_saved_data_set(folder: Location) -> bool:
    return b'"_data_files"' in ((folder / "state.json").read() or b"")


def reconciled(sources: Sequence[Source], selection: Selection) -> Sequence[Source]:
    """The sources, once those of Arrow data agree on the columns that some have no values in."""
    if len(sources) > 1 and all(source.is_arrow for source in sources):
        from bigpca.readers.tables.arrow_source import reconcile

        reconcile(sources, selection)
    return sources


# pandas' documentation calls a file with compressed pages .parquet.gzip.
PARQUET = FileFormat(
    (".parquet", ".pq", ".parq", ".parquet.gzip", ".parquet.snappy"), _parquet, magic=b"PAR1"
)
IPC = FileFormat((".arrow", ".feather", ".ipc"), _ipc, magic=b"ARROW1")

TABLE_FORMATS: list[Format] = [
    PARQUET,
    IPC,
    FileFormat((".arrows",), _ipc, magic=b"\xff\xff\xff\xff"),  # the stream format
    FileFormat((".csv", ".tsv", ".txt", ".tab"), _csv),
    _table_folder("_delta_log", PARQUET, _delta_files, trusts_named_files=False),
    _table_folder(
        "metadata",
        PARQUET,
        partial(_refuse, "an Iceberg table"),
        is_confirmed=partial(_holds, "metadata", ".metadata.json"),
    ),
    _table_folder(".hoodie", PARQUET, partial(_refuse, "a Hudi table")),
    _table_folder(".hoodie_partition_metadata", PARQUET, partial(_refuse, "part of a Hudi table")),
    FolderFormat(_is_lance_table, partial(_refuse, "a Lance table")),
    _table_folder("state.json", IPC, _hugging_face_files, is_confirmed=_is_saved_data_set),
    FolderFormat(lambda folder, names: "dataset_dict.json" in names, _hugging_face_splits),
    ObjectFormat("pyarrow", _pyarrow_object),
    ObjectFormat("polars", _polars_object),
    # Not all of `datasets`, which many projects call a module of their own.
    ObjectFormat("datasets.arrow_dataset", _hugging_face_object),
    ObjectFormat("datasets.dataset_dict", _hugging_face_object),
    ObjectFormat("datasets.iterable_dataset", _hugging_face_object),
    ObjectFormat("deltalake", _delta_object),
    ObjectFormat("pandas", _pandas_frame),
    ObjectFormat("dask.dataframe", _dask_frame),
]
