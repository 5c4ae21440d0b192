"""export: the row outputs as a table, or the bare model."""

from pathlib import Path

from bigpca.commands import summary
from bigpca.commands.call import Call
from bigpca.errors import InputError
from bigpca.options import Options
from bigpca.results.export_npz import write_npz
from bigpca.results.export_table import CSV_MARK, write_table
from bigpca.results.files import staged_file
from bigpca.results.format import MARK
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.result import open_result
from bigpca.summaries import ExportSummary
from bigpca.types import PathLike


def export(source: PathLike, path: PathLike, options: Options) -> ExportSummary:
    call = Call.begin("export", options)
    stored, output = open_result(source, options), location_of(path, options)
    refuse_overlap(output, [stored.location], options)
    suffix = Path(output.name).suffix.lower()
    if suffix not in (".parquet", ".csv", ".npz"):
        raise InputError(f"cannot export to {output.name}: end it with .parquet, .csv or .npz.")
    fitted, noted, rows_written = stored.fitted(), [], 0
    if suffix != ".npz":
        stored.samples(with_coordinates=False)  # refuses a bare model before a folder is made
    mark = CSV_MARK if suffix == ".csv" else MARK
    with staged_file(output, options.overwrite, mark.encode()) as file:
        if suffix == ".npz":
            write_npz(fitted, file)
            if fitted.preprocessing.changes_values:
                noted.append(
                    "Apply the model's row steps before (x - mean) @ matrix; the file lists them."
                )
        else:
            write_table(stored, file, suffix == ".csv", options, call.memory_baseline)
            rows_written = stored.n_rows
        stored.check_unreplaced()
    return {
        **summary.of_model(fitted),
        "output": str(output),
        "rows_written": rows_written,
        **call.summary(None, noted),
    }
