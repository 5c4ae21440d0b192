"""Results' row outputs as a Parquet or CSV file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bigpca.counting import cut_at_multiples
from bigpca.errors import require
from bigpca.linalg.modes import Modes
from bigpca.options import Options
from bigpca.readers.cf.coordinates import with_dates
from bigpca.readers.schema import Schema
from bigpca.results.format import FORMAT_VERSION, MARK, ROW_OUTPUTS, stored_name
from bigpca.results.result import Result, StoredRows

if TYPE_CHECKING:
    import pyarrow as pa

    from bigpca.results.kept_columns import KeptColumn

GROUP_BYTES = 4 << 20  # of the rows that are written at once
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
CSV_MARK = '"reconstruction_error","t2","outlier"\n'


class TablePart(NamedTuple):
    """What one result adds to a table."""

    result: Result
    places: tuple[range, ...]  # of its rows; any others are in the table already
    first_number: int = 0  # of its rows, unless it stores their numbers

    @classmethod
    def whole(cls, result: Result, first_number: int = 0) -> "TablePart":
        return cls(result, (range(result.n_rows),), first_number)

    @property
    def n_rows(self) -> int:
        return sum(map(len, self.places))


class _Layout(NamedTuple):
    """How the scores are given."""

    modes: Modes | None = None  # if they are rotated
    as_list: bool = False


class _Reading(NamedTuple):
    """How a result is read."""

    height: int  # rows of numbers at a time
    text_height: int  # rows of labels at a time
    chunk_bytes: int


def table_bytes(parts: Sequence[TablePart], options: Options) -> int:
    """The memory that `write_table` takes, apart from any kept columns."""
    require("pyarrow", "tables")  # now, since it counts against the budget
    # Rows are copied on their way, and text takes several times their room.
    chunk_bytes = max(_reading(part.result).chunk_bytes for part in parts)
    rotating = parts[0].result.modes_bytes if options.rotate else 0
    return 8 * chunk_bytes + 24 * GROUP_BYTES + rotating


def write_table(
    parts: Sequence[TablePart],
    kept: Mapping[str, "KeptColumn"],
    path: Path,
    as_csv: bool,
    options: Options,
) -> int:
    """`kept` are columns of the input, for all the parts' rows. Returns how many were written."""
    pyarrow = require("pyarrow", "tables")
    modes = Modes.of(parts[0].result.fitted().model, options.rotate) if options.rotate else None
    layout = _Layout(modes, options.as_list)
    writer, names, count = None, None, 0
    try:
        for part in parts:
            for columns in _row_groups(part, _reading(part.result), layout):
                names = names or list(columns)
                outputs = pyarrow.table({name: _arrow(columns[name]) for name in names})
                for table in _beside(kept, outputs):
                    table = _with_scores(table) if options.as_list else table
                    table = _without_formulas(table) if as_csv else table
                    writer = writer or _open_writer(path, table.schema, as_csv)
                    writer.write_table(table)
                    count += len(table)
                del table, outputs, columns  # before the next are read
    finally:
        if writer:
            writer.close()
    return count


def _arrow(column: np.ndarray) -> "np.ndarray | pa.Array":
    """A matrix (n, k) becomes lists of one size, which is how vector stores know a vector."""
    if column.ndim == 1:
        return column
    lists = require("pyarrow", "tables").FixedSizeListArray
    return lists.from_arrays(column.ravel(), column.shape[1])


def _with_scores(table: "pa.Table") -> "pa.Table":
    """Without the rows that were left out, since an index refuses a vector of NaN."""
    has_scores = ~np.isnan(table["t2"].to_numpy())
    return table if has_scores.all() else table.filter(has_scores)


def _beside(kept: Mapping[str, "KeptColumn"], table: "pa.Table") -> Iterator["pa.Table"]:
    """The table with the kept columns' next rows after its row numbers; in pieces, if need be."""
    while len(table):
        count = min((column.ready(len(table)) for column in kept.values()), default=len(table))
        piece, table = table.slice(0, count), table.slice(count)
        for place, (name, column) in enumerate(kept.items(), start=1):
            while name in piece.column_names:
                name = f"input_{name}"
            piece = piece.add_column(place, name, column.take(count))
        yield piece


def table_row(result: Result, place: int) -> dict[str, np.ndarray]:
    """The columns (1,) of one row."""
    [row] = _row_groups(TablePart(result, (range(place, place + 1),)), _Reading(1, 1, 0), _Layout())
    return row


