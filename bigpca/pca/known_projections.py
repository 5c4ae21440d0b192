"""The rows' scores and errors as the solver left them, which spares `run` its scoring pass.

The errors are differences, ‖x‖² - ‖z‖². Rows for which that cancels too much are read again.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca.engine.batches import Batch, PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.planning.schedule import Schedule
from bigpca.engine.reducers.gathering import MappedRowsReducer
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.model import Model
from bigpca.linalg.projection import Projection, Projector
from bigpca.linalg.row_errors import smallest_by_difference
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.types import Matrix

REREADING = Pass[tuple[np.ndarray, ...]](Stage.JOB, "rereading", label="scoring", is_whole=False)
MOST_REREAD = 0.5  # of the rows; beyond it a plain scoring pass is as quick


@dataclass(frozen=True)
class KnownProjections:
    outline: tuple[Batch, ...]  # every row of the input, in order
    table: np.ndarray  # (n, k + 1) each kept row's scores, and its error or else NaN

    @classmethod
    def of(
        cls, pairs: Eigenpairs, model: Model, outline: tuple[Batch, ...] | None, dataset: Dataset
    ) -> "KnownProjections | None":
        """None unless the solver has scored every row, and the outline has all their labels."""
        if pairs.rows is None or outline is None or model.is_complete:
            return None
        scores, sizes = pairs.rows.scores, pairs.rows.sizes
        has_labels = dataset.schema.label_dtype is not None
        if has_labels and any(batch.labels is None for batch in outline):
            return None
        if len(scores) != _first_rows(outline)[-1]:
            return None
        errors = sizes - np.einsum("ij,ij->i", scores, scores, dtype=np.float64)
        arithmetic = Arithmetic(float32=scores.dtype == np.float32)
        is_resolved = errors >= smallest_by_difference(arithmetic) * (sizes + pairs.rows.offset)
        table = np.empty((len(scores), model.n_components + 1), scores.dtype)
        signs = np.sign(np.einsum("ij,ij->i", pairs.vectors, model.components))
        np.multiply(scores, signs, out=table[:, :-1], casting="same_kind")
        table[:, -1] = np.where(is_resolved, errors, np.nan)
        return cls(outline, table)

    def batches(
        self, rows: PreparedDataset, projector: Projector, schedule: Schedule, executor: Executor
    ) -> list[Batch] | None:
        """The outline with the table's rows, all resolved. None if that takes too much reading."""
        if self.table.dtype == np.float32 and not projector.arithmetic.float32:
            return None
        tops = _first_rows(self.outline)
        batches = [
            batch._replace(rows=self.table[top:bottom])
            for batch, top, bottom in zip(self.outline, tops, tops[1:], strict=False)
        ]
        unresolved = _in_unresolved_chunks(batches, rows.dataset)
        if sum(batches[i].size for i in unresolved) > MOST_REREAD * len(self.table):
            return None
        if not unresolved:
            return batches

        chosen = rows.dataset.only(_joined([batches[i].span for i in unresolved]))
        unwhitened = Projector(replace(projector.model, whiten=False), projector.arithmetic)
        reducer = MappedRowsReducer(partial(_table_rows, unwhitened))
        pieces = executor.reduce(replace(rows, dataset=chosen), reducer, schedule, REREADING).value
        again = np.concatenate(pieces)
        for i in unresolved:
            count = batches[i].rows.shape[0]
            batches[i], again = batches[i]._replace(rows=again[:count]), again[count:]
        return batches


def _first_rows(outline: tuple[Batch, ...]) -> list[int]:
    """Where each batch begins among the kept rows; and last, their number."""
    return [0, *np.cumsum([batch.rows.shape[0] for batch in outline]).tolist()]


def _in_unresolved_chunks(batches: list[Batch], dataset: Dataset) -> list[int]:
    """The batches that share a chunk with an unresolved row, since a chunk is decoded whole."""
    chunks = [(b.source, b.start // dataset.sources[b.source].step) for b in batches]
    unresolved = {
        chunk for chunk, b in zip(chunks, batches, strict=True) if np.isnan(b.rows[:, -1]).any()
    }
    return [i for i, chunk in enumerate(chunks) if chunk in unresolved]


def _joined(spans: list[Span]) -> list[Span]:
    joined = spans[:1]
    for span in spans[1:]:
        if (span.source, span.start) == (joined[-1].source, joined[-1].stop):
            joined[-1] = joined[-1]._replace(stop=span.stop)
        else:
            joined.append(span)
    return joined


def _table_rows(projector: Projector, rows: Matrix) -> np.ndarray:
    scores, errors, _ = projector.project(rows)
    return np.column_stack([scores, errors])


class TableProjector(Projector):
    """Takes rows of `KnownProjections.table` for the rows that they stand for."""

    def project(self, rows: Matrix, with_errors: bool = True) -> Projection:
        scores, inverse_variance = rows[:, :-1], self.model.inverse_variance
        t2 = np.square(scores, dtype=np.float64) @ inverse_variance
        if self.model.whiten:
            scores = scores * np.sqrt(inverse_variance)
        return Projection(scores, rows[:, -1], t2)
