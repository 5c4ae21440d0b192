"""From a stored result to a fitted estimator."""

from bigpca.api.keywords import documented, parse_options
from bigpca.estimator.pca import PARAMETERS, PCA
from bigpca.options import DEFAULTS, STORED
from bigpca.pca.fitted import FittedModel
from bigpca.pca.stored_options import with_asked_components
from bigpca.results.result import open_store
from bigpca.steps.weights import FEATURE_WEIGHTS
from bigpca.types import (
    AbsentChunks,
    Components,
    DaskClient,
    Device,
    FloatType,
    Header,
    Join,
    Names,
    Numbers,
    PathLike,
    Precision,
    StorageOptions,
    Texts,
    Weights,
)


@documented
def load(
    path: PathLike,
    *,
    n_components: Components | None = None,
    k: Components | None = None,
    sample_weights: Weights | None = None,
    variable: Names | None = None,
    sample_dims: Names | None = None,
    select: Texts | None = None,
    join: Join | None = None,
    index: str | None = None,
    header: Header | None = None,
    nodata: Numbers | None = None,
    absent_chunks: AbsentChunks | None = None,
    dtype: FloatType | None = None,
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
) -> PCA:
    """The fitted estimator of any result. The options become its parameters.

    Parameters
    ----------
    path : str or path
        A store that bigpca wrote.
    {options}

    Returns
    -------
    PCA

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> _ = bigpca.fit(rows, "model.zarr", n_components=3)
    >>> bigpca.load("model.zarr").transform(rows).shape
    (1000, 3)
    """
    options = parse_options(locals())
    fitted = open_store(path, options).fitted(with_moments=True)
    fitted = with_asked_components(fitted, options)
    given = {name: getattr(options, name) for name in options.given}
    return PCA().set_params(**_parameters_of(fitted) | given)._adopt(fitted)


def _parameters_of(fitted: FittedModel) -> dict[str, object]:
    """Those with which an estimator would fit such a model."""
    stored, settings = fitted.options, fitted.options.settings()
    parameters: dict[str, object] = {
        name: settings[name] for name in STORED if name in PARAMETERS and settings[name] != []
    }
    if stored.sample_weights is True:  # values, which belonged to other rows
        del parameters["sample_weights"]
    if stored.feature_weights is True:
        weights = fitted.preprocessing.arrays[FEATURE_WEIGHTS]
        parameters["feature_weights"] = fitted.features.expand(weights, 0)
    if stored.n_components >= 1:
        parameters["n_components"] = fitted.model.n_components
    return parameters
