"""Reading a partition as batches of prepared rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca.engine.bad_cells import BadCell
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import GPU_TILE_BYTES
from bigpca.matrices import row_slice, tiles
from bigpca.readers.checksums import Checksum, ChecksumPiece
from bigpca.readers.contents import ContentPiece, RowHasher, first_row_digest
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.readers.shared_times import TimeRange, has_time_labels
from bigpca.readers.source import Block
from bigpca.steps.preprocessing import RowSteps
from bigpca.steps.step import NO_VARIABLES, BadValue, PreparedRows, VariablesByName
from bigpca.types import Matrix

BATCH_BYTES = 4 << 20  # stays in the cache while the steps work on it
SPARSE_BATCH_BYTES = 16 << 20  # scipy has a large overhead for each call
BATCH_ROWS = 1 << 15  # with few features, a row's outputs are what fills the cache
KERNEL_ROWS = 256  # BLAS is slow on fewer
WIDE_BATCH_BYTES = 32 << 20  # the most that a batch takes in order to have that many rows
FEWEST_ROWS = 16


def batch_rows(row_bytes: int, sparse: bool, on_gpu: bool = False) -> int:
    """Rows that stay in cache while they are prepared, unless the kernels need more of them."""
    if on_gpu:
        rows = GPU_TILE_BYTES // row_bytes
    else:
        rows = min((SPARSE_BATCH_BYTES if sparse else BATCH_BYTES) // row_bytes, BATCH_ROWS)
    return max(rows, min(KERNEL_ROWS, WIDE_BATCH_BYTES // row_bytes), FEWEST_ROWS)


@dataclass(frozen=True)
class PreparedDataset:
    """What a pass reads: a data set, and the steps that its rows go through."""

    dataset: Dataset
    steps: RowSteps
    missing_advice: str = ""  # what to tell the user if a missing value stops the pass
    is_input: bool = True  # or else a copy, whose rows do not count as read
    hashed_share: float = 0  # see `RowHasher`; 0 if the pass takes no digests of files


class Batch(NamedTuple):
    """Consecutive rows of a source."""

    source: int
    start: int  # in that source
    size: int  # rows as read
    rows: Matrix  # (kept rows, d)
    kept: np.ndarray | None = None  # a mask (size,); None if all are kept
    weights: np.ndarray | None = None  # (kept rows,)
    labels: np.ndarray | None = None  # (size,)
    variables: VariablesByName = NO_VARIABLES  # of the kept rows

    @property
    def span(self) -> Span:
        return Span(self.source, self.start, self.start + self.size)

    def without_zero_weights(self) -> "Batch":
        """Rows of weight 0 are scored but not fitted."""
        if self.weights is None or self.weights.all():
            return self
        positive = self.weights > 0
        kept = np.ones(self.size, bool) if self.kept is None else self.kept.copy()
        kept[kept] = positive
        variables = {name: variable[positive] for name, variable in self.variables.items()}
        return self._replace(
            rows=self.rows[positive], kept=kept, weights=self.weights[positive], variables=variables
        )


class ScanCounts(NamedTuple):
    """What any pass finds out about the rows, whatever else it computes."""

    rows: int = 0
    blank_rows: int = 0  # NaN in every column
    dropped_rows: int = 0  # for their missing values
    filtered_rows: int = 0  # left out by --select or --min-nonzero
    missing_counts: np.ndarray | None = None  # (d,) cells dropped or filled
    lengths: tuple[tuple[int, int], ...] = ()  # (source, rows), where those were unknown
    first_row_digests: tuple[tuple[int, str], ...] = ()  # (source, digest)
    contents: tuple[ContentPiece, ...] = ()  # if the pass has a `hashed_share`
    checksums: tuple[ChecksumPiece, ...] = ()  # likewise
    span_times: tuple[tuple[int, TimeRange], ...] = ()  # (source, its labels), if they are times

    @property
    def skipped_rows(self) -> int:
        """Those that have no outputs, for whatever reason."""
        return self.blank_rows + self.dropped_rows + self.filtered_rows

    @property
    def time_ranges(self) -> dict[int, TimeRange]:
        """Of all that was read of each source."""
        ranges: dict[int, TimeRange] = {}
        for source, times in self.span_times:
            ranges[source] = times.including(ranges.get(source))
        return ranges

    def merge(self, other: "ScanCounts") -> "ScanCounts":
        missing = self.missing_counts
        if other.missing_counts is not None:
            missing = other.missing_counts if missing is None else missing + other.missing_counts
        return ScanCounts(
            rows=self.rows + other.rows,
            blank_rows=self.blank_rows + other.blank_rows,
            dropped_rows=self.dropped_rows + other.dropped_rows,
            filtered_rows=self.filtered_rows + other.filtered_rows,
            missing_counts=missing,
            lengths=self.lengths + other.lengths,
            first_row_digests=self.first_row_digests + other.first_row_digests,
            contents=self.contents + other.contents,
            checksums=self.checksums + other.checksums,
            span_times=self.span_times + other.span_times,
        )


class BatchReader:
    """Yields batches of up to `height` rows, and keeps `counts` of all that it has yielded."""

    def __init__(self, rows: PreparedDataset, height: int, with_labels: bool) -> None:
        self._dataset, self._steps = rows.dataset, rows.steps
        self._height, self._with_labels = height, with_labels
        self._with_times = has_time_labels(rows.dataset)
        self._hashed_share = rows.hashed_share if rows.dataset.is_stored else 0
        self.counts = ScanCounts()

    def read(self, spans: Sequence[Span], computed: object) -> Iterator[Batch]:
        """Ascending spans of one source, in one reading that passes over the holes between.

        `computed` is the dask block that the source stands for, if it does.
        """
        span = spans[0]._replace(stop=spans[-1].stop)
        top = span.start
        for block in self._blocks(span, computed):
            for place, values in self._tiles(block.values, top, spans):
                weights = None if block.weights is None else block.weights[place]
                labels = None
                if self._with_labels and block.labels is not None:
                    labels = block.labels[place]
                yield self._batch(span.source, top + place.start, values, weights, labels)
            top += block.values.shape[0]
        if span.stop is None:
            self.counts = self.counts.merge(ScanCounts(lengths=((span.source, top),)))
        elif top < span.stop:
            raise InputError(f"{self._dataset.name} changed while it was read: rows are missing.")

    def _blocks(self, span: Span, computed: object) -> Iterator[Block]:
        """The span's blocks. What tells its source from others is noted on the way."""
        hasher = RowHasher(self._dataset, span, self._hashed_share) if self._hashed_share else None
        with_labels = self._with_labels or self._with_times or bool(hasher and hasher.wants_labels)
        times, checksum = None, Checksum()
        for block in self._dataset.blocks(span, with_labels, computed):
            if self._with_times and (found := TimeRange.of(np.asarray(block.labels))):
                times = found.including(times)
            if hasher:
                hasher.add(block)
                checksum = checksum.adding(block.values)
            yield block
        content = hasher.piece() if hasher else None
        found_out = ScanCounts(
            contents=(content,) if content else (),
            checksums=(ChecksumPiece(span.source, span.start, checksum),) if hasher else (),
            span_times=((span.source, times),) if times else (),
        )
        self.counts = self.counts.merge(found_out)

    def _tiles(
        self, values: Matrix, top: int, spans: Sequence[Span]
    ) -> Iterator[tuple[slice, Matrix]]:
        """Those of a block's rows, which begin at `top`, that lie in the spans."""
        bottom = top + values.shape[0]
        for span in spans:
            start = max(span.start, top) - top
            stop = (bottom if span.stop is None else min(span.stop, bottom)) - top
            if start < stop:
                for place, tile in tiles(row_slice(values, start, stop), self._height):
                    yield slice(start + place.start, start + place.stop), tile

    def _batch(
        self,
        source: int,
        start: int,
        values: Matrix,
        weights: np.ndarray | None,
        labels: np.ndarray | None,
    ) -> Batch:
        size = values.shape[0]
        variables = {
            name: by_source[source][start : start + size]
            for name, by_source in self._dataset.row_variables.items()
        }
        try:
            prepared = self._steps.apply(values, variables)
            if weights is not None:
                weights = self._kept_weights(np.asarray(weights, np.float64), prepared)
        except BadValue as bad:
            raise BadCell(source, start + bad.row, bad) from None
        is_first = start == 0 and self._dataset.is_stored
        n_left_out = size - prepared.values.shape[0]
        counts = ScanCounts(
            rows=size,
            blank_rows=prepared.blank_rows,
            dropped_rows=prepared.dropped_rows,
            filtered_rows=n_left_out - prepared.blank_rows - prepared.dropped_rows,
            missing_counts=prepared.missing_counts,
            first_row_digests=((source, first_row_digest(values)),) if is_first else (),
        )
        self.counts = self.counts.merge(counts)
        return Batch(
            source=source,
            start=start,
            size=size,
            rows=prepared.values,
            kept=prepared.kept,
            weights=weights,
            labels=labels,
            variables=prepared.variables,
        )

    def _kept_weights(self, weights: np.ndarray, prepared: PreparedRows) -> np.ndarray:
        if self._steps.missing is None:
            # A blank row may lack its weight too. The pass that leaves it out checks the others.
            weights = np.nan_to_num(weights, posinf=0).clip(0)
        is_bad = ~(np.isfinite(weights) & (weights >= 0))
        if prepared.kept is not None:
            is_bad &= prepared.kept
        if is_bad.any():
            row = int(is_bad.argmax())
            raise BadValue(
                row, None, float(weights[row]), "Weights must be finite and not negative"
            )
        return weights if prepared.kept is None else weights[prepared.kept]
