"""Labels that are too long for the chunks that were planned for them.

No metadata tells how long text is. So the pass that writes the scores measures the labels, and
leaves out those that would swell a chunk. A second pass then writes them all, in shorter chunks.
"""

import numpy as np

from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.schedule import Schedule
from bigpca.engine.reducers.row_outputs import RowFunction, RowOutputReducer, RowTotals
from bigpca.filesystem import Location
from bigpca.readers.dataset import Dataset
from bigpca.results.row_arrays import RowArrays
from bigpca.steps.preprocessing import NO_STEPS
from bigpca.types import Matrix

LABELS_PASS = Pass[RowTotals](Stage.JOB, "labels pass", label="writing long labels")


class _NoOutputs(RowFunction):
    def __call__(
        self, rows: Matrix, weights: np.ndarray | None, out: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], RowTotals]:
        return {}, RowTotals()


def write_long_labels(
    dataset: Dataset,
    arrays: RowArrays,
    scored: RowTotals,
    stage: Location,
    schedule: Schedule,
    executor: Executor,
) -> None:
    """Complete the labels in `arrays`, if the pass that gave `scored` left any out."""
    if scored.label_bytes <= arrays.most_label_bytes:
        return
    sink = arrays.sink_for_labels(stage, scored.label_bytes)
    if LABELS_PASS not in executor.journal:
        for name in sink.arrays:
            (stage / name).delete()
    reducer = RowOutputReducer(_NoOutputs(), sink)
    executor.reduce(PreparedDataset(dataset, NO_STEPS), reducer, schedule, LABELS_PASS)
