"""The estimator's parameters and methods. The work is done by what the commands use too."""

from collections.abc import Hashable
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from bigpca.api.keywords import describe_options, fill_docstring, option_names, parse_options
from bigpca.commands.explain import explain
from bigpca.errors import InputError
from bigpca.estimator import fitting, outputs
from bigpca.estimator.attributes import FittedAttributes
from bigpca.estimator.batches import SummedBatches
from bigpca.estimator.growing import GrowingModel
from bigpca.estimator.outputs import Array, ReadyScorer
from bigpca.estimator.validation import checked, checked_for_model
from bigpca.linalg.probabilistic import model_covariance, model_precision
from bigpca.linalg.spectrum import EVERY_COMPONENT
from bigpca.options import DECLARED, DEFAULTS, Options
from bigpca.options.secrets import discreet
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import prepared_for_model
from bigpca.pca.score import Output
from bigpca.results.model_format import model_from_state, model_state
from bigpca.summaries import ExplainSummary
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
    Rotation,
    SolverName,
    StorageOptions,
    Texts,
    Total,
    Weights,
)

if TYPE_CHECKING:
    import xarray


class PCA(FittedAttributes, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact principal component analysis of data in or larger than memory.

    X may be a path, URL or glob, or a zarr, dask, numpy, xarray, scipy sparse, AnnData or data
    frame object. Methods give numpy arrays for data in memory, and lazy dask arrays otherwise.
    ``n_components=None`` keeps every component.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit eigenvectors, by descending variance. Masked features hold NaN. Like all the
        attributes, it is read-only.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_, scale_ : ndarray of shape (n_features,)
        An analysed row is ``(x - mean_) / scale_``.
    noise_variance_ : float
        The mean discarded eigenvalue.
    q_limit_, t2_limit_ : float
        The control limits on the reconstruction error and on Hotelling's T².
    n_components_, n_samples_, n_samples_seen_ : int
    n_features_in_ : int
        The input's columns, with those that are labels or were left out.
    feature_names_in_ : ndarray of str
        Only if the columns have names.
    solver_ : str

    Examples
    --------
    >>> import numpy as np
    >>> import bigpca
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> pca = bigpca.PCA(n_components=3).fit(rows)
    >>> pca.components_.shape
    (3, 8)

    The examples of the methods go on from here.
    """

    def __init__(
        self,
        n_components: Components | None = DEFAULTS.n_components,
        *,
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
        progress: bool = False,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.no_center = no_center
        self.whiten = whiten
        self.ddof = ddof
        self.alpha = alpha
        self.min_nonzero = min_nonzero
        self.normalize_total = normalize_total
        self.normalize_l2 = normalize_l2
        self.log1p = log1p
        self.columns = columns
        self.exclude = exclude
        self.top_variable = top_variable
        self.remove = remove
        self.clip = clip
        self.missing = missing
        self.feature_weights = feature_weights
        self.sample_weights = sample_weights
        self.solver = solver
        self.variable = variable
        self.sample_dims = sample_dims
        self.select = select
        self.join = join
        self.index = index
        self.header = header
        self.nodata = nodata
        self.absent_chunks = absent_chunks
        self.dtype = dtype
        self.precision = precision
        self.memory = memory
        self.threads = threads
        self.device = device
        self.scheduler = scheduler
        self.worker_timeout = worker_timeout
        self.scratch = scratch
        self.storage_option = storage_option
        self.progress = progress
        self.verbose = verbose

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters. Those with keys, passwords or signatures do not show them in a repr.

        Parameters
        ----------
        deep : bool, default True
            Has no effect, since no parameter is an estimator.

        Returns
        -------
        dict

        Examples
        --------
        >>> bigpca.PCA(storage_option={"secret": "abc"}).get_params()["storage_option"]
        {'secret': '***'}
        """
        # Every repr in scikit-learn goes through here, also a pipeline's and a notebook's.
        parameters = super().get_params(deep)
        return {name: discreet(value, DECLARED.get(name)) for name, value in parameters.items()}

    def fit(self, X: Data, y: object = None, sample_weight: Weights | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            How often each row counts.

        Returns
        -------
        self

        Examples
        --------
        >>> bigpca.PCA(2).fit(rows, sample_weight=np.arange(1000) < 600).n_samples_
        600
        """
        fitted, _ = fitting.fit_data(checked(X, self), self._fitting_options(sample_weight))
        return self._adopt(fitted)

    def fit_transform(
        self, X: Data, y: object = None, sample_weight: Weights | None = None
    ) -> Array:
        """Fit the model, and project the same rows.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            How often each row counts.

        Returns
        -------
        array of shape (n_samples, n_components)

        Examples
        --------
        >>> np.allclose(bigpca.PCA(3).fit_transform(rows), pca.transform(rows))
        True
        """
        options = self._fitting_options(sample_weight)
        fitted, dataset = fitting.fit_data(checked(X, self), options)
        self._adopt(fitted)
        if kind := self._kind_of_query("scores", X):  # it need not be opened and lined up again
            rows = prepared_for_model(dataset, options, fitted)
            self._ready[kind] = ReadyScorer.of("scores", rows, fitted, options)
        return self._score("scores", X)

    def partial_fit(self, X: Data, y: object = None, sample_weight: Weights | None = None) -> Self:
        """Add rows. The result is that of one fit on all rows so far, but keeps its signs.

        The rows are only checked and summed here. The model is solved when it is next used.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            How often each of these rows counts.

        Returns
        -------
        self

        Examples
        --------
        >>> bigpca.PCA(2).partial_fit(rows[:600]).partial_fit(rows[600:]).n_samples_seen_
        1000
        """
        model, parameters = self._model, _parameter_values(vars(self))
        if isinstance(model, GrowingModel) and sample_weight is None:
            queued = model.queueing(X, parameters)
            if queued is not None:
                return self._adopt(queued)
        options = self._fitting_options(sample_weight)
        if model is None:
            data = checked(X, self)
            summed = SummedBatches.first(data, options)
        else:
            summed = (
                model.so_far()
                if isinstance(model, GrowingModel)
                else SummedBatches.onto(model, options)
            )
            data = checked_for_model(X, summed.old, self)
            summed = summed.adding(data, options)
        return self._adopt(GrowingModel.after(summed, data, parameters))

    def transform(self, X: Data) -> Array:
        """Project rows onto the components.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_components)

        Examples
        --------
        >>> pca.transform(rows).shape
        (1000, 3)
        """
        return self._score("scores", X)

    def inverse_transform(self, X: Data) -> Array:
        """Turn scores back into rows in the input's units. Row steps are not undone.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_components)

        Returns
        -------
        array of shape (n_samples, n_features)

        Examples
        --------
        >>> pca.inverse_transform(pca.transform(rows)).shape
        (1000, 8)
        """
        return outputs.reconstruct(checked(X, self), self._fitted, self._options())

    def reconstruction_error(self, X: Data) -> Array:
        """Each analysed row's squared distance from the components' subspace.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)

        Examples
        --------
        >>> residuals = rows - pca.inverse_transform(pca.transform(rows))
        >>> np.allclose(pca.reconstruction_error(rows), (residuals**2).sum(axis=1))
        True
        """
        return self._score("reconstruction_error", X)

    def t2(self, X: Data) -> Array:
        """Hotelling's T²: each row's squared distance within the subspace, in deviations.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)

        Examples
        --------
        >>> round(float(pca.t2(rows).mean()))
        3
        """
        return self._score("t2", X)

    def outlier(self, X: Data) -> Array:
        """Whether each row is past `q_limit_` or `t2_limit_`.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)

        Returns
        -------
        bool array of shape (n_samples,)

        Examples
        --------
        >>> pca.outlier(np.array([pca.mean_, pca.mean_ + 100]))
        array([False,  True])
        """
        return self._score("outlier", X)

    def score_samples(self, X: Data) -> Array:
        """Each analysed row's log-likelihood under probabilistic PCA.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples,)

        Examples
        --------
        >>> pca.score_samples(rows).shape
        (1000,)
        """
        return self._score("log_likelihood", X)

    def score(self, X: Data, y: object = None) -> float:
        """The mean of `score_samples`, over the rows that have one.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        float

        Examples
        --------
        >>> pca.score(rows) > pca.score(2 * rows)
        True
        """
        return float(np.nanmean(self.score_samples(X), dtype=np.float64))

    def get_covariance(self) -> np.ndarray:
        """The covariance of the analysed rows under probabilistic PCA, as `score_samples` has it.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            With NaN for masked features.

        Examples
        --------
        >>> np.allclose(bigpca.PCA(None).fit(rows).get_covariance(), np.cov(rows.T))
        True
        """
        return self._over_all_features(model_covariance(self._fitted.model))

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`; its pseudo-inverse if some direction has no variance.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            With NaN for masked features.

        Examples
        --------
        >>> np.allclose(pca.get_precision() @ pca.get_covariance(), np.eye(8))
        True
        """
        return self._over_all_features(model_precision(self._fitted.model))

    def explain(self, X: Data, row: int = 0, top: int = DEFAULTS.top) -> ExplainSummary:
        """Rank the features that make up one row's error and T², as `bigpca.explain` does.

        Parameters
        ----------
        X : path, or array of shape (n_samples, n_features) or (n_features,)
        row : int, default 0
        top : int, default 10
            How many features to list.

        Returns
        -------
        ExplainSummary

        Examples
        --------
        >>> pca.explain(pca.mean_ + 100 * np.eye(8)[5])["error_contributions"][0]["column"]
        5
        """
        is_one_row = isinstance(X, np.ndarray) and X.ndim == 1
        data = checked_for_model(
            np.atleast_2d(np.asarray(X)) if is_one_row else X, self._fitted, self
        )
        return explain(data, self._scoring_options(row=row, top=top), self._fitted)

    def to_xarray(self, X: Data | None = None, rotate: Rotation | None = None) -> "xarray.Dataset":
        """The model, and the outputs of these rows, as the Dataset of `bigpca.open_result`.

        Parameters
        ----------
        X : path or array of shape (n_samples, n_features), optional
            Its outputs keep its own axes and labels. They are lazy unless it is in memory.
        rotate : {"varimax"}, optional
            Give the rotated components, patterns, correlations, scores and variances.

        Returns
        -------
        xarray.Dataset

        Examples
        --------
        >>> pca.to_xarray(rows, rotate="varimax").scores.dims
        ('sample', 'component')
        """
        from bigpca.estimator.labelled_rows import to_xarray

        data = None if X is None else checked_for_model(X, self._fitted, self)
        return to_xarray(data, self._fitted, self._scoring_options(rotate=rotate))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model as a store that `bigpca.load` and every command take.

        Parameters
        ----------
        path : str or path
        overwrite : bool
            Replace an earlier result.

        Examples
        --------
        >>> pca.save("model.zarr")
        >>> bigpca.info("model.zarr")["n_components"]
        3
        """
        fitting.save(self._fitted, path, self._options(overwrite=overwrite))

    def _adopt(self, fitted: FittedModel | GrowingModel) -> Self:
        self._model = fitted
        self._ready: dict[Hashable, ReadyScorer] = {}
        return self

    def _options(self, **more: object) -> Options:
        parameters, defaults = vars(self), vars(DEFAULTS)
        given = {
            name: parameters[name] for name in PARAMETERS if parameters[name] is not defaults[name]
        }
        if self.n_components is None:
            given["n_components"] = EVERY_COMPONENT
        return parse_options(given | more)

    def _fitting_options(self, sample_weight: Weights | None) -> Options:
        if sample_weight is None:
            return self._options()
        if self.sample_weights is not None:
            raise InputError(
                "the estimator has sample_weights, and fit was given sample_weight. They are one "
                "option. Give only one."
            )
        return self._options(sample_weights=sample_weight)

    def _scoring_options(self, **more: object) -> Options:
        """Options that the model has anyway are no demand on other data, such as a bare query."""
        options, stored = self._options(**more), self._fitted.options.settings()
        same = {name for name, value in options.settings().items() if value == stored[name]}
        return replace(options, given=options.given - same)

    def _kind_of_query(self, output: Output, X: Data) -> Hashable | None:
        """All that a `ReadyScorer` depends on; None unless X is a plain matrix."""
        if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind not in "biuf":
            return None
        if self.sample_dims is not None or self._fitted.options.sample_dims:
            return None
        settings = repr((self.dtype, self.precision, self.device, self.nodata))
        return output, X.dtype, X.shape[1], settings

    def _score(self, output: Output, X: Data) -> Array:
        fitted, kind = self._fitted, self._kind_of_query(output, X)
        if kind in self._ready and (values := self._ready[kind].score(np.asarray(X))) is not None:
            return values
        data = checked_for_model(X, fitted, self)
        array, ready = outputs.score(output, data, fitted, self._scoring_options())
        if kind and data is X:
            self._ready[kind] = ready
        return array

    def _over_all_features(self, matrix: np.ndarray) -> np.ndarray:
        expand = self._fitted.features.expand
        return expand(expand(matrix).T)

    def __getstate__(self) -> dict[str, object]:
        """The model goes in its stored format, which later versions read too."""
        state = {**super().__getstate__(), "_ready": {}}
        if self._model:
            state["_model"] = model_state(self._fitted)
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        if "_model" in state:
            state = {**state, "_model": model_from_state(state["_model"])}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


PARAMETERS = ("n_components", *option_names(PCA.__init__))
_parameter_values = itemgetter(*PARAMETERS)
PCA.__doc__ = fill_docstring(PCA.__doc__, options=describe_options(PARAMETERS, aliases=False))
