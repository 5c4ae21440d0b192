"""What a model makes of rows, for the commands and the estimator alike."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from bigpca.engine.batches import PreparedDataset
from bigpca.engine.planning.schedule import Schedule, schedule, scoring_cost
from bigpca.engine.planning.sizes import Resources
from bigpca.engine.rechunking import size_as_read
from bigpca.engine.reducers.row_outputs import RowFunction, RowTotals
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import float_type
from bigpca.linalg.model import Reconstruction
from bigpca.linalg.projection import Projector, fits_float32
from bigpca.monitoring.limits import Limits
from bigpca.options import Options
from bigpca.pca.eigenproblem import size_of
from bigpca.pca.fitted import FittedModel
from bigpca.pca.precision import projection_arithmetic
from bigpca.readers.dataset import Dataset
from bigpca.readers.row_variable_reading import with_row_variables
from bigpca.readers.schema import Schema
from bigpca.readers.source import Recut
from bigpca.steps.columns import SelectColumns
from bigpca.steps.preprocessing import AS_STORED, RowSteps
from bigpca.steps.remove import AppendDesign, Removed
from bigpca.steps.step import RowStep
from bigpca.types import Matrix

Output: TypeAlias = Literal["scores", "reconstruction_error", "t2", "outlier", "log_likelihood"]
STORED_OUTPUTS: tuple[Output, ...] = ("scores", "reconstruction_error", "t2", "outlier")

STATISTICS_BYTES = 8 + 8 + 1  # a row's error, T² and flag
LABEL_BYTES = 128
SENTINEL_T2 = 1e24  # no measurement lies 1e12 deviations out
RECONSTRUCTION_TASK_VALUES = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Scorer(RowFunction):
    """Scores (n, k), and the other `outputs` (n,), of rows (n, d)."""

    outputs: tuple[Output, ...]
    projector: Projector
    limits: Limits | None  # None unless the flags are wanted
    score_dtype: np.dtype
    statistic_dtype: np.dtype

    can_prove_finite = True

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        dataset: Dataset,
        options: Options,
        outputs: tuple[Output, ...] = STORED_OUTPUTS,
    ) -> "Scorer":
        model, usual = fitted.model, float_type(dataset.schema.dtype)
        # Errors are squares, which can lie beyond float32 although the input does not.
        squares_fit = fits_float32(model.total_variance) or not model.total_variance
        return cls(
            outputs=outputs,
            projector=Projector(model, projection_arithmetic(dataset, model, options)),
            limits=fitted.limits if "outlier" in outputs else None,
            score_dtype=np.dtype(options.dtype or usual),
            statistic_dtype=usual if squares_fit else np.dtype(np.float64),
        )

    @property
    def on_gpu(self) -> bool:
        return self.projector.arithmetic.device != "cpu"

    def layout(self, output: Output) -> tuple[tuple[int, ...], np.dtype]:
        """The shape and dtype of one row of an output."""
        if output == "scores":
            return (self.projector.model.n_components,), self.score_dtype
        return (), np.dtype(bool) if output == "outlier" else self.statistic_dtype

    def __call__(
        self, rows: Matrix, weights: np.ndarray | None, out: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], RowTotals]:
        needs_errors = self.outputs not in (("scores",), ("t2",))
        scores, errors, t2 = self.projector.project(rows, with_errors=needs_errors)
        with np.errstate(over="ignore", invalid="ignore"):
            found = {
                "scores": scores,
                "reconstruction_error": errors.astype(self.statistic_dtype, copy=False),
                "t2": t2.astype(self.statistic_dtype, copy=False),
            }
            error = errors.sum(dtype=np.float64) if weights is None else np.dot(weights, errors)
            total_t2 = t2.sum(dtype=np.float64)
            is_finite = math.isfinite(error + total_t2)
        if total_t2 > SENTINEL_T2:  # such a row has to be stored, or no gate could hold it
            is_sentinel = t2 > SENTINEL_T2
            for name, values in found.items():
                stored = self.score_dtype if name == "scores" else self.statistic_dtype
                most = min(np.finfo(stored).max, np.finfo(values.dtype).max)
                values[is_sentinel] = values[is_sentinel].clip(-most, most)
        outliers = 0
        if self.limits:  # from the values as they are stored, so that readers can check the flags
            found["outlier"] = self.limits.exceeded(found["reconstruction_error"], found["t2"])
            outliers = int(np.count_nonzero(found["outlier"]))
        if "log_likelihood" in self.outputs:
            found["log_likelihood"] = self.projector.model.log_likelihood(errors, t2)
        totals = RowTotals(
            count=len(scores),
            weight=float(len(scores) if weights is None else weights.sum()),
            error=float(error),
            outliers=outliers,
            is_finite=is_finite,
        )
        return {name: found[name] for name in self.outputs}, totals


class Reconstructor(RowFunction):
    """Rows (n, all features) in the input's units, from those of `scores_to_reconstruct`."""

    OUTPUT = "reconstruction"

    def __init__(self, fitted: FittedModel, dtype: np.dtype) -> None:
        removed = Removed.stored(fitted.preprocessing.settings())
        coefficients = None if removed is None else removed.coefficients
        self._reconstruct = Reconstruction(
            fitted.model, fitted.features.active, dtype, coefficients
        )

    def __call__(
        self, rows: Matrix, weights: np.ndarray | None, out: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], RowTotals]:
        return {self.OUTPUT: self._reconstruct(rows, out)}, RowTotals(count=rows.shape[0])


