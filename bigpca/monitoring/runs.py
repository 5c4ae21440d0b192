"""The longest stretch of rows in which each feature brought nothing new.

A frozen feature repeats its value, and so does one that is filled in. A row that is left out has
no values at all, so it lengthens whatever run it lies in, unless it was left out on purpose.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.matrices import densified, is_sparse
from bigpca.types import Matrix

POSITION_BYTES = 1 << 20  # of the table of run lengths that is worked out at a time


@dataclass(frozen=True, kw_only=True)
class Runs:
    """Of consecutive rows. Every array is (d,), and a value is NaN where no row had one."""

    size: int  # rows that count
    rows_read: int  # with those that do not; the starts are among these
    first_value: np.ndarray
    last_value: np.ndarray
    leading: np.ndarray  # the length of the run at the front
    trailing: np.ndarray
    trailing_start: np.ndarray
    longest: np.ndarray
    longest_start: np.ndarray
    longest_value: np.ndarray

    @classmethod
    def of(cls, rows: Matrix, kept: np.ndarray | None, counts_left_out: bool = True) -> "Runs":
        """Of rows (n, d), which are those that a mask has `kept`."""
        if kept is not None and not counts_left_out:
            runs, places = cls.of(rows, None), np.append(np.flatnonzero(kept), len(kept))
            return replace(
                runs,
                rows_read=len(kept),
                trailing_start=places[runs.trailing_start],
                longest_start=places[runs.longest_start],
            )
        count, width = rows.shape
        size = count if kept is None else len(kept)
        if not count:
            return cls._flat(size, np.full(width, size), *np.full((2, width), np.nan))
        ends = (densified(rows[[row]])[0].astype(float) for row in (0, count - 1))
        if is_sparse(rows):  # a run counts only if it fills the batch; more would densify it
            low, high = column_ranges(rows)
            return cls._flat(size, np.where(low == high, size, 0), *ends)

        changes = rows[1:] != rows[:-1]
        if kept is None:  # a feature that changes in every row needs no closer look
            starts, repeating = np.arange(count), np.flatnonzero(~changes.all(axis=0))
        else:
            starts, repeating = np.flatnonzero(kept), np.arange(width)
        runs = cls._flat(size, np.ones(width, int), *ends)
        step = max(1, POSITION_BYTES // starts.nbytes)
        for first in range(0, len(repeating), step):
            columns = repeating[first : first + step]
            runs._measure(columns, rows[:, columns], changes[:, columns], starts)
        return runs

    @classmethod
    def _flat(cls, size: int, length: np.ndarray, first: np.ndarray, last: np.ndarray) -> "Runs":
        """Where all the runs of a feature have one length."""
        return cls(
            size=size,
            rows_read=size,
            first_value=first,
            last_value=last,
            leading=length.copy(),
            trailing=length.copy(),
            trailing_start=size - length,
            longest=length.copy(),
            longest_start=np.zeros_like(length),
            longest_value=first.copy(),
        )

    def _measure(
        self, columns: np.ndarray, rows: np.ndarray, changes: np.ndarray, starts: np.ndarray
    ) -> None:
        """Fill in c columns from their rows (n, c), which lie at the positions `starts` (n,)."""
        began = np.zeros(rows.shape, int)  # where each cell's run began
        np.maximum.accumulate(np.where(changes, starts[1:, None], 0), axis=0, out=began[1:])
        lengths = np.append(starts[1:], self.size)[:, None] - began  # up to the next row
        best = lengths.argmax(axis=0), np.arange(len(columns))
        self.leading[columns] = np.where(began == 0, lengths, 0).max(axis=0)
        self.trailing[columns] = lengths[-1]
        self.trailing_start[columns] = began[-1]
        self.longest[columns] = lengths[best]
        self.longest_start[columns] = began[best]
        self.longest_value[columns] = rows[best]

    def merge(self, later: "Runs") -> "Runs":
        before, after = self.last_value, later.first_value
        goes_on = (before == after) | np.isnan(before) | np.isnan(after)
        across = np.where(goes_on, self.trailing + later.leading, 0)
        across_value = np.where(np.isnan(before), after, before)
        lengths = (self.longest, across, later.longest)
        starts = (self.longest_start, self.trailing_start, self.rows_read + later.longest_start)
        reaches_end = goes_on & (later.trailing == later.size)
        best = np.argmax(lengths, axis=0)
        return Runs(
            size=self.size + later.size,
            rows_read=self.rows_read + later.rows_read,
            first_value=np.where(np.isnan(self.first_value), after, self.first_value),
            last_value=np.where(np.isnan(later.last_value), before, later.last_value),
            leading=np.where(goes_on & (self.leading == self.size), across, self.leading),
            trailing=np.where(reaches_end, across, later.trailing),
            trailing_start=np.where(
                reaches_end, self.trailing_start, self.rows_read + later.trailing_start
            ),
            longest=np.choose(best, lengths),
            longest_start=np.choose(best, starts),
            longest_value=np.choose(best, (self.longest_value, across_value, later.longest_value)),
        )


def column_ranges(rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The least (d,) and the greatest (d,) value of each column of rows (n, d), as floats."""
    if is_sparse(rows):
        low, high = rows.min(axis=0).toarray().ravel(), rows.max(axis=0).toarray().ravel()
    else:
        low, high = rows.min(axis=0), rows.max(axis=0)
    return low.astype(float), high.astype(float)
