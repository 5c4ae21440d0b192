"""The commands that fit a model from scratch, and the one that plans it."""

from bigpca.api.keywords import documented, parse_options
from bigpca.options import DEFAULTS
from bigpca.summaries import (
    FitSummary,
    PlanSummary,
    RunSummary,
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
def run(
    input: Data,
    output: PathLike,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
    standardize: bool = False,
    no_center: bool = False,
    whiten: bool = False,
    ddof: float = DEFAULTS.ddof,
    alpha: float = DEFAULTS.alpha,
    min_nonzero: int | None = None,
    normalize_total: Total | None = None,
    normalize_l2: bool = False,
    log1p: bool = False,
    columns: Names | None = None,
    exclude: Names | None = None,
    top_variable: int | None = None,
    remove: Names | None = None,
    clip: float | None = None,
    missing: MissingPolicy = DEFAULTS.missing,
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
    absent_chunks: AbsentChunks = DEFAULTS.absent_chunks,
    dtype: FloatType | None = None,
    max_outliers: float | None = None,
    precision: Precision = DEFAULTS.precision,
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
) -> RunSummary:
    """Fit, then write every row's scores and reconstruction error.

    Parameters
    ----------
    {input}
    output : str or path
        The zarr store to write. It gets ``components`` (n_components, n_features), ``scores``
        (n_samples, n_components), and ``reconstruction_error``, ``t2`` and ``outlier``
        (n_samples,), with the input's own axes if it has any.
    {options}

    Returns
    -------
    RunSummary
        A dict with the explained variance, the errors and the control limits.

    Raises
    ------
    GateError
        If the share of outliers is above `max_outliers`. The result is written all the same.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> summary = bigpca.run(rows, "result.zarr", n_components=3)
    >>> summary["n_samples"], summary["n_components"]
    (1000, 3)
    >>> import zarr
    >>> zarr.open_group("result.zarr", mode="r")["scores"].shape
    (1000, 3)
    """
    options = parse_options(locals())
    from bigpca.commands.run import run

    return run(input, output, options)


@documented
def fit(
    input: Data,
    output: PathLike,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
    standardize: bool = False,
    no_center: bool = False,
    whiten: bool = False,
    ddof: float = DEFAULTS.ddof,
    alpha: float = DEFAULTS.alpha,
    min_nonzero: int | None = None,
    normalize_total: Total | None = None,
    normalize_l2: bool = False,
    log1p: bool = False,
    columns: Names | None = None,
    exclude: Names | None = None,
    top_variable: int | None = None,
    remove: Names | None = None,
    clip: float | None = None,
    missing: MissingPolicy = DEFAULTS.missing,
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
    absent_chunks: AbsentChunks = DEFAULTS.absent_chunks,
    precision: Precision = DEFAULTS.precision,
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
) -> FitSummary:
    """Fit the model alone.

    Parameters
    ----------
    {input}
    output : str or path
        The zarr store to write. It gets ``components`` (n_components, n_features), ``mean`` and
        ``scale`` (n_features,), and ``explained_variance`` (n_components,).
    {options}

    Returns
    -------
    FitSummary
        A dict with the explained variance and the control limits.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> summary = bigpca.fit(rows, "model.zarr", n_components=0.5, standardize=True)
    >>> sum(summary["explained_variance_ratio"]) > 0.5
    True
    """
    options = parse_options(locals())
    from bigpca.commands.fit import fit

    return fit(input, output, options)


@documented
def plan(
    input: Data,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
    standardize: bool = False,
    no_center: bool = False,
    whiten: bool = False,
    ddof: float = DEFAULTS.ddof,
    alpha: float = DEFAULTS.alpha,
    min_nonzero: int | None = None,
    normalize_total: Total | None = None,
    normalize_l2: bool = False,
    log1p: bool = False,
    columns: Names | None = None,
    exclude: Names | None = None,
    top_variable: int | None = None,
    remove: Names | None = None,
    clip: float | None = None,
    missing: MissingPolicy = DEFAULTS.missing,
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
    absent_chunks: AbsentChunks = DEFAULTS.absent_chunks,
    dtype: FloatType | None = None,
    precision: Precision = DEFAULTS.precision,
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
) -> PlanSummary:
    """Say how `run` would go, from metadata alone.

    Parameters
    ----------
    {input}
    {options}

    Returns
    -------
    PlanSummary
        A dict with the solver, the passes, and the peak memory and scratch space in bytes.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> summary = bigpca.plan(rows, n_components=3, memory="500MB")
    >>> summary["solver"], summary["passes"]
    ('scatter', 2)
    """
    options = parse_options(locals())
    from bigpca.commands.plan import plan

    return plan(input, options)
