"""Rows that wait for the user's decision, after an alert or a rollback.

Without this record, enough good rows arriving later would dilute a fault until it passed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.nightly.changes import Changes
from bigpca.nightly.moves import find_moves, renamed, sources_by_name
from bigpca.options import Options
from bigpca.pca.ledger import RowRange, without
from bigpca.readers.source import Stamp
from bigpca.readers.text import some_of
from bigpca.summaries import Event, EventKind, HoldSummary, Trouble

FLAGGED = "flagged"  # for --only, in place of a file
LISTED_FILES = 5  # of an event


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


@dataclass(frozen=True, kw_only=True)
class HeldRows:
    rows: tuple[RowRange, ...]  # that the model has yet to see
    stamps: Mapping[str, Stamp | None]  # of the rows' sources
    reason: str
    skipped: tuple[RowRange, ...] = ()  # those of the rows that are to be left out in any case
    since: str | None = None
    trouble: Trouble | None = None
    max_outliers: float | None = None  # the gates, as they stood when they tripped
    max_drift: float | None = None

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

    def within(self, changes: Changes) -> "HeldRows | None":
        """The hold on its rows under their present names; None if all were taken away."""
        if not self.stamps:  # it is old rows that changed
            return self
        held = {rows.source: (self.stamps.get(rows.source), rows.stop) for rows in self.rows}
        moves = find_moves(held, changes.dataset, among={span.source for span in changes.new})
        present = sources_by_name(changes.dataset)
        left = tuple(rows for rows in renamed(self.rows, moves) if rows.source in present)
        if not left:
            return None
        stamps = {moves.get(name, name): stamp for name, stamp in self.stamps.items()}
        return replace(self, rows=left, stamps=stamps, skipped=renamed(self.skipped, moves))

    def is_loosened_by(self, options: Options) -> bool:
        gates = ((options.max_outliers, self.max_outliers), (options.max_drift, self.max_drift))
        return any(now is not None and then is not None and now > then for now, then in gates)

    def chosen_by(self, options: Options, decided: Sequence[str]) -> Choice:
        """`decided` are the files of the last decision, which a retry may name again."""
        if not options.only:
            return Choice(self.rows, flagged=False)
        held, files = files_of(self.rows), set()
        for given in options.only:
            if given != FLAGGED:
                named = _named(given, held, options)
                if not named and not _named(given, decided, options):
                    listed = some_of(held) if held else "none: it is old rows that changed"
                    raise InputError(
                        f"--only {given!r} is neither {FLAGGED!r} nor a held file.\n"
                        f"The held files are {listed}."
                    )
                files.update(named)
        whole = tuple(rows for rows in self.rows if rows.source in files)
        return Choice(whole, flagged=FLAGGED in options.only)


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
