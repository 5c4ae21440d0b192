"""Skipped stretches that have been edited: the mended ones return, and the others stay out.

Each is judged by itself, since the other rows of its file would dilute it.
"""

from collections.abc import Sequence
from dataclasses import replace

from bigpca.engine.executor import Executor
from bigpca.nightly.changes import Changes
from bigpca.nightly.held_rows import count_of, files_of
from bigpca.nightly.skips import with_rows_returned
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.flagged import flagged_spans
from bigpca.pca.ledger import RowRange, intersection, joined, ranges_of, spans_of
from bigpca.readers.text import some_of

MOST_FLAGGED = 0.5  # of a stretch, where no --max-outliers says


def with_mended_rows(
    changes: Changes, judges: Sequence[FittedModel], options: Options, executor: Executor
) -> tuple[Changes, list[str]]:
    """The changes once the mended stretches have returned, and remarks on what was done."""
    edited, dataset = changes.edited_skips, changes.dataset
    spans = flagged_spans(
        dataset.only(spans_of(joined(edited), dataset)), judges, options, executor
    )
    flagged = ranges_of(dataset.only(spans))
    most = MOST_FLAGGED if options.max_outliers is None else options.max_outliers
    mended: list[RowRange] = []
    still_bad: list[RowRange] = []
    for rows in edited:
        n_rows, n_flagged = count_of([rows]), count_of(intersection([rows], flagged))
        # Among a few rows, a single flagged one is no more than chance.
        is_mended = n_flagged <= most * n_rows or (n_flagged == 1 and n_rows > 1)
        (mended if is_mended else still_bad).append(rows)

    outcomes = ((mended, "now count"), (still_bad, "stay out, as too many are still flagged"))
    remarks = [
        f"Skipped rows of {some_of(files_of(ranges))} were edited: {count_of(ranges):,} {outcome}."
        for ranges, outcome in outcomes
        if ranges
    ]
    ledger = with_rows_returned(changes.ledger, set(mended))
    return replace(changes, ledger=ledger, edited_skips=()), remarks
