"""The command line in a real process that has no start-up to wait for, so as to be killed often."""

import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

PRELOADED = [
    *("bigpca.cli", "bigpca.commands.run", "bigpca.commands.update", "bigpca.commands.info"),
    *(
        "bigpca.readers.containers.zarr_stores",
        "bigpca.filesystem.remote",
        "dask.threaded",
        "psutil",
    ),
    *("scipy.linalg", "scipy.sparse.linalg", "scipy.special", "threadpoolctl", "pytest"),
]


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def summary(self) -> dict[str, Any]:
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)


def cut_small(assign: Callable[[Any, str, Any], None] = setattr) -> None:
    """Make the planner cut a small job into many tasks, as it does a large one."""
    from bigpca.engine import startup
    from bigpca.engine.planning import schedule

    for name in ("TASK", "LONGEST_TASK", "SMALLEST_TASK"):
        assign(schedule, f"{name}_SECONDS", 1e-9)
    assign(schedule, "RESULT_BYTES_PER_SECOND", 1e18)
    assign(startup, "SMALL_VALUES", 0)


def limit_file_sizes(n_bytes: int) -> None:
    """From now on, this process finds the disk full when a file reaches that size."""
    sys.dont_write_bytecode = True  # Python 3.11 would leave a compiled module cut short
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))


def _main(words: list[str], settings: Mapping[str, str], folder: str, prepare: Any) -> None:
    from bigpca.cli import main

    os.environ.clear()
    os.environ.update(settings)
    for stream, name in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY), stream.fileno())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cut_small()
    if prepare:
        prepare()
    main([*words, "--json"])


class Command:
    """`bigpca WORDS --json`, started at once. `prepare` is called in its process first."""

    def __init__(
        self, words: Sequence[Any], prepare: Callable[[], None] | None = None, **settings: str
    ) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("out", "err")]
        for stream in self._streams:
            stream.touch()
        details = ([*map(str, words)], {**os.environ, **settings}, self._folder.name, prepare)
        self.process = context.Process(target=_main, args=details, daemon=True)
        self.process.start()

    def wait(self, seconds: float = 120) -> Outcome:
        with self._folder:
            self.process.join(seconds)
            if self.process.exitcode is None:
                self.process.kill()
                raise TimeoutError(f"bigpca was still running after {seconds:g} s")
            return Outcome(self.process.exitcode, *(path.read_text() for path in self._streams))
