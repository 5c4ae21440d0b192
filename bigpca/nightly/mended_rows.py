"""Skipped stretches that have been edited, each judged by itself: its file would dilute it.

A mended one returns whole. Of any other only the flagged rows stay out, since good rows may have
slid into its place.
"""

from collections.abc import Sequence
from dataclasses import replace

from bigpca.engine.executor import Executor
from bigpca.nightly.changes import Changes
from bigpca.nightly.held_rows import count_of, files_of
from bigpca.nightly.skips import with_rows_left_out
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.flagged import flagged_spans
from bigpca.pca.ledger import RowRange, intersection, joined, ranges_of, spans_of
from bigpca.readers.text import some_of

MOST_FLAGGED = 0.5  # of a stretch, where no --max-outliers says


def with_mended_rows(
    changes: Changes, judges: Sequence[FittedModel], options: Options, executor: Executor
) -> tuple[Changes, str]:
    """The changes less the rows that stay out, and a remark on that."""
    edited, dataset = changes.edited_skips, changes.dataset
    spans = flagged_spans(dataset.only(spans_of(edited, dataset)), judges, options, executor)
    flagged = joined(ranges_of(dataset.only(spans)))
    most = MOST_FLAGGED if options.max_outliers is None else options.max_outliers
    left_out: list[RowRange] = []
    for rows in edited:
        own = intersection([rows], flagged)
        n_rows, n_flagged = count_of([rows]), count_of(own)
        is_chance = n_flagged == 1 and n_rows > 1
        if n_flagged > most * n_rows and not is_chance:
            left_out += own

    remark = (
        f"Skipped rows of {some_of(files_of(edited))} were edited: "
        f"{count_of(edited) - count_of(left_out):,} now count, and {count_of(left_out):,} stay out."
    )
    ledger = with_rows_left_out(changes.ledger, dataset, left_out)
    return replace(changes, ledger=ledger, edited_skips=()), remark
