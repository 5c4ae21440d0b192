"""The memory that steps take to learn, and for what they have learned, from metadata alone."""

from dataclasses import replace
from typing import Any

from bigpca.engine.planning.memory import reading_needs
from bigpca.engine.planning.schedule import PassCost, seconds_per_row
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.linalg.krylov import FIRST_GUESS
from bigpca.readers.dataset import Dataset
from bigpca.steps.fill_from_model import COMPONENTS
from bigpca.steps.preprocessing import Preprocessing
from bigpca.steps.step import LearningStep

MERGING_COPIES = 3  # of a statistic, while two are merged
BATCH_COPIES = 4  # by the steps, and by the statistics
FILLING_COPIES = 4  # the loop of --missing iterative holds two more models, and their difference


def _vectors(steps: list[LearningStep[Any, Any]], dataset: Dataset) -> int:
    """The size of their statistics, in float64 vectors (d,). What they store is no larger."""
    return sum(each.vectors for each in {step.statistic(dataset.row_variables) for step in steps})


def steps_bytes(dataset: Dataset, preprocessing: Preprocessing) -> int:
    """Of the steps' arrays, once all have learned."""
    options, vector_bytes = preprocessing.options, 8 * preprocessing.width
    size = preprocessing.nbytes + vector_bytes * _vectors(preprocessing.pending_steps, dataset)
    if options.missing != "iterative":
        return size
    if COMPONENTS in preprocessing.arrays:
        return FILLING_COPIES * size
    k = int(options.n_components) if options.n_components >= 1 else FIRST_GUESS
    return FILLING_COPIES * (2 * size + (k + 3) * vector_bytes)


def learning_costs(dataset: Dataset, preprocessing: Preprocessing) -> list[PassCost]:
    """Of each of `Preprocessing.learning_passes`."""
    costs = []
    for steps in preprocessing.learning_passes:
        width = int(preprocessing.features.active.sum())
        size = ProblemSize.of(dataset, width, BATCH_COPIES)
        size = replace(size, steps_bytes=preprocessing.nbytes)
        result, needs = 8 * width * _vectors(steps, dataset), reading_needs(size)
        merging = MERGING_COPIES * result
        needs = needs._replace(task=needs.task + result + merging, result=result, solve=merging)
        costs.append(PassCost(size, needs, 4 * seconds_per_row(size, flops=0)))
    return costs
