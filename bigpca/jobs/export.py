"""export: row outputs as a table, or the bare model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bigpca.errors import InputError, require
from bigpca.jobs import summary
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.options import Options
from bigpca.readers.cf.coordinates import with_dates
from bigpca.results.files import staged_file
from bigpca.results.layout import FORMAT_VERSION, MARK, ROW_OUTPUTS
from bigpca.results.record import Fitted, row_steps
from bigpca.results.result import Result, StoredRows

GROUP_BYTES = 4 << 20
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
CSV_MARK = '"reconstruction_error","t2","outlier"\n'


def export(source: Any, output: Any, options: Options) -> Summary:
    with Job("export", options) as job:
        result, location = job.open_result(source), job.locate(output)
        job.keep_apart(location, result.location)
        suffix = Path(location.name).suffix.lower()
        if suffix not in (".parquet", ".csv", ".npz"):
            raise InputError(
                f"cannot export to {location.name}: end it with .parquet, .csv or .npz."
            )
        fitted = result.fitted()
        if suffix != ".npz":
            result.samples(with_coordinates=False)  # refuses a bare model before a folder is made
        mark = CSV_MARK if suffix == ".csv" else MARK
        with staged_file(location, options.overwrite, mark.encode()) as path:
            if suffix == ".npz":
                _write_model(job, fitted, path)
            else:
                _write_table(job, result, path, spreadsheet=suffix == ".csv")
            result.check_unreplaced()
    facts = {
        **summary.of_model(fitted),
        "output": str(location),
        "rows_written": result.n_rows * (suffix != ".npz"),
    }
    return job.finished(facts)


def _write_model(job: Job, fitted: Fitted, path: Path) -> None:
    model, features, steps = fitted.model, fitted.features, row_steps(fitted.settings)
    matrix = model.components / model.standardization.scale
    if model.whiten:
        matrix *= np.sqrt(model.inverse_variance)[:, None]
    arrays: dict[str, Any] = {
        "mean": features.expand(model.standardization.mean, 0),
        "matrix": features.expand(matrix, 0).T,
        "active": features.active,
        "explained_variance": model.variance,
        MARK: FORMAT_VERSION,
    }
    if features.schema.names:
        arrays["feature_names"] = np.array(features.schema.names, str)
    if features.picked is not None:
        arrays["columns"] = features.picked
    if steps:
        arrays |= {
            "normalize_total": steps.normalize_total or 0,
            "normalize_l2": steps.normalize_l2,
            "log1p": steps.log1p,
        }
        job.remarks.append(
            "Apply the model's row steps before (x - mean) @ matrix; the file lists them."
        )
    with path.open("wb") as file:
        np.savez(file, **arrays)


def _by_column(source: StoredRows, start: int, stop: int) -> np.ndarray:
    dtype = np.float32 if source.schema.dtype == np.float16 else source.schema.dtype
    out, top = np.empty((source.schema.n_features, stop - start), dtype), 0
    for block in source.blocks(start, stop):
        out[:, top : top + len(block.values)] = block.values.T
        top += len(block.values)
    return out


def _columns(result: Result, height: int) -> Iterator[dict[str, np.ndarray]]:
    """The table, some rows at a time."""
    samples, n_rows = result.samples(), result.n_rows
    shape = (n_rows // samples.slab_rows, *samples.sample_shape)
    coords = {name: (c.dims, with_dates(c)) for name, c in samples.coords.items()}
    numbers = result.row_numbers
    names = [*ROW_OUTPUTS, *filter(None, [numbers])]
    sources = {name: result.rows(name, samples) for name in names}
    step = sources["scores"].step
    for start in range(0, n_rows, height := max(1, height // step) * step):
        stop = min(start + height, n_rows)
        values = {name: _by_column(source, start, stop) for name, source in sources.items()}
        rows = np.arange(start, stop)
        places = dict(zip(samples.sample_dims, np.unravel_index(rows, shape), strict=True))
        first = {"row": values.pop(numbers)[0] if numbers else rows}
        labels: dict[str, Any] = dict(places) if samples.sample_shape else {}
        labels |= {
            name: held[tuple(places[dim] for dim in dims)] for name, (dims, held) in coords.items()
        }
        if samples.label_dtype is not None:
            labels[samples.label_name] = sources["scores"].labels_of(start, stop)
        outputs = {f"pca{k}": column for k, column in enumerate(values.pop("scores"))}
        outputs |= {name: column for name, [column] in values.items()}
        labels = {f"input_{n}" if n in first | outputs else n: v for n, v in labels.items()}
        yield first | labels | outputs
        del values, outputs, labels, first  # before the next are read


def _as_text(table: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    pyarrow, compute = require("pyarrow", "tables"), require("pyarrow.compute", "tables")

    def guarded(column: Any) -> Any:
        is_text = pyarrow.types.is_string(column.type)
        return compute.replace_substring_regex(column, FORMULA, r"'\1") if is_text else column

    names = guarded(pyarrow.array(table.column_names)).to_pylist()
    return pyarrow.table([guarded(column) for column in table.columns], names)


def _write_table(job: Job, result: Result, path: Path, spreadsheet: bool) -> None:
    pyarrow = require("pyarrow", "tables")
    row_bytes = result.samples(with_coordinates=False).row_bytes + 32
    job.start()
    job.reserve(
        result.rows("scores", result.samples(False)).step * row_bytes * 8 + 24 * GROUP_BYTES
    )
    writer = None
    try:
        for columns in _columns(result, GROUP_BYTES // row_bytes):
            table = _as_text(pyarrow.table(columns)) if spreadsheet else pyarrow.table(columns)
            if writer is None and spreadsheet:
                writer = require("pyarrow.csv", "tables").CSVWriter(path, table.schema)
            elif writer is None:  # scores neither repeat nor compress
                parquet = require("pyarrow.parquet", "tables")
                marked = table.schema.with_metadata({MARK: str(FORMAT_VERSION)})
                writer = parquet.ParquetWriter(
                    path, marked, use_dictionary=False, compression="none"
                )
            writer.write_table(table)
            del table, columns
    finally:
        if writer:
            writer.close()
