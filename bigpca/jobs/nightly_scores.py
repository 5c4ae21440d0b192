"""The second output of an update: the new rows' scores."""

from dataclasses import dataclass
from typing import Any

from bigpca.errors import OutputExistsError
from bigpca.filesystem import Location
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.readers.dataset import Dataset
from bigpca.results.destination import Destination
from bigpca.results.layout import ResultWriter


@dataclass(frozen=True)
class ScoresOutput:
    """Where --scores go. They replace this model's earlier scores, and nothing else unasked."""

    job: Job
    destination: Destination

    PASSES = "scoring new rows"

    @classmethod
    def claim(cls, job: Job, lineage: str, *inputs: Any) -> "ScoresOutput | None":
        if job.options.scores is None:
            return None
        destination = job.claim(job.options.scores, *inputs)
        root = destination.existing
        ours = root and root["attributes"]["lineage"] == lineage and root["attributes"]["samples"]
        if root and not ours and not job.options.overwrite:
            raise OutputExistsError(
                f"{destination.location} holds a result that is not this model's scores.\n"
                "Replace it with --overwrite, or choose another place for --scores."
            )
        return cls(job, destination)

    def begin(self) -> Location:
        """The staging folder. The job's checkpoint counts only if what it wrote there survives."""
        self.job.begin_beside(self.destination)
        entries = self.job.scanner.journal.entries
        if entries.get("scores staged by") != self.destination.attempt:
            self.job.scanner.forget(self.PASSES)
            entries["scores staged by"] = self.destination.attempt
        return self.destination.stage

    def publish(self, writer: ResultWriter, facts: Summary, dataset: Dataset) -> None:
        self.job.publish(self.destination, writer, facts, dataset)
