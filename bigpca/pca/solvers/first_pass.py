"""The pass that every fit begins with: the moments, and a sample of rows for the limits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.gathering import OutlineReducer
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.engine.reducers.reducer import IfGiven, Together
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.moments import Moments
from bigpca.monitoring.sample import RowSample
from bigpca.pca.eigenproblem import NO_USABLE_ROWS, Eigenproblem
from bigpca.pca.solvers.solver import Extra, FirstPass, Solver

# The second part of its value is the solver's own.
FIRST_PASS = Pass[tuple[tuple[Moments | None, RowSample], tuple[Any, tuple[Batch, ...] | None]]](
    Stage.FIT, "first pass", label="fitting"
)


def first_pass(
    problem: Eigenproblem,
    solver: Solver[Extra],
    executor: Executor,
    first_rows: Callable[[], np.ndarray] | None = None,
    number: int = 0,
) -> FirstPass[Extra]:
    """`first_rows` gives rows from which to judge float32. Without it, the pass is in float64.

    `number` tells it from the first pass of an outer problem.
    """
    float32 = problem.allows_float32
    if not solver.keeps_moments:
        moments_reducer = MomentsReducer(Arithmetic(), diagonal_only=True)
    elif problem.probes_in_tasks:
        float32 = False
        moments_reducer = MomentsReducer(
            problem.arithmetic(), choose_float32=problem.float32_probe()
        )
    else:
        float32 = first_rows is not None and problem.choose_float32(first_rows, executor)
        moments_reducer = MomentsReducer(problem.arithmetic(float32))
    moments_and_sample = Together(moments_reducer, problem.sample_reducer())
    outline = OutlineReducer() if problem.route.kept_row_bytes and problem.rows.is_input else None
    extras = Together(IfGiven(solver.extra_reducer(problem, executor)), IfGiven(outline))
    cost = solver.first_pass_cost(problem.size, problem.expected_components, problem.route)
    schedule = problem.schedule(cost, executor)

    rows, key = problem.rows_for(float32), replace(FIRST_PASS, number=number)
    counts, summed = executor.reduce(rows, Together(moments_and_sample, extras), schedule, key)

    (moments, sample), (extra, batches) = summed
    if moments is None:
        raise InputError(NO_USABLE_ROWS)
    return FirstPass(
        problem=problem.counted(counts),
        moments=moments,
        sample=sample,
        counts=counts,
        extra=extra,
        outline=batches,
    )
