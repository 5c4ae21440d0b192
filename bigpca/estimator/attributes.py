"""The estimator's fitted attributes, which are views of its model and so cannot be assigned."""

from collections.abc import Callable
from typing import Generic, Never, Self, TypeVar, overload

import numpy as np
from sklearn.exceptions import NotFittedError

from bigpca.estimator.growing import GrowingModel
from bigpca.pca.fitted import FittedModel

T = TypeVar("T")


class HoldsModel:
    _model: FittedModel | GrowingModel | None = None

    @property
    def _fitted(self) -> FittedModel:
        if self._model is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._model.solved if isinstance(self._model, GrowingModel) else self._model

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None


class FromModel(Generic[T]):
    """An attribute that is read from the model. Arrays are read-only, since a change to one would
    leave the errors, limits and stored moments behind."""

    def __init__(self, read: Callable[[FittedModel], T]) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...

    @overload
    def __get__(self, estimator: HoldsModel, owner: type) -> T: ...

    def __get__(self, estimator: HoldsModel | None, owner: type) -> object:
        if estimator is None:
            return self
        value = self._read(estimator._fitted)
        if isinstance(value, np.ndarray):
            view = value.view()
            view.flags.writeable = False
            return view
        return value

    def __set__(self, estimator: HoldsModel, value: Never) -> None:
        raise AttributeError(
            f"{self._name} cannot be assigned: it is part of the fitted model. "
            "Fit again, or change a copy of what the estimator returns."
        )


def _singular_values(fitted: FittedModel) -> np.ndarray:
    model = fitted.model
    return np.sqrt(model.variance * max(model.weight - model.ddof, 0))


def _feature_names_in(fitted: FittedModel) -> np.ndarray:
    if not fitted.input_columns or fitted.features.schema.names is None:
        raise AttributeError("the input's features have no names.")
    return np.array(fitted.input_columns, object)


class FittedAttributes(HoldsModel):
    components_ = FromModel(lambda fitted: fitted.features.expand(fitted.model.components))
    explained_variance_ = FromModel(lambda fitted: fitted.model.variance)
    explained_variance_ratio_ = FromModel(lambda fitted: fitted.model.variance_ratio)
    singular_values_ = FromModel(_singular_values)
    mean_ = FromModel(lambda fitted: fitted.features.expand(fitted.model.standardization.mean))
    scale_ = FromModel(lambda fitted: fitted.features.expand(fitted.model.standardization.scale))
    noise_variance_ = FromModel(lambda fitted: fitted.model.noise_variance)
    q_limit_ = FromModel(lambda fitted: fitted.limits.q)
    t2_limit_ = FromModel(lambda fitted: fitted.limits.t2)
    solver_ = FromModel(lambda fitted: fitted.solver)
    n_components_ = FromModel(lambda fitted: fitted.model.n_components)
    n_samples_ = FromModel(lambda fitted: fitted.model.count)
    n_samples_seen_ = FromModel(lambda fitted: fitted.model.count)
    n_features_in_ = FromModel(
        lambda fitted: len(fitted.input_columns) or fitted.features.input_width
    )
    feature_names_in_ = FromModel(_feature_names_in)
    _n_features_out = FromModel(lambda fitted: fitted.model.n_components)  # for scikit-learn
