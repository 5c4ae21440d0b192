"""The commands that use a stored model."""

from bigpca.api.keywords import documented, parse_options
from bigpca.options import DEFAULTS
from bigpca.summaries import (
    ExplainSummary,
    StoreSummary,
    TransformSummary,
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
    Label,
    Names,
    Numbers,
    PathLike,
    Precision,
    StorageOptions,
    Texts,
)


@documented
def transform(
    input: Data,
    output: PathLike,
    *,
    model: PathLike,
    n_components: Components | None = None,
    k: Components | None = None,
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
) -> TransformSummary:
    """Project and score rows with a stored model.

    The input is read and prepared as the model's own was, unless options say otherwise.

    Parameters
    ----------
    {input}
    output : str or path
        The zarr store to write. It gets the model, ``scores`` (n_samples, n_components), and
        ``reconstruction_error``, ``t2`` and ``outlier`` (n_samples,).
    {options}

    Returns
    -------
    TransformSummary
        A dict with these rows' errors and outliers.

    Raises
    ------
    GateError
        If the share of outliers is above `max_outliers`. The result is written all the same.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows, "model.zarr", n_components=3)
    >>> bigpca.transform(rows[:10] + 100, "scores.zarr", model="model.zarr")["n_outliers"]
    10
    """
    options = parse_options(locals())
    from bigpca.commands.transform import transform

    return transform(input, output, options)


@documented
def reconstruct(
    result: PathLike,
    output: PathLike,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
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
    overwrite: bool = False,
) -> StoreSummary:
    """Turn scores back into the input's shape and units.

    Parameters
    ----------
    result : str or path
        A store that holds scores, of shape (n_samples, n_components).
    output : str or path
        The zarr store to write. It gets the model, and ``reconstruction`` in the input's shape.
    {options}

    Returns
    -------
    StoreSummary
        A dict that describes the model.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.run(rows, "result.zarr", n_components=8)
    >>> _ = bigpca.reconstruct("result.zarr", "back.zarr")
    >>> import zarr
    >>> np.allclose(zarr.open_group("back.zarr", mode="r")["reconstruction"][:], rows)
    True
    """
    options = parse_options(locals())
    from bigpca.commands.reconstruct import reconstruct

    return reconstruct(result, output, options)


@documented
def explain(
    input: Data,
    *,
    model: PathLike,
    row: int | None = None,
    at: Label | None = None,
    flagged: bool = False,
    top: int = DEFAULTS.top,
    n_components: Components | None = None,
    k: Components | None = None,
    variable: Names | None = None,
    sample_dims: Names | None = None,
    select: Texts | None = None,
    join: Join | None = None,
    index: str | None = None,
    header: Header | None = None,
    nodata: Numbers | None = None,
    absent_chunks: AbsentChunks | None = None,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> ExplainSummary:
    """Rank the features that make up the error and T² of a row, or of the flagged rows.

    Give one of `row`, `at` and `flagged`. If `model` is a night's scores, `flagged` looks at that
    night's rows alone.

    Parameters
    ----------
    {input}
    {options}

    Returns
    -------
    ExplainSummary
        A dict with the row's error and T², and a list of the `top` features in each. For the
        flagged rows these are sums, and the values are means.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows, "model.zarr", n_components=2)
    >>> rows[42, 5] += 100
    >>> bigpca.explain(rows, model="model.zarr", row=42)["error_contributions"][0]["column"]
    5
    """
    options = parse_options(locals())
    from bigpca.commands.explain import explain

    return explain(input, options)
