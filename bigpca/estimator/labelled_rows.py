"""`PCA.to_xarray`: the model, and some rows' outputs on those rows' own axes."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from bigpca.commands.call import Call
from bigpca.engine.array_outputs import ArraySink
from bigpca.engine.reducers.row_outputs import RowFunction, RowTotals
from bigpca.estimator.outputs import as_array
from bigpca.linalg.modes import Modes
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.inputs import open_for_scoring, prepared_for_model
from bigpca.pca.score import Scorer
from bigpca.pca.stored_options import scoring_options
from bigpca.readers.dataset import Dataset
from bigpca.readers.sample_coordinates import sample_coordinates
from bigpca.results.arrays import StoredArray
from bigpca.results.feature_format import coordinates_with_names, encode_coordinates
from bigpca.results.format import stored_name, stored_names
from bigpca.results.labelled import labelled
from bigpca.results.row_arrays import distinct_stored_names
from bigpca.results.xarray_dataset import as_dataset
from bigpca.types import Data, Matrix

if TYPE_CHECKING:
    import xarray

STATISTICS = ("reconstruction_error", "t2", "outlier")


class _SideBySide(RowFunction):
    """The scores and `STATISTICS` as one array (n, k + 3), so that one reading gives them all."""

    OUTPUT = "outputs"

    def __init__(self, scorer: Scorer, modes: Modes) -> None:
        self._scorer, self._modes = scorer, modes
        self.can_prove_finite = scorer.can_prove_finite

    @property
    def on_gpu(self) -> bool:
        return self._scorer.on_gpu

    def __call__(
        self, rows: Matrix, weights: np.ndarray | None, out: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], RowTotals]:
        found, totals = self._scorer(rows, weights, None)
        columns = [self._modes.scores(found["scores"]), *(found[name] for name in STATISTICS)]
        return {self.OUTPUT: np.column_stack(columns)}, totals


def to_xarray(data: Data | None, fitted: FittedModel, options: Options) -> "xarray.Dataset":
    modes = Modes.of(fitted.model, options.rotate)
    rows = {} if data is None else _row_arrays(data, fitted, modes, options)
    return as_dataset(labelled(fitted, modes, rows, options.rotate))


def _row_arrays(
    data: Data, fitted: FittedModel, modes: Modes, options: Options
) -> dict[str, StoredArray]:
    call, options = Call.begin("to_xarray", options), scoring_options(options, fitted)
    dataset = open_for_scoring(data, options, fitted)
    if dataset.n_rows is None:  # xarray needs the length of every axis
        with call.executor(options, dataset) as executor:
            dataset = executor.counted(dataset)
    scorer, k = Scorer.of(fitted, dataset, options), fitted.model.n_components
    score_dtype = np.result_type(scorer.score_dtype, np.float32)  # NetCDF has no float16
    dtype = np.result_type(score_dtype, scorer.statistic_dtype)
    sink = ArraySink(_SideBySide.OUTPUT, (k + len(STATISTICS),), dtype)
    rows = prepared_for_model(dataset, options, fitted)
    function = _SideBySide(scorer, modes)
    flat = cast(np.ndarray, as_array(call, rows, function, sink, k, fitted, options))

    schema = dataset.schema
    values = flat.reshape(*schema.sample_sizes(len(flat)).values(), *sink.row_shape)
    dims = stored_names(schema.sample_dims)
    errors, t2, flags = (values[..., k + place] for place in range(len(STATISTICS)))
    return {
        "scores": StoredArray((*dims, "component"), values[..., :k].astype(score_dtype)),
        "reconstruction_error": StoredArray(dims, errors.astype(scorer.statistic_dtype)),
        "t2": StoredArray(dims, t2.astype(scorer.statistic_dtype)),
        "outlier": StoredArray(dims, flags == 1),  # a row that was left out has NaN there
        **_coordinates(dataset, fitted),
    }


def _coordinates(dataset: Dataset, fitted: FittedModel) -> dict[str, StoredArray]:
    """Of the rows, under the names that a result gives them."""
    schema = replace(dataset.schema, coords=sample_coordinates(dataset))
    distinct_stored_names(fitted.features.schema, schema)
    taken = stored_names(coordinates_with_names(fitted.features.schema))
    _, arrays = encode_coordinates(schema.coords, taken)
    if schema.label_dtype is not None:
        labels = np.concatenate([source.all_labels() for source in dataset.sources])
        dim, name = stored_name(schema.sample_dims[0]), stored_name(schema.label_name)
        for each in {dim, name}.difference(taken, ("row", "feature")):
            arrays[each] = StoredArray((dim,), labels, {"long_name": schema.label_name})
    return arrays
