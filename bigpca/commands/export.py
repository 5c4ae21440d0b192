"""export: the row outputs as a table, or the bare model."""

from pathlib import Path

from bigpca.commands import summary
from bigpca.commands.call import Call
from bigpca.errors import InputError, NotFoundError
from bigpca.options import Options
from bigpca.readers.decisions.which_files import in_row_order, without_links
from bigpca.results.export_formats import WRITERS
from bigpca.results.export_series import table_parts
from bigpca.results.export_table import CSV_MARK, write_table
from bigpca.results.files import staged_file
from bigpca.results.format import MARK
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.result import Result, open_result
from bigpca.summaries import ExportSummary
from bigpca.types import PathLike

TABLE_SUFFIXES = (".parquet", ".csv")


def export(source: PathLike, path: PathLike, options: Options) -> ExportSummary:
    call = Call.begin("export", options)
    results, output = _open_results(source, options), location_of(path, options)
    refuse_overlap(output, [result.location for result in results], options)
    suffix = Path(output.name).suffix.lower()
    writer, suffixes = WRITERS.get(suffix), (*TABLE_SUFFIXES, *WRITERS)
    if suffix not in suffixes:
        raise InputError(f"cannot export to {output.name}: end it with {', '.join(suffixes)}.")
    noted, parts = list[str](), []
    if writer is None:
        for result in results:  # a bare model is refused before a folder is made
            result.samples(with_coordinates=False)
        parts = table_parts(results)
    elif len(results) > 1:
        raise InputError(f"{output.name} holds one model, but the glob matches {len(results)}.")
    fitted = (parts[-1].result if parts else results[0]).fitted()
    mark = CSV_MARK if suffix == ".csv" else MARK
    with staged_file(output, options.overwrite, mark.encode()) as file:
        if writer:
            noted += writer(results[0], file, options, call.memory_baseline)
        else:
            write_table(parts, file, suffix == ".csv", options, call.memory_baseline)
        for result in results:
            result.check_unreplaced()
    rows_written = sum(part.n_rows for part in parts)
    if parts and (repeats := sum(result.n_rows for result in results) - rows_written):
        noted.append(f"{repeats:,} scores repeat rows of an earlier night, and were left out.")
    return {
        **summary.of_model(fitted),
        "output": str(output),
        "rows_written": rows_written,
        **call.summary(None, noted),
    }


def _open_results(source: PathLike, options: Options) -> list[Result]:
    """The result at a path, or all that a glob matches, in the order of their names."""
    location = location_of(source, options)
    if not location.can_list or not location.is_pattern():
        return [open_result(source, options)]
    if not (matches := in_row_order(location.glob(), alphabetical=())):
        raise NotFoundError(f"nothing matches {location}.")
    return [open_result(str(match), options) for match in without_links(matches)]
