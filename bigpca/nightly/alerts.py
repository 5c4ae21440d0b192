"""From a gate that has tripped to a hold, and to the words of its alert."""

from dataclasses import replace

from bigpca.nightly.gates import Trip
from bigpca.nightly.held_rows import FLAGGED, HeldRows
from bigpca.nightly.moves import held_stamp
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.step import UpdateOutcome
from bigpca.pca.ledger import joined, spans_of
from bigpca.pca.row_labels import label_of_row
from bigpca.readers.text import some_of
from bigpca.summaries import RowPlace, Trouble, UpdateSummary


def holding(
    step: UpdateStep, outcome: UpdateOutcome, trip: Trip | None, earlier: HeldRows | None, now: str
) -> HeldRows:
    """The hold on the new rows. Without a `trip` of their own, they join the `earlier` one."""
    assert outcome.fitted.ledger is not None
    sources, options = outcome.fitted.ledger.sources, step.options
    rows = joined([*outcome.new_rows, *step.skipped])
    stamps = {each.source: held_stamp(sources[each.source]) for each in rows}
    held = earlier or HeldRows(rows=rows, stamps=stamps, reason="", since=now)
    held = replace(held, rows=rows, stamps=stamps, skipped=step.skipped or held.skipped)
    if trip is None:
        return held
    return replace(
        held,
        reason=trip.reason,
        trouble=Trouble(began=_place(outcome, trip.row), features=list(trip.features)),
        # A gate that is left out tonight stays on record as it was.
        max_outliers=held.max_outliers if options.max_outliers is None else options.max_outliers,
        max_drift=held.max_drift if options.max_drift is None else options.max_drift,
    )


def _place(outcome: UpdateOutcome, position: int | None) -> RowPlace | None:
    """Of the row at this position among the new rows."""
    if position is None:
        return None
    dataset = outcome.dataset
    for rows in outcome.new_rows:
        if position < rows.stop - rows.start:
            [span], row = spans_of([rows], dataset), rows.start + position
            label = label_of_row(dataset, span.source, row)
            return RowPlace(file=rows.source, row_in_file=row, label=label)
        position -= rows.stop - rows.start
    return None


def alert_text(result: UpdateSummary) -> str:
    lines = [f"{result['gate']}. The model stays as it was."]
    if trouble := result.get("trouble"):
        if began := trouble["began"]:
            place = f"row {began['row_in_file']} of {began['file']!r}"
            when = f"{began['label']!r}, {place}" if began["label"] else place
            lines.append(f"It began at {when}.")
        if features := trouble["features"]:
            lines.append(f"The features that carry it: {', '.join(map(repr, features))}.")
    if files := result["held_files"]:
        lines += [
            f"The held rows are in {some_of(files)}.",
            "Fold them in with --accept, or drop them all with --skip. To decide on some, add "
            f"--only {FLAGGED!r} or --only with a file.",
        ]
    else:
        lines.append("Old rows have changed. Restore them, or take the new values with --accept.")
    return "\n".join(lines)
