"""stdout and stderr, whose state never decides whether a job succeeds."""

import errno
import io
import os
import sys

import click

# A pipe whose reader has left, a terminal that has hung up, a descriptor that is not for writing.
NOBODY_LISTENS = (errno.EPIPE, errno.ECONNRESET, errno.EIO, errno.EBADF)
STDERR = 2


def prepare_streams() -> None:
    """Give a closed stream somewhere to go, and let a narrow encoding escape what it lacks."""
    # A closed stream's number would go to the next file, along with what C libraries print.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        pass
    os.close(descriptor)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def say(text: str, err: bool = False, end: str = "\n") -> None:
    """Print, unless nobody listens. A stdout that fails otherwise is an OSError."""
    stream = sys.stderr if err else sys.stdout
    try:
        click.echo(text + end, nl=False, err=err)
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python would try again as it exits
            os.dup2(nowhere.fileno(), stream.fileno())
        if not err and error.errno not in NOBODY_LISTENS:
            raise
