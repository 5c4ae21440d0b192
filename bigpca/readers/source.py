"""The one protocol that every input format implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from bigpca.filesystem import Location
from bigpca.readers.column_survey import ColumnSurvey
from bigpca.readers.schema import Schema
from bigpca.types import Header, Join, Json, Matrix

if TYPE_CHECKING:
    from dask.delayed import Delayed

BLOCK_BYTES = 8 << 20  # a good size for one read, where the format leaves the choice

Stamp: TypeAlias = Mapping[str, Json]
"""A cheap record, in JSON values, of the state of stored rows. It tells later what changed."""


@dataclass(frozen=True)
class Selection:
    """Which part of an input to read."""

    variable: tuple[str, ...] = ()  # the arrays of a group or file that hold the features
    sample_dims: tuple[str | int, ...] = ()  # the axes that index rows, by name or position
    index: str | None = None  # the column that labels rows
    categories_as_text: bool = False  # in that column, so that they do not pass for numbers
    sample_weights: str | None = None  # the column or variable, in this input, that weighs rows
    feature_weights: str | None = None  # a name wanted in `Schema.feature_columns`
    # A table need read only these columns (all if empty), less `exclude`. Others ignore both.
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    column_order: tuple[str, ...] = ()  # along which their ranges run, if not the table's own
    storage_options: Mapping[str, str] = field(default_factory=dict, repr=False)
    whole_rows: bool = False  # rows are normalized before `columns` are chosen from them
    memory: int | None = None  # the budget, for a reader that would pass it just by opening a file
    header: Header | None = None  # whether a CSV file's first line holds names
    nodata: tuple[float, ...] = ()  # a packed variable looks for these among its stored values
    select: tuple[str, ...] = ()  # NAME=A:B or NAME=VALUE; those that name an axis cut the input
    model_select: tuple[str, ...] = ()  # the model's own, of which those on its features cut too
    model_weights: str | None = None  # the column that weighed the model's rows; never a feature
    join: Join | None = None  # for files with different named features
    alphabetical_files: tuple[str, ...] = ()  # those that a model has numbered in that order
    # The features of the model that the rows are for, if there is one already. Nothing is then
    # inferred that it has settled: its axes and columns are taken.
    model: Schema | None = None
    # Finds the identifiers and dates among tables' numbers. `Dataset.open` supplies it.
    survey: ColumnSurvey | None = field(default=None, repr=False, compare=False)

    @property
    def for_model(self) -> bool:
        """Its files may then be empty, or lack what `exclude` names."""
        return self.model is not None


class Block(NamedTuple):
    """Consecutive rows. Not to be written to, and valid only until the next block is read."""

    values: Matrix  # (n, d), NaN where missing: dense with any strides, or canonical CSR
    weights: np.ndarray | None = None  # (n,)
    labels: np.ndarray | None = None  # (n,)


class Absence(NamedTuple):
    """What was never written to a chunked store."""

    rows: Sequence[tuple[int, int]] = ()  # (start, stop) of rows with no stored chunk at all
    chunks: int = 0  # how many chunks are absent, in those rows or elsewhere


class Relayout(NamedTuple):
    """Picklable, idempotent steps that copy a source to scratch space, and the copy."""

    steps: Sequence[Callable[[], None]]
    source: "Source"


class Source(ABC):
    """The rows of one array, file or store.

    Sources are pickled to workers and read by many threads at once, so they hold no open file.
    Opening one reads metadata only. A new kind sets the first four attributes and implements
    `blocks`; the rest has defaults.
    """

    schema: Schema
    n_rows: int | None  # None if only reading tells
    step: int  # cuts at multiples of this many rows waste no decoding
    read_bytes: int  # the most memory that one reader holds, its current block included
    location: Location | None = None  # None for a Python object
    selects_columns = False  # it has applied `Selection.columns` and `exclude` itself
    is_arrow = False  # its columns can be planned again, with what the other files tell
    selects_variable = False  # it is a table that `Selection.variable` chose among several
    small_reads = False  # its reads are so many and small that threads mostly wait for the GIL
    is_threaded = False  # one reader uses every core
    in_memory = False  # its blocks stay valid, and cost nothing to read
    is_portable = True  # another machine can read it
    # Short, lasting names of the rules by which it may give other rows than version 0.2.0 did, such
    # as "default fill". A model records them, and checks its old rows when they change.
    reading_rules: tuple[str, ...] = ()
    # A digest of whatever outside its file decides its rows: a table's log, or linked files.
    revision = ""
    is_rewritten_by_table = False  # when such a file vanishes, its rows may be back in new ones
    # Where reading by rows fights the stored layout: the memory that a `relayout` step needs.
    relayout_bytes: int | None = None
    column_step: int | None = None  # cuts of `read_columns` at its multiples waste no decoding
    # If dask makes the rows: what has to be computed and given to `bind` before any reading.
    deferred: "Delayed | None" = None

    @abstractmethod
    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        """Rows from `start` to `stop` (None: the end), with their labels if asked and held."""

    @property
    def slab_rows(self) -> int:
        """As stored, even if the schema shows one sample axis. Its rows' numbers depend on it."""
        return self.schema.slab_rows

    def count_rows(self) -> int:
        """For a source whose `n_rows` is None."""
        return sum(block.values.shape[0] for block in self.blocks(0, None))

    def first_column(self, start: int, stop: int) -> np.ndarray:
        """Of some rows, as float64 (stop - start,)."""
        parts = [block.values[:, 0].copy() for block in self.blocks(start, stop)]
        return np.concatenate([np.empty(0), *parts])

    def all_labels(self) -> np.ndarray:
        """The labels (n,) of a source that has them, read here and now."""
        source = self if self.deferred is None else self.bind(self.deferred.compute())
        parts = [np.array(block.labels) for block in source.blocks(0, None, labels=True)]
        return np.concatenate(parts) if parts else np.empty(0, self.schema.label_dtype)

    def cuts(self) -> Sequence[int]:
        """Ascending rows, from 0 and below `n_rows`, at which a reader may cheaply begin."""
        return range(0, self.n_rows or 1, self.step)

    def stamp(self, n_rows: int | None) -> Stamp | None:
        """A cheap record of the state of the first `n_rows` rows; None if there can be none."""
        entry = self.location.stat() if self.location else None
        if entry is None:
            return None
        return {"size": entry.size, "version": entry.version + self.revision}

    def unchanged(self, stamp: Stamp | None, n_rows: int) -> bool:
        """Whether the first `n_rows` rows are surely what they were when they were stamped."""
        return stamp is not None and stamp == self.stamp(n_rows)

    def absence(self) -> Absence:
        """What is absent now. If nothing is, a chunk that goes missing later is an error."""
        return Absence()

    def relayout(self, scratch: Location) -> Relayout:
        """A copy whose `read_bytes` is at most `relayout_bytes`. Writes metadata at most."""
        raise NotImplementedError

    def read_columns(self, left: int, right: int) -> Iterator[np.ndarray]:
        """These columns of all the rows, in pieces from top to bottom, as `blocks` gives values."""
        raise NotImplementedError

    def column_bytes(self, width: int) -> int:
        """As `read_bytes`, for `read_columns` of this width."""
        raise NotImplementedError

    def bind(self, value: object) -> "Source":
        """The readable source, given the computed value of `deferred`."""
        raise NotImplementedError


class Recut(Source):
    """Another source's rows, to be cut at a finer step although that wastes some decoding."""

    def __init__(self, source: Source, step: int) -> None:
        self.source = source
        self.step = step
        self.location = source.location
        self.schema = source.schema
        self.n_rows = source.n_rows
        self.read_bytes = source.read_bytes

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        return self.source.blocks(start, stop, labels)

    def absence(self) -> Absence:
        return self.source.absence()
