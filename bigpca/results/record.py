"""Everything that a model consists of."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.eigen import Scaling
from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.linalg.preparation import Preparation, RowSteps
from bigpca.linalg.spectrum import ComponentTarget
from bigpca.monitoring.limits import Limits, PendingLimits
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.readers.schema import Schema

HISTORY_FIELDS = (
    *("time", "rows_added", "n_samples", "max_principal_angle", "mean_principal_angle"),
    *("mean_shift", "new_rows_error", "expected_error", "outlier_fraction"),
)
HISTORY_LENGTH = 400  # always stored in full, so that a model's size does not grow


class Rows(NamedTuple):
    """Rows of the source at a path or URL."""

    source: str
    start: int
    stop: int


@dataclass(frozen=True)
class Segment:
    """Rows that enter and leave the model together: one update's with --window, else all."""

    rows: tuple[Rows, ...]
    moments: Moments | None  # None from the routes that form no scatter matrix
    lost: bool = False  # some of the rows cannot be read again


@dataclass(frozen=True)
class Seen:
    """A source as it was when the model last read it."""

    n_rows: int
    stamp: Any
    head: str | None  # a digest of its first row
    state: str | None = None  # a digest of all its files, where update took one
    absent: Sequence[Sequence[int]] = ()  # rows that had no stored chunk even then
    slab_rows: int | None = None
    weights: str | None = None  # a digest of its rows' weights, if those are given apart
    gone: bool = False

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        number: int,
        n_rows: int | None,
        stamp: Any,
        head: str | None,
        state: str | None = None,
    ) -> "Seen":
        """Of one source of a data set. `n_rows` is held as -1 until it is known."""
        absent, weights = (
            dataset.sources[number].absence().rows,
            dataset.weights_digest(number, n_rows or 0),
        )
        length = -1 if n_rows is None else n_rows
        return cls(length, stamp, head, state, list(absent), dataset.schema.slab_rows, weights)


@dataclass(frozen=True)
class Ledger:
    segments: tuple[Segment, ...]
    sources: Mapping[str, Seen]

    @property
    def has_moments(self) -> bool:
        return all(segment.moments is not None for segment in self.segments)


def row_steps(settings: Mapping[str, Any]) -> RowSteps:
    return RowSteps(settings["normalize_total"], settings["normalize_l2"], settings["log1p"])


def scaling(settings: Mapping[str, Any], feature_weights: np.ndarray | None) -> Scaling:
    center, computed = not settings["no_center"], bool(row_steps(settings))
    return Scaling(center, settings["standardize"], settings["ddof"], feature_weights, computed)


@dataclass(frozen=True)
class Fitted:
    model: Model
    features: Features
    control: Limits | PendingLimits
    settings: Mapping[str, Any]
    solver: str
    feature_weights: np.ndarray | None = None  # of the active features, as is `fill`
    fill: np.ndarray | None = None  # for gaps, with --missing mean
    ledger: Ledger | None = None
    history: np.ndarray = field(default_factory=lambda: np.empty((0, len(HISTORY_FIELDS))))
    lineage: str | None = None  # shared by a nightly model and its scores

    @property
    def limits(self) -> Limits:
        return self.control if isinstance(self.control, Limits) else self.control.limits

    @property
    def scaling(self) -> Scaling:
        return scaling(self.settings, self.feature_weights)

    @cached_property
    def model_id(self) -> str:
        model = self.model
        digest = hashlib.sha256(repr((model.whiten, self.limits.q, self.limits.t2)).encode())
        for values in (
            model.standardization.mean,
            model.standardization.scale,
            model.components,
            model.variance,
        ):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:32]

    def preparation(self, schema: Schema, name: object) -> Preparation:
        """How rows of other data meet this model."""
        columns = self.features.columns_in(schema, name)
        return Preparation(
            row_steps(self.settings), columns, None, self.settings["missing"], self.fill
        )

    def with_components(self, n_components: float) -> "Fitted":
        """The same model with fewer components."""
        model, held = self.model, self.model.n_components
        count = ComponentTarget(n_components, 2**62).count(model.spectrum, model.total_variance)
        if count > held:
            raise InputError(
                f"-k {n_components:g} needs more components than the {held} that the model holds.\n"
                "Get them with `bigpca update INPUT MODEL -k K`, or fit again."
            )
        if count == held:
            return self
        fewer = model.truncated(count)
        return replace(self, model=fewer, control=self.limits.carried_to(fewer))

    def history_entries(self) -> list[dict[str, Any]]:
        entries = []
        for row in self.history.tolist():
            entry: dict[str, Any] = {
                name: None if np.isnan(value) else value
                for name, value in zip(HISTORY_FIELDS, row, strict=True)
            }
            entry["time"] = datetime.fromtimestamp(row[0], UTC).isoformat(timespec="seconds")
            entries.append({**entry, "rows_added": int(row[1]), "n_samples": int(row[2])})
        return entries
