"""The command line, run in the test's own process."""

import signal as signals

from click.testing import CliRunner

from bigpca.cli import main
from bigpca.engine import host


def invoke(*words, code=0):
    """Run a command in this process, and undo what it does to a process of its own."""
    handler = signals.getsignal(signals.SIGTERM)
    try:
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    finally:
        signals.signal(signals.SIGTERM, handler)
        host.owns_process = False
    assert code in (None, done.exit_code), done.output
    return done
