"""A small, clean matrix in memory, whose fit is over before a plan would be made."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from bigpca.engine import host, planner
from bigpca.engine.feed import merge_all
from bigpca.jobs import fitting
from bigpca.jobs.routes import SINGLE_FROM
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.matrices import tiles
from bigpca.linalg.moments import Moments
from bigpca.linalg.scatter import DenseScatter
from bigpca.linalg.spectrum import ComponentTarget
from bigpca.monitoring.sample import RowSample, row_keys
from bigpca.options import Options
from bigpca.readers.features import Features
from bigpca.readers.schema import Schema
from bigpca.results.record import Fitted, Ledger, Segment, scaling

MOST_VALUES = 1 << 22
MOST_FEATURES = 320
THREAD_FLOPS = 1 << 25  # two milliseconds of work
OPTIONS = frozenset(("n_components", "standardize", "no_center", "whiten", "ddof", "alpha"))


def _is_small(rows: Any, options: Options) -> bool:
    if type(rows) is not np.ndarray or rows.ndim != 2 or not options.given <= OPTIONS:
        return False
    n, width = rows.shape
    gains_by_single = rows.itemsize < 8 and rows.size * width > SINGLE_FROM
    is_valid = options.n_components <= width < n and n > options.ddof
    return is_valid and rows.size < MOST_VALUES and width <= MOST_FEATURES and not gains_by_single


def _summed(rows: np.ndarray) -> tuple[Moments | None, RowSample]:
    (n, width), empty = rows.shape, RowSample.empty(planner.SAMPLE_ROWS, len(rows))

    def part(tile: tuple[slice, np.ndarray]) -> tuple[Moments | None, RowSample]:
        place, values = tile
        sums, keys = DenseScatter(width, Arithmetic()), row_keys(place.start, len(values))
        sums.add(values)
        return sums.moments(), empty.add(keys, values, None, np.asarray)

    worthwhile = rows.size * (width + 32) // THREAD_FLOPS
    threads = min(worthwhile, host.core_count()) if worthwhile > 1 else 1
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(host.on_threads(part, [*tiles(rows, -(-n // threads))]))


def fit_if_small(rows: Any, options: Options) -> Fitted | None:
    """None leaves it to the general route: also for gaps, and for what takes a second pass."""
    if not _is_small(rows, options):
        return None
    width, settings = rows.shape[1], options.settings()
    moments, sample = _summed(rows)
    if moments is None or not np.isfinite(moments.scatter.trace()):
        return None
    covariance = scaling(settings, None).covariance(moments)
    with host.blas_threads(1) if width > 32 else nullcontext():  # as in `Job.solve`
        pairs = covariance.solve(ComponentTarget(options.n_components, width))
    if covariance.shortfall(pairs, fitting.tolerance(rows.dtype)) is not None:
        return None
    model = fitting.build_model(pairs, covariance, options.ddof, rows.dtype, options.whiten)
    limits = fitting.pending_limits(model, sample, options.alpha, Arithmetic())
    features = Features(Schema.plain(rows.dtype, width), np.ones(width, bool), None, width, "")
    ledger = Ledger((Segment((), moments, lost=True),), {})
    return Fitted(model, features, limits, settings, "scatter", ledger=ledger)
