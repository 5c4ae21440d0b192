"""The command line's commands, made from the signatures of the functions in `bigpca.api`."""

import inspect
import sys
from collections.abc import Callable
from functools import partial

import click

from bigpca.api.applying import explain, reconstruct, transform
from bigpca.api.fitting import fit, plan, run
from bigpca.api.keywords import option_names, shown_default
from bigpca.api.results import demo, export, info, report
from bigpca.api.updating import calibrate, merge, rollback, update
from bigpca.cli.help import CommandWithGroups, GroupedOption
from bigpca.cli.process import execute
from bigpca.cli.text import Summary
from bigpca.options import DECLARED
from bigpca.options.declaration import Group
from bigpca.options.spelling import flag

Function = Callable[..., Summary]

# Each command, in the order of `--help`, with the arguments of its example.
COMMANDS: dict[Function, str] = {
    run: "data.zarr out.zarr -k 32",
    fit: "data.zarr model.zarr -k 0.9",
    transform: "new.zarr out.zarr --model model.zarr",
    reconstruct: "out.zarr smooth.zarr",
    update: "'days/*.zarr' model.zarr -k 20 --scores tonight.zarr --max-outliers 0.1",
    rollback: "model.zarr --updates 2",
    merge: "a.zarr b.zarr both.zarr",
    calibrate: "good.zarr model.zarr",
    plan: "data.zarr -k 32 --memory 2GB",
    explain: "data.zarr --model model.zarr --row 48213",
    export: "out.zarr scores.parquet",
    info: "out.zarr",
    report: "out.zarr report.html",
    demo: "",
}


def make_command(function: Function) -> click.Command:
    parameters, names = inspect.signature(function).parameters, option_names(function)
    positional = [p for p in parameters.values() if p.kind is not p.KEYWORD_ONLY]
    options: list[click.Parameter] = []
    for name in names:
        if name != "progress":  # the command line shows it on a terminal, unasked
            required = parameters[name].default is inspect.Parameter.empty
            options += _options(name, required, shown_default(name, names))
    as_json = GroupedOption(["--json", "as_json"], is_flag=True, help="Print the summary as JSON.")
    as_json.group, as_json.label = Group.OUTPUT, "--json"

    def call(as_json: bool, **values: object) -> None:
        arguments = [values.pop(parameter.name) for parameter in positional]
        keywords = {name: value for name, value in values.items() if value not in (None, (), False)}
        if keywords.keys() >= {"k", "n_components"}:
            raise click.UsageError("-k and --n-components are one option. Give only one.")
        if "progress" in names:
            keywords["progress"] = sys.stderr.isatty() and "verbose" not in keywords
        sys.exit(execute(partial(function, *arguments, **keywords), as_json))

    headline = (function.__doc__ or "").partition("\n")[0]
    return CommandWithGroups(
        function.__name__,
        callback=call,
        params=[*map(_argument, positional), *options, as_json],
        help=headline,
        short_help=headline,
        epilog=f"\b\nExample:\n  bigpca {function.__name__} {COMMANDS[function]}",
    )


def _argument(parameter: inspect.Parameter) -> click.Argument:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return click.Argument([parameter.name], nargs=-1, required=True, metavar="MODEL... OUTPUT")
    return click.Argument([parameter.name], required=parameter.default is parameter.empty)


def _options(name: str, required: bool, default: object) -> list[GroupedOption]:
    """One for each spelling, so that it shows if both are given. The values are checked later."""
    declaration = DECLARED[name]
    spellings = list(dict.fromkeys([flag(name), "--" + name.replace("_", "-")]))
    help = declaration.help
    if required:
        help += "  [required]"
    elif default is not None:
        help += f"  [default: {default}]"
    options = []
    for spelling in spellings:
        option = GroupedOption(
            [spelling],
            is_flag=True if declaration.metavar is None else None,
            multiple=declaration.repeatable,
            required=required,
            help=help,
            hidden=spelling != spellings[0],
        )
        option.group = declaration.group
        option.label = f"{', '.join(spellings)} {declaration.metavar or ''}".strip()
        options.append(option)
    return options
