"""Rows that wait for the user's decision, after an alert or a rollback.

Without this record, enough good rows arriving later would dilute a fault until it passed.
A decision is for the rows that the user was told of, so the record also says what those were.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.nightly.changes import Changes
from bigpca.nightly.held_stamps import find_held, has_tail, still_skipped
from bigpca.nightly.likeness import Likeness
from bigpca.nightly.moves import renamed
from bigpca.options import Options
from bigpca.pca.ledger import RowRange, intersection, joined, without
from bigpca.readers.source import Stamp
from bigpca.readers.text import some_of
from bigpca.summaries import Event, EventKind, HoldSummary, Trouble

FLAGGED = "flagged"  # for --only, in place of a file
LISTED_FILES = 5  # of an event
GATES = ("max_outliers", "max_drift", "baseline")


def count_of(ranges: Sequence[RowRange]) -> int:
    return sum(rows.stop - rows.start for rows in ranges)


def files_of(ranges: Sequence[RowRange]) -> list[str]:
    return list(dict.fromkeys(rows.source for rows in ranges))


def event_of(kind: EventKind, time: str, rows: Sequence[RowRange], reason: str = "") -> Event:
    files = files_of(rows)[:LISTED_FILES]
    return Event(time=time, kind=kind, rows=count_of(rows), files=files, reason=reason)


class Choice(NamedTuple):
    """The held rows that `--accept` or `--skip` is for."""

    whole: tuple[RowRange, ...]  # all the rows of some files
    flagged: bool  # and the flagged rows of the others
    changes: bool  # and the old rows that changed


@dataclass(frozen=True, kw_only=True)
class HeldRows:
    rows: tuple[RowRange, ...]  # that the model has yet to see
    stamps: Mapping[str, Stamp | None]  # of their sources, and of those that are `changed`
    reason: str
    skipped: tuple[RowRange, ...] = ()  # those of the rows that are to be left out in any case
    changed: tuple[RowRange, ...] = ()  # all of the sources whose old rows changed, and tripped
    replaced: tuple[str, ...] = ()  # held sources that have other rows by now; this is not stored
    since: str | None = None
    trouble: Trouble | None = None
    max_outliers: float | None = None  # the gates, as they stood when they tripped
    max_drift: float | None = None
    baseline: str | None = None

    @property
    def waiting(self) -> tuple[RowRange, ...]:
        return without(self.rows, self.skipped)

    def summary(self) -> HoldSummary:
        return HoldSummary(
            since=self.since,
            reason=self.reason,
            rows=count_of(self.waiting),
            files=files_of(self.waiting),
            trouble=self.trouble,
        )

    @property
    def is_from_gate(self) -> bool:
        """Or else from a rollback."""
        return self.max_outliers is not None or self.max_drift is not None

    def with_its_gates(self, options: Options) -> Options:
        """Unless others are given. An alert publishes no model, so only its hold has them."""
        left_out = (name for name in GATES if name not in options.given)
        gates = {name: gate for name in left_out if (gate := getattr(self, name)) is not None}
        return replace(options, **gates)

    def within(self, changes: Changes) -> "HeldRows | None":
        """The hold on its rows under their present names; None if all were taken away."""
        known = {
            rows.source: (self.stamps.get(rows.source), rows.stop)
            for rows in joined([*self.rows, *self.changed])
        }
        found = find_held(known, changes)
        names = {name: move.name for name, move in found.items()}
        intact = {name: names[name] for name in found if found[name].likeness > Likeness.OTHER}
        rows, changed = _followed(self.rows, names), _followed(self.changed, intact)
        same = dict(intact)  # and those whose held rows are, although their old ones are not
        for then in self.rows:
            if then.source in names.keys() - intact.keys():
                now = then._replace(source=names[then.source])
                if has_tail(self.stamps.get(then.source), now, changes.dataset):
                    same[then.source] = now.source
        skipped = list(_followed(self.skipped, same))
        for name in names.keys() - same.keys():
            skipped += still_skipped(self.stamps.get(name), names[name], changes.dataset)
        # A rollback of changed rows, or a turn on their account, names no sources.
        is_for_any_change = not (self.rows or self.changed) and changes.rewritten
        if not (rows or changed or is_for_any_change):
            return None
        return replace(
            self,
            rows=rows,
            stamps={names[name]: self.stamps.get(name) for name in names},
            skipped=intersection(rows, skipped),
            changed=changed,
            replaced=tuple(name for name in files_of(rows) if name not in same.values()),
            trouble=_followed_trouble(self.trouble, same),
        )

    def without_replaced(self) -> "HeldRows":
        return replace(self, rows=tuple(r for r in self.rows if r.source not in self.replaced))

    def covers(self, changes: Changes) -> bool:
        """Whether its alert has told of all the old rows that have changed."""
        return changes.rewritten <= set(files_of(self.changed))

    def is_loosened_by(self, options: Options) -> bool:
        gates = ((options.max_outliers, self.max_outliers), (options.max_drift, self.max_drift))
        return any(now is not None and then is not None and now > then for now, then in gates)

    def is_lifted_by(self, options: Options) -> bool:
        """Whether the user now allows any share of its rows to be flagged."""
        return options.max_outliers == 1 and self.is_loosened_by(options)

    def chosen_by(self, options: Options, decided: Sequence[str]) -> Choice:
        """`decided` are the files of the last decision, which a retry may name again."""
        if not options.only:
            return Choice(self.rows, flagged=False, changes=True)
        changed, files = files_of(self.changed), set()
        held = files_of([*self.rows, *self.changed])
        for given in options.only:
            if given != FLAGGED:
                named = _named(given, held, options)
                if not named and not _named(given, [*decided, *self.replaced], options):
                    listed = some_of(held) if held else "none: it is old rows that changed"
                    raise InputError(
                        f"--only {given!r} is neither {FLAGGED!r} nor a held file.\n"
                        f"The held files are {listed}."
                    )
                files.update(named)
        return Choice(
            whole=tuple(rows for rows in self.rows if rows.source in files),
            flagged=FLAGGED in options.only,
            changes=bool(changed) and (files.issuperset(changed) or not (self.rows or files)),
        )


def _followed(ranges: Sequence[RowRange], names: Mapping[str, str]) -> tuple[RowRange, ...]:
    """Those of the sources that have one of these present names."""
    return renamed((rows for rows in ranges if rows.source in names), names)


def _followed_trouble(trouble: Trouble | None, names: Mapping[str, str]) -> Trouble | None:
    """None once the rows in which it began are gone."""
    if trouble is None or (began := trouble["began"]) is None:
        return trouble
    if began["file"] not in names:
        return None
    return {**trouble, "began": {**began, "file": names[began["file"]]}}


def accepted_files(files: Sequence[str], options: Options) -> set[str]:
    """Those that `--accept --only` names."""
    given = [each for each in options.only or () if options.accept and each != FLAGGED]
    return {name for each in given for name in _named(each, files, options)}


def _named(given: str, files: Sequence[str], options: Options) -> list[str]:
    """The file with this path, or else the one whose path ends so."""
    location = locate(given, options.storage_option)
    if exact := [name for name in files if name in (str(location), str(location.resolved()))]:
        return exact
    ending = "/" + given.replace("\\", "/").strip("/")
    found = [name for name in files if name.replace("\\", "/").endswith(ending)]
    if len(found) > 1:
        raise InputError(f"--only {given!r} could be any of {some_of(found)}. Give its whole path.")
    return found
