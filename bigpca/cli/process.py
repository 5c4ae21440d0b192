"""Running a command as a process of its own: its output, its signals and its exit code."""

import atexit
import errno
import gc
import json
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from bigpca.cli.streams import say
from bigpca.cli.text import Summary, render
from bigpca.errors import BigpcaError, GateError


def execute(command: Callable[[], Summary], as_json: bool) -> int:
    """This is the one place where errors become exit codes."""
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from bigpca.engine import host

        host.owns_process = True
        atexit.register(gc.freeze)  # or Python ends by searching every library's objects for cycles
        _show(command(), as_json)
        return 0
    except GateError as error:
        with suppress(OSError):  # the alert matters more
            _show(error.summary, as_json)
        say(f"alert: {error.message}", err=True)
        return error.exit_code
    except BigpcaError as error:
        return _fail(error.message, error.exit_code)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "Free some space and run the same command again; earlier results are intact."
            return _fail(f"the disk is full ({error.strerror}).\n{advice}", 1)
        if error.errno in (errno.ENOTDIR, errno.EEXIST):
            return _fail(
                f"a file stands where a folder is needed, on the path {error.filename}.", 2
            )
        return _fail(str(error), 1)
    except MemoryError:
        return _fail("out of memory. Set a --memory that this machine can really give.", 1)
    except KeyboardInterrupt:
        _stop()
    finally:
        say("", err=True, end="")  # a warning that is stuck there would change the exit code


def _show(summary: Summary, as_json: bool) -> None:
    say(json.dumps(summary, allow_nan=False) if as_json else render(summary))


def _fail(message: str, code: int) -> int:
    say(f"error: {message}", err=True)
    return code


def _stop() -> NoReturn:
    _fail("interrupted. The same command takes up from its last checkpoint.", 1)
    os._exit(1)  # a normal exit would wait for threads that are deep in BLAS
