"""The report's figures, for notebooks. The examples draw this result:

>>> import numpy as np
>>> import bigpca
>>> from bigpca import plots
>>> np.save("rows.npy", np.random.default_rng(0).normal(size=(500, 6)))
>>> _ = bigpca.run("rows.npy", "result.zarr", n_components=2)
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from bigpca.api.keywords import documented, parse_options
from bigpca.commands.call import Call
from bigpca.commands.report import open_report_data
from bigpca.errors import InputError
from bigpca.reporting import loadings as loading_figures
from bigpca.reporting import model_figures, row_figures, worst
from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ReportData
from bigpca.types import Data, PathLike, StorageOptions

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
def _opened(result: PathLike, keywords: Mapping[str, object]) -> Iterator[ReportData]:
    options = parse_options(keywords)
    with open_report_data(Call.begin("report", options), result, options) as stored:
        yield stored
        stored.result.check_unreplaced()


@documented
def spectrum(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """Each component's variance, the variance kept and the mean error, against k.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.spectrum("result.zarr").savefig("spectrum.png")
    """
    with _opened(result, locals()) as stored:
        return model_figures.spectrum(stored.fitted)


@documented
def scores(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The density of the rows on the first four components.

    Parameters
    ----------
    result : str or path
        A store that holds scores.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.scores("result.zarr").savefig("scores.png")
    """
    with _opened(result, locals()) as stored:
        return row_figures.scores(stored)


@documented
def loadings(
    result: PathLike,
    components: Sequence[int] | None = None,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """Components as bars, lines, maps or images.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote.
    components : list of int, optional
        Counted from 0; by default the first few.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.loadings("result.zarr").savefig("loadings.png")
    """
    with _opened(result, locals()) as stored:
        return loading_figures.loadings(stored.fitted, components)


@documented
def error_along_rows(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The reconstruction error and T² in the order of the rows, with their limits.

    Parameters
    ----------
    result : str or path
        A store that holds scores.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.error_along_rows("result.zarr").savefig("error_along_rows.png")
    """
    with _opened(result, locals()) as stored:
        return row_figures.error_along_rows(stored)


@documented
def error_against_t2(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The density of the rows over T² and the reconstruction error, with the limits.

    Parameters
    ----------
    result : str or path
        A store that holds scores.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.error_against_t2("result.zarr").savefig("error_against_t2.png")
    """
    with _opened(result, locals()) as stored:
        return row_figures.error_against_t2(stored)


@documented
def worst_rows(
    result: PathLike,
    data: Data | None = None,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The features of the three worst rows.

    Parameters
    ----------
    result : str or path
        A store that holds scores.
    data : str, path or object, optional
        The rows that were scored; by default the result's recorded input.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.worst_rows("result.zarr").savefig("worst_rows.png")
    """
    with _opened(result, locals()) as stored:
        rows, lacking = worst.worst_rows(stored)
    if lacking or not rows:
        raise InputError(lacking or f"no row of {result} has any error or T² to explain.")
    return row_figures.contributions(rows)


@documented
def drift(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """How the new rows fitted and how far the model moved, at each update.

    Parameters
    ----------
    result : str or path
        A store that has been updated at least twice.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> for day in range(3):
    ...     np.save(f"day{day}.npy", np.random.default_rng(day).normal(size=(200, 6)))
    ...     _ = bigpca.update("day*.npy", "model.zarr", n_components=2)
    >>> plots.drift("model.zarr").savefig("drift.png")
    """
    with _opened(result, locals()) as stored:
        return model_figures.drift(stored.fitted)
