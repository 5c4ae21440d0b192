"""A fitted model: the maths of `linalg.Model`, and all else that is stored with it."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import (
    ComponentTarget,
    Eigenpairs,
    with_sign_convention,
)
from bigpca.monitoring.limits import Limits, PendingLimits
from bigpca.options import Options
from bigpca.pca.history import HISTORY_LENGTH, UpdateRecord
from bigpca.pca.ledger import Ledger
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.steps.preprocessing import Preprocessing
from bigpca.summaries import HistoryEntry


def build_model(
    pairs: Eigenpairs,
    covariance: Covariance,
    preprocessing: Preprocessing,
    previous: Model | None = None,
) -> Model:
    """The components keep the signs of a `previous` model's."""
    dtype = preprocessing.features.schema.dtype
    return Model(
        standardization=covariance.standardization,
        components=with_sign_convention(pairs.vectors, previous.components if previous else None),
        spectrum=pairs.values,
        total_variance=pairs.total,
        deviation=covariance.deviation(),
        count=covariance.moments.count,
        weight=covariance.moments.weight,
        ddof=preprocessing.options.ddof,
        input_epsilon=float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0,
        whiten=preprocessing.options.whiten,
    )


@dataclass(frozen=True, kw_only=True)
class FittedModel:
    preprocessing: Preprocessing
    model: Model
    control_limits: Limits | PendingLimits
    solver: str
    input_columns: tuple[str, ...] = ()  # the names of all that the input had, used or not
    ledger: Ledger | None = None  # None in results that only hold a copy of the model
    alphabetical_files: tuple[str, ...] = ()  # by which its rows were numbered; see `in_row_order`
    history: tuple[UpdateRecord, ...] = ()
    lineage: str | None = None  # shared by a nightly model and its scores

    @property
    def options(self) -> Options:
        return self.preprocessing.options

    @property
    def features(self) -> Features:
        return self.preprocessing.features

    @property
    def limits(self) -> Limits:
        limits = self.control_limits
        return limits if isinstance(limits, Limits) else limits.limits

    @cached_property
    def model_id(self) -> str:
        """A digest of all that decides a row's outputs."""
        model, standardization = self.model, self.model.standardization
        digest = hashlib.sha256(repr((model.whiten, self.limits.q, self.limits.t2)).encode())
        for values in (
            standardization.mean,
            standardization.scale,
            model.components,
            model.variance,
        ):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:32]

    def check_features(self, dataset: Dataset) -> None:
        """Refuse a data set that lacks the model's features."""
        self.features.columns_in(dataset.schema, dataset.name)

    def with_options(self, options: Options) -> "FittedModel":
        """Options that are fixed must be as they were."""
        return replace(self, preprocessing=replace(self.preprocessing, options=options.as_stored()))

    def count_for(self, n_components: float) -> int:
        """How many components that means here; one more than the known eigenvalues if beyond."""
        model = self.model
        if n_components >= 1:
            return int(n_components)
        target = ComponentTarget.of(n_components, model.count, model.width)
        count = target.count(model.spectrum, model.total_variance)
        if target.is_auto and self.options.n_components == n_components and not self.history[1:]:
            return min(count, len(model.spectrum))  # its fit showed that the next lies in the noise
        return count

    def with_components(self, n_components: float) -> "FittedModel":
        """The same model with fewer components."""
        model, n_stored = self.model, self.model.n_components
        count = self.count_for(n_components)
        if count > n_stored:
            asked = Options(n_components=n_components).asked_components
            raise InputError(
                f"-k {asked} needs more components than the {n_stored} that the model "
                "holds.\nGet them by running update with a larger -k, or fit again."
            )
        if count == n_stored:
            return self
        fewer = model.truncated(count)
        return replace(self, model=fewer, control_limits=self.limits.carried_to(fewer))

    def recording(self, update: UpdateRecord) -> "FittedModel":
        return replace(self, history=(*self.history, update)[-HISTORY_LENGTH:])

    def history_entries(self) -> list[HistoryEntry]:
        return [update.summary() for update in self.history]
