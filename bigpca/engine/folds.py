"""Folds that sum the rows up."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.engine.feed import Batch, Fold, merged
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.centring import Standardization
from bigpca.linalg.matrices import densified, tiles
from bigpca.linalg.preparation import Census
from bigpca.linalg.products import ScatterProduct, product_rows
from bigpca.linalg.scatter import new_accumulator
from bigpca.monitoring.sample import RowSample, row_keys
from bigpca.readers.dataset import Partition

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
    rotation: tuple[Standardization, np.ndarray] | None = None
    probe: Callable[[Any], bool] | None = None  # whether a task's first rows call for float32
    can_prove_finite = True

    def run(self, partition: Partition) -> Run:
        sums = None
        while batch := (yield):
            batch = batch.weighty()
            parts: Any = [(slice(None), batch.rows)]
            if self.rotation:
                standardization, basis = self.rotation
                parts = (
                    (p, standardization.analysed(t) @ basis.T) for p, t in dense_tiles(batch.rows)
                )
            for place, rows in parts:
                if sums is None:
                    float32 = self.probe(rows) if self.probe else self.arithmetic.float32
                    sums = new_accumulator(
                        rows, replace(self.arithmetic, float32=float32), self.diagonal
                    )
                sums.add(rows, None if batch.weights is None else batch.weights[place])
        return sums and sums.moments()

    def proves_finite(self, value: Any) -> bool:
        return value is not None and bool(np.isfinite(value.offset).all())


@dataclass(frozen=True)
class SampleFold(Fold):
    empty: RowSample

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
    standardization: Standardization
    deviation: np.ndarray
    vectors: np.ndarray
    arithmetic: Arithmetic

    def run(self, partition: Partition) -> Run:
        product = ScatterProduct(
            self.standardization, self.deviation, self.vectors, self.arithmetic
        )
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
    label: Any = None

    def merge(self, other: "FirstRows") -> "FirstRows":
        return replace(self, rows=np.concatenate([self.rows, other.rows]))


@dataclass(frozen=True)
class FirstRowsFold(Fold):
    count: int
    labelled: bool = False

    @property
    def wants_labels(self) -> bool:
        return self.labelled

    def run(self, partition: Partition) -> Run:
        found: FirstRows | None = None
        while batch := (yield):
            for place, tile in dense_tiles(batch.rows):
                wanted = self.count - (len(found.rows) if found else 0)
                real = np.flatnonzero(~np.isnan(tile).all(axis=1))[:wanted]
                if len(real):
                    row = batch.start + place.start + int(real[0])
                    label = None if batch.labels is None else batch.labels[row - batch.start]
                    found = merged(found, FirstRows(batch.source, row, tile[real], label))
                if len(real) == wanted:
                    return found
        return found
