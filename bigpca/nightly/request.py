"""What one update is to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bigpca.errors import InputError
from bigpca.nightly.changes import Changes
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import RowRange, Segment, intersection, ranges_of, spans_of, without
from bigpca.readers.partitions import Span


@dataclass(frozen=True, kw_only=True)
class UpdateStep:
    old: FittedModel
    baseline: FittedModel | None  # with its features in the old model's order
    options: Options
    changes: Changes
    new: tuple[Span, ...]  # the rows to add
    segments: Sequence[Segment]  # the old rows; those without moments are to be read again
    only: tuple[RowRange, ...] | None = None  # a decision on held rows covers no other new ones
    skipped: tuple[RowRange, ...] = ()  # rows that count as seen, but are left out
    accepts_flagged: bool = False  # among the new rows
    accepts_changes: bool = False  # to old rows

    @classmethod
    def of(
        cls, old: FittedModel, baseline: FittedModel | None, changes: Changes, options: Options
    ) -> "UpdateStep":
        return cls(
            old=old,
            baseline=baseline,
            options=options,
            changes=changes,
            new=changes.new,
            segments=changes.old_segments(options.keep_vanished, options.refit),
        )

    @property
    def new_rows(self) -> tuple[RowRange, ...]:
        assert all(span.stop is not None for span in self.new), "they have to be counted first"
        return ranges_of(self.changes.dataset.only(self.new))

    def limited_to(self, only: tuple[RowRange, ...]) -> "UpdateStep":
        bounds = spans_of(only, self.changes.dataset)
        return replace(self, new=_cut_to(self.new, bounds), only=only)

    def skipping(self, rows: Sequence[RowRange]) -> "UpdateStep":
        new = self.new_rows
        left = tuple(spans_of(without(new, rows), self.changes.dataset))
        return replace(self, new=left, skipped=intersection(new, rows))

    def skipping_all(self) -> "UpdateStep":
        if self.changes.rewritten and not self.new:
            raise InputError(
                "the held rows replaced old ones, so they cannot be skipped.\n"
                "Restore the old rows, or take the new ones with --accept."
            )
        return self.skipping(self.new_rows)

    @property
    def changes_only_by_new_rows(self) -> bool:
        changes, options = self.changes, self.options
        if changes.rewritten or changes.vanished or options.refit or self.skipped:
            return False
        return options.n_components == self.old.model.n_components


def _cut_to(spans: Sequence[Span], bounds: Sequence[Span]) -> tuple[Span, ...]:
    """The spans of the sources that `bounds` name, ending no later than those do."""
    ends, cut = {bound.source: bound.stop or 0 for bound in bounds}, []
    for source, start, stop in spans:
        end = ends.get(source, 0)
        if stop is not None:
            end = min(end, stop)
        if end > start:
            cut.append(Span(source, start, end))
    return tuple(cut)
