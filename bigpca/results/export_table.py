"""A result's row outputs as a Parquet or CSV file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bigpca.engine.planning.schedule import reserve
from bigpca.engine.startup import local_resources
from bigpca.errors import require
from bigpca.options import Options
from bigpca.readers.cf.coordinates import with_dates
from bigpca.results.format import FORMAT_VERSION, MARK, ROW_OUTPUTS
from bigpca.results.result import Result, StoredRows

if TYPE_CHECKING:
    import pyarrow as pa

GROUP_BYTES = 4 << 20  # of the rows that are written at once
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
CSV_MARK = '"reconstruction_error","t2","outlier"\n'


def write_table(
    result: Result, path: Path, as_csv: bool, options: Options, memory_baseline: int
) -> None:
    pyarrow = require("pyarrow", "tables")  # first, since it counts against the budget
    samples = result.samples(with_coordinates=False)
    row_bytes = samples.row_bytes + 32
    chunk_bytes = result.rows("scores", samples).step * row_bytes
    # Rows are copied on their way, and text takes several times their room.
    reserve(local_resources(options, memory_baseline), 8 * chunk_bytes + 24 * GROUP_BYTES)
    writer = None
    try:
        for columns in _row_groups(result, GROUP_BYTES // row_bytes):
            table = _without_formulas(pyarrow.table(columns)) if as_csv else pyarrow.table(columns)
            writer = writer or _open_writer(path, table.schema, as_csv)
            writer.write_table(table)
            del table, columns  # before the next are read
    finally:
        if writer:
            writer.close()


def _open_writer(
    path: Path, schema: "pa.Schema", as_csv: bool
) -> "pa.csv.CSVWriter | pa.parquet.ParquetWriter":
    if as_csv:
        return require("pyarrow.csv", "tables").CSVWriter(path, schema)
    marked = schema.with_metadata({MARK: str(FORMAT_VERSION)})
    parquet = require("pyarrow.parquet", "tables")
    # Scores neither repeat nor compress.
    return parquet.ParquetWriter(path, marked, use_dictionary=False, compression="none")


def _row_groups(result: Result, height: int) -> Iterator[dict[str, np.ndarray]]:
    """The table's columns, for about `height` rows at a time."""
    samples, n_rows = result.samples(), result.n_rows
    shape = (n_rows // samples.slab_rows, *samples.sample_shape)
    coords = {name: (c.dims, with_dates(c)) for name, c in samples.coords.items()}
    scores, *statistics = (result.rows(name, samples) for name in ROW_OUTPUTS)
    numbers = result.samples_document["row_numbers"]
    numbering = result.rows(numbers, samples) if numbers else None
    height = max(1, height // scores.step) * scores.step  # whole chunks
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        positions = np.arange(start, stop)
        indices = dict(zip(samples.sample_dims, np.unravel_index(positions, shape), strict=True))
        labels = dict(indices) if samples.sample_shape else {}
        for name, (dims, values) in coords.items():
            labels[name] = values[tuple(indices[dim] for dim in dims)]
        if samples.label_dtype is not None:
            labels[samples.label_name] = scores.labels_of(start, stop)
        outputs = {f"pca{k}": column for k, column in enumerate(_columns(scores, start, stop))}
        for name, source in zip(ROW_OUTPUTS[1:], statistics, strict=True):
            [outputs[name]] = _columns(source, start, stop)
        row = _columns(numbering, start, stop)[0] if numbering else positions
        taken = {"row", *outputs}
        labels = {f"input_{name}" if name in taken else name: v for name, v in labels.items()}
        yield {"row": row, **labels, **outputs}
        del labels, outputs  # before the next are read


def _columns(source: StoredRows, start: int, stop: int) -> np.ndarray:
    """These rows, transposed. Few programs read float16, so that is widened."""
    dtype = np.float32 if source.schema.dtype == np.float16 else source.schema.dtype
    columns, top = np.empty((source.schema.n_features, stop - start), dtype), 0
    for block in source.blocks(start, stop):
        height = block.values.shape[0]
        columns[:, top : top + height] = block.values.T
        top += height
    return columns


def _without_formulas(table: "pa.Table") -> "pa.Table":
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    pyarrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")

    def guarded(column: "pa.Array") -> "pa.Array":
        is_text = pyarrow.types.is_string(column.type)
        return compute.replace_substring_regex(column, FORMULA, r"'\1") if is_text else column

    names = guarded(pyarrow.array(table.column_names)).to_pylist()
    return pyarrow.table([guarded(column) for column in table.columns], names)
