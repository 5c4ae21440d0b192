"""What the writer of an Arrow schema says about its columns, beyond their types."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.errors import require
from bigpca.readers.tables.arrow_cells import ArrowColumn
from bigpca.readers.tables.columns import TableColumn

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

UNNAMED_INDEX_PREFIX = "__index_level_"  # pandas' name for an index that has none
UNNAMED_INDEX = f"{UNNAMED_INDEX_PREFIX}0__"
DASK_ROW_NUMBERS = "__null_dask_index__"  # they start again in every partition


class _FrameNotes(NamedTuple):
    """What pandas noted of the frame that it saved."""

    indexes: list[str | dict[str, int]]  # a column's name, or the terms of a RangeIndex
    categories: set[str]


def _frame_notes(schema: pa.Schema) -> _FrameNotes:
    return _parsed_notes((schema.metadata or {}).get(b"pandas", b"{}"))


@lru_cache(maxsize=1)  # the text is long, and mostly the same in all files of a data set
def _parsed_notes(text: bytes) -> _FrameNotes:
    notes = json.loads(text)
    columns = notes.get("columns", ())
    categories = {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}
    return _FrameNotes(notes.get("index_columns", []), categories)


def pandas_labels(schema: pa.Schema) -> set[str]:
    """The columns that were a frame's index or categories. Their types may be plain numbers."""
    return {
        *_stored_indexes(schema),
        *(name for name in schema.names if name.startswith(UNNAMED_INDEX_PREFIX)),
        *_frame_notes(schema).categories,
    }


def declared_labels(schema: pa.Schema) -> set[str]:
    """Hugging Face's class labels and GeoParquet's bounding boxes: numbers that describe a row."""
    metadata = schema.metadata or {}
    names = set()
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features")
    for name, feature in (features or {}).items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            names.add(name)
    for geometry in json.loads(metadata.get(b"geo", b"{}")).get("columns", {}).values():
        names.update(path[0] for path in geometry.get("covering", {}).get("bbox", {}).values())
    return names


def stored_index(schema: pa.Schema) -> str | None:
    """The column that was a frame's one index."""
    indexes = _stored_indexes(schema)
    return indexes[0] if len(indexes) == 1 and indexes[0] != DASK_ROW_NUMBERS else None


def range_index(schema: pa.Schema, n_rows: int, even_if_default: bool) -> ArrowColumn | None:
    """A frame's RangeIndex, which is stored as no column."""
    indexes = _frame_notes(schema).indexes
    if len(indexes) != 1 or not isinstance(index := indexes[0], dict):
        return None
    counter = range(index["start"], index["stop"], index["step"])
    name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
    # The metadata of a whole frame is also written with its parts, which it does not describe.
    if len(counter) != n_rows or name in (*schema.names, DASK_ROW_NUMBERS):
        return None
    if name == UNNAMED_INDEX and counter == range(n_rows) and not even_if_default:
        return None
    return ArrowColumn(TableColumn(name, np.dtype(np.int64), is_label=True), counter=counter)


def _stored_indexes(schema: pa.Schema) -> list[str]:
    indexes = _frame_notes(schema).indexes
    return [name for name in indexes if isinstance(name, str) and name in schema.names]
