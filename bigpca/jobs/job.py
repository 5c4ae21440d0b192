"""What every command shares: its resources, where its tasks run, and its clock."""

import hashlib
import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from bigpca.engine import host, scheduling
from bigpca.engine.cluster import ClusterRunner, active_client
from bigpca.engine.memory import Resources
from bigpca.engine.runner import ThreadRunner
from bigpca.engine.scanner import Journal, Scanner
from bigpca.errors import InputError, OutputExistsError
from bigpca.filesystem import Location, locate
from bigpca.jobs.scratch import scratch_folder
from bigpca.linalg.arithmetic import check_device
from bigpca.options import Options
from bigpca.readers.dataset import Dataset
from bigpca.readers.registry import is_path_list
from bigpca.results.destination import Destination
from bigpca.results.layout import ResultWriter
from bigpca.results.result import Result
from bigpca.version import __version__

R = TypeVar("R")

SMALL_VALUES = 1 << 19  # a job on fewer values is over before threads would pay
SMALL_SOLVE = 1 << 19  # entries
SMALL_RESOURCES = Resources(threads=1, budget=2**40)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


class Job:
    def __init__(self, command: str, options: Options) -> None:
        self.command, self.options = command, options
        self.remarks: list[str] = []
        self.absent_chunks = 0
        self.allows_few_rows = False
        self.retained = 0  # bytes that a fit leaves in memory
        # A function's budget is for what it adds, the libraries that it loads included.
        self._resident = host.resident_bytes() if options.memory and not host.owns_process else 0
        self.scanner = Scanner(ThreadRunner(SMALL_RESOURCES), options.progress)
        self._began = time.perf_counter()
        self._stack = ExitStack()
        self._destination: Destination | None = None
        self._scratch: Location | None = None
        self._key = ""

    def __enter__(self) -> Self:
        check_device(self.options.device)
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def locate(self, path: Any) -> Location:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"expected a path or URL, not {path!r:.80}.")
        return locate(path, self.options.storage_option)

    def open_result(self, path: Any) -> Result:
        return Result.open(self.locate(path))

    def keep_apart(self, output: Location, *inputs: Any) -> None:
        """Refuse an output that could harm an input: a path, a location or a data set."""
        for given in inputs:
            if isinstance(given, Dataset):
                self.keep_apart(output, *(source.location for source in given.sources))
            elif is_path_list(given):
                self.keep_apart(output, *given)
            elif isinstance(given, Location | str | os.PathLike):
                source = given if isinstance(given, Location) else self.locate(given)
                if source.contains(output) or output.contains(source) or source.would_match(output):
                    raise InputError(
                        f"the output {output} overlaps the input {source}: one is the other, or "
                        "lies inside it.\nChoose an output somewhere else."
                    )

    def claim(self, output: Any, *inputs: Any) -> Destination:
        """Lock a destination for the rest of the job."""
        location = self.locate(output)
        weights = (self.options.sample_weights, self.options.feature_weights)
        paths = [given for given in weights if isinstance(given, str) and "." in given]
        self.keep_apart(location, *inputs, *paths)
        return self._stack.enter_context(Destination(location))

    def start(self, dataset: Dataset | None = None, planning: bool = False, width: int = 0) -> None:
        """Choose where tasks run: on a cluster if there is one, else on local threads.

        `width` is of the output's rows, where that is more than the input's.
        """
        options, scheduler = self.options, self.options.scheduler
        if dataset is None or dataset.in_memory:  # sending it would cost more than the job
            scheduler = None
        elif scheduler is None:
            scheduler = active_client()
        small = (
            dataset
            and (dataset.n_rows or SMALL_VALUES) * max(width, dataset.schema.n_features)
            < SMALL_VALUES
        )
        if small and not (planning or options.memory or options.threads or scheduler):
            return
        cores = host.core_count()  # first, since it imports dask
        counted = host.owns_process or options.memory
        base = max(0, host.resident_bytes() - self._resident) if counted else 0
        budget = options.memory or base + int(host.DEFAULT_SHARE * host.free_bytes())
        local = Resources(options.threads or cores, budget, base)
        self._stack.enter_context(host.blas_threads(local.threads))
        self.scanner.runner = ThreadRunner(local)
        if scheduler is not None:
            self.scanner.runner = ClusterRunner(
                scheduler, options.memory, local, options.worker_timeout
            )
            self._stack.callback(self.scanner.runner.close)

    @property
    def resources(self) -> Resources:
        return self.scanner.runner.resources

    def begin(self, destination: Destination, key: str | None) -> None:
        """Work towards a destination, from its checkpoint if it has one for this key."""
        self._destination, self._key = destination, key or uuid.uuid4().hex
        checkpoint = destination.begin(digest(self._key, __version__, str(self.options.scratch)))
        self.scanner.shared, self._scratch = [destination.job / "begun"], None
        # Data that cannot be recognised again cannot resume.
        self.scanner.journal = Journal() if key is None else checkpoint
        if "scratch" in self.scanner.journal.entries:  # to be removed, even if not needed again
            self.scratch()

    def begin_beside(self, destination: Destination) -> None:
        """Also work towards a second destination, under the first one's checkpoint."""
        assert self._destination is not None
        destination.begin(self._destination.job.name)
        destination.checkpoint = self._destination.checkpoint
        self.scanner.shared.append(destination.job / "begun")

    def scratch(self) -> Location:
        """A folder of this job's own that workers can see."""
        destination, given = self._destination, self.options.scratch
        if given is None and destination:
            return destination.job / "scratch"
        if self._scratch is None:
            owner = digest(str(destination.location)) if destination else uuid.uuid4().hex
            parent = self.locate(given or tempfile.gettempdir()) / f"bigpca-{owner}"
            folder = scratch_folder(parent / (self._key or "job"), self.scanner)
            self._scratch = self._stack.enter_context(folder)
        return self._scratch

    def solve(self, function: Callable[[], R], size: int) -> R:
        """Dense linear algebra on the driver, on matrices with this many entries."""
        if size > SMALL_SOLVE:
            return host.interruptible(function)
        with host.blas_threads(1):  # BLAS's other threads would go on spinning into the next pass
            return function()

    def reserve(self, size: int) -> None:
        """Refuse a step on the driver that takes more memory than the budget leaves."""
        scheduling.reserve(self.resources, size)

    def key_for(self, identity: Any, *more: Any) -> str | None:
        """The same for the same command on unchanged input, whatever it runs on."""
        settings = {**self.options.settings(), "max_outliers": None, "max_drift": None}
        return identity and digest(self.command, settings, self.options.solver, identity, *more)

    def already_done(self, destination: Destination, key: str | None) -> dict[str, Any] | None:
        """The summary of the result in place, if this very job made it."""
        if destination.existing is None or self.options.overwrite:
            return None
        attributes = destination.existing["attributes"]
        if key is None or attributes["provenance"]["key"] != key:
            raise OutputExistsError(
                f"{destination.location} already holds a result, of other data or settings.\n"
                "Replace it with --overwrite, or choose another output."
            )
        self.remarks.append("The result was up to date, so nothing was computed.")
        return self.finished(attributes["summary"])

    def publish(
        self,
        destination: Destination,
        writer: ResultWriter,
        summary: dict[str, Any],
        dataset: Dataset | None = None,
    ) -> None:
        inputs = [str(s.location) for s in (dataset.sources if dataset else ()) if s.location]
        provenance = {
            "command": self.command,
            "bigpca": __version__,
            "created": now(),
            "inputs": inputs if len(inputs) < 4 else [inputs[0], "...", inputs[-1]],
            "key": self._key,
        }
        destination.publish(writer.finish(self.finished(summary), provenance))
        self.scanner.shared = [
            item for item in self.scanner.shared if item.parent != destination.job
        ]

    def finished(self, summary: dict[str, Any]) -> dict[str, Any]:
        """A summary with this call's passes, time and remarks."""
        return {
            **summary,
            "command": self.command,
            "passes": self.scanner.passes,
            "rows_read": self.scanner.rows_read,
            "seconds": round(time.perf_counter() - self._began, 4),
            "remarks": list(dict.fromkeys([*summary.get("remarks", ()), *self.remarks])),
        }
