"""Every option, declared once for the command line, the functions and the estimator."""

import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from bigpca.errors import InputError


def _size(value: Any) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if str(value).strip()[:1] in {*".0123456789"} and (size := parse_bytes(str(value))) >= 1:
            return size
    raise ValueError("a size such as 500MB or 2GiB")


def _number(kind: type, accepts: Callable[[Any], bool], wanted: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        try:
            number = kind(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(wanted) from None
        if isinstance(value, bool) or number != float(value) or not accepts(number):
            raise ValueError(wanted)
        return number

    return parse


def _components(value: Any) -> float:
    wanted = "a count of at least 1, or a fraction between 0 and 1"
    number = _number(float, lambda k: 0 < k < 1 or (k > 1 and k.is_integer()) or k == 1, wanted)
    if number(value) == 1 and not isinstance(value, numbers.Integral) and value != "1":
        raise ValueError(f"{wanted} (1.0 could be either)")
    return number(value) if number(value) < 1 else int(number(value))


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def _names(value: Any) -> tuple[str, ...]:
    if isinstance(value, str | numbers.Integral):
        names = tuple(name.strip() for name in str(value).split(",") if name.strip())
        if not names:  # as from an unset shell variable
            raise ValueError("one or more names")
        return names
    if hasattr(value, "iloc") and getattr(value, "dtype", None) == "bool":  # a mask, with names
        value = value.index[value]
    if not isinstance(value, Iterable):
        raise ValueError("names or positions")
    names = tuple(str(item) for item in value)
    if set(names) <= {"True", "False"} and names[1:]:  # a mask, of Python's bools or numpy's
        raise ValueError("names or positions, such as numpy.flatnonzero(mask)")
    return names


def _pairs(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(name): str(item) for name, item in value.items()}
    items = [value] if isinstance(value, str) else list(value)
    if not all("=" in item for item in items):
        raise InputError("--storage-option takes KEY=VALUE.")  # the value may be a secret
    return dict(item.split("=", 1) for item in items)


def _as_given(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _option(
    default: Any,
    help: str,
    parse: Callable[[Any], Any] | None = None,
    metavar: str | None = None,
    **details: Any,
) -> Any:
    """`kept` options are stored in the model. `fixed` ones may not change afterwards."""
    parse = parse or (_flag if default is False else _as_given)
    details["kept"] = details.get("kept") or details.get("fixed")
    metadata = {"help": help, "parse": parse, "metavar": metavar, **details}
    return field(default=default, metadata=metadata, repr=not details.get("secret"))


def _choice(help: str, *choices: str | None, **details: Any) -> Any:
    names = [choice for choice in choices if choice]

    def parse(value: Any) -> str:
        name = getattr(value, "__name__", str(value))  # a dtype may be given as a type
        if name not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return name

    return _option(choices[0], help, parse, "|".join(names), **details)


_count = _number(int, lambda n: n >= 1, "a whole number of at least 1")
_positive = _number(float, lambda x: 0 < x < float("inf"), "a positive number")
_not_negative = _number(float, lambda x: 0 <= x < float("inf"), "a number of at least 0")
_fraction = _number(float, lambda x: 0 <= x <= 1, "a fraction from 0 to 1")
_rate = _number(float, lambda x: 0 < x < 1, "a fraction between 0 and 1")
_row = _number(int, lambda n: n >= 0, "a row number of at least 0")


# fmt: off
@dataclass(frozen=True)
class Options:
    n_components: float = _option(
        0.95, "Components to keep: a count, or a fraction of the variance.", _components, "K",
        aliases=("k",), kept=True)
    standardize: bool = _option(False, "Scale each feature to unit variance.", fixed=True)
    no_center: bool = _option(False, "Do not subtract the mean.", fixed=True)
    whiten: bool = _option(False, "Scale the scores to unit variance.", fixed=True)
    ddof: float = _option(1, "Variances divide by n - ddof.", _not_negative, "N", fixed=True)
    alpha: float = _option(0.01, "False-alarm rate of each control limit.", _rate, "P", fixed=True)
    normalize_total: float | None = _option(
        None, "First scale each row to this sum.", _positive, "N", fixed=True)
    normalize_l2: bool = _option(False, "First scale each row to unit length.", fixed=True)
    log1p: bool = _option(False, "Take log(1 + x), after any normalizing.", fixed=True)
    columns: tuple[str, ...] = _option(
        (), "Features to use: comma-separated names or positions, or a boolean var column.",
        _names, "NAMES", fixed=True)
    exclude: tuple[str, ...] = _option((), "Features to leave out.", _names, "NAMES", fixed=True)
    missing: str = _choice(
        "What to do with scattered NaNs.", "error", "drop-rows", "drop-columns", "mean", fixed=True)
    feature_weights: Any = _option(
        None, "Weights of the features' variances: an array, a column, or coslat.", None, "WEIGHTS",
        fixed=True)
    sample_weights: Any = _option(
        None, "How often each row counts: an array or a column.", None, "WEIGHTS", fixed=True)
    solver: str = _choice(
        "The route; auto takes the cheapest that fits.", "auto", "scatter", "gram", "krylov")

    variable: tuple[str, ...] = _option(
        (), "The array inside a group or file.", _names, "NAME", repeatable=True, fixed=True)
    sample_dims: tuple[str, ...] = _option(
        (), "An axis that indexes rows, by name or number; by default the first.", _names, "DIM",
        repeatable=True, fixed=True)
    index: str | None = _option(None, "The column that labels rows.", str, "COLUMN", kept=True)
    absent_chunks: str = _choice(
        "Whether rows with no stored chunk are an error or the fill value.", "error", "fill",
        kept=True)
    dtype: str | None = _choice(
        "Type of the scores; by default float32, or float64 for wider input.",
        None, "float16", "float32", "float64", kept=True)

    model: Any = _option(None, "A stored model, or any result.", None, "MODEL")
    row: int = _option(0, "The row to explain, counted from 0.", _row, "N")
    top: int = _option(10, "How many features to list.", _count, "N")
    data: Any = _option(None, "The input, to name the worst rows' features.", None, "INPUT")
    scores: Any = _option(None, "Write the new rows' scores here.", None, "OUTPUT")
    window: int | None = _option(
        None, "Keep only the rows of the latest N updates.", _count, "N", fixed=True)
    max_outliers: float | None = _option(
        None, "Exit with 3 if more than this share of rows are outliers.", _fraction, "FRACTION",
        kept=True)
    max_drift: float | None = _option(
        None, "Exit with 3 if the largest principal angle would exceed this.", _not_negative,
        "DEGREES", kept=True)
    accept: bool = _option(False, "Fold in the rows that a gate is holding.")
    skip: bool = _option(False, "Drop the rows that a gate is holding, for good.")
    keep_vanished: bool = _option(False, "Keep the moments of rows that are no longer there.")
    refit: bool = _option(False, "Read the old rows again, and forget those that are gone.")

    precision: str = _choice(
        "The arithmetic; auto uses float32 where it is checked to suffice.", "auto", "float64",
        kept=True)
    memory: int | None = _option(
        None, "Peak memory, such as 2GB; by default 60% of what is free.", _size, "SIZE")
    threads: int | None = _option(None, "Local threads; by default every core.", _count, "N")
    device: str = _choice("Where dense tiles are multiplied.", "cpu", "cuda")
    scheduler: Any = _option(None, "A dask.distributed scheduler to run on.", None, "ADDRESS")
    worker_timeout: float = _option(
        60, "How long to wait while the cluster has no worker.", _positive, "SECONDS")
    scratch: Any = _option(
        None, "Where data may be rechunked; by default beside the output.", None, "DIR")
    storage_option: Mapping[str, str] | None = _option(
        None, "A setting for object storage, such as endpoint=URL.", _pairs, "KEY=VALUE",
        aliases=("storage_options",), repeatable=True, secret=True)
    overwrite: bool = _option(False, "Compute again and replace an earlier result.")
    progress: bool = _option(False, "Show progress bars.")

    given: frozenset[str] = frozenset()  # the options that were not left out
    # fmt: on

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Options":
        """Checked options. None stands for one that is left out."""
        parsed = {}
        for name, value in values.items():
            if value is not None:
                try:
                    parsed[name] = DECLARED[name]["parse"](value)
                except InputError:
                    raise
                except (ValueError, TypeError) as error:
                    raise InputError(f"{flag(name)} must be {error}, not {value!r:.80}.") from None
        if parsed.get("accept") and parsed.get("skip"):
            raise InputError("give --accept or --skip, not both.")
        if parsed.get("keep_vanished") and parsed.get("refit"):
            raise InputError("give --keep-vanished or --refit, not both.")
        return cls(**parsed, given=frozenset(parsed))

    def settings(self) -> dict[str, Any]:
        """What a model keeps, as JSON. Weights given as values are only noted, as True."""
        return dict(self._settings)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return {name: _plain(getattr(self, name)) for name in KEPT}

    def inheriting(self, settings: Mapping[str, Any], names: tuple[str, ...]) -> "Options":
        """These options, with any of `names` that were left out taken from a model's settings."""
        stored = {name: settings[name] for name in names if name in settings}
        left_out = {name: value for name, value in stored.items() if name not in self.given}
        tuples = {name: tuple(v) for name, v in left_out.items() if isinstance(v, list)}
        return replace(self, **{**left_out, **tuples})


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, str):
        return re.sub(r"(?<=://)[^/]*:[^/]*@|\?.*", "", value) if "://" in value else value
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        return list(value)
    return True


def flag(name: str) -> str:
    return "-k" if name == "n_components" else "--" + name.replace("_", "-")


DECLARED = {item.name: item.metadata for item in fields(Options) if item.metadata}
DEFAULTS = Options()
KEPT = tuple(name for name, details in DECLARED.items() if details["kept"])
FIXED = tuple(name for name, details in DECLARED.items() if details.get("fixed"))
