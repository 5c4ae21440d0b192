"""The things that a pass can compute."""

from abc import abstractmethod
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from bigpca.engine.feed import Batch, Fold, merged
from bigpca.linalg.arithmetic import Arithmetic, densified, tiles
from bigpca.linalg.centring import Space
from bigpca.linalg.limits import Limits
from bigpca.linalg.preparation import Census
from bigpca.linalg.products import ScatterProduct, product_rows
from bigpca.linalg.projection import Projector
from bigpca.linalg.sample import Sample, row_keys
from bigpca.linalg.scatter import accumulator
from bigpca.sources.dataset import Partition

Run = Generator[None, Batch | None, Any]


def dense_tiles(rows: Any) -> Any:
    """Tiles small enough to be copied in float64."""
    height = product_rows(rows.shape[1], Arithmetic())
    return ((place, densified(tile)) for place, tile in tiles(rows, height))


@dataclass(frozen=True)
class MomentsFold(Fold):
    """Moments of the rows, or of the analysed rows after a rotation onto `basis`."""

    arithmetic: Arithmetic
    diagonal: bool = False
    rotation: tuple[Space, np.ndarray] | None = None

    def run(self, partition: Partition) -> Run:
        sums = None
        while batch := (yield):
            batch = batch.weighty()
            parts = [(slice(None), batch.rows)]
            if self.rotation:
                space, basis = self.rotation
                parts = ((p, space.analysed(t) @ basis.T) for p, t in dense_tiles(batch.rows))  # type: ignore[assignment]
            for place, rows in parts:
                sums = sums or accumulator(rows, self.arithmetic, self.diagonal)
                sums.add(rows, None if batch.weights is None else batch.weights[place])
        return sums and sums.moments()

    def proves_finite(self, value: Any) -> bool:
        return value is not None and bool(np.isfinite(value.offset).all())


@dataclass(frozen=True)
class SampleFold(Fold):
    empty: Sample

    def run(self, partition: Partition) -> Run:
        sample = self.empty
        while batch := (yield):
            batch = batch.weighty()
            keys = row_keys(batch.source * (2**40 + 1) + batch.start, batch.size)
            kept = keys if batch.kept is None else keys[batch.kept]
            sample = sample.add(kept, batch.rows, batch.weights, self.sampled)
        return sample

    def sampled(self, rows: Any) -> Any:
        """What is kept of the chosen rows."""
        return rows


@dataclass(frozen=True)
class ProductFold(Fold):
    space: Space
    deviation: np.ndarray
    vectors: np.ndarray
    arithmetic: Arithmetic

    def run(self, partition: Partition) -> Run:
        product = ScatterProduct(self.space, self.deviation, self.vectors, self.arithmetic)
        while batch := (yield):
            product.add(batch.rows, batch.weights)
        return product.total()


class CensusFold(Fold):
    def run(self, partition: Partition) -> Run:
        census = None
        while batch := (yield):
            for place, tile in dense_tiles(batch.rows):
                weights = None if batch.weights is None else batch.weights[place]
                census = merged(census, Census.of(tile, weights))
        return census


@dataclass(frozen=True)
class FirstRows:
    """The first rows that are not wholly NaN, dense, and where the very first of them lies."""

    source: int
    row: int
    rows: np.ndarray

    def merge(self, other: "FirstRows") -> "FirstRows":
        return FirstRows(self.source, self.row, np.concatenate([self.rows, other.rows]))


@dataclass(frozen=True)
class FirstRowsFold(Fold):
    count: int

    def run(self, partition: Partition) -> Run:
        found: FirstRows | None = None
        while batch := (yield):
            for place, tile in dense_tiles(batch.rows):
                wanted = self.count - (len(found.rows) if found else 0)
                real = np.flatnonzero(~np.isnan(tile).all(axis=1))[:wanted]
                if len(real):
                    row = batch.start + place.start + int(real[0])
                    found = merged(found, FirstRows(batch.source, row, tile[real]))
                if len(real) == wanted:
                    return found
        return found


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
