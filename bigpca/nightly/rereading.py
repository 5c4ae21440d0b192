"""Reading rows again that a model holds already."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bigpca.engine.batches import ScanCounts
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Stage
from bigpca.engine.planning.routes import Route
from bigpca.engine.reducers.row_outputs import RowOutputReducer, RowTotals
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.moments import Moments
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.options import Options
from bigpca.pca.add_rows import NextModelRows
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import Segment, rows_in, spans_of, total_moments
from bigpca.pca.measure import (
    MeasuredRows,
    MeasuringPass,
    measure_rows,
    measuring_schedule,
    problem_for,
)
from bigpca.pca.precision import promised_tolerance
from bigpca.pca.score import Scorer
from bigpca.pca.solvers.scatter import solve_to_tolerance
from bigpca.readers.dataset import Dataset


class Rereader:
    """Takes the moments of old segments again, and keeps account of what it has read."""

    def __init__(
        self,
        dataset: Dataset,
        old: FittedModel,
        route: Route,
        rewritten: frozenset[str],
        options: Options,
        executor: Executor,
    ) -> None:
        self._dataset, self._old, self._route = dataset, old, route
        self._rewritten, self._options, self._executor = rewritten, options, executor
        self.tolerance = promised_tolerance(dataset.schema.dtype)
        self.rescored = RowTotals()  # the old rows that changed, under the old model
        self.counts = ScanCounts()
        self.remarks: list[str] = []
        self._of_changed: list[Moments | None] = []  # of the segments that have changed sources

    @property
    def found_no_change(self) -> bool:
        """Whether the sources that seemed changed have their stored moments, as after a copy."""
        assert self._old.ledger is not None
        stored = [segment.moments for segment in self._old.ledger.segments if segment.moments]
        return bool(self._of_changed) and all(
            found and any(self._are_alike(found, each) for each in stored)
            for found in self._of_changed
        )

    def _are_alike(self, found: Moments, stored: Moments) -> bool:
        return found.count == stored.count and np.allclose(
            found.diagonal, stored.diagonal, rtol=self.tolerance, atol=0
        )

    def problem(self, segments: Sequence[Segment]) -> Eigenproblem:
        dataset = self._dataset.only(spans_of(rows_in(segments), self._dataset))
        return problem_for(dataset, self._old, self._route, self._options, self._executor)

    def reread_stale(self, model_rows: NextModelRows) -> NextModelRows:
        """With moments for the segments that have none."""
        return self._reread(model_rows, lambda segment: segment.moments is None, "stale rows")

    def solve_again(
        self, model_rows: NextModelRows
    ) -> tuple[Eigenpairs, Covariance, NextModelRows]:
        """For moments that fall short. They are stored in float64 from now on, so this is rare."""
        model_rows = self._reread(
            model_rows,
            lambda segment: bool(segment.moments and segment.moments.is_float32),
            "float32",
        )
        problem, moments = self.problem(model_rows.segments), total_moments(model_rows.segments)
        return *solve_to_tolerance(problem, moments, self._executor), model_rows

    def _reread(
        self, model_rows: NextModelRows, wanted: Callable[[Segment], bool], name: str
    ) -> NextModelRows:
        segments, measured = list(model_rows.segments), list(model_rows.measured)
        for number, segment in enumerate(segments):
            if wanted(segment):
                key = MeasuringPass(Stage.JOB, name, number, label="reading old rows")
                measured.append(self._measure(segment, key))
                segments[number] = replace(segment, moments=measured[-1].moments)
        return replace(model_rows, segments=segments, measured=measured)

    def _measure(self, segment: Segment, key: MeasuringPass) -> MeasuredRows:
        problem, scoring = self.problem([segment]), None
        if changed := self._rewritten & {rows.source for rows in segment.rows}:
            scorer = Scorer.of(self._old, problem.rows.dataset, self._options)
            scoring = RowOutputReducer(scorer, sink=None)
            why = f"those of {min(changed)} have changed"
        elif self._options.refit:
            why = "it was asked for"
        else:
            why = "their moments fell short" if segment.moments else "the model had no moments"
        schedule = measuring_schedule(problem, self._old, self._executor)
        measured = measure_rows(problem, schedule, key, self._executor, scoring)
        if changed:
            self._of_changed.append(measured.moments)
        self.rescored = self.rescored.merge(measured.scored or RowTotals())
        self.counts = self.counts.merge(measured.counts)
        self.remarks.append(f"Old rows were read again: {why}.")
        return measured