def scores_to_reconstruct(scores: Dataset, fitted: FittedModel) -> PreparedDataset:
    """The model's k columns of the scores, and then the design of whatever it has removed."""
    steps: list[RowStep] = [*AS_STORED.steps]
    columns = _columns_of_components(scores.schema)[: fitted.model.n_components]
    if not np.array_equal(columns, np.arange(scores.schema.n_features)):
        steps.insert(0, SelectColumns(columns))
    if removed := Removed.stored(fitted.preprocessing.settings()):
        try:
            scores = with_row_variables(scores, fitted.options.remove, lambda name: scores)
        except InputError as error:
            raise InputError(
                f"to add back what was removed, the scores need their rows' "
                f"{' and '.join(fitted.options.remove)}.\n"
                "Give them as an xarray.DataArray with those times or labels as coordinates."
            ) from error
        steps.append(AppendDesign(removed.design))
    return PreparedDataset(
        _cut_for_reconstruction(scores, len(fitted.features.active)), RowSteps(tuple(steps))
    )


def _columns_of_components(schema: Schema) -> np.ndarray:
    """Where scores have each component (k,): by their labels, if those are the model's numbers."""
    if rotation := schema.fields[0].attrs.get("rotation"):
        raise InputError(
            f"the scores are of components after a {rotation} rotation.\n"
            "Give those without it, which stand for the same rows."
        )
    in_order, labels = np.arange(schema.n_features), schema.coords.get("component")
    if labels is not None and np.array_equal(np.sort(labels.values, axis=None), in_order):
        return np.argsort(labels.values)
    return in_order


def _cut_for_reconstruction(scores: Dataset, width: int) -> Dataset:
    """One chunk of scores gives so many values that several tasks may as well read it."""
    if scores.is_deferred:
        return scores
    slab = scores.schema.slab_rows
    step = slab * max(1, RECONSTRUCTION_TASK_VALUES // (width * slab))
    sources = (Recut(s, step) if s.n_rows and s.step > step else s for s in scores.sources)
    return replace(scores, sources=tuple(sources))


def output_row_bytes(dataset: Dataset, k: int, options: Options) -> int:
    """Of all that is stored for one row."""
    scores = k * np.dtype(options.dtype or float_type(dataset.schema.dtype)).itemsize
    labels = 0 if dataset.schema.label_dtype is None else LABEL_BYTES
    return scores + STATISTICS_BYTES + labels


def plan_scoring(
    dataset: Dataset, fitted: FittedModel, options: Options, resources: Resources, held: int = 0
) -> Schedule:
    """`held` is what the driver has in memory besides."""
    size = size_as_read(size_of(dataset, fitted.preprocessing), resources)
    k = fitted.model.n_components
    return schedule(scoring_cost(size, k, output_row_bytes(dataset, k, options), held), resources)
