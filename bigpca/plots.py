"""The report's figures, for notebooks. The examples draw these results:

>>> import numpy as np
>>> import bigpca
>>> from bigpca import plots
>>> np.save("rows.npy", np.random.default_rng(0).normal(size=(500, 6)))
>>> _ = bigpca.run("rows.npy", "result.zarr", n_components=2)

The same rows as the pixels of an image, and as a table with dates:

>>> import pandas as pd
>>> image = np.load("rows.npy").reshape(20, 25, 6)
>>> _ = bigpca.run(image, "image.zarr", n_components=3, sample_dims=[0, 1])
>>> table = pd.DataFrame(np.load("rows.npy"), columns=list("abcdef"))
>>> days = table.assign(day=pd.date_range("2024-01-01", periods=500))
>>> _ = bigpca.run(days, "days.zarr", n_components=2, index="day")
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from bigpca.api.keywords import documented, parse_options
from bigpca.commands.call import Call
from bigpca.commands.report import open_report_data
from bigpca.errors import InputError
from bigpca.reporting import model_figures, row_figures, worst
from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ReportData
from bigpca.reporting.feature_kinds import registry as feature_kinds
from bigpca.reporting.row_figures import Densities
from bigpca.reporting.row_kinds.labels import Labels
from bigpca.reporting.row_kinds.pixels import Pixels
from bigpca.reporting.row_kinds.registry import summarised_as
from bigpca.reporting.row_kinds.times import Times
from bigpca.types import Data, PathLike, StorageOptions

__all__ = [
    "anomaly_map",
    "drift",
    "error_against_t2",
    "error_along_rows",
    "error_over_time",
    "loadings",
    "score_images",
    "scores",
    "scores_by_label",
    "scores_over_time",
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
        return row_figures.scores(Densities.filled(stored))


@documented
def loadings(
    result: PathLike,
    components: Sequence[int] | None = None,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """Components as bars or lines; or as spectra, maps or images in the input's units.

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
        return feature_kinds.loadings(feature_kinds.feature_kind(stored.fitted), components)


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
        return row_figures.error_against_t2(Densities.filled(stored))


@documented
def scores_over_time(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The first four scores against dates, in any CF calendar.

    Parameters
    ----------
    result : str or path
        A store that holds scores of rows with a time axis, or with dates as their index.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.scores_over_time("days.zarr").savefig("scores_over_time.png")
    """
    with _opened(result, locals()) as stored:
        return summarised_as(Times, stored).scores()


@documented
def error_over_time(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The reconstruction error and T² against dates, with their limits.

    Parameters
    ----------
    result : str or path
        A store that holds scores of rows with a time axis, or with dates as their index.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.error_over_time("days.zarr").savefig("error_over_time.png")
    """
    with _opened(result, locals()) as stored:
        return summarised_as(Times, stored).errors()


@documented
def score_images(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The first three scores as images, and as a colour composite.

    Parameters
    ----------
    result : str or path
        A store that holds scores of rows that are pixels.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.score_images("image.zarr").savefig("score_images.png")
    """
    with _opened(result, locals()) as stored:
        return summarised_as(Pixels, stored).scores()


@documented
def anomaly_map(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The reconstruction error and T² as images, with the worst pixels ringed.

    Parameters
    ----------
    result : str or path
        A store that holds scores of rows that are pixels.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> plots.anomaly_map("image.zarr").savefig("anomaly_map.png")
    """
    with _opened(result, locals()) as stored:
        return summarised_as(Pixels, stored).errors()


@documented
def scores_by_label(
    result: PathLike,
    *,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> Chart:
    """The rows on the first four components, coloured by each label with few categories.

    Parameters
    ----------
    result : str or path
        A store that holds scores of rows with such a label.
    {options}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> sites = table.assign(site=["north", "south"] * 250)
    >>> _ = bigpca.run(sites, "sites.zarr", n_components=2, index="site")
    >>> plots.scores_by_label("sites.zarr").savefig("scores_by_label.png")
    """
    with _opened(result, locals()) as stored:
        return summarised_as(Labels, stored).scores()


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
