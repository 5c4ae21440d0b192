"""What each update did to a model."""

from datetime import UTC, datetime
from typing import NamedTuple

from bigpca.summaries import HistoryEntry

HISTORY_LENGTH = 400  # updates


class UpdateRecord(NamedTuple):
    """The first update has no model to be compared with, and leaves the optional fields None."""

    time: float  # seconds since 1970
    rows_added: int
    n_samples: int
    max_principal_angle: float | None = None
    mean_principal_angle: float | None = None
    mean_shift: float | None = None
    new_rows_error: float | None = None
    expected_error: float | None = None
    outlier_fraction: float | None = None

    def summary(self) -> HistoryEntry:
        return HistoryEntry(
            time=datetime.fromtimestamp(self.time, UTC).isoformat(timespec="seconds"),
            rows_added=self.rows_added,
            n_samples=self.n_samples,
            max_principal_angle=self.max_principal_angle,
            mean_principal_angle=self.mean_principal_angle,
            mean_shift=self.mean_shift,
            new_rows_error=self.new_rows_error,
            expected_error=self.expected_error,
            outlier_fraction=self.outlier_fraction,
        )
