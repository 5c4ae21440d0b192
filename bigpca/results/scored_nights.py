"""Which rows of one night's scores another night has too, as held rows are scored every night.

Between nights, files get other names and their rows other numbers. So either only suggests that
two stretches of rows are the same. Their times or their statistics have to confirm it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby
from typing import NamedTuple, Self, cast

import numpy as np

from bigpca.pca.ledger import RowRange, intersection, without
from bigpca.results.export_table import table_row
from bigpca.results.format import SCORED_ROWS, RangeDocument
from bigpca.results.result import Result

SAME_STATISTICS_RTOL = 1e-4  # the promised accuracy of a row's error in float32
COMPARED_ROWS = 3  # of a stretch; only most have to agree, since one may have been mended


class Stretch(NamedTuple):
    """Consecutive rows among a night's scores."""

    first_row: int  # its number on that night
    places: range


class _ScoredFile(NamedTuple):
    """The rows of one file among a night's scores."""

    name: str
    rows: tuple[RowRange, ...]
    first_place: int  # in the scores
    offset: int  # the number that the file's first row had on that night

    def place_of(self, row: int) -> int:
        before = (min(row, rows.stop) - rows.start for rows in self.rows if rows.start < row)
        return self.first_place + sum(before)


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoredNight:
    """The scores of one update, which carry their rows' numbers."""

    result: Result
    first_row: int
    model_time: float  # of the last update of the model that scored them
    times: tuple[np.datetime64, np.datetime64] | None  # of the first and the last row

    @classmethod
    def of(cls, result: Result) -> Self:
        first, last = (table_row(result, place) for place in (0, result.n_rows - 1))
        history = result.fitted().history
        time = next((name for name, column in first.items() if column.dtype.kind == "M"), None)
        return cls(
            result=result,
            first_row=int(first["row"][0]),
            model_time=history[-1].time if history else 0,
            times=(first[time][0], last[time][0]) if time else None,
        )

    @property
    def order(self) -> tuple[float, str, int, int]:
        """Earlier nights come first. Their times are only in seconds, and a hold grows."""
        created = self.result.attrs["provenance"]["created"]
        return self.model_time, created, self.result.n_rows, self.first_row

    def row_number(self, place: int) -> int:
        return int(self._row(place)["row"][0])

    @cached_property
    def _row(self) -> Callable[[int], dict[str, np.ndarray]]:
        """The columns (1,) at a place. A renamed file is compared with many others."""
        return cache(partial(table_row, self.result))

    @cached_property
    def _files(self) -> list[_ScoredFile]:
        """Scores that do not list their files count as one without a name."""
        unlisted = [("", self.first_row, self.first_row + self.result.n_rows)]
        listed = cast(list[RangeDocument], self.result.attrs["summary"].get(SCORED_ROWS, unlisted))
        files, place = [], 0
        for name, group in groupby(map(RowRange._make, listed), key=lambda rows: rows.source):
            rows = tuple(group)
            files.append(_ScoredFile(name, rows, place, self.row_number(place) - rows[0].start))
            place = files[-1].place_of(rows[-1].stop)
        return files

    @cached_property
    def _names(self) -> set[str]:
        return {file.name for file in self._files}

    def stretches_not_in(self, nights: Sequence["ScoredNight"]) -> Iterator[Stretch]:
        """The rows that none of these nights has."""
        others = [night for night in nights if self._may_repeat(night)]
        for file in self._files:
            left = file.rows
            for other in others:
                if left:
                    left = without(left, self._repeats(file, other))
            for _, start, stop in left:
                yield Stretch(file.offset + start, range(file.place_of(start), file.place_of(stop)))

    def _has_model_of(self, other: "ScoredNight") -> bool:
        return self.result.attrs["model_id"] == other.result.attrs["model_id"]

    def _may_repeat(self, other: "ScoredNight") -> bool:
        """Without times, rows are recognised by their statistics, which takes the same model."""
        if self._has_model_of(other):
            return True
        if self.times is None or other.times is None:
            return False
        return bool(other.times[0] <= self.times[1] and self.times[0] <= other.times[1])

    def _repeats(self, file: _ScoredFile, other: "ScoredNight") -> Iterator[RowRange]:
        """Those rows of one of its files that the other night has."""
        is_missing = file.name not in other._names and self._has_model_of(other)
        for theirs in other._files:
            shifts = {theirs.offset - file.offset}  # with which the rows' numbers are the same
            may_be_renamed = is_missing and theirs.name not in self._names
            if theirs.name == file.name or may_be_renamed:
                shifts.add(0)
            for shift in shifts:
                moved = [RowRange(file.name, r.start + shift, r.stop + shift) for r in theirs.rows]
                if not (both := intersection(file.rows, moved)):
                    continue
                pairs = [(file.place_of(row), theirs.place_of(row - shift)) for row in _some(both)]
                if self._are_same_rows(other, pairs, is_same_file=theirs.name == file.name):
                    yield from both

    def _are_same_rows(
        self, other: "ScoredNight", places: Sequence[tuple[int, int]], is_same_file: bool
    ) -> bool:
        """`places` are pairs: in this night's scores, and in the other's."""
        pairs = [(self._row(a), other._row(b)) for a, b in places]
        times = [name for name, column in pairs[0][0].items() if column.dtype.kind == "M"]
        if any(ours[name] != theirs[name] for ours, theirs in pairs for name in times):
            return False
        if not self._has_model_of(other) or (times and is_same_file):
            return True
        return 2 * sum(_have_same_statistics(*pair) for pair in pairs) > len(pairs)


def _some(ranges: Sequence[RowRange]) -> list[int]:
    """A few of the rows, evenly spaced from the first to the last."""
    ends = np.cumsum([rows.stop - rows.start for rows in ranges])
    chosen = np.unique(np.linspace(0, ends[-1] - 1, COMPARED_ROWS).astype(int))
    homes = np.searchsorted(ends, chosen, side="right")
    return [int(ranges[i].stop - ends[i] + place) for i, place in zip(homes, chosen, strict=True)]


def _have_same_statistics(ours: Mapping[str, np.ndarray], theirs: Mapping[str, np.ndarray]) -> bool:
    return all(
        np.allclose(ours[name], theirs[name], SAME_STATISTICS_RTOL, 0, equal_nan=True)
        for name in ("reconstruction_error", "t2")
    )
