"""The stored format's names and JSON documents. docs/result-format.md describes the format.

Every key here is in users' stores. Classes elsewhere may be renamed freely, because they reach
storage only through the `*_format.py` files.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NotRequired, TypeAlias, TypedDict

from bigpca.results.limits_format import LimitsAttributes
from bigpca.summaries import Event, Provenance, Trouble
from bigpca.types import Json

FORMAT_VERSION = 2
# A model with none of these is written in format 1. Readers of that would pass over them.
FORMAT_2_SETTINGS = ("select", "join", "min_nonzero", "top_variable", "remove", "clip")
MARK = "bigpca_format"  # the attribute that holds the version
METADATA = "zarr.json"  # of the root, and of each array
ROW_OUTPUTS = ("scores", "reconstruction_error", "t2", "outlier")
SCORED_ROWS = "scored_rows"  # in the summary of a night's scores: its ranges of rows
RESERVED = {
    *("mean", "scale", "components", "explained_variance", "explained_variance_ratio"),
    *("reconstruction", "component", "model", "moments", METADATA, *ROW_OUTPUTS),
}


def stored_name(name: str) -> str:
    """A user's name for an axis or coordinate, made safe as the name of an array."""
    safe = re.sub(r"[^\w .+-]|^[._ ]|[. ]$", "_", name)
    return f"input_{safe}" if safe.lower() in RESERVED or safe[:2] in ("", "__") else safe


def stored_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(stored_name, names))


class FieldDocument(TypedDict):
    name: str
    dims: list[str]
    shape: list[int]
    attrs: Mapping[str, Json]
    stored_dims: list[str]


class FeaturesDocument(TypedDict):
    dtype: str
    fields: list[FieldDocument]
    sample_dims: list[str]
    named: bool
    coords: dict[str, list[str]]  # each one's dimensions, all under the input's names
    input_width: int
    input_names: str  # a digest
    # Without this, the input may have been a table with neither names nor labels.
    label_columns: NotRequired[list[str]]


class ModelAttributes(LimitsAttributes):
    bigpca_format: int
    model_id: str
    lineage: str | None
    n_samples: int
    total_weight: float
    total_variance: float
    input_epsilon: float
    solver: str
    settings: Mapping[str, Json]
    features: FeaturesDocument
    step_constants: NotRequired[Mapping[str, Json]]


class SamplesDocument(TypedDict):
    dims: list[str]
    shape: list[int]
    label_name: str | None
    row_numbers: str | None  # the array that numbers the rows, if they are only some of the input's
    coords: dict[str, list[str]]


RangeDocument: TypeAlias = tuple[str, int, int]  # a source, and the start and stop of rows in it


class HoldDocument(TypedDict):
    gates: list[float | None]  # --max-outliers and --max-drift
    rows: list[RangeDocument]
    reason: str
    stamps: Mapping[str, Mapping[str, Json] | None]
    skipped: NotRequired[list[RangeDocument]]
    changed: NotRequired[list[RangeDocument]]
    since: NotRequired[str | None]
    trouble: NotRequired[Trouble | None]
    baseline: NotRequired[str | None]


class UndoneRows(TypedDict):
    """The rows that an update came to know."""

    rows: list[RangeDocument]
    skipped: list[RangeDocument]  # those of them that it left out
    stamps: Mapping[str, Mapping[str, Json] | None]
    has_changed_rows: bool  # old ones, which it read again


class UndoPoint(TypedDict):
    """The model before an update."""

    number: int  # names its array in `past_models/`
    scatters: dict[str, str]  # where this store has each of its scatter matrices
    history_until: float  # the time of its last update
    undone: UndoneRows


class NightlyDocument(TypedDict):
    undo: list[UndoPoint]  # the latest first
    hold: HoldDocument | None
    events: list[Event]


class RootAttributes(ModelAttributes):
    samples: SamplesDocument | None  # None for a model alone
    provenance: Provenance
    summary: Mapping[str, object]
    coordinates: NotRequired[str]  # for xarray
    nightly: NotRequired[NightlyDocument]


class NamedConfiguration(TypedDict):
    name: str
    configuration: NotRequired[Mapping[str, Json]]


class ChunkShape(TypedDict):
    chunk_shape: list[int]


class ChunkGrid(TypedDict):
    name: str
    configuration: ChunkShape


class Node(TypedDict, total=False):
    """zarr's metadata of an array. A group has only the first three keys."""

    zarr_format: int
    node_type: str
    attributes: Mapping[str, Json]
    shape: list[int]
    data_type: str
    chunk_grid: ChunkGrid
    chunk_key_encoding: NamedConfiguration
    fill_value: Json
    codecs: list[NamedConfiguration]
    dimension_names: list[str]


class Consolidated(TypedDict):
    kind: str
    must_understand: bool
    metadata: dict[str, Node]


class Root(TypedDict):
    """A result's own `zarr.json`."""

    zarr_format: int
    node_type: str
    attributes: RootAttributes
    consolidated_metadata: Consolidated


def nodes_of(root: Root) -> dict[str, Node]:
    """By their paths. Another program may have dropped them when it edited the store."""
    consolidated = root.get("consolidated_metadata")
    return consolidated["metadata"] if consolidated else {}


class SegmentDocument(TypedDict):
    rows: list[tuple[str, int, int]]
    lost: bool
    count: NotRequired[int]  # these two, if it has moments
    weight: NotRequired[float]


class SnapshotDocument(TypedDict):
    n_rows: int
    stamp: Mapping[str, Json] | None
    head: str | None
    state: str | None
    absent: list[tuple[int, int]]
    slab_rows: int | None
    weights: str | None
    gone: bool
    content: NotRequired[list[Json]]  # the fields of a `Content`
    checksum: NotRequired[list[int]]  # and of a `Checksum`
    skipped: NotRequired[list[tuple[int, int, int, int]]]  # and of each `StretchDigest`
    copy: NotRequired[bool]
    lost: NotRequired[list[tuple[int, int]]]
    searched: NotRequired[bool]  # for absent rows, whatever its format
    times: NotRequired[tuple[int, int]]
    rules: NotRequired[list[str]]
    numeric: NotRequired[bool]  # its place among the files is by the numbers in its name


class LedgerDocument(TypedDict):
    segments: list[SegmentDocument]
    sources: dict[str, SnapshotDocument]


class HoldFile(HoldDocument):
    """The file `.MODEL.held`."""

    model: list[float]  # the count, total variance and rows seen of its model; empty with no hold
    store: str | None  # which publishing of the model it belongs to
    events: list[Event]
