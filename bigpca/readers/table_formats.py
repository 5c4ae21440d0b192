"""The formats that hold tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bigpca.filesystem import Location
from bigpca.readers.format import FileFormat, Format, ObjectFormat
from bigpca.readers.source import Selection, Source

if TYPE_CHECKING:
    import dask.dataframe
    import pandas

# Most readers are imported on use, since their libraries are slow to load or optional.


def _parquet(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.parquet_files import open_parquet

    return open_parquet(location, selection)


def _csv(location: Location, selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.csv_files import open_csv

    return open_csv(location, selection)


def _pandas_frame(frame: "pandas.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.frames import pandas_sources

    return pandas_sources(frame, selection)


def _dask_frame(frame: "dask.dataframe.DataFrame", selection: Selection) -> Sequence[Source]:
    from bigpca.readers.tables.frames import dask_frame_sources

    return dask_frame_sources(frame, selection)


TABLE_FORMATS: list[Format] = [
    FileFormat((".parquet", ".pq", ".parq"), _parquet, magic=b"PAR1"),
    FileFormat((".csv", ".tsv", ".txt", ".tab"), _csv),
    ObjectFormat("pandas", _pandas_frame),
    ObjectFormat("dask.dataframe", _dask_frame),
]
