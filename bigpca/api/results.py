"""The commands that show a result, or hand it to other programs."""

from typing import TYPE_CHECKING

from bigpca.api.keywords import documented, parse_options
from bigpca.options import DEFAULTS
from bigpca.summaries import (
    DemoSummary,
    ExportSummary,
    InfoSummary,
    ReportSummary,
)
from bigpca.types import (
    Components,
    DaskClient,
    Data,
    Device,
    Names,
    PathLike,
    Precision,
    Rotation,
    StorageOptions,
)

if TYPE_CHECKING:
    import xarray
    from anndata import AnnData


@documented
def export(
    result: PathLike,
    output: PathLike,
    *,
    rotate: Rotation | None = None,
    as_list: bool = False,
    keep: Names | None = None,
    data: Data | None = None,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
    overwrite: bool = False,
) -> ExportSummary:
    """Write a result as .parquet, .csv, .nc, .tif or .h5ad, or its bare model as .npz.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote. For a table, also a glob of one model's nightly scores.
    output : str or path
        The file to write. A table (.parquet, .csv) has a line for each row. The .nc file is the
        Dataset of `open_result`. The .tif file has an image's scores as georeferenced bands, and
        the .h5ad file has scanpy's slots. The .npz file has ``mean`` (n_features,) and ``matrix``
        (n_features, n_components).
    {options}

    Returns
    -------
    ExportSummary
        A dict that describes the model and the file.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.run(rows, "result.zarr", n_components=3)
    >>> _ = bigpca.export("result.zarr", "projection.npz")
    >>> dict(np.load("projection.npz"))["matrix"].shape
    (8, 3)
    """
    options = parse_options(locals())
    from bigpca.commands.export import export

    return export(result, output, options)


@documented
def open_result(
    result: PathLike,
    rotate: Rotation | None = None,
    *,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> "xarray.Dataset":
    """Open a result as one labelled Dataset, with units and long names.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote.
    rotate : {"varimax"}, optional
        Give the rotated components, patterns, correlations, scores and variances.
    {options}

    Returns
    -------
    xarray.Dataset
        The stored arrays on the input's own axes, and also ``patterns`` (each component in the
        input's units, for a score of one standard deviation), ``correlation`` (of each feature
        with each score) and ``explained_variance_error`` (North's rule of thumb). The rows'
        outputs are lazy dask arrays. The model and the coordinates are in memory.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.run(rows, "result.zarr", n_components=3)
    >>> bigpca.open_result("result.zarr", rotate="varimax").patterns.dims
    ('component', 'feature')
    """
    options = parse_options(locals())
    from bigpca.results.lazy_rows import labelled_result
    from bigpca.results.result import open_store
    from bigpca.results.xarray_dataset import as_dataset

    return as_dataset(labelled_result(open_store(result, options), options.rotate))


@documented
def info(
    result: PathLike,
    *,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> InfoSummary:
    """Show what a store holds, and the variance and error against k.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote.
    {options}

    Returns
    -------
    InfoSummary
        A dict with the store's summary, settings, arrays and history, and a list ``by_k``.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.run(rows, "result.zarr", n_components=3)
    >>> bigpca.info("result.zarr")["arrays"]["scores"]["shape"]
    [1000, 3]
    """
    options = parse_options(locals())
    from bigpca.commands.info import info

    return info(result, options)


@documented
def report(
    result: PathLike,
    output: PathLike,
    *,
    data: Data | None = None,
    memory: int | str | None = None,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
    overwrite: bool = False,
) -> ReportSummary:
    """Write one self-contained HTML page about a result.

    Parameters
    ----------
    result : str or path
        A store that bigpca wrote.
    output : str or path
        The HTML file to write.
    {options}

    Returns
    -------
    ReportSummary
        A dict that describes the model and the file.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows, "model.zarr", n_components=2)
    >>> bigpca.report("model.zarr", "report.html")["bytes_written"] > 0
    True
    """
    options = parse_options(locals())
    from bigpca.commands.report import report

    return report(result, output, options)


@documented
def to_anndata(
    result: PathLike,
    adata: "AnnData",
    *,
    storage_option: StorageOptions | None = None,
    storage_options: StorageOptions | None = None,
) -> "AnnData":
    """Fill the slots that `scanpy.pp.neighbors` and scanpy's plots read.

    Parameters
    ----------
    result : str or path
        A store that `run` or `transform` wrote.
    adata : AnnData
        In memory or backed. Its cells and genes are matched by name, so it may hold fewer cells
        than the result, in any order.
    {options}

    Returns
    -------
    AnnData
        `adata`, with ``obsm["X_pca"]`` (n_obs, n_components), ``varm["PCs"]``
        (n_vars, n_components; 0 for unused genes) and ``uns["pca"]``; and, where they apply,
        ``var["highly_variable"]`` and ``obs["file"]``. If `min_nonzero` or `select` left some of
        its cells out, they have NaN in `adata`, and a copy without them is returned. The copy of
        a backed AnnData has no ``X``.

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> import anndata
    >>> cells = anndata.AnnData(rows)
    >>> _ = bigpca.run(cells, "result.zarr", n_components=3)
    >>> bigpca.to_anndata("result.zarr", cells).obsm["X_pca"].shape
    (1000, 3)
    """
    options = parse_options(locals())
    from bigpca.commands.to_anndata import to_anndata

    return to_anndata(result, adata, options)


@documented
def demo(
    output: PathLike | None = None,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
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
) -> DemoSummary:
    """Run the main job on made-up data, kept in the folder OUTPUT if one is given.

    Parameters
    ----------
    output : str or path, optional
        A folder for ``data.zarr`` (200000, 128) and ``result.zarr``.
    {options}

    Returns
    -------
    DemoSummary
        The summary of `run`, and the row with the largest error.

    Examples
    --------
    >>> import bigpca
    >>> bigpca.demo()["worst_row"]
    123456
    """
    options = parse_options(locals())
    from bigpca.commands.demo import demo

    return demo(output, options)
