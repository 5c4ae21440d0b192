"""The second output of an update: the new rows' scores."""

from typing import TypeVar

from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.errors import OutputExistsError
from bigpca.filesystem import Location
from bigpca.options import Options
from bigpca.results.transaction import OutputTransaction

T = TypeVar("T")

SCORES_ATTEMPT = Key[str](Stage.JOB, "scores attempt")


def refuse_other_results(scores: OutputTransaction, lineage: str, options: Options) -> None:
    """The scores replace this model's earlier ones, and nothing else unasked."""
    if scores.existing is None or options.overwrite:
        return
    attributes = scores.existing["attributes"]
    if attributes["lineage"] != lineage or not attributes["samples"]:
        raise OutputExistsError(
            f"{scores.location} holds a result that is not this model's scores.\n"
            "Replace it with --overwrite, or choose another place for --scores."
        )


def begin_scores(
    scores: OutputTransaction, model: OutputTransaction, writing: Pass[T], executor: Executor
) -> Location:
    """The staging folder. The progress of the pass counts only if what it wrote there survives."""
    scores.begin_beside(model)
    if executor.journal.get(SCORES_ATTEMPT) != scores.attempt:
        executor.journal.discard(writing)
        executor.journal[SCORES_ATTEMPT] = scores.attempt
    return scores.stage
