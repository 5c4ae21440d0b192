"""Folds that give outputs for every row."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from bigpca.engine.feed import Batch, Fold, merged
from bigpca.engine.folds import Run
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.projection import Projector
from bigpca.monitoring.limits import Limits
from bigpca.readers.dataset import Partition


class Writer(Protocol):
    def write(self, arrays: Mapping[str, np.ndarray]) -> None: ...

    def close(self) -> Any:
        """What it could not write by itself, as a value that merges."""


class Sink(Protocol):
    """Where row outputs go. Picklable."""

    def writer(self, first_row: int) -> Writer: ...

    def settle(self, leftovers: Any) -> Any: ...


@dataclass(frozen=True)
class Scored:
    count: int = 0
    weight: float = 0.0
    error: float = 0.0  # the weighted sum
    outliers: int = 0
    leftovers: Any = None
    finite: bool = True  # every T² was

    def merge(self, other: "Scored") -> "Scored":
        return Scored(
            self.count + other.count,
            self.weight + other.weight,
            self.error + other.error,
            self.outliers + other.outliers,
            merged(self.leftovers, other.leftovers),
            self.finite and other.finite,
        )


def spread(values: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """Values of the kept rows as values of all rows."""
    if kept is None:
        return values
    blank = np.nan if values.dtype.kind == "f" else 0
    out = np.full((len(kept), *values.shape[1:]), blank, values.dtype)
    out[kept] = values
    return out


@dataclass(frozen=True)
class RowsFold(Fold):
    """Writes some arrays for each batch to a sink, with the rows' labels and numbers."""

    sink: Sink | None
    labelled: bool
    offsets: tuple[Any, ...] | None  # of the sources, if rows are to be numbered

    @property
    def wants_labels(self) -> bool:
        return self.labelled

    @abstractmethod
    def outputs(self, batch: Batch) -> tuple[dict[str, np.ndarray], Scored]: ...

    def run(self, partition: Partition) -> Run:
        total = Scored()
        writer = self.sink and self.sink.writer(partition.first_row or 0)
        while batch := (yield):
            arrays, scored = self.outputs(batch)
            total = total.merge(scored)
            if writer:
                if batch.labels is not None:
                    arrays["labels"] = batch.labels
                if self.offsets:
                    arrays["row"] = self.offsets[batch.source] + batch.start + np.arange(batch.size)
                writer.write(arrays)
        return total.merge(Scored(leftovers=writer and writer.close()))

    def settle(self, value: Scored) -> Scored:
        if self.sink is None:
            return value
        leftovers = self.sink.settle(value.leftovers)
        return replace(value, leftovers=leftovers)


@dataclass(frozen=True)
class ScoreFold(RowsFold):
    projector: Projector
    limits: Limits | None  # None leaves out the flags
    error_dtype: np.dtype
    can_prove_finite = True

    @property
    def arithmetic(self) -> Arithmetic:
        return self.projector.arithmetic

    def proves_finite(self, value: Any) -> bool:
        return value.finite

    def outputs(self, batch: Batch) -> tuple[dict[str, np.ndarray], Scored]:
        scores, errors, t2 = self.projector.project(batch.rows)
        weights, finite = batch.weights, bool(np.isfinite(t2.sum() + errors.sum()))
        weight = len(errors) if weights is None else weights.sum()
        total = float(errors.sum(dtype=np.float64) if weights is None else np.dot(weights, errors))
        with np.errstate(over="ignore"):
            errors, t2 = (values.astype(self.error_dtype, copy=False) for values in (errors, t2))
        arrays = {"scores": scores, "reconstruction_error": errors, "t2": t2}
        arrays = {name: spread(values, batch.kept) for name, values in arrays.items()}
        flagged = 0
        if self.limits:  # from the values as stored, so that readers can check them
            flags = arrays["outlier"] = self.limits.exceeded(
                arrays["reconstruction_error"], arrays["t2"]
            )
            flagged = int(np.count_nonzero(flags))
        return arrays, Scored(len(errors), float(weight), total, flagged, None, finite)
