"""From a gate that has tripped to a hold, and to the words of its alert."""

from collections.abc import Iterable
from dataclasses import replace

from bigpca.nightly.gates import Trip
from bigpca.nightly.held_rows import FLAGGED, HeldRows, files_of
from bigpca.nightly.held_stamps import held_stamp, with_tail
from bigpca.nightly.request import UpdateStep
from bigpca.nightly.step import UpdateOutcome
from bigpca.pca.ledger import RowRange, intersection, joined, spans_of
from bigpca.pca.row_labels import label_of_row
from bigpca.readers.source import Stamp
from bigpca.readers.text import some_of
from bigpca.summaries import RowPlace, Trouble, UpdateSummary


def holding(
    step: UpdateStep, outcome: UpdateOutcome, trip: Trip | None, earlier: HeldRows | None, now: str
) -> HeldRows:
    """The hold on the new rows. Without a `trip` of their own, they join the `earlier` one."""
    rows = joined([*outcome.new_rows, *step.skipped])
    stamps = _stamps(outcome, files_of(rows))
    stamps |= {each.source: with_tail(stamps[each.source], each, outcome.dataset) for each in rows}
    held = earlier or HeldRows(rows=rows, stamps={}, reason="", since=now)
    held = replace(
        held,
        rows=rows,
        stamps=stamps,
        skipped=intersection(rows, [*held.skipped, *step.skipped]),
        changed=(),
        replaced=(),
    )
    return tripped(held, trip, step, outcome) if trip else held


def tripped(held: HeldRows, trip: Trip, step: UpdateStep, outcome: UpdateOutcome) -> HeldRows:
    """The hold, with this as its reason."""
    sources, options = outcome.ledger.sources, step.options
    changed = sorted(step.changes.rewritten) if trip.is_of_changes else []
    stamps = dict(held.stamps)
    for name, stamp in _stamps(outcome, changed).items():
        stamps[name] = {**(stamps.get(name) or {}), **(stamp or {})}  # which keeps any tail
    return replace(
        held,
        reason=trip.reason,
        trouble=Trouble(began=_place(outcome, trip.row), features=list(trip.features)),
        changed=tuple(RowRange(name, 0, sources[name].n_rows) for name in changed),
        stamps=stamps,
        max_outliers=options.max_outliers,
        max_drift=options.max_drift,
        baseline=str(options.baseline) if options.baseline else None,
    )


def _stamps(outcome: UpdateOutcome, names: Iterable[str]) -> dict[str, Stamp | None]:
    return {name: held_stamp(outcome.ledger.sources[name]) for name in names}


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
    if result["passes_now"]:
        lines.append(
            "That is the alert of an earlier night. Tonight the held rows pass the gates: the bad "
            "ones were mended or taken out, or later rows dilute them."
        )
    if files := result["held_files"]:
        lines += [
            f"The held rows are in {some_of(files)}.",
            "Fold them in with --accept, or drop them all with --skip. To decide on some, add "
            f"--only {FLAGGED!r} or --only with a file.",
        ]
    changed = result["changed_files"]
    news = f"Old rows have changed in {some_of(changed)}" if changed else "Old rows have changed"
    if not files:
        lines.append(f"{news}. Restore them, or take the new values with --accept.")
    elif changed:
        lines.append(f"{news}. Restore them first, or --accept will take their new values too.")
    return "\n".join(lines)
