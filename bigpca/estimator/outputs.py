"""The estimator's methods that give an array with an entry for each row."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from bigpca.commands.call import Call
from bigpca.engine.array_outputs import ArraySink, lazy_array
from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executor import Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.schedule import schedule, scoring_cost
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.row_outputs import (
    RowFunction,
    RowOutputReducer,
    RowTotals,
    copy_output,
)
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import float_type
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_for_scoring, prepared_for_model, refuse_unwritten_rows
from bigpca.pca.score import Output, Reconstructor, Scorer, scores_to_reconstruct
from bigpca.pca.stored_options import scoring_options
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection
from bigpca.steps.preprocessing import RowSteps
from bigpca.steps.step import BadValue
from bigpca.types import Data

if TYPE_CHECKING:
    import dask.array

Array: TypeAlias = "np.ndarray | dask.array.Array"

FEW_VALUES = 1 << 21  # these take less time than a pass on threads would save
LAZY_BLOCK_BYTES = 30 << 20  # the allocator reuses blocks up to this size; fresh pages are slow
OUTPUT_PASS = Pass[RowTotals](Stage.JOB, "output pass", label="scoring")


@dataclass(frozen=True)
class ReadyScorer:
    """What was set up for one plain matrix. A service's next query then need not wait for it."""

    steps: RowSteps
    scorer: Scorer
    sink: ArraySink

    @classmethod
    def of(
        cls, output: Output, rows: PreparedDataset, fitted: FittedModel, options: Options
    ) -> Self:
        scorer = Scorer.of(fitted, rows.dataset, options, outputs=(output,))
        return cls(rows.steps, scorer, ArraySink(output, *scorer.layout(output)))

    def score(self, rows: np.ndarray) -> np.ndarray | None:
        """None leaves it to a pass: for many rows, and for those that are left out or refused."""
        if not 0 < rows.size < FEW_VALUES:
            return None
        try:
            prepared = self.steps.apply(rows)
        except BadValue:
            return None
        if prepared.kept is not None:
            return None
        name, values = self.sink.name, self.sink.empty(len(rows))
        copy_output(name, self.scorer(prepared.values, None, None)[0][name], values)
        return values


def score(
    output: Output, data: Data, fitted: FittedModel, options: Options
) -> tuple[Array, ReadyScorer]:
    """The output, and what was set up for it."""
    call, options = Call.begin(output, options), scoring_options(options, fitted)
    dataset = open_for_scoring(data, options, fitted)
    rows = prepared_for_model(dataset, options, fitted)
    ready, k = ReadyScorer.of(output, rows, fitted, options), fitted.model.n_components
    return as_array(call, rows, ready.scorer, ready.sink, k, fitted, options), ready


def reconstruct(scores: Data, fitted: FittedModel, options: Options) -> Array:
    call = Call.begin("inverse_transform", options)
    k, width = fitted.model.n_components, len(fitted.features.active)
    dataset = Dataset.open(scores, Selection(storage_options=options.storage_option or {}))
    if dataset.schema.n_features != k:
        raise InputError(
            f"the scores have {dataset.schema.n_features} columns, for {k} components."
        )
    dtype = float_type(dataset.schema.dtype)
    rows = scores_to_reconstruct(dataset, fitted)
    sink = ArraySink(Reconstructor.OUTPUT, (width,), dtype)
    return as_array(call, rows, Reconstructor(fitted, dtype), sink, width, fitted, options)


def as_array(
    call: Call,
    rows: PreparedDataset,
    function: RowFunction,
    sink: ArraySink,
    output_width: int,
    fitted: FittedModel,
    options: Options,
) -> Array:
    """Computed now for data in memory, and otherwise lazy."""
    dataset, model = rows.dataset, fitted.model
    row_bytes = max(dataset.schema.row_bytes, 4 * output_width)
    if not dataset.in_memory:
        refuse_unwritten_rows(dataset, options)
        reducer = RowOutputReducer(function, sink, row_bytes=row_bytes)
        return lazy_array(rows, reducer, task_rows=max(1, LAZY_BLOCK_BYTES // row_bytes))
    whole = sink.empty(dataset.n_rows or 0)
    reducer = RowOutputReducer(function, replace(sink, whole=whole), row_bytes=row_bytes)
    size = ProblemSize.of(dataset, model.width, batch_copies=2)
    with call.executor(options, dataset, output_width) as executor:
        cost = scoring_cost(size, model.n_components, 8 * output_width)
        executor.reduce(rows, reducer, schedule(cost, executor.resources), OUTPUT_PASS)
    return whole
