"""Every option, declared once for the command line, the functions and the estimator."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from bigpca.options import parsers
from bigpca.options.declaration import Declaration, Group, Storage, choice, option, switch, value
from bigpca.options.secrets import public_url
from bigpca.types import (
    AUTO_COMPONENTS,
    AbsentChunks,
    Components,
    DaskClient,
    Data,
    Device,
    FloatName,
    Header,
    Join,
    Json,
    MissingPolicy,
    Precision,
    Rotation,
    SolverName,
    Total,
    Weights,
)

_NAMES = "str, int or a list of them"
_WEIGHTS = "str, path or array"


# fmt: off
@dataclass(frozen=True)
class Options:
    """The checked options of one call, or those that a model stores."""

    n_components: float = option(0.95, value(
        parsers.components, "K", 'int, float or "auto"',
        "Components to keep: a count, a fraction of the variance, or auto (above the noise).",
        Group.MODEL, Storage.STORED, alias="k"))
    standardize: bool = switch(
        "Scale each feature to unit variance.", Group.PREPROCESSING, Storage.FIXED)
    no_center: bool = switch("Do not subtract the mean.", Group.PREPROCESSING, Storage.FIXED)
    whiten: bool = switch("Scale the scores to unit variance.", Group.MODEL, Storage.FIXED)
    ddof: float = option(1, value(
        parsers.not_negative, "N", "float",
        "Variances divide by n - ddof.", Group.MODEL, Storage.FIXED))
    alpha: float = option(0.01, value(
        parsers.probability, "P", "float",
        "False-alarm rate of each control limit.", Group.MODEL, Storage.FIXED))
    min_nonzero: int | None = option(None, value(
        parsers.count, "N", "int",
        "Leave out the rows with fewer non-zero values.", Group.PREPROCESSING, Storage.FIXED))
    normalize_total: Total | None = option(None, value(
        parsers.total, "N", 'float or "median"',
        "First scale each row to this sum, or to the median one.",
        Group.PREPROCESSING, Storage.FIXED))
    normalize_l2: bool = switch(
        "First scale each row to unit length.", Group.PREPROCESSING, Storage.FIXED)
    log1p: bool = switch(
        "Take log(1 + x), after any normalizing.", Group.PREPROCESSING, Storage.FIXED)
    columns: tuple[str, ...] = option((), value(
        parsers.names, "NAMES", _NAMES,
        "Features to use: comma-separated names, positions or ranges, or a boolean var column.",
        Group.PREPROCESSING, Storage.FIXED))
    exclude: tuple[str, ...] = option((), value(
        parsers.names, "NAMES", _NAMES,
        "Features to leave out.", Group.PREPROCESSING, Storage.FIXED))
    top_variable: int | None = option(None, value(
        parsers.count, "N", "int",
        "Keep the N most variable genes, by their dispersion among those of like mean.",
        Group.PREPROCESSING, Storage.FIXED))
    remove: tuple[str, ...] = option((), value(
        parsers.names, "TERM", "str or a list of them",
        "Regress out month, dayofyear, trend, file, or a label of the rows.",
        Group.PREPROCESSING, Storage.FIXED, repeatable=True))
    clip: float | None = option(None, value(
        parsers.positive, "X", "float",
        "Limit the standardized values to X deviations from the mean.",
        Group.PREPROCESSING, Storage.FIXED))
    missing: MissingPolicy = option("error", choice(
        MissingPolicy, "What to do with scattered NaNs.", Group.PREPROCESSING, Storage.FIXED))
    # In a model's options, True stands for weights that were given as values.
    feature_weights: Weights | Literal[True] | None = option(None, value(
        parsers.path_or_object, "WEIGHTS", _WEIGHTS,
        "Weights of the features' variances: an array, a column, or coslat.",
        Group.PREPROCESSING, Storage.FIXED))
    sample_weights: Weights | Literal[True] | None = option(None, value(
        parsers.path_or_object, "WEIGHTS", _WEIGHTS,
        "How often each row counts: an array or a column.", Group.PREPROCESSING, Storage.FIXED))
    solver: SolverName = option("auto", choice(
        SolverName, "The route; auto takes the cheapest that fits.", Group.MODEL))

    variable: tuple[str, ...] = option((), value(
        parsers.names, "NAME", "str or a list of them",
        "The array inside a group or file.", Group.INPUT, Storage.FIXED, repeatable=True))
    sample_dims: tuple[str, ...] = option((), value(
        parsers.names, "DIM", _NAMES,
        "An axis that indexes rows, by name or number; by default time, or else the first.",
        Group.INPUT, Storage.FIXED, repeatable=True))
    select: tuple[str, ...] = option((), value(
        parsers.conditions, "NAME=A:B", "str or a list of them",
        "Take only this range or value of a coordinate or label.",
        Group.INPUT, Storage.FIXED, repeatable=True))
    join: Join | None = option(None, choice(
        Join, "For files with different named features: the common ones, or absent ones as 0.",
        Group.INPUT, Storage.STORED))
    index: str | None = option(None, value(
        str, "COLUMN", "str", "The column that labels rows.", Group.INPUT, Storage.STORED))
    header: Header | None = option(None, choice(
        Header, "Whether a CSV file's first line holds names; by default the text tells.",
        Group.INPUT, Storage.STORED))
    nodata: tuple[float, ...] = option((), value(
        parsers.finite_numbers, "VALUE", "float or a list of them",
        "A value that stands for a missing one.", Group.INPUT, Storage.FIXED, repeatable=True))
    absent_chunks: AbsentChunks = option("error", choice(
        AbsentChunks, "Whether rows with no stored chunk are an error or the fill value.",
        Group.INPUT, Storage.STORED))
    dtype: FloatName | None = option(None, choice(
        FloatName, "Type of the scores; by default float32, or float64 for wider input.",
        Group.OUTPUT, Storage.STORED))
    rotate: Rotation | None = option(None, choice(
        Rotation, "Rotate the components, for patterns that are easier to read.", Group.OUTPUT))
    as_list: bool = switch("Write the scores as one column of lists.", Group.OUTPUT)
    keep: tuple[str, ...] = option((), value(
        parsers.names, "COLUMNS", _NAMES,
        "Columns of the input to carry over into the table.", Group.OUTPUT))

    model: str | None = option(None, value(
        parsers.path_or_object, "MODEL", "str or path",
        "A stored model, or any result.", Group.TASK))
    row: int | None = option(None, value(
        parsers.row_number, "N", "int", "The row to explain, counted from 0.", Group.TASK))
    at: str | None = option(None, value(
        parsers.label, "LABEL", "str, time, number, tuple or dict",
        "The row to explain, by its time, its name, or its position such as y=3,x=7.", Group.TASK))
    flagged: bool = switch("Explain all the flagged rows together.", Group.TASK)
    top: int = option(10, value(
        parsers.count, "N", "int", "How many features to list.", Group.TASK))
    data: Data | None = option(None, value(
        parsers.path_or_object, "INPUT", "str, path or object",
        "The input that was scored, if the result cannot find it.", Group.TASK))
    scores: str | None = option(None, value(
        parsers.path_or_object, "OUTPUT", "str or path",
        "Write the new rows' scores here.", Group.TASK))
    window: int | None = option(None, value(
        parsers.count, "N", "int",
        "Keep only the rows of the latest N updates.", Group.TASK, Storage.FIXED))
    max_outliers: float | None = option(None, value(
        parsers.fraction, "FRACTION", "float",
        "Trip the gate if more than this share of rows are outliers.", Group.GATES, Storage.STORED))
    max_drift: float | None = option(None, value(
        parsers.not_negative, "DEGREES", "float",
        "Trip the gate if the largest principal angle would exceed this.",
        Group.GATES, Storage.STORED))
    baseline: str | None = option(None, value(
        parsers.path_or_object, "MODEL", "str or path",
        "A frozen model by which the gates judge new rows too, to catch slow drift.",
        Group.GATES, Storage.STORED))
    accept: bool = switch("Fold in the rows that a gate is holding.", Group.GATES)
    skip: bool = switch("Drop the rows that a gate is holding, for good.", Group.GATES)
    only: tuple[str, ...] = option((), value(
        parsers.paths, "WHAT", "str, path or a list of them",
        "Accept or skip just this held file, or flagged for the flagged rows. With --accept, "
        "also a new file that looks like a vanished one.",
        Group.GATES, repeatable=True))
    updates: int = option(1, value(
        parsers.count, "N", "int", "How many of the latest updates to undo.", Group.TASK))
    keep_vanished: bool = switch("Keep the moments of rows that are no longer there.", Group.TASK)
    refit: bool = switch("Read the old rows again, and forget those that are gone.", Group.TASK)

    precision: Precision = option("auto", choice(
        Precision, "The arithmetic; auto uses float32 where it is checked to suffice.",
        Group.RESOURCES, Storage.STORED))
    memory: int | None = option(None, value(
        parsers.byte_count, "SIZE", "int or str",
        "Peak memory, such as 2GB; by default 60% of what is free.", Group.RESOURCES))
    threads: int | None = option(None, value(
        parsers.count, "N", "int", "Local threads; by default every core.", Group.RESOURCES))
    device: Device = option("cpu", choice(
        Device, "Where dense tiles are multiplied.", Group.RESOURCES))
    scheduler: str | DaskClient | None = option(None, value(
        parsers.path_or_object, "ADDRESS", "str or distributed.Client",
        "A dask.distributed scheduler to run on.", Group.RESOURCES))
    worker_timeout: float = option(60, value(
        parsers.positive, "SECONDS", "float",
        "How long to wait while the cluster has no worker.", Group.RESOURCES))
    scratch: str | None = option(None, value(
        parsers.path_or_object, "DIR", "str or path",
        "Where data may be rechunked or kept; by default beside a local output, else the "
        "temporary folder.", Group.RESOURCES))
    storage_option: Mapping[str, str] | None = option(None, value(
        parsers.key_value_pairs, "KEY=VALUE", "dict",
        "A setting for object storage, such as endpoint=URL.",
        Group.RESOURCES, alias="storage_options", repeatable=True, secret=True))
    overwrite: bool = switch("Compute again and replace an earlier result.", Group.OUTPUT)
    progress: bool = switch("Show progress bars.", Group.OUTPUT)
    verbose: bool = switch("Log progress on stderr, in lines with timestamps.", Group.OUTPUT)

    given: frozenset[str] = frozenset()  # the options that were not left out
    # fmt: on

    @property
    def has_gate(self) -> bool:
        return self.max_outliers is not None or self.max_drift is not None

    @property
    def asked_components(self) -> Components:
        """`n_components` as a user writes it."""
        return "auto" if self.n_components == AUTO_COMPONENTS else self.n_components

    def settings(self) -> dict[str, Json]:
        """The options that a model stores, as JSON and without secrets."""
        settings = {name: _as_json(getattr(self, name)) for name in STORED}
        settings["n_components"] = self.asked_components
        for name in ("feature_weights", "sample_weights"):
            if not isinstance(getattr(self, name), str | None):
                settings[name] = True  # they were given as values
        return settings

    @classmethod
    def from_settings(cls, settings: Mapping[str, Json]) -> "Options":
        values: dict[str, Any] = {
            name: tuple(setting) if isinstance(setting, list) else setting
            for name, setting in settings.items()
            if name in STORED
        }
        if values.get("n_components") == "auto":
            values["n_components"] = AUTO_COMPONENTS
        return cls(**values)

    def as_stored(self) -> "Options":
        """What a model keeps of these options."""
        return Options.from_settings(self.settings())

    def inheriting(self, stored: "Options", names: Iterable[str]) -> "Options":
        """These options, with any of `names` that were left out taken from a model's."""
        left_out = {name: getattr(stored, name) for name in names if name not in self.given}
        return replace(self, **left_out)


def _as_json(setting: object) -> Json:
    if setting is None or isinstance(setting, (int, float)):
        return setting
    if isinstance(setting, str):
        return public_url(setting)
    return list(setting) if isinstance(setting, tuple) else None


DECLARED: dict[str, Declaration] = {
    item.name: item.metadata[Declaration] for item in fields(Options) if item.metadata
}
DEFAULTS = Options()
STORED = tuple(name for name, item in DECLARED.items() if item.storage is not Storage.NOT_STORED)
FIXED = tuple(name for name, item in DECLARED.items() if item.storage is Storage.FIXED)
