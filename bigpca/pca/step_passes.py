"""The passes in which steps learn from the rows, before the fit proper.

Steps that see the same values share a pass, and those that want the same statistic share that too.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from bigpca.engine import host
from bigpca.engine.batches import Batch, PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.planning.schedule import schedule
from bigpca.engine.rechunking import rechunked
from bigpca.engine.reducers.reducer import RunningReducer
from bigpca.errors import InputError
from bigpca.pca.eigenproblem import NO_USABLE_ROWS
from bigpca.pca.missing_values import around_missing_values
from bigpca.pca.request import FitRequest
from bigpca.pca.step_costs import learning_costs
from bigpca.readers.partitions import Partition
from bigpca.steps.preprocessing import Preprocessing
from bigpca.steps.step import Statistic

Values: TypeAlias = tuple[Any, ...] | None  # one for each statistic, if there were any rows

LEARNED = Key[Preprocessing](Stage.JOB, "learned steps")
LEARNING_PASS = Pass[Values](Stage.ATTEMPT, "learning pass", label="preprocessing", rereads=True)


@dataclass(frozen=True)
class StatisticsReducer(RunningReducer[Values]):
    statistics: tuple[Statistic[Any], ...]

    def start(self, partition: Partition) -> None:
        return None

    def add(self, state: Values, batch: Batch) -> Values:
        batch = batch.without_zero_weights()
        if not (count := batch.rows.shape[0]):
            return state
        weights = np.ones(count) if batch.weights is None else batch.weights
        values = tuple(each.of(batch.rows, weights, batch.variables) for each in self.statistics)
        return self.merge(state, values)

    def merge(self, first: Values, second: Values) -> Values:
        if first is None or second is None:
            return first or second
        triples = zip(self.statistics, first, second, strict=True)
        return tuple(statistic.merge(one, other) for statistic, one, other in triples)


def with_learned_steps(request: FitRequest, executor: Executor) -> FitRequest:
    """The request with no step pending."""
    journal = executor.journal
    request = replace(request, preprocessing=journal.get(LEARNED) or request.preprocessing)
    while request.preprocessing.pending_steps:
        executor.reads_again = True
        request = replace(request, dataset=rechunked(request.dataset, executor))
        journal[LEARNED] = around_missing_values(
            request, executor, partial(_learn, executor=executor)
        )
        journal.discard_stage(Stage.FIT)
        host.release_freed_memory()
        request = replace(request, preprocessing=journal[LEARNED])
    return request


def _learn(
    rows: PreparedDataset, preprocessing: Preprocessing, executor: Executor
) -> Preprocessing:
    steps = preprocessing.learning_passes[0]
    wanted = [step.statistic(rows.dataset.row_variables) for step in steps]
    statistics = tuple(dict.fromkeys(wanted))
    tasks = schedule(learning_costs(rows.dataset, preprocessing)[0], executor.resources)

    counts, values = executor.reduce(rows, StatisticsReducer(statistics), tasks, LEARNING_PASS)

    if values is None:
        raise InputError(NO_USABLE_ROWS)
    found = dict(zip(statistics, values, strict=True))
    lessons = []
    for step, statistic in zip(steps, wanted, strict=True):
        lessons.append(step.learned(statistic, found[statistic]))
        # Rows whose gaps lie in features that are not chosen come back, and later steps need them.
        if lessons[-1].chosen is not None and counts.dropped_rows:
            break
    return preprocessing.knowing(*lessons)
