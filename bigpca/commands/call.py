"""How every command begins and ends."""

import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar, cast

from bigpca.engine.executor import Executor, Usage
from bigpca.engine.startup import memory_baseline, start_executor
from bigpca.errors import OutputExistsError
from bigpca.linalg.arithmetic import check_device
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.results.feature_format import has_layout
from bigpca.results.overlap import location_of, refuse_overlap
from bigpca.results.row_arrays import RowArrays
from bigpca.results.staging import stage_result
from bigpca.results.transaction import OutputTransaction
from bigpca.summaries import CallSummary, Provenance
from bigpca.types import Json
from bigpca.version import __version__

S = TypeVar("S", bound=CallSummary)

LISTED_INPUTS = 3


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Call:
    """The moment at which a command was called, from which its time and memory are counted."""

    command: str
    timestamp: str
    started: float
    memory_baseline: int

    @classmethod
    def begin(cls, command: str, options: Options) -> "Call":
        call = cls(command, now(), time.perf_counter(), memory_baseline(options))
        check_device(options.device)
        return call

    def executor(
        self, options: Options, dataset: Dataset | None = None, output_width: int = 0
    ) -> AbstractContextManager[Executor]:
        """`output_width` is of the output's rows, where that is more than the input's."""
        return start_executor(options, self.memory_baseline, dataset, output_width)

    def summary(self, executor: Executor | None, remarks: Iterable[str] = ()) -> CallSummary:
        usage = executor.usage if executor else Usage()
        rechunked = [f"{name} was rechunked once, to scratch space." for name in usage.rechunked]
        return CallSummary(
            command=self.command,
            timestamp=self.timestamp,
            passes=usage.passes + len(usage.rechunked),
            rows_read=usage.rows_read,
            seconds=round(time.perf_counter() - self.started, 4),
            remarks=list(dict.fromkeys([*remarks, *rechunked])),
        )

    def summary_if_done(
        self,
        kind: type[S],
        output: OutputTransaction,
        key: str | None,
        options: Options,
        executor: Executor,
        features: Features | None = None,
    ) -> S | None:
        """The summary of the result in place, if this very job made it. Another's is an error.

        A fit gives its `features`: another version may have inferred others from the same input.
        """
        if output.existing is None or options.overwrite:
            return None
        attributes = output.existing["attributes"]
        if key is None or attributes["provenance"]["key"] != key:
            raise _exists_error(output)
        if features and not has_layout(attributes["features"], features):
            raise _exists_error(output)
        stored = cast(CallSummary, attributes["summary"])
        remarks = [*stored["remarks"], "The result was up to date, so nothing was computed."]
        return cast(S, {**stored, **self.summary(executor, remarks)})

    def publish(
        self,
        output: OutputTransaction,
        fitted: FittedModel,
        summary: Mapping[str, object],
        dataset: Dataset | None = None,
        rows: RowArrays | None = None,
        reading: dict[str, Json] | None = None,
    ) -> None:
        """Write the model beside any rows that are staged, and put the result in its place."""
        sources = dataset.sources if dataset else ()
        inputs = [str(source.location) for source in sources if source.location]
        provenance = Provenance(
            command=self.command,
            bigpca=__version__,
            created=now(),
            inputs=inputs if len(inputs) <= LISTED_INPUTS else [inputs[0], "...", inputs[-1]],
            key=output.key,
        )
        if reading:
            provenance["reading"] = reading
        output.publish(stage_result(output.stage, fitted, rows, summary, provenance))

    def ended(self, summary: S) -> S:
        """The summary with the time until now, which includes publishing."""
        summary["seconds"] = round(time.perf_counter() - self.started, 4)
        return summary


def _exists_error(output: OutputTransaction) -> OutputExistsError:
    return OutputExistsError(
        f"{output.location} already holds a result, of other data or settings.\n"
        "Replace it with --overwrite, or choose another output."
    )


def check_output_is_free(path: object, options: Options) -> None:
    with open_output(path, options) as output:
        if output.existing and not options.overwrite:
            raise _exists_error(output)


def open_output(path: object, options: Options, *inputs: object) -> OutputTransaction:
    """The transaction for an output that overlaps neither these inputs nor files of weights."""
    location = location_of(path, options)
    weights = (options.sample_weights, options.feature_weights)
    files = [given for given in weights if isinstance(given, str) and "." in given]
    refuse_overlap(location, [*inputs, *files], options)
    return OutputTransaction(location)
