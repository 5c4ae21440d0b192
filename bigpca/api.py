"""The commands, as functions. The command line is generated from this module.

Nothing heavy is imported until a command runs, so that `bigpca --help` answers at once.
"""

import functools
import importlib
import inspect
import os
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from bigpca.options import DECLARED, DEFAULTS, Options

Path = str | os.PathLike[str]
Summary = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

MODELLING = (
    *("n_components", "standardize", "no_center", "whiten", "ddof", "alpha"),
    *("normalize_total", "normalize_l2", "log1p", "columns", "exclude", "missing"),
    *("sample_weights", "feature_weights", "solver"),
)
READING = ("variable", "sample_dims", "index", "absent_chunks")
RUNNING = (
    *("precision", "memory", "threads", "device", "scheduler", "worker_timeout", "scratch"),
    *("storage_option", "progress"),
)
SCORING = ("dtype", "max_outliers")
NIGHTLY = ("scores", "window", "max_drift", "accept", "skip", "keep_vanished", "refit")

COMMANDS: dict[str, Any] = {}


def command(*names: str, example: str, required: tuple[str, ...] = ()) -> Callable[[F], F]:
    """Register a function as a command that takes these options as keywords."""
    spellings = {alias: n for n in names for alias in (n, *DECLARED[n].get("aliases", ()))}

    def register(function: F) -> F:
        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for keyword in {*keywords} - {*spellings} - {p.name for p in positional}:
                raise TypeError(f"{function.__name__}() has no option {keyword!r}")
            keywords = {spellings.get(name, name): value for name, value in keywords.items()}
            for name in required:
                if keywords.get(name) is None:
                    raise TypeError(f"{function.__name__}() needs the keyword {name!r}")
            return function(*arguments, **keywords)

        signature = inspect.signature(function)
        *positional, _ = signature.parameters.values()
        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        options = [
            keyword(name) if name in required else keyword(name, default=getattr(DEFAULTS, name))
            for name in names
        ]
        summary = inspect.cleandoc(function.__doc__ or "")
        checked.__doc__ = f"{summary}\n\n{_parameters(positional, names)}"
        vars(checked).update(
            __signature__=signature.replace(parameters=[*positional, *options]),
            arguments=positional,
            options=names,
            required=required,
            help=summary,
            example=example,
        )
        COMMANDS[function.__name__] = checked
        return cast(F, checked)

    return register


ARGUMENTS = {
    "input": "A path, URL or glob; or a zarr, dask, numpy, xarray, sparse or data frame object.",
    "output": "The path or URL to write.",
    "result": "A store that bigpca wrote.",
    "model": "The store that holds the model.",
    "models": "The stores to merge, then the path or URL to write.",
}


def _parameters(positional: Sequence[inspect.Parameter], names: Sequence[str]) -> str:
    entries = {p.name: ARGUMENTS[p.name] for p in positional}
    entries |= {name: DECLARED[name]["help"] for name in names}
    listed = "\n".join(f"{name}\n{textwrap.indent(text, '    ')}" for name, text in entries.items())
    returns = "Returns\n-------\ndict\n    The summary that ``--json`` prints."
    return f"Parameters\n----------\n{listed}\n\n{returns}"


def _call(module: str, name: str, *arguments: Any, options: dict[str, Any]) -> Summary:
    checked = Options.of(options)
    return getattr(importlib.import_module(f"bigpca.{module}"), name)(*arguments, checked)


@command(*MODELLING, *READING, *SCORING, *RUNNING, "overwrite", example="data.zarr out.zarr -k 32")
def run(input: Any, output: Path, **options: Any) -> Summary:
    """Fit, then write every row's scores and reconstruction error."""
    return _call("jobs.batch", "run", input, output, options=options)


@command(*MODELLING, *READING, *RUNNING, "overwrite", example="data.zarr model.zarr -k 0.9")
def fit(input: Any, output: Path, **options: Any) -> Summary:
    """Fit the model alone."""
    return _call("jobs.batch", "fit", input, output, options=options)


@command(
    *("model", "n_components", *READING, *SCORING, *RUNNING, "overwrite"),
    required=("model",),
    example="new.zarr out.zarr --model model.zarr",
)
def transform(input: Any, output: Path, **options: Any) -> Summary:
    """Project and score rows with a stored model."""
    return _call("jobs.batch", "transform", input, output, options=options)


@command("n_components", "dtype", *RUNNING, "overwrite", example="out.zarr smooth.zarr")
def reconstruct(result: Path, output: Path, **options: Any) -> Summary:
    """Turn scores back into the input's shape and units."""
    return _call("jobs.reconstruct", "reconstruct", result, output, options=options)


@command(
    *(*MODELLING, *READING, *SCORING, *NIGHTLY, *RUNNING, "overwrite"),
    example="'days/*.zarr' model.zarr -k 20 --scores tonight.zarr --max-outliers 0.1",
)
def update(input: Any, model: Path, **options: Any) -> Summary:
    """Create the model, or fold in the rows that are new."""
    return _call("jobs.update", "update", input, model, options=options)


@command("n_components", "memory", "storage_option", "overwrite", example="a.zarr b.zarr both.zarr")
def merge(*models: Path | Sequence[Path], **options: Any) -> Summary:
    """Make the exact model of several models' rows together."""
    paths = [p for item in models for p in (item if isinstance(item, list | tuple) else [item])]
    return _call("jobs.merge", "merge", paths[:-1], *(paths[-1:] or [None]), options=options)


@command("alpha", *READING, *RUNNING, example="good.zarr model.zarr")
def calibrate(input: Any, model: Path, **options: Any) -> Summary:
    """Set a model's control limits from known-good rows."""
    return _call("jobs.calibrate", "calibrate", input, model, options=options)


@command(*MODELLING, *READING, "dtype", *RUNNING, example="data.zarr -k 32 --memory 2GB")
def plan(input: Any, **options: Any) -> Summary:
    """Say how `run` would go, from metadata alone."""
    return _call("jobs.describe", "plan", input, options=options)


@command(
    *("model", "row", "top", "n_components", *READING, "storage_option"),
    required=("model", "row"),
    example="data.zarr --model model.zarr --row 48213",
)
def explain(input: Any, **options: Any) -> Summary:
    """Rank the features that make up one row's error and T²."""
    return _call("jobs.explain", "explain", input, options=options)


@command("memory", "storage_option", "overwrite", example="out.zarr scores.parquet")
def export(result: Path, output: Path, **options: Any) -> Summary:
    """Write the row outputs as .parquet or .csv, or the bare model as .npz."""
    return _call("jobs.export", "export", result, output, options=options)


@command("storage_option", example="out.zarr")
def info(result: Path, **options: Any) -> Summary:
    """Show what a store holds, and the variance and error against k."""
    return _call("jobs.describe", "info", result, options=options)


@command("data", "memory", "storage_option", "overwrite", example="out.zarr report.html")
def report(result: Path, output: Path, **options: Any) -> Summary:
    """Write one self-contained HTML page about a result."""
    return _call("reporting.page", "report", result, output, options=options)


@command("n_components", *RUNNING, "overwrite", example="")
def demo(output: Path | None = None, **options: Any) -> Summary:
    """Run the main job on made-up data, kept in the folder OUTPUT if one is given."""
    return _call("jobs.demo", "demo", output, options=options)
