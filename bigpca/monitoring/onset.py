"""When trouble began: the start of the stretch of rows that lies furthest past the limits.

This is the change point of a cumulative sum. A good row counts against a stretch, so that false
alarms earlier in the night are not taken for its start.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LARGEST_SEVERITY = 1e6  # times a limit; beyond it a sum would lose the rows around


class Stretch(NamedTuple):
    excess: float  # the sum over its rows of how far they lie past the limits
    start: int


@dataclass(frozen=True, kw_only=True)
class Onset:
    """Of consecutive rows."""

    size: int
    total: float  # the excess of all of them
    leading: float  # the most of a stretch at the front
    trailing: Stretch  # the worst that reaches the end
    worst: Stretch

    @classmethod
    def of(cls, severity: np.ndarray) -> "Onset":
        """From each row's statistic over its limit (n,)."""
        sums = np.append(0, np.cumsum(severity.clip(0, LARGEST_SEVERITY) - 1, dtype=float))

        def ending_at(stop: int) -> Stretch:
            start = stop - int(sums[stop::-1].argmin())
            return Stretch(float(sums[stop] - sums[start]), start)

        return cls(
            size=len(severity),
            total=float(sums[-1]),
            leading=float(sums.max()),
            trailing=ending_at(len(severity)),
            worst=ending_at(int((sums - np.minimum.accumulate(sums)).argmax())),
        )

    def merge(self, later: "Onset") -> "Onset":
        def shifted(stretch: Stretch) -> Stretch:
            return Stretch(stretch.excess, self.size + stretch.start)

        def extended(excess: float) -> Stretch:
            return Stretch(self.trailing.excess + excess, self.trailing.start)

        return Onset(
            size=self.size + later.size,
            total=self.total + later.total,
            leading=max(self.leading, self.total + later.leading),
            trailing=max(extended(later.total), shifted(later.trailing)),
            worst=max(self.worst, extended(later.leading), shifted(later.worst)),
        )

    @property
    def row(self) -> int | None:
        """The first row of the trouble; None if no row is past a limit."""
        return self.worst.start if self.worst.excess > 0 else None
