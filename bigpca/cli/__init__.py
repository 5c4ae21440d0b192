"""The command line, generated from the functions in `bigpca.api`."""

import atexit
import errno
import gc
import json
import os
import signal
import sys
from typing import Any, NoReturn

import click

from bigpca import api
from bigpca.cli.text import render
from bigpca.errors import BigpcaError, GateError
from bigpca.options import DECLARED, DEFAULTS, flag
from bigpca.version import __version__


def _option(name: str, function: Any) -> click.Option:
    details, default = DECLARED[name], getattr(DEFAULTS, name)
    names = [f"--{name.replace('_', '-')}", name]
    required = name in function.required
    inherited = details["kept"] and "solver" not in function.options  # from the model
    shown = f"  [default: {default}]" if default and not (required or inherited) else ""
    return click.Option(
        [flag(name), *names] if flag(name) != names[0] else names,
        is_flag=default is False,
        default=None,
        multiple=details.get("repeatable", False),
        metavar=details["metavar"],
        help=details["help"] + shown + "  [required]" * required,
    )


def _argument(parameter: Any) -> click.Argument:
    if parameter.kind is parameter.VAR_POSITIONAL:
        return click.Argument([parameter.name], nargs=-1, required=True, metavar="MODEL... OUTPUT")
    return click.Argument([parameter.name], required=parameter.default is parameter.empty)


def _command(name: str, function: Any) -> click.Command:
    def call(as_json: bool, **values: Any) -> None:
        arguments = [values.pop(parameter.name) for parameter in function.arguments]
        options = {key: value for key, value in values.items() if value not in (None, (), False)}
        for key in set(function.required) - set(options):
            raise click.UsageError(f"Missing option '{flag(key)}'.")
        if "progress" in function.options:
            options["progress"] = sys.stderr.isatty()
        sys.exit(_execute(function, arguments, options, as_json))

    shown = [option for option in function.options if option != "progress"]
    return click.Command(
        name,
        callback=call,
        params=[
            *map(_argument, function.arguments),
            *(_option(option, function) for option in shown),
            click.Option(["--json", "as_json"], is_flag=True, help="Print the summary as JSON."),
        ],
        help=function.help,
        short_help=function.help,
        epilog=f"\b\nExample:\n  bigpca {name} {function.example}",
    )


def _show(summary: dict[str, Any], as_json: bool) -> None:
    click.echo(json.dumps(summary, allow_nan=False) if as_json else render(summary))


def _fail(message: object, code: int) -> int:
    click.echo(f"error: {message}", err=True)
    return code


def _execute(function: Any, arguments: list[Any], options: dict[str, Any], as_json: bool) -> int:
    """Run a command. This is the one place where errors become exit codes."""
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from bigpca.engine import host

        host.owns_process = True
        atexit.register(gc.freeze)  # or Python ends by searching every library's objects for cycles
        _show(function(*arguments, **options), as_json)
        return 0
    except GateError as error:
        _show(error.summary, as_json)
        click.echo(f"alert: {error}", err=True)
        return error.exit_code
    except BigpcaError as error:
        return _fail(error, error.exit_code)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Free some space and run the same command again; earlier results are intact."
            return _fail(f"the disk is full ({error.strerror}).\n{advice}", 1)
        if error.errno in (errno.ENOTDIR, errno.EEXIST):
            return _fail(
                f"a file stands where a folder is needed, on the path {error.filename}.", 2
            )
        return _fail(error, 1)
    except MemoryError:
        return _fail("out of memory. Set a --memory that this machine can really give.", 1)
    except KeyboardInterrupt:
        _stop()


def _stop() -> NoReturn:
    _fail("interrupted. The same command takes up from its last checkpoint.", 1)
    sys.stderr.flush()
    os._exit(1)  # a normal exit would wait for threads that are deep in BLAS


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet


@click.group(
    cls=_Commands,
    commands=[_command(name, function) for name, function in api.COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  bigpca run data.zarr result.zarr -k 32",
)
@click.version_option(__version__, prog_name="bigpca")
def main() -> None:
    """Exact PCA for data larger than memory."""
