"""`--missing iterative`: fit, fill the gaps from that model, and fit again until nothing moves.

The first round fills them with each feature's mean. This is the EM algorithm for PCA with missing
values, except that each row's scores are solved for outright. EM creeps where a cell is mostly
missing, so each round's step is carried on into the next, as in Nesterov's method.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bigpca.engine import host
from bigpca.engine.executor import Executor
from bigpca.engine.journal import Key, Stage
from bigpca.engine.progress import log
from bigpca.pca.outcome import FitOutcome
from bigpca.pca.request import FitRequest
from bigpca.steps.fill_from_model import GapModel
from bigpca.steps.preprocessing import Preprocessing

# Both are empirical.
SETTLED = 2e-3  # a round moves the model of a usual row by less than this share of its size
MOST_ROUNDS = 50


class Round(NamedTuple):
    number: int
    preprocessing: Preprocessing
    filling: GapModel | None = None  # that it fills the gaps with
    previous: GapModel | None = None  # that the round before found
    streak: int = 0  # of rounds that went the same way


ROUND = Key[Round](Stage.JOB, "round of filling")


def until_fill_settles(
    fit: Callable[[FitRequest, Executor], FitOutcome], request: FitRequest, executor: Executor
) -> FitOutcome:
    journal = executor.journal
    executor.reads_again = True
    while True:
        this = journal.get(ROUND) or Round(1, request.preprocessing)
        outcome = fit(replace(request, preprocessing=this.preprocessing), executor)
        preprocessing = outcome.fitted.preprocessing
        found = GapModel.of(outcome.fitted.model, preprocessing.settings())
        change = 0.0 if outcome.counts.missing_counts is None else _change(this.filling, found)
        log.info(f"round {this.number} of filling: the model changed by {change:.2g}")
        if change < SETTLED or this.number == MOST_ROUNDS:
            break
        del outcome
        journal.discard_stage(Stage.FIT)
        journal[ROUND] = _next_round(this, found, preprocessing)
        host.release_freed_memory()  # such as this round's sample

    journal.discard(ROUND)
    remarks = outcome.remarks
    if change >= SETTLED:
        remarks += (
            f"The fill had not settled after {this.number} rounds: the last changed the model by "
            f"{change:.1%}. Cells that are mostly missing are slow to settle.",
        )
    fitted = replace(outcome.fitted, preprocessing=preprocessing.knowing(found.for_step()))
    # The solver's own scores are of the rows as the round before filled them.
    return replace(outcome, fitted=fitted, known_projections=None, remarks=remarks)


def _next_round(this: Round, found: GapModel, preprocessing: Preprocessing) -> Round:
    filling, streak = found, 0
    step, pull = _difference(this.previous, found), _difference(this.filling, found)
    if step is not None and pull is not None and np.vdot(step, pull) > 0:
        streak, k = this.streak + 1, len(found.loadings)
        step *= found.scale * streak / (streak + 3)
        filling = replace(
            found,
            loadings=found.loadings + step[:k],
            mean=found.mean + step[k],
            removed=found.removed + step[k + 1 :],
        )
    preprocessing = preprocessing.knowing(filling.for_step()).forgetting()
    return Round(this.number + 1, preprocessing, filling, found, streak)


def _difference(old: GapModel | None, new: GapModel) -> np.ndarray | None:
    """Of the loadings, the mean and the coefficients (k + 1 + p, d), in the new one's scale."""
    if old is None or len(old.loadings) != len(new.loadings):
        return None
    # Rotating the loadings changes no fill, so the old ones are turned as near as they go.
    left, _, right = np.linalg.svd((new.loadings / new.scale) @ (old.loadings / new.scale).T)
    turned = left @ right @ old.loadings
    changes = [new.loadings - turned, new.mean - old.mean, new.removed - old.removed]
    return np.vstack(changes) / new.scale


def _change(old: GapModel | None, new: GapModel) -> float:
    difference = _difference(old, new)
    if difference is None:
        return np.inf
    difference[len(new.loadings) + 1 :] /= np.sqrt(len(new.removed) or 1)  # a row takes few of them
    return float(np.linalg.norm(difference) / (np.linalg.norm(new.loadings / new.scale) or 1))
