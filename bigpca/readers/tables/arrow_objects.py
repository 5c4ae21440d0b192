"""The tables of pyarrow, polars and Hugging Face's `datasets`, as Python objects."""

import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bigpca.errors import require
from bigpca.filesystem import locate
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables.arrow_evolved import opened_evolved
from bigpca.readers.tables.arrow_source import arrow_sources
from bigpca.readers.tables.arrow_table import ArrowTable
from bigpca.readers.tables.arrow_types import is_list, plain_array, storage_type
from bigpca.readers.tables.hugging_face import sources_of_splits
from bigpca.readers.tables.ipc_files import ipc_opener
from bigpca.readers.tables.parquet_files import opened_parquet

if TYPE_CHECKING:
    import datasets
    import polars
    import pyarrow as pa
    import pyarrow.dataset
else:
    pa = require("pyarrow", "tables")

SPOOLED_ROWS = 1024  # asked for at a time, of a table that is not yet computed


class HeldTable(ArrowTable):
    """A table in memory."""

    in_memory = True

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.schema = table.schema
        self.n_rows = len(table)

    def rows(self, names: Sequence[str], start: int, stop: int) -> pa.Table:
        return self.table.select(names).slice(start, stop - start)

    def batches(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        for row in range(start, stop, batch_rows):
            rows = self.rows(names, row, min(row + batch_rows, stop))
            yield from rows.combine_chunks().to_batches()  # which copies only across chunks

    def cuts(self) -> Sequence[int]:
        return range(self.n_rows)

    def may_have_nulls(self, name: str) -> bool:
        return any(map(_has_nulls, self.table[name].chunks))

    def is_blank(self, name: str) -> bool:
        return self.table[name].null_count == len(self.table)

    def cell_bytes(self, name: str) -> int:
        return math.ceil(self.table[name].get_total_buffer_size() / len(self.table))

    def reader_bytes(self, names: Sequence[str]) -> int:
        return 0


class HuggingFaceTable(HeldTable):
    """A `Dataset`, whose rows may be a selection or a shuffle of its table's."""

    def __init__(self, dataset: "datasets.Dataset") -> None:
        super().__init__(dataset.data.table)
        self.dataset = dataset.with_format("arrow")
        self.n_rows = len(dataset)

    def rows(self, names: Sequence[str], start: int, stop: int) -> pa.Table:
        return self.dataset[start:stop].select(names)


def _has_nulls(array: pa.Array) -> bool:
    array = plain_array(array)
    if array.null_count:
        return True
    if pa.types.is_struct(array.type):
        return any(map(_has_nulls, array.flatten()))
    return is_list(array.type) and _has_nulls(array.flatten())


def pyarrow_sources(data: object, selection: Selection) -> Sequence[Source]:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return _held_sources(HeldTable(pa.table(data)), selection)
    if isinstance(data, pa.Array | pa.ChunkedArray) and is_list(storage_type(data.type)):
        return pyarrow_sources(pa.table({"values": data}), selection)
    import pyarrow.dataset

    if isinstance(data, pyarrow.dataset.Dataset):
        return _dataset_sources(data, selection)
    if isinstance(data, pyarrow.dataset.Scanner):
        return _spooled_sources(partial(_write_batches, data.to_reader()), selection)
    return _matrix_sources(data, selection)


def polars_sources(data: object, selection: Selection) -> Sequence[Source]:
    import polars

    if isinstance(data, polars.DataFrame):
        frame = _for_arrow(data.lazy()).collect()
        as_held = polars.CompatLevel.newest()  # an older layout would copy the text
        return pyarrow_sources(frame.to_arrow(compat_level=as_held), selection)
    if isinstance(data, polars.LazyFrame):
        return _spooled_sources(_for_arrow(data).sink_ipc, selection)
    if isinstance(data, polars.Series) and data.dtype.is_nested():
        return polars_sources(data.to_frame(), selection)
    return _matrix_sources(data, selection)


def hugging_face_sources(data: object, selection: Selection) -> Sequence[Source]:
    import datasets

    if isinstance(data, datasets.Dataset):
        return _held_sources(HuggingFaceTable(data), selection)
    if isinstance(data, datasets.IterableDataset):
        tables = data.with_format("arrow").iter(SPOOLED_ROWS)
        return _spooled_sources(partial(_write_batches, tables), selection)
    if isinstance(data, dict):
        splits = {str(name): split for name, split in data.items()}
        return sources_of_splits(
            list(splits),
            lambda name: hugging_face_sources(splits[name], selection),
            selection,
            "the input",
        )
    return _matrix_sources(data, selection)


def _matrix_sources(data: object, selection: Selection) -> Sequence[Source]:
    """These packages also have objects that are no tables, such as tensors and columns."""
    return [matrix_source(np.asarray(data), selection.sample_dims)]


def _for_arrow(frame: "polars.LazyFrame") -> "polars.LazyFrame":
    """Arrow has no integers of 128 bits."""
    import polars

    wide = [name for name, dtype in frame.collect_schema().items() if str(dtype).endswith("Int128")]
    return frame.cast(dict.fromkeys(wide, polars.Float64))


def _held_sources(table: ArrowTable, selection: Selection) -> Sequence[Source]:
    return arrow_sources(partial(_already_open, table), None, selection)


def _already_open(table: ArrowTable) -> AbstractContextManager[ArrowTable]:
    return nullcontext(table)


def _dataset_sources(data: "pyarrow.dataset.Dataset", selection: Selection) -> Sequence[Source]:
    """Whole Parquet files on a local disk are read where they lie; any other rows are copied."""
    import pyarrow.dataset as ds
    import pyarrow.fs

    is_local_parquet = (
        isinstance(data, ds.FileSystemDataset)
        and isinstance(data.format, ds.ParquetFileFormat)
        and isinstance(data.filesystem, pyarrow.fs.LocalFileSystem)
    )
    try:
        fragments = list(data.get_fragments()) if is_local_parquet else []
    except ValueError:  # the one public sign that a data set has a filter
        fragments = []
    if not fragments or any(f.num_row_groups != f.metadata.num_row_groups for f in fragments):
        batches = data.to_batches(batch_size=SPOOLED_ROWS, batch_readahead=1, fragment_readahead=1)
        return _spooled_sources(partial(_write_batches, batches), selection)

    sources: list[Source] = []
    for fragment in fragments:
        keys = {
            name: pa.scalar(value, data.schema.field(name).type)
            for name, value in ds.get_partition_keys(fragment.partition_expression).items()
            if name not in fragment.physical_schema.names
        }
        stored = pa.schema([f for f in data.schema if f.name not in keys], data.schema.metadata)
        location = locate(fragment.path)
        opener = partial(opened_evolved, partial(opened_parquet, location), stored)
        sources += arrow_sources(opener, location, selection, keys)
    return sources


class SpooledFile:
    """Opens a temporary IPC file, which is deleted with this object. Pickled copies leave it."""

    def __init__(self, write: Callable[[str], object]) -> None:
        handle, path = tempfile.mkstemp(prefix="bigpca-", suffix=".arrow")
        os.close(handle)
        weakref.finalize(self, os.unlink, path)
        write(path)
        self.opener = ipc_opener(locate(path)) if os.path.getsize(path) else None

    def __call__(self) -> AbstractContextManager[ArrowTable]:
        return self.opener() if self.opener else nullcontext(HeldTable(pa.table({})))


def _spooled_sources(write: Callable[[str], object], selection: Selection) -> Sequence[Source]:
    """Compute a query once. Running it for each pass could give other rows, or another order."""
    return arrow_sources(SpooledFile(write), None, selection)


def _write_batches(batches: Iterable[pa.RecordBatch | pa.Table], path: str) -> None:
    rest = iter(batches)
    if (first := next(rest, None)) is not None:
        with pa.ipc.new_stream(path, first.schema) as writer:
            writer.write(first)
            for batch in rest:
                writer.write(batch)
