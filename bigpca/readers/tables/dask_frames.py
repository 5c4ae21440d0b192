"""dask frames: a source for each partition, planned by the declared dtypes and the first rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from bigpca.errors import InputError
from bigpca.readers.arrays.deferred import DeferredSource
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.column_survey import MOST_ROWS
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection, Source
from bigpca.readers.tables.arrow_objects import pyarrow_sources
from bigpca.readers.tables.frame_columns import is_told_by_cells, plan_frame
from bigpca.readers.tables.frame_values import numpy_dtype_of
from bigpca.readers.tables.frames import FrameSource, check_is_frame
from bigpca.readers.tables.nested_frames import holds_nested_numbers
from bigpca.readers.tables.table_plan import TablePlan


class _DeferredFrame(DeferredSource):
    """A partition, not yet computed."""

    selects_columns = True


def dask_frame_sources(frame: dd.DataFrame, selection: Selection) -> Sequence[Source]:
    check_is_frame(frame)
    empty = make_meta(frame)
    # Unnamed integers are mostly row numbers that start again in each partition.
    use_index = empty.index.name is not None or empty.index.dtype.kind != "i"
    parts = frame.to_delayed()
    first_rows = cache(partial(_computed_first_rows, parts))
    objects = {str(name) for name, dtype in empty.dtypes.items() if is_told_by_cells(dtype)}

    if objects and holds_nested_numbers(first_rows()):
        [first] = _arrow_sources(first_rows(), use_index, selection)
        settled = replace(selection, survey=selection.survey and selection.survey.closed_copy())
        nested_reader = partial(_nested_partition_source, first.schema, use_index, settled)
        return [_DeferredFrame(part, nested_reader, first.schema, None) for part in parts]

    plan = plan_frame(
        empty,
        selection,
        first_rows=lambda _: first_rows(),
        use_index=use_index,
        assume_missing=True,
    )
    reader = partial(_partition_source, plan, objects)
    return [_DeferredFrame(part, reader, plan.schema, None) for part in parts]


def _computed_first_rows(parts: Sequence[Delayed]) -> pd.DataFrame:
    """All the rows that a survey may ask for, from as few partitions as hold them."""
    heads: list[pd.DataFrame] = []
    for part in parts:
        heads.append(part.head(MOST_ROWS).compute())
        if sum(map(len, heads)) >= MOST_ROWS:
            break
    return pd.concat([head for head in heads if len(head)] or heads)


def _partition_source(plan: TablePlan, objects: Collection[str], rows: pd.DataFrame) -> Source:
    """dask's dtypes are a promise that it does not check, and casting to them could round."""
    dtypes = dict(zip(map(str, rows.columns), rows.dtypes, strict=True))
    for column, _, _ in plan.features:
        if column.name in objects:
            continue
        held = dtypes.get(column.name)
        plain = numpy_dtype_of(held)
        if plain is None or not np.can_cast(plain, plan.schema.dtype):
            raise InputError(
                f'column "{column.name}" of the dask frame is declared as {column.dtype}, but a '
                f"partition holds {held}. Correct the frame's `meta`, or cast it with `astype`."
            )
    return FrameSource(plan, rows)


def _arrow_sources(rows: pd.DataFrame, use_index: bool, selection: Selection) -> Sequence[Source]:
    return pyarrow_sources(pa.Table.from_pandas(rows, preserve_index=use_index), selection)


def _nested_partition_source(
    schema: Schema, use_index: bool, selection: Selection, rows: pd.DataFrame
) -> Source:
    """A partition with cells that only the Arrow reader takes apart."""
    if not len(rows):
        return matrix_source(np.empty((0, schema.n_features), schema.dtype))
    [source] = _arrow_sources(rows, use_index, selection)
    if source.schema.names != schema.names or not np.can_cast(source.schema.dtype, schema.dtype):
        raise InputError(
            "the cells in a partition of the dask frame hold other numbers than those of its first "
            "rows. Save the frame as Parquet, and give its folder."
        )
    return source
