"""The report's figures, for notebooks.

Each function takes the path or URL of a result, and the options `memory` and `storage_option`.
It returns a matplotlib figure, which a notebook displays and `savefig` writes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bigpca.api import Path
from bigpca.errors import InputError
from bigpca.jobs.job import Job
from bigpca.options import Options
from bigpca.reporting import loadings as loading_figures
from bigpca.reporting import model_figures, row_figures, worst
from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ReportData

__all__ = [
    "drift",
    "error_against_t2",
    "error_along_rows",
    "loadings",
    "scores",
    "spectrum",
    "worst_rows",
]


@contextmanager
def _opened(result: Path, options: dict[str, Any], data: Any = None) -> Iterator[ReportData]:
    for name in options.keys() - {"memory", "storage_option"}:
        raise TypeError(f"a figure has no option {name!r}")
    with Job("report", Options.of({**options, "data": data})) as job:
        subject = ReportData(job, result)
        yield subject
        subject.result.check_unreplaced()


def spectrum(result: Path, **options: Any) -> Chart:
    """Each component's variance, the variance kept and the mean error, against k."""
    with _opened(result, options) as subject:
        return model_figures.spectrum(subject.fitted)


def scores(result: Path, **options: Any) -> Chart:
    """The density of the rows on the first four components."""
    with _opened(result, options) as subject:
        return row_figures.scores(subject)


def loadings(result: Path, components: Sequence[int] | None = None, **options: Any) -> Chart:
    """Components, counted from 0, as bars, lines, maps or images; by default the first few."""
    with _opened(result, options) as subject:
        return loading_figures.loadings(subject.fitted, components)


def error_along_rows(result: Path, **options: Any) -> Chart:
    """The reconstruction error and T² in the order of the rows, with their limits."""
    with _opened(result, options) as subject:
        return row_figures.error_along_rows(subject)


def error_against_t2(result: Path, **options: Any) -> Chart:
    """The density of the rows over T² and the reconstruction error, with the limits."""
    with _opened(result, options) as subject:
        return row_figures.error_against_t2(subject)


def worst_rows(result: Path, data: Any = None, **options: Any) -> Chart:
    """The features of the three worst rows, read from `data` or else the result's input."""
    with _opened(result, options, data) as subject:
        rows, lacking = worst.worst_rows(subject)
    if lacking or not rows:
        raise InputError(lacking or f"no row of {result} has any error or T² to explain.")
    return row_figures.contributions(rows)


def drift(result: Path, **options: Any) -> Chart:
    """How the new rows fitted and how far the model moved, at each update."""
    with _opened(result, options) as subject:
        return model_figures.drift(subject.fitted)
