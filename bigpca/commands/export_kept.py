"""export --keep: finding the columns that a result does not hold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bigpca.commands.call import Call
from bigpca.engine.executor import Executor
from bigpca.errors import InputError, require
from bigpca.options import Options
from bigpca.pca.stored_options import options_as_scored
from bigpca.results.result import Result
from bigpca.results.scored_input import check_same_rows, open_scored_input

if TYPE_CHECKING:
    from bigpca.results.kept_columns import KeptColumn


def columns_to_keep(
    call: Call, results: Sequence[Result], as_csv: bool, table_bytes: int, options: Options
) -> tuple[dict[str, "KeptColumn"], Executor | None]:
    """By name, and the executor that checked the input. A result's own labels need neither."""
    result, samples = results[0], results[0].samples_document
    held = {samples["label_name"], *samples["coords"]}
    names = [name for name in dict.fromkeys(options.keep) if name not in held]
    if not names:
        return {}, None
    if len(results) > 1 or samples["row_numbers"]:
        raise InputError(
            f'the scores hold no column "{names[0]}", and --keep reads the input only for one '
            "result of run or transform.\nStore it with --index, or score all rows with transform."
        )
    from bigpca.results.kept_columns import kept_column

    fitted = result.fitted()
    options = options_as_scored(options, fitted, result.attrs["provenance"])
    data, dataset = open_scored_input(result, fitted, options)
    kept = {name: kept_column(name, data, dataset, options) for name in names}
    for name, column in kept.items():
        if as_csv and not _fits_a_cell(column):
            raise InputError(f'column "{name}" holds {column.type}. Export it to .parquet.')
    # What the pass frees may stay with the process, so the writing has to fit beside it.
    writing = table_bytes + sum(column.read_bytes for column in kept.values())
    with call.executor(options, dataset) as executor:
        check_same_rows(result, dataset, fitted, options, executor, writing)
    return kept, executor


def _fits_a_cell(column: "KeptColumn") -> bool:
    types = require("pyarrow", "tables").types
    kinds = ("primitive", "decimal", "string", "large_string", "string_view")
    return any(getattr(types, f"is_{kind}")(column.type) for kind in kinds)
