"""Whether some rows, as they are read today, have the moments that a model stores."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from bigpca.engine.bad_cells import BadCellError
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.moments import Moments
from bigpca.nightly.changes import Changes
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import digest
from bigpca.pca.inputs import prepared_for_model, refuse_unwritten_rows
from bigpca.pca.ledger import RowRange, Segment, spans_of

SAME_RTOL = 1e-5  # ten times the promised accuracy of moments from float32
FLOAT64_RTOL = 1e-10  # two float64 means of the same rows differ by far less
FILLED_RTOL = 0.5  # --missing mean fills in today's mean, not that of the night in question


class OldRows:
    """Takes the means and variances of rows as a model reads them, each range only once."""

    def __init__(
        self, old: FittedModel, changes: Changes, options: Options, executor: Executor
    ) -> None:
        self._old, self._dataset = old, changes.dataset
        self._options, self._executor = options, executor
        self._found: dict[tuple[RowRange, ...], Moments | None] = {}
        self._has_gaps = np.zeros(old.model.width, bool)
        self.were_refused = False  # some of the rows that were asked for

    @property
    def is_filled(self) -> np.ndarray:
        """Which features (d,) had gaps filled in, in the rows that were read so far."""
        return self._has_gaps & (self._options.missing == "mean")

    def moments(self, ranges: tuple[RowRange, ...]) -> Moments | None:
        if ranges not in self._found:
            self._found[ranges] = self._read(ranges)
        return self._found[ranges]

    def total(self, parts: Iterable[tuple[RowRange, ...]]) -> Moments | None:
        moments = [found for ranges in parts if ranges and (found := self.moments(ranges))]
        return reduce(Moments.merge, moments) if moments else None

    def _read(self, ranges: tuple[RowRange, ...]) -> Moments | None:
        dataset, executor = self._dataset.only(spans_of(ranges, self._dataset)), self._executor
        try:
            refuse_unwritten_rows(dataset, self._options)
        except InputError:
            self.were_refused = True
            return None
        rows = prepared_for_model(dataset, self._options, self._old)
        reducer = MomentsReducer(Arithmetic(), diagonal_only=True)
        key = Pass[Moments | None](
            Stage.JOB, f"old rows {digest(ranges)}", label="checking old rows"
        )
        try:
            counts, found = executor.reduce(rows, reducer, executor.reading_schedule(dataset), key)
        except BadCellError:
            self.were_refused = True
            return None
        if counts.missing_counts is not None:
            self._has_gaps |= counts.missing_counts > 0
        return found

    def are_as_stored(self, found: Moments | None, segment: Segment) -> bool:
        stored = segment.moments
        if stored is None or segment.has_lost_rows:  # there is nothing to compare with
            return True
        if found is None or found.count != stored.count:
            return False
        tolerance = np.where(self.is_filled, FILLED_RTOL, SAME_RTOL)
        deviation, found_deviation = (np.sqrt(m.diagonal / m.weight) for m in (stored, found))
        allowed = tolerance * deviation + np.finfo(np.float32).eps * abs(stored.mean)
        same_mean = abs(found.mean - stored.mean) <= allowed
        same_deviation = abs(found_deviation - deviation) <= allowed
        return bool((same_mean & same_deviation).all())


def differ_in_one_row(others: Moments | None, row: Moments | None, stored: Moments) -> bool:
    """Whether the stored moments are those of the `others` and of one row that is not `row`."""
    if others is None or row is None or stored.count != others.count + 1:
        return False
    # The row that gives the stored mean has to give the stored variances too.
    added = (stored.mean - others.mean) ** 2 * stored.weight * others.weight / row.weight
    if not np.allclose(others.diagonal + added, stored.diagonal, rtol=SAME_RTOL, atol=0):
        return False
    rounding = (SAME_RTOL if stored.is_float32 else FLOAT64_RTOL) * np.sqrt(
        stored.diagonal / stored.weight
    )
    return bool((abs(others.merge(row).mean - stored.mean) > rounding).any())
