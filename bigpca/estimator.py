"""`bigpca.PCA`, a scikit-learn estimator."""

import inspect
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from bigpca.errors import InputError
from bigpca.jobs import applying, objects
from bigpca.linalg.spectrum import EVERY_COMPONENT
from bigpca.options import DECLARED, DEFAULTS, Options
from bigpca.readers.registry import is_path_list, reader_for_object
from bigpca.results.record import Fitted


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Exact principal component analysis of data in or larger than memory.

    X may be a path, URL or glob, or a zarr, dask, numpy, xarray, scipy sparse, AnnData or data
    frame object. Methods give numpy arrays for data in memory, and lazy dask arrays otherwise.
    `n_components=None` keeps every component.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit eigenvectors, by descending variance. Masked features hold NaN.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_, scale_ : ndarray of shape (n_features,)
        An analysed row is (x - mean_) / scale_.
    noise_variance_ : float
        The mean discarded eigenvalue.
    q_limit_, t2_limit_ : float
        The control limits on the reconstruction error and on Hotelling's T².
    n_components_, n_samples_, n_samples_seen_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the features have names.
    solver_ : str
    """

    # The constructor sets every parameter; these are the ones that are read by name.
    dtype: Any
    precision: str
    device: str
    missing: str

    def __init__(
        self,
        n_components: float | None = DEFAULTS.n_components,
        *,
        standardize: bool = False,
        no_center: bool = False,
        whiten: bool = False,
        ddof: float = DEFAULTS.ddof,
        alpha: float = DEFAULTS.alpha,
        normalize_total: float | None = None,
        normalize_l2: bool = False,
        log1p: bool = False,
        columns: Any = None,
        exclude: Any = None,
        missing: str = DEFAULTS.missing,
        sample_weights: Any = None,
        feature_weights: Any = None,
        solver: str = DEFAULTS.solver,
        variable: Any = None,
        sample_dims: Any = None,
        index: str | None = None,
        absent_chunks: str = DEFAULTS.absent_chunks,
        dtype: Any = None,
        precision: str = DEFAULTS.precision,
        memory: int | str | None = None,
        threads: int | None = None,
        device: str = DEFAULTS.device,
        scheduler: Any = None,
        worker_timeout: float = DEFAULTS.worker_timeout,
        scratch: Any = None,
        storage_option: Any = None,
        progress: bool = False,
    ) -> None:
        given = locals()
        for name in PARAMETERS:
            setattr(self, name, given[name])

    def _options(self, **more: Any) -> Options:
        values, defaults = vars(self), vars(DEFAULTS)
        changed = {name: values[name] for name in PARAMETERS if values[name] is not defaults[name]}
        if values["n_components"] is None:
            changed["n_components"] = EVERY_COMPONENT
        return Options.of({**changed, **{n: v for n, v in more.items() if v is not None}})

    def _reading_options(self, **more: Any) -> Options:
        """Settings that the model has anyway are no demand on other data, such as a bare query."""
        options, stored = self._options(**more), self._fitted.settings
        same = {name for name, value in options.settings().items() if value == stored[name]}
        return replace(options, given=options.given - same)

    def _checked(self, X: Any, fitted: bool = True) -> Any:
        """Arrays get scikit-learn's checks and messages; the readers check everything else."""
        if isinstance(X, str | os.PathLike) or is_path_list(X) or reader_for_object(X):
            return X
        plain = isinstance(X, np.ndarray) and X.ndim > 1 and X.size and X.dtype.kind in "biuf"
        if not plain:
            X = check_array(
                X, accept_sparse=True, ensure_all_finite=False, allow_nd=True, estimator=self
            )
        if (
            fitted
            and X.ndim == 2
            and X.shape[1] != self.n_features_in_
            and not self._fitted.settings["sample_dims"]
        ):
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def _adopt(self, fitted: Fitted) -> Self:
        model, features = fitted.model, fitted.features
        self._state = applying.Applier(fitted)
        self.components_ = features.expand(model.components)
        self.mean_, self.scale_ = (
            features.expand(model.standardization.mean),
            features.expand(model.standardization.scale),
        )
        self.explained_variance_, self.explained_variance_ratio_ = (
            model.variance,
            model.variance_ratio,
        )
        self.singular_values_ = np.sqrt(model.variance * max(model.weight - model.ddof, 0))
        self.solver_ = fitted.solver
        self.n_components_ = self._n_features_out = model.n_components
        self.n_samples_ = self.n_samples_seen_ = model.count
        self.n_features_in_ = features.input_width
        if features.schema.names and features.picked is None:
            self.feature_names_in_ = np.array(features.schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _applier(self) -> applying.Applier:
        if "_state" not in vars(self):
            check_is_fitted(self)
        return self._state

    @property
    def _fitted(self) -> Fitted:
        return self._applier.fitted

    @property
    def noise_variance_(self) -> float:
        return self._fitted.model.noise_variance

    @property
    def q_limit_(self) -> float:
        return self._fitted.limits.q

    @property
    def t2_limit_(self) -> float:
        return self._fitted.limits.t2

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. `sample_weight` holds frequencies, one for each row; `y` is ignored."""
        options = self._options(sample_weights=sample_weight)
        return self._adopt(objects.fit(self._checked(X, fitted=False), options))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit on all rows so far, but keeps its signs."""
        options = self._options(sample_weights=sample_weight)
        if "_state" in vars(self):
            return self._adopt(objects.fold_in(self._fitted, self._checked(X), options))
        return self._adopt(objects.fit(self._checked(X, fitted=False), options, growing=True))

    def _apply(self, name: str, X: Any) -> Any:
        applier = self._applier
        settings = (self.dtype, self.precision, self.device)
        if type(X) is np.ndarray and X.ndim == 2 and len(X):
            values = applier.few_rows(name, X, settings)
            if values is not None:
                return values
        return applier.apply(name, self._checked(X), self._reading_options(), settings)

    def transform(self, X: Any) -> Any:
        """Scores, of shape (n_samples, n_components)."""
        return self._apply("scores", X)

    def inverse_transform(self, X: Any) -> Any:
        """Rows in the input's units, of shape (n_samples, n_features), from their scores."""
        return self._applier.invert(self._checked(X, fitted=False), self._options())

    def reconstruction_error(self, X: Any) -> Any:
        """‖x - x̂‖² in the analysed space, of shape (n_samples,)."""
        return self._apply("errors", X)

    def t2(self, X: Any) -> Any:
        """Hotelling's T², of shape (n_samples,)."""
        return self._apply("t2", X)

    def outlier(self, X: Any) -> Any:
        """Whether each row is past `q_limit_` or `t2_limit_`, of shape (n_samples,)."""
        return self._apply("outlier", X)

    def score_samples(self, X: Any) -> Any:
        """Each analysed row's log-likelihood under probabilistic PCA, of shape (n_samples,)."""
        return self._apply("likelihood", X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, over the rows that have one."""
        return float(np.nanmean(self.score_samples(X), dtype=np.float64))

    def explain(self, X: Any, row: int = 0, top: int = DEFAULTS.top) -> dict[str, Any]:
        """The `top` features in one row's error and T², as `bigpca.explain` gives them."""
        fitted, float32 = self._fitted, isinstance(X, np.ndarray) and X.ndim == 1
        data = self._checked(X[None] if float32 else X)
        return objects.explain_row(fitted, data, self._reading_options(row=row, top=top))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model as a store that `bigpca.load` and every command take."""
        objects.save(self._fitted, path, self._options(overwrite=overwrite))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


PARAMETERS = tuple(inspect.signature(PCA.__init__).parameters)[1:]
PCA.__doc__ = inspect.cleandoc(PCA.__doc__ or "").replace(
    "Attributes\n",
    "Parameters\n----------\n"
    + "".join(f"{name}\n    {DECLARED[name]['help']}\n" for name in PARAMETERS)
    + "\nAttributes\n",
)


def load(path: str | os.PathLike[str], **options: Any) -> PCA:
    """The fitted estimator of any result. `options` are set on it, such as `storage_option`."""
    fitted = objects.load(path, Options.of(options))
    settings = {name: value for name, value in fitted.settings.items() if name in PARAMETERS}
    settings = {name: None if value == [] else value for name, value in settings.items()}
    if settings["sample_weights"] is True:  # values, which belonged to other rows
        settings["sample_weights"] = None
    if settings["feature_weights"] is True and fitted.feature_weights is not None:
        settings["feature_weights"] = fitted.features.expand(fitted.feature_weights, 0)
    if settings["n_components"] >= 1:
        settings["n_components"] = fitted.model.n_components
    return PCA(**{**settings, **options})._adopt(fitted)
