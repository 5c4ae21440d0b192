"""What the commands return, and `--json` prints. docs/command-line.md says what the keys mean."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypeAlias, TypedDict

from bigpca.types import Components, Json


class CallSummary(TypedDict):
    """What this call did."""

    command: str
    timestamp: str  # when it was called, in UTC
    passes: int
    rows_read: int
    seconds: float
    remarks: list[str]


class ModelSummary(TypedDict):
    n_samples: int
    n_features: int
    n_components: int
    explained_variance: list[float]
    explained_variance_ratio: list[float]
    total_variance: float
    mean_reconstruction_error: float | None  # None if no row could be scored
    total_reconstruction_error: float
    masked_columns: int
    solver: str
    model_id: str
    q_limit: float
    t2_limit: float
    alpha: float
    limits_method: str
    total_weight: NotRequired[float]  # with sample weights
    no_limit_reason: NotRequired[str]  # where a limit could not be set
    limits_age_days: NotRequired[float]  # of calibrated limits


class ReadingSummary(TypedDict):
    """What was left out or filled in."""

    skipped_rows: int
    dropped_fraction: float
    missing_cells: int
    missing_by_column: dict[str, int]
    absent_chunks: int
    absent_features: int  # of the model's, which --join outer read as 0 in some or all rows
    label_columns: list[str]


class OutlierSummary(TypedDict):
    n_outliers: int
    outlier_fraction: float


class ScoreSummary(OutlierSummary):
    """Of the scored rows. These figures replace those of the model's training rows."""

    n_samples: int
    mean_reconstruction_error: float | None
    total_reconstruction_error: float


class StoreSummary(CallSummary, ModelSummary):
    """Of `merge` and `reconstruct`."""


class FitSummary(StoreSummary, ReadingSummary):
    solver_reason: str


class TransformSummary(StoreSummary, ReadingSummary, OutlierSummary):
    gate: NotRequired[str]  # why it tripped


class RunSummary(TransformSummary):
    solver_reason: str


class DemoSummary(RunSummary):
    worst_row: int


class CalibrateSummary(StoreSummary, ReadingSummary):
    calibration_rows: int


class Drift(TypedDict):
    max_principal_angle: float
    mean_principal_angle: float
    mean_shift: float
    new_rows_error: float
    expected_error: float
    principal_angles: list[float]


class MovedFeature(TypedDict):
    feature: str
    shift: float  # of the new rows' mean, in deviations of the baseline, or else of the model


class GateFigures(TypedDict, total=False):
    moved_most: list[MovedFeature]
    influence: float  # the most by which the flagged rows multiply a variance
    baseline_outlier_fraction: float
    baseline_angle: float  # the largest principal angle to the baseline, in degrees


class RowPlace(TypedDict):
    file: str
    row_in_file: int
    label: str | None


class Trouble(TypedDict):
    """What tripped a gate."""

    began: RowPlace | None
    features: list[str]  # that carry it, the worst first


class HoldSummary(TypedDict):
    since: str | None
    reason: str
    rows: int
    files: list[str]
    trouble: Trouble | None


EventKind: TypeAlias = Literal["alert", "accept", "skip", "rollback"]


class Event(TypedDict):
    time: str
    kind: EventKind
    rows: int
    files: list[str]  # the first few
    reason: str


class WatchSummary(TypedDict):
    hold: HoldSummary | None
    events: list[Event]


class NewRowsSummary(GateFigures, total=False):
    """What an update adds to its summary if it read rows."""

    solver_reason: str
    skipped_rows: int
    dropped_fraction: float
    missing_cells: int
    missing_by_column: dict[str, int]
    absent_chunks: int
    absent_features: int  # of the model's, which --join outer read as 0 in some or all rows
    label_columns: list[str]
    n_outliers: int
    outlier_fraction: float
    reread_outlier_fraction: float  # of old rows that changed
    drift: Drift
    rows_skipped: int
    gate: str
    trouble: Trouble
    held_rows: int
    held_files: list[str]
    changed_files: list[str]  # whose old rows changed, and trip a gate
    passes_now: bool  # the rows are held only for an earlier night's alert


class UpdateSummary(StoreSummary, NewRowsSummary):
    rows_added: int
    updated: bool


class RollbackSummary(StoreSummary):
    updates_undone: int
    held_rows: int
    held_files: list[str]


class PlanSummary(CallSummary):
    n_samples: int | None  # None if only reading tells
    n_features: int
    n_components: Components
    solver: str
    solver_reason: str
    peak_memory: int
    memory_budget: int
    tasks: int
    threads: int
    workers: int
    scratch_bytes: int
    scratch_folder: NotRequired[str]  # where those would be
    local_copy_bytes: NotRequired[int]  # of remote input, kept so that it is fetched once
    local_copy_folder: NotRequired[str]


class Contribution(TypedDict):
    """One feature's part in a row's error or T²."""

    feature: str
    column: int
    contribution: float
    share: float
    value: float
    reconstructed: float


class Explanation(TypedDict):
    """Of one row; or summed over the flagged rows, with None for what only one row has."""

    row: int | None
    label: str | None
    file: str | None
    row_in_file: int | None
    n_outliers: NotRequired[int]  # these two, for the flagged rows
    outlier_fraction: NotRequired[float]
    reconstruction_error: float
    t2: float
    q_limit: float
    t2_limit: float
    no_limit_reason: NotRequired[str]
    outlier: bool
    error_contributions: list[Contribution]
    t2_contributions: list[Contribution]


class ExplainSummary(CallSummary, Explanation):
    pass


class ExportSummary(StoreSummary):
    output: str
    rows_written: int


class ReportSummary(StoreSummary):
    output: str
    bytes_written: int


class Provenance(TypedDict):
    command: str
    bigpca: str
    created: str
    inputs: list[str]
    key: str  # the same for the same command on unchanged input
    reading: NotRequired[dict[str, Json]]  # the options with which `transform` read its input


class ArraySummary(TypedDict):
    dims: list[str]
    shape: list[int]
    dtype: str


class CurvePoint(TypedDict):
    k: int
    eigenvalue: float
    variance_kept: float
    mean_reconstruction_error: float


class HistoryEntry(TypedDict):
    """One update. The first has no model to be compared with, and so holds None."""

    time: str
    rows_added: int
    n_samples: int
    max_principal_angle: float | None
    mean_principal_angle: float | None
    mean_shift: float | None
    new_rows_error: float | None
    expected_error: float | None
    outlier_fraction: float | None


class InfoSummary(StoreSummary, NewRowsSummary, WatchSummary):
    """It also holds the summary of the command that wrote the store."""

    rows_added: NotRequired[int]
    updated: NotRequired[bool]
    updates_undone: NotRequired[int]
    undoable_updates: int
    format_version: int
    has_moments: bool
    settings: Mapping[str, Json]
    provenance: Provenance
    arrays: dict[str, ArraySummary]
    auto_components: int | None  # where `-k auto` would cut; None if past the known eigenvalues
    by_k: list[CurvePoint]
    history: list[HistoryEntry]


GatedSummary: TypeAlias = RunSummary | TransformSummary | UpdateSummary
