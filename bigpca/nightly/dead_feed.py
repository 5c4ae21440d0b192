"""Whether the feed is dead: most features that used to vary are blank, filled in or frozen.

Such rows raise no alarm of their own. They lie near the mean, or are not scored at all.
"""

from typing import NamedTuple

import numpy as np

from bigpca.engine.batches import ScanCounts
from bigpca.monitoring.runs import Runs
from bigpca.nightly.spread import Spread
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import Ledger, rows_in

MOST_DEAD_FEATURES = 0.5  # of those that used to vary
MOST_DEAD_ROWS = 0.5  # of a night's rows, for one feature
SHORTEST_DEAD_RUN = 10  # rows; a slow analyser holds its value for a few


class DeadFeed(NamedTuple):
    features: np.ndarray  # their indices
    n_varying: int
    row: int  # among the new rows, at which most of them stopped


def dead_feed(runs: Runs, counts: ScanCounts, old: FittedModel, ledger: Ledger) -> DeadFeed | None:
    """`ledger` is the next model's."""
    spread, lacking = Spread.of(old), np.full(len(runs.longest), counts.blank_rows)
    lacking += counts.dropped_rows
    if counts.missing_counts is not None and not counts.dropped_rows:  # they were filled in
        lacking += counts.missing_counts
    is_lacking = lacking > MOST_DEAD_ROWS * (counts.rows - counts.filtered_rows)

    night = min(runs.size, _usual_rows(old, ledger) or runs.size)
    is_frozen = (runs.longest > MOST_DEAD_ROWS * night) & (runs.longest >= SHORTEST_DEAD_RUN)
    varies = spread.varies
    if runs.size > 1 and (runs.longest == runs.size).all() and _would_have_moved(spread, runs):
        is_frozen[:] = True
    else:
        # The moments of what `--remove` leaves do not tell which features are mostly 0.
        is_zero = (runs.longest_value == 0) & (spread.is_mostly_zero | bool(old.options.remove))
        is_resting = is_frozen & (is_zero | spread.is_usual_switch)
        varies = varies & (is_lacking | ~is_resting)
    dead = np.flatnonzero(varies & (is_lacking | is_frozen))
    if len(dead) <= MOST_DEAD_FEATURES * varies.sum():
        return None
    starts = np.where(is_frozen, runs.longest_start, 0)[dead]
    return DeadFeed(dead, int(varies.sum()), int(np.quantile(starts, 0.5, method="higher")))


def has_emptied(counts: ScanCounts, old: FittedModel) -> bool:
    """Whether `--min-nonzero` leaves out far more than usual, as it does with zeros or blanks."""
    if not old.options.min_nonzero or old.options.select or counts.rows < SHORTEST_DEAD_RUN:
        return False
    assert old.ledger is not None
    n_read = sum(rows.stop - rows.start for rows in rows_in(old.ledger.segments))
    if any(segment.has_lost_rows for segment in old.ledger.segments):
        n_read = sum(snapshot.n_rows for snapshot in old.ledger.sources.values())
    usual, kept = old.model.count / max(n_read, 1), 1 - counts.filtered_rows / counts.rows
    return not kept or min(usual, 1) - kept > MOST_DEAD_ROWS


def _usual_rows(fitted: FittedModel, ledger: Ledger) -> float:
    """Of a night. When several are caught up on together, one dead night is enough.

    The first fit may be of many nights. Until there is a later one, a file stands for a night.
    """
    later = [update.rows_added for update in fitted.history if update.mean_shift is not None]
    files = [snapshot.n_rows for snapshot in ledger.sources.values()]
    sizes = [*filter(None, later)] or [*filter(None, files)]
    return float(np.median(sizes)) if sizes else 0.0


def _would_have_moved(spread: Spread, runs: Runs) -> bool:
    """Whether it is beyond chance that nothing changed at all, even among rare events."""
    squared_mean = spread.mean[spread.varies] ** 2
    # A feature is other than 0 in at least this share of the rows (Cauchy and Schwarz).
    shares = squared_mean / (squared_mean + spread.variance[spread.varies])
    return bool((runs.size - 1) * shares.sum() >= SHORTEST_DEAD_RUN)