def _reading(result: Result) -> _Reading:
    samples = result.samples(with_coordinates=False)
    row_bytes = samples.row_bytes + 32
    step = result.rows("scores", samples).step
    height = max(1, GROUP_BYTES // row_bytes // step) * step  # whole chunks
    text_bytes, text_height = _label_chunks(result, samples)
    return _Reading(height, text_height, max(step * row_bytes, text_bytes - GROUP_BYTES))


def _label_chunks(result: Result, samples: Schema) -> tuple[int, int]:
    """The size of the largest chunk of text labels, and how many rows of them to take at once."""
    if samples.label_dtype is None or samples.label_dtype.kind != "O":
        return 0, result.n_rows
    name = stored_name(samples.sample_dims[0])
    size, [length] = result.text_chunk_bytes(name), result.grid(name).chunks
    return size, max(1, GROUP_BYTES // size) * length


def _open_writer(
    path: Path, schema: "pa.Schema", as_csv: bool
) -> "pa.csv.CSVWriter | pa.parquet.ParquetWriter":
    if as_csv:
        return require("pyarrow.csv", "tables").CSVWriter(path, schema)
    marked = schema.with_metadata({MARK: str(FORMAT_VERSION)})
    parquet = require("pyarrow.parquet", "tables")
    # Scores neither repeat nor compress.
    return parquet.ParquetWriter(path, marked, use_dictionary=False, compression="none")


def _row_groups(
    part: TablePart, reading: _Reading, layout: _Layout
) -> Iterator[dict[str, np.ndarray]]:
    """The table's columns, for a part's rows."""
    result, samples = part.result, part.result.samples()
    coords = {name: replace(c, values=with_dates(c)) for name, c in samples.coords.items()}
    samples = replace(samples, coords=coords)
    sources = {name: result.rows(name, samples) for name in ROW_OUTPUTS}
    if numbers := result.samples_document["row_numbers"]:
        sources["row"] = result.rows(numbers, samples)
    cuts = (cut_at_multiples(rows.start, rows.stop, reading.height) for rows in part.places)
    for top, bottom in chain.from_iterable(cuts):
        outputs = _outputs(sources, top, bottom, layout)
        outputs["row"] += part.first_number
        for start, stop in cut_at_multiples(top, bottom, reading.text_height):
            labels = _labels(sources["scores"], samples, start, stop)
            labels = {f"input_{name}" if name in outputs else name: v for name, v in labels.items()}
            group = {name: column[start - top : stop - top] for name, column in outputs.items()}
            yield {"row": group.pop("row"), **labels, **group}
            del labels, group  # before the next are read
        del outputs


def _outputs(
    sources: Mapping[str, StoredRows], start: int, stop: int, layout: _Layout
) -> dict[str, np.ndarray]:
    """The rows' numbers, scores and statistics."""
    scores = _columns(sources["scores"], start, stop)
    if layout.modes:
        scores = layout.modes.scores(scores.T).T
    named = {"scores": scores.T} if layout.as_list else {f"pca{k}": s for k, s in enumerate(scores)}
    outputs = {"row": np.arange(start, stop), **named}
    for name, source in sources.items():
        if name != "scores":
            [outputs[name]] = _columns(source, start, stop)
    return outputs


def _labels(scores: StoredRows, samples: Schema, start: int, stop: int) -> dict[str, np.ndarray]:
    """The rows' places on the sample axes, coordinates and labels."""
    sizes = samples.sample_sizes(scores.n_rows or 0)
    places = np.unravel_index(np.arange(start, stop), tuple(sizes.values()))
    indices = dict(zip(sizes, places, strict=True))
    labels: dict[str, np.ndarray] = dict(indices) if samples.sample_shape else {}
    for name, coordinate in samples.coords.items():
        labels[name] = coordinate.values[tuple(indices[dim] for dim in coordinate.dims)]
    if samples.label_dtype is not None:
        labels[samples.label_name] = scores.labels_of(start, stop)
    return labels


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
        if column.type not in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()):
            return column
        return compute.replace_substring_regex(column.cast(pyarrow.string()), FORMULA, r"'\1")

    names = guarded(pyarrow.array(table.column_names)).to_pylist()
    return pyarrow.table([guarded(column) for column in table.columns], names)
