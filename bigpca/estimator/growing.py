"""A model between calls of `partial_fit`. Small matrices wait, and are then summed as one."""

from dataclasses import dataclass
from functools import cached_property
from operator import is_

import numpy as np

from bigpca.estimator.batches import SummedBatches
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.steps.preprocessing import RowSteps
from bigpca.steps.step import BadValue
from bigpca.types import Data

# Setting up a pass takes about as long as summing this many values, and so does merging its
# scatter matrix for this many rows. A larger batch is summed at once, without a copy.
SMALL_BATCH_VALUES = 1 << 19
SMALL_BATCH_ROWS = 1024
WAITING_BYTES = 32 << 20
WAITING_SHARE = 1 / 16  # of --memory, at most; they are copied once more as they are joined
MOST_WAITING = 1024  # batches; each also takes some hundred bytes, and a place in a tuple
LARGEST_SQUARES = 1e290  # of a batch, so that the sum over all of them cannot overflow


@dataclass(frozen=True, kw_only=True)
class KindOfBatch:
    """What a plain matrix has in common with one that passed every check."""

    parameters: tuple[object, ...]  # the estimator's
    dtype: np.dtype
    width: int
    steps: RowSteps
    most_bytes: float  # that may wait

    @classmethod
    def of(
        cls, data: Data, parameters: tuple[object, ...], fitted: FittedModel, options: Options
    ) -> "KindOfBatch | None":
        if type(data) is not np.ndarray or data.ndim != 2 or data.dtype.kind not in "biuf":
            return None
        has_same_columns = fitted.features.is_whole and data.shape[1] == fitted.model.width
        if not has_same_columns or options.sample_weights is not None or options.sample_dims:
            return None
        own = options.inheriting(fitted.options, ("nodata",))
        return cls(
            parameters=parameters,
            dtype=data.dtype,
            width=data.shape[1],
            steps=fitted.preprocessing.for_input(own).row_steps(None),
            most_bytes=min(WAITING_BYTES, WAITING_SHARE * (options.memory or np.inf)),
        )

    def may_wait(self, rows: np.ndarray, parameters: tuple[object, ...]) -> bool:
        """Whether these rows are few, and nothing about them can be an error later."""
        if rows.shape[1:] != (self.width,) or rows.dtype != self.dtype:
            return False
        is_small = rows.size < SMALL_BATCH_VALUES or len(rows) < SMALL_BATCH_ROWS
        if not is_small or not 0 < rows.nbytes < self.most_bytes:
            return False
        if not all(map(is_, parameters, self.parameters)):
            return False
        try:
            prepared = self.steps.apply(rows)
        except BadValue:
            return False
        if prepared.kept is not None or prepared.missing_counts is not None:
            return False
        return (
            rows.itemsize < 8 or float(np.vdot(prepared.values, prepared.values)) < LARGEST_SQUARES
        )


@dataclass(frozen=True)
class GrowingModel:
    """Each call makes a new one, so a batch that is refused changes nothing."""

    summed: SummedBatches
    kind: KindOfBatch | None = None  # of the last batch that was summed
    waiting: tuple[np.ndarray, ...] = ()  # copies of later batches of that kind
    waiting_bytes: int = 0

    @classmethod
    def after(
        cls, summed: SummedBatches, data: Data, parameters: tuple[object, ...]
    ) -> "GrowingModel":
        """`data` was the last of the batches, and came with these parameters."""
        if summed.may_be_inaccurate:  # the call that brought the batch is the one to be refused
            _ = summed.solved
            return cls(summed)
        return cls(summed, KindOfBatch.of(data, parameters, summed.old, summed.options))

    def queueing(self, data: Data, parameters: tuple[object, ...]) -> "GrowingModel | None":
        """With one more batch waiting; None if it has to be summed now."""
        kind = self.kind
        if kind is None or type(data) is not np.ndarray or not kind.may_wait(data, parameters):
            return None
        is_full = (
            self.waiting_bytes + data.nbytes > kind.most_bytes or len(self.waiting) >= MOST_WAITING
        )
        model = GrowingModel(self.so_far(), kind) if is_full or self._is_solved else self
        waiting = (*model.waiting, data.copy())
        return GrowingModel(model.summed, kind, waiting, model.waiting_bytes + data.nbytes)

    def so_far(self) -> SummedBatches:
        """All the batches. Once a model has been seen, the next keeps its signs."""
        if self._is_solved:
            return SummedBatches.onto(self.solved, self.summed.options)
        if not self.waiting:
            return self.summed
        return self.summed.adding(np.concatenate(self.waiting), self.summed.options)

    @property
    def _is_solved(self) -> bool:
        return "solved" in vars(self)

    @cached_property
    def solved(self) -> FittedModel:
        return self.so_far().solved
