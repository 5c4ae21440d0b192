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
from bigpca.steps.step import LearningStep, Statistic

MERGING_COPIES = 3  # of a statistic, while two are merged
SOLVING_COPIES = 8  # of a design's own products, while they are scaled and inverted
BATCH_COPIES = 4  # by the steps, and by the statistics
FILLING_COPIES = 4  # the loop of --missing iterative holds two more models, and their difference


def _statistics(steps: list[LearningStep[Any, Any]], dataset: Dataset) -> set[Statistic[Any]]:
    return {step.statistic(dataset.row_variables) for step in steps}


def steps_bytes(dataset: Dataset, preprocessing: Preprocessing) -> int:
    """Of the steps' arrays, once all have learned."""
    options, vector_bytes = preprocessing.options, 8 * preprocessing.width
    # What a step stores is no larger than its statistic.
    vectors = sum(each.vectors for each in _statistics(preprocessing.pending_steps, dataset))
    size = preprocessing.nbytes + vector_bytes * vectors
    if options.missing != "iterative":
        return size
    if COMPONENTS in preprocessing.arrays:
        return FILLING_COPIES * size
    k = int(options.n_components) if options.n_components >= 1 else FIRST_GUESS
    return FILLING_COPIES * (2 * size + (k + 3) * vector_bytes)


def learning_costs(dataset: Dataset, preprocessing: Preprocessing) -> list[PassCost]:
    """Of each of `Preprocessing.learning_passes`."""
    if not preprocessing.pending_steps:
        return []
    width = int(preprocessing.features.active.sum())
    size = replace(ProblemSize.of(dataset, width, BATCH_COPIES), steps_bytes=preprocessing.nbytes)
    if preprocessing.row_steps(None).dense_width:
        size = size.made_dense()
    return [_cost(_statistics(steps, dataset), size) for steps in preprocessing.learning_passes]


def _cost(statistics: set[Statistic[Any]], size: ProblemSize) -> PassCost:
    in_vectors = 8 * size.width * sum(each.vectors for each in statistics)
    other = sum(each.other_bytes for each in statistics)
    reading, result = reading_needs(size), in_vectors + other
    needs = reading._replace(
        task=reading.task + (1 + MERGING_COPIES) * result,
        result=result,
        solve=MERGING_COPIES * in_vectors + SOLVING_COPIES * other,
    )
    return PassCost(size, needs, 4 * seconds_per_row(size, flops=0))
