"""The estimator's methods that apply a model to rows and return arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigpca.engine import planner
from bigpca.engine.feed import Feed
from bigpca.engine.lazy import MapFold, lazy_rows
from bigpca.engine.scanner import AS_STORED
from bigpca.errors import InputError
from bigpca.jobs import fitting, inputs, passes, scoring
from bigpca.jobs.job import Job
from bigpca.jobs.reconstruct import cut_for_output
from bigpca.linalg.arithmetic import float_type
from bigpca.linalg.model import Reconstruction
from bigpca.linalg.preparation import BadValue, Preparation
from bigpca.linalg.projection import Projector
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.source import Selection
from bigpca.results.record import Fitted

FEW_VALUES = 1 << 21  # these take less time than planning would save
LAZY_BLOCK_BYTES = 30 << 20  # the allocator reuses blocks up to this size; fresh pages are slow


@dataclass(frozen=True)
class Output:
    """One of a projection's outputs, as a function of prepared rows."""

    name: str  # scores, errors, t2, outlier or likelihood
    projector: Projector
    limits: Any = None

    def __call__(self, rows: Any, out: np.ndarray) -> None:
        found = self.projector.project(rows, with_errors=self.name not in ("scores", "t2"))
        if self.name == "likelihood":
            out[:] = self.projector.model.log_likelihood(found.errors, found.t2)
        elif self.name == "outlier":
            out[:] = self.limits.exceeded(found.errors, found.t2)
        else:
            out[:] = getattr(found, self.name)


class Applier:
    """Applies a model to data. It keeps what a call on a few rows should not have to set up."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self._ready: dict[Any, tuple[Preparation, MapFold]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Applier, (self.fitted,)

    def _fold(self, name: str, job: Job, dataset: Dataset) -> MapFold:
        model = self.fitted.model
        scores, errors = scoring.output_dtypes(job, dataset, model.total_variance)
        arithmetic = fitting.projection_arithmetic(job, dataset, model)
        function = Output(
            name, Projector(model, arithmetic), self.fitted.limits if name == "outlier" else None
        )
        if name == "scores":
            return MapFold(function, np.empty((0, model.n_components), scores))
        return MapFold(function, np.empty(0, bool if name == "outlier" else errors))

    def few_rows(self, name: str, rows: np.ndarray, settings: Any) -> np.ndarray | None:
        """The outputs of a small, clean matrix like one that was met before; else None."""
        ready = self._ready.get((name, rows.dtype, rows.shape[1], settings))
        if ready is None or rows.size >= FEW_VALUES:
            return None
        preparation, fold = ready
        try:
            prepared = preparation.apply(rows)
        except BadValue:
            return None
        return fold.fill(fold.room(len(rows)), prepared.rows, prepared.kept)

    def apply(self, name: str, data: Any, options: Options, settings: Any = None) -> Any:
        with Job(name, options) as job:
            dataset = inputs.open_for_model(job, data, self.fitted)
            preparation = self.fitted.preparation(dataset.schema, dataset.name)
            fold = self._fold(name, job, dataset)
            if (
                type(data) is np.ndarray
                and data.ndim == 2
                and dataset.n_rows == len(data)
                and dataset.schema.n_features == data.shape[1]
                and not job.options.sample_dims
            ):
                self._ready[name, data.dtype, data.shape[1], settings] = (preparation, fold)
            return self._mapped(job, dataset, preparation, fold, self.fitted.model.n_components)

    def invert(self, scores: Any, options: Options) -> Any:
        model, features = self.fitted.model, self.fitted.features
        dataset = Dataset.open(scores, Selection(storage_options=options.storage_option or {}))
        if dataset.schema.n_features != model.n_components:
            raise InputError(
                f"the scores have {dataset.schema.n_features} columns, "
                f"for {model.n_components} components."
            )
        dtype = float_type(dataset.schema.dtype)
        function = Reconstruction(model, features.active, dtype)
        with Job("inverse_transform", options) as job:
            fold = MapFold(function, np.empty((0, len(features.active)), dtype))
            dataset = cut_for_output(dataset, len(features.active))
            return self._mapped(job, dataset, AS_STORED, fold, len(features.active))

    def _mapped(
        self, job: Job, dataset: Dataset, preparation: Preparation, fold: MapFold, width: int
    ) -> Any:
        output_bytes = 8 * width
        row_bytes = max(dataset.schema.row_bytes, output_bytes // 2)
        if not dataset.in_memory:
            passes.check_absence(job, dataset)
            feed = Feed(dataset, preparation, (fold,), row_bytes=row_bytes)
            return lazy_rows(
                feed, max(1, LAZY_BLOCK_BYTES // row_bytes), passes.gap_advice(preparation.missing)
            )
        out = fold.room(dataset.n_rows or 0)
        job.start(dataset, width=width)
        problem = planner.Problem.of(dataset, len(self.fitted.model.standardization.mean), copies=2)
        schedule = planner.plan_scoring(
            problem, job.resources, self.fitted.model.n_components, output_bytes
        )
        feed = Feed(dataset, preparation, (replace(fold, out=out),), row_bytes=row_bytes)
        with passes.naming_cells(job, dataset, preparation.missing):
            job.scanner.scan(job.command, feed, schedule)
        return out
