"""The command line."""

import click

from bigpca.cli.commands import COMMANDS, make_command
from bigpca.cli.help import CommandsInOrder
from bigpca.version import __version__


@click.group(
    cls=CommandsInOrder,
    commands=[make_command(function) for function in COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  bigpca run data.zarr result.zarr -k 32",
)
@click.version_option(__version__, prog_name="bigpca")
def main() -> None:
    """Exact PCA for data larger than memory."""
