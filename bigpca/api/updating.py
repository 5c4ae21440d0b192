"""The commands that change a model, or make one of several."""

from collections.abc import Sequence
from typing import cast

from bigpca.api.keywords import documented, parse_options
from bigpca.options import DEFAULTS
from bigpca.summaries import (
    CalibrateSummary,
    RollbackSummary,
    StoreSummary,
    UpdateSummary,
)
from bigpca.types import (
    AbsentChunks,
    Components,
    DaskClient,
    Data,
    Device,
    FloatType,
    Header,
    Join,
    MissingPolicy,
    Names,
    Numbers,
    PathLike,
    Precision,
    SolverName,
    StorageOptions,
    Texts,
    Total,
    Weights,
)


@documented
def update(
    input: Data,
    model: PathLike,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
    standardize: bool | None = None,
    no_center: bool | None = None,
    whiten: bool | None = None,
    ddof: float | None = None,
    alpha: float | None = None,
    min_nonzero: int | None = None,
    normalize_total: Total | None = None,
    normalize_l2: bool | None = None,
    log1p: bool | None = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    top_variable: int | None = None,
    remove: Names | None = None,
    clip: float | None = None,
    missing: MissingPolicy | None = None,
    feature_weights: Weights | None = None,
    sample_weights: Weights | None = None,
    solver: SolverName = DEFAULTS.solver,
    variable: Names | None = None,
    sample_dims: Names | None = None,
    select: Texts | None = None,
    join: Join | None = None,
    index: str | None = None,
    header: Header | None = None,
    nodata: Numbers | None = None,
    absent_chunks: AbsentChunks | None = None,
    dtype: FloatType | None = None,
    max_outliers: float | None = None,
    scores: PathLike | None = None,
    window: int | None = None,
    max_drift: float | None = None,
    baseline: PathLike | None = None,
    accept: bool = False,
    skip: bool = False,
    only: PathLike | Sequence[PathLike] | None = None,
    keep_vanished: bool = False,
    refit: bool = False,
    precision: Precision | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    device: Device = DEFAULTS.device,
    scheduler: str | DaskClient | None = None,
    worker_timeout: float = DEFAULTS.worker_timeout,
    scratch: PathLike | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
    overwrite: bool = False,
) -> UpdateSummary:
    """Create the model, or fold in the rows that are new.

    Once the model exists, options that are left out come from it.

    Parameters
    ----------
    input : str, path or list of paths
        All the rows so far, of shape (n_samples, n_features): a path, URL or glob.
    model : str or path
        The zarr store that holds the model, or is to.
    {options}

    Returns
    -------
    UpdateSummary
        A dict with the rows that were added, their outliers, and how far the model moved.

    Raises
    ------
    GateError
        If `max_outliers` or `max_drift` is exceeded; or, with either set, if the flagged rows
        would distort the model or the feed is dead. The model then stays as it was.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> np.save("day1.npy", rows[:600])
    >>> bigpca.update("day*.npy", "model.zarr", n_components=3)["rows_added"]
    600
    >>> np.save("day2.npy", rows[600:])
    >>> bigpca.update("day*.npy", "model.zarr")["rows_added"]
    400
    """
    options = parse_options(locals())
    from bigpca.commands.update import update

    return update(input, model, options)


@documented
def rollback(
    model: PathLike,
    *,
    updates: int = DEFAULTS.updates,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> RollbackSummary:
    """Undo the latest updates, and hold their rows.

    It reads no raw rows. Decide on the held ones with `update`, by `accept` or `skip`.

    Parameters
    ----------
    model : str or path
        The store that `update` keeps.
    {options}

    Returns
    -------
    RollbackSummary
        A dict that describes the model as it is again, and the rows that are held.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> np.save("day1.npy", rows[:600])
    >>> _ = bigpca.update("day*.npy", "model.zarr", n_components=3)
    >>> np.save("day2.npy", rows[600:])
    >>> _ = bigpca.update("day*.npy", "model.zarr")
    >>> bigpca.rollback("model.zarr")["n_samples"]
    600
    >>> bigpca.update("day*.npy", "model.zarr", skip=True)["rows_skipped"]
    400
    """
    options = parse_options(locals())
    from bigpca.commands.rollback import rollback

    return rollback(model, options)


@documented
def merge(
    *models: PathLike | Sequence[PathLike],
    n_components: Components | None = None,
    k: Components | None = None,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
    overwrite: bool = False,
) -> StoreSummary:
    """Make the exact model of several models' rows together.

    Parameters
    ----------
    *models : str, path or a list of them
        The stores to merge, and last the one to write. They must have the same features.
    {options}

    Returns
    -------
    StoreSummary
        A dict that describes the merged model.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows[:600], "north.zarr", n_components=3)
    >>> _ = bigpca.fit(rows[600:], "south.zarr", n_components=3)
    >>> bigpca.merge("north.zarr", "south.zarr", "both.zarr")["n_samples"]
    1000
    """
    options = parse_options(locals())
    from bigpca.commands.merge import merge

    paths: list[PathLike] = []
    for given in models:
        paths += given if isinstance(given, list | tuple) else [cast(PathLike, given)]
    return merge(paths, options)


@documented
def calibrate(
    input: Data,
    model: PathLike,
    *,
    alpha: float | None = None,
    variable: Names | None = None,
    sample_dims: Names | None = None,
    select: Texts | None = None,
    join: Join | None = None,
    index: str | None = None,
    header: Header | None = None,
    nodata: Numbers | None = None,
    absent_chunks: AbsentChunks | None = None,
    precision: Precision | None = None,
    memory: int | str | None = None,
    threads: int | None = None,
    device: Device = DEFAULTS.device,
    scheduler: str | DaskClient | None = None,
    worker_timeout: float = DEFAULTS.worker_timeout,
    scratch: PathLike | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
) -> CalibrateSummary:
    """Set a model's control limits from known-good rows.

    Parameters
    ----------
    {input}
    model : str or path
        The store whose limits are replaced. If it holds rows, they are flagged anew.
    {options}

    Returns
    -------
    CalibrateSummary
        A dict with the new limits.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows[:500], "model.zarr", n_components=3)
    >>> bigpca.calibrate(rows[500:], "model.zarr", alpha=0.05)["limits_method"]
    'calibrated'
    """
    options = parse_options(locals())
    from bigpca.commands.calibrate import calibrate

    return calibrate(input, model, options)
