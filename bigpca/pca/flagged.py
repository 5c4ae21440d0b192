"""Passes over the rows that a model flags: where they are, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.gathering import Gathering
from bigpca.engine.reducers.moments import dense_tiles
from bigpca.engine.reducers.reducer import RunningReducer
from bigpca.monitoring.findings import RowSums
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import digest
from bigpca.pca.inputs import prepared_for_model
from bigpca.pca.score import Scorer, plan_scoring
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition, Span

Spans = tuple[Span, ...]

SUMMING_PASS = Pass[RowSums](Stage.JOB, "summing flagged rows", label="scoring")


def flagged_spans(
    dataset: Dataset, judges: Sequence[FittedModel], options: Options, executor: Executor
) -> Spans:
    """The chosen rows that any of the models flags. The first one's steps prepare them."""
    rows = prepared_for_model(dataset, options, judges[0])
    reducer = _SpansReducer(tuple(Scorer.of(judge, dataset, options) for judge in judges))
    schedule = plan_scoring(dataset, judges[0], options, executor.resources)
    key = Pass[Spans](
        Stage.JOB, f"flagged in {digest(dataset.spans)}", label="finding flagged rows"
    )
    return executor.reduce(rows, reducer, schedule, key).value


def flagged_sums(
    dataset: Dataset, fitted: FittedModel, options: Options, executor: Executor
) -> tuple[int, RowSums]:
    """How many of the chosen rows were scored, and the sums over those that are flagged."""
    rows = prepared_for_model(dataset, options, fitted)
    reducer = _SumsReducer(Scorer.of(fitted, dataset, options))
    schedule = plan_scoring(dataset, fitted, options, executor.resources)
    counts, sums = executor.reduce(rows, reducer, schedule, SUMMING_PASS)
    return counts.rows - counts.skipped_rows, sums


def _flags(scorer: Scorer, batch: Batch) -> np.ndarray:
    return scorer(batch.rows, None, None)[0]["outlier"]


@dataclass(frozen=True)
class _SpansReducer(Gathering[Span]):
    scorers: tuple[Scorer, ...]

    def items(self, batch: Batch) -> list[Span]:
        flags = np.zeros(batch.size, bool)
        kept = slice(None) if batch.kept is None else batch.kept
        flags[kept] = np.any([_flags(scorer, batch) for scorer in self.scorers], axis=0)
        edges = batch.start + np.flatnonzero(np.diff(flags, prepend=False, append=False))
        return [Span(batch.source, *ends) for ends in edges.reshape(-1, 2).tolist()]


@dataclass(frozen=True)
class _SumsReducer(RunningReducer[RowSums]):
    scorer: Scorer

    def start(self, partition: Partition) -> RowSums:
        return RowSums.empty(self.scorer.projector.model)

    def add(self, state: RowSums, batch: Batch) -> RowSums:
        model = self.scorer.projector.model
        flagged = batch._replace(rows=batch.rows[_flags(self.scorer, batch)], weights=None)
        for _, rows, _ in dense_tiles(flagged):
            state = state.merge(RowSums.of(model, rows, np.ones(len(rows))))
        return state

    def merge(self, first: RowSums, second: RowSums) -> RowSums:
        return first.merge(second)
