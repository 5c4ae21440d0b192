"""export: a result as a file for other programs."""

from collections.abc import Sequence
from pathlib import Path

from bigpca.commands import summary
from bigpca.commands.call import Call
from bigpca.commands.export_kept import columns_to_keep
from bigpca.engine.planning.schedule import reserve
from bigpca.engine.startup import local_resources
from bigpca.errors import InputError, NotFoundError
from bigpca.options import Options
from bigpca.options.spelling import flag
from bigpca.readers.decisions.which_files import in_row_order, without_links
from bigpca.results.export_formats import NEED_A_NAME, TAKEN_BY, WRITERS
from bigpca.results.export_series import table_parts
from bigpca.results.export_table import CSV_MARK, TablePart, table_bytes, write_table
from bigpca.results.files import staged_file
from bigpca.results.format import MARK
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.result import Result, open_store
from bigpca.summaries import ExportSummary
from bigpca.types import PathLike

TABLE_SUFFIXES = (".parquet", ".csv")


def export(source: PathLike, path: PathLike, options: Options) -> ExportSummary:
    call = Call.begin("export", options)
    results, output = _open_stores(source, options), location_of(path, options)
    suffix = _checked_suffix(output.name, options)
    recorded = results[0].attrs["provenance"]["inputs"] if options.keep else []
    inputs = [*(result.location for result in results), options.data, *recorded]
    refuse_overlap(output, inputs, options)
    writer, parts = WRITERS.get(suffix), []
    if writer is None:
        parts = _parts(results, options)
    elif len(results) > 1:
        raise InputError(f"{output.name} holds one model, but the glob matches {len(results)}.")
    of_model = summary.of_model((parts[-1].result if parts else results[0]).fitted())
    as_csv, executor = suffix == ".csv", None
    mark = CSV_MARK if as_csv else MARK
    with staged_file(output, options.overwrite, mark.encode(), suffix in NEED_A_NAME) as file:
        if writer:
            rows_written, noted = writer(results[0], file, options, call.memory_baseline)
        else:
            needed = table_bytes(parts, options)
            kept, executor = columns_to_keep(call, results, as_csv, needed, options)
            if not kept:  # or else the check of their input was planned with room for the table
                reserve(local_resources(options, call.memory_baseline), needed)
            rows_written = write_table(parts, kept, file, as_csv, options)
            noted = _rows_left_out(results, parts, rows_written)
        for result in results:
            result.check_unreplaced()
    return {
        **of_model,
        "output": str(output),
        "rows_written": rows_written,
        **call.summary(executor, noted),
    }


def _checked_suffix(name: str, options: Options) -> str:
    suffix, suffixes = Path(name).suffix.lower(), (*TABLE_SUFFIXES, *WRITERS)
    if suffix not in suffixes:
        raise InputError(f"cannot export to {name}: end it with {', '.join(suffixes)}.")
    for option, takers in TAKEN_BY.items():
        if getattr(options, option) and suffix not in takers:
            raise InputError(
                f"{flag(option)} means nothing for {name}.\n"
                f"Leave it out, or export to {', '.join(takers)}."
            )
    if options.data is not None and not options.keep:
        raise InputError("--data is read only for columns to carry over. Add --keep.")
    return suffix


def _parts(results: Sequence[Result], options: Options) -> list[TablePart]:
    for result in results:  # a bare model is refused before a folder is made
        result.samples(with_coordinates=False)
    if options.rotate and len({result.attrs["model_id"] for result in results}) > 1:
        raise InputError(
            "--rotate needs the scores of one model, and this one changed between the nights.\n"
            "Score all the rows with transform, and export that."
        )
    return table_parts(results)


def _rows_left_out(
    results: Sequence[Result], parts: Sequence[TablePart], rows_written: int
) -> list[str]:
    noted, distinct = [], sum(part.n_rows for part in parts)
    if repeats := sum(result.n_rows for result in results) - distinct:
        noted.append(f"{repeats:,} scores repeat rows of an earlier night, and were left out.")
    if blank := distinct - rows_written:
        noted.append(f"{blank:,} rows have no scores, and were left out.")
    return noted


def _open_stores(source: PathLike, options: Options) -> list[Result]:
    """The result at a path, or all that a glob matches, in the order of their names."""
    location = location_of(source, options)
    if not location.can_list or not location.is_pattern():
        return [open_store(source, options)]
    if not (matches := in_row_order(location.glob(), alphabetical=())):
        raise NotFoundError(f"nothing matches {location}.")
    return [open_store(str(match), options) for match in without_links(matches)]
