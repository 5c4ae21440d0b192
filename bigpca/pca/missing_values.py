"""A pass that is taken again if it meets missing values, which only reading can find.

Clean data costs nothing extra. Once a pass has met a missing value, the columns that are NaN in
the first rows are masked, as a land mask would be. If that is not enough and `--missing` allows
more, a census of all the rows settles which columns to drop or how to fill them.
"""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from bigpca.engine.bad_cells import BadCell, BadCellError
from bigpca.engine.batches import PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Key, Stage
from bigpca.engine.reducers.first_rows import FirstRows
from bigpca.errors import InputError
from bigpca.linalg.probe import probe_rows
from bigpca.pca.census import Census, CensusReducer
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.plan import Plan
from bigpca.pca.request import FitRequest
from bigpca.pca.solvers.first_pass import first_pass
from bigpca.pca.solvers.solver import FirstPass
from bigpca.steps.columns import NotBlank
from bigpca.steps.missing import FILL, FILLING
from bigpca.steps.preprocessing import Preprocessing
from bigpca.steps.step import BadValue

T = TypeVar("T")

FIRST_VALUES = 1 << 22  # the most that the first rows hold


@dataclass(frozen=True)
class Findings:
    """What is known so far about the missing values."""

    preprocessing: Preprocessing
    blank_columns: np.ndarray | None = None  # of the input, which seem to be NaN in every row
    guessed_at: tuple[int, int] | None = None  # the source and row from which that was guessed
    has_census: bool = False


FINDINGS = Key[Findings](Stage.FIT, "findings on missing values")
CENSUS_PASS = Pass[Census | None](Stage.FIT, "census", label="finding missing values")


def first_pass_around_missing_values(
    request: FitRequest, plan: Plan, executor: Executor
) -> tuple[FirstPass[Any], Preprocessing]:
    """The first pass, and the preprocessing with which it got through."""
    known = request.preprocessing
    unmasked = _problem(request, plan, _rows(request, Findings(known)), known)
    # The probe for float32 reads the first rows anyway.
    probes = (
        plan.solver.keeps_moments and unmasked.may_gain_by_float32 and not unmasked.probes_in_tasks
    )
    wanted = probe_rows(unmasked.n_components) if plan.solver.keeps_moments else 1
    first_rows = cache(partial(_first_rows, request, wanted, executor))

    def attempt(
        rows: PreparedDataset, preprocessing: Preprocessing
    ) -> tuple[FirstPass[Any], Preprocessing]:
        problem = unmasked
        if preprocessing is not known:
            problem = _problem(request, plan, rows, preprocessing)
        usable_rows = partial(_usable_rows, first_rows, request, preprocessing)
        return first_pass(problem, plan.solver, executor, usable_rows), preprocessing

    return around_missing_values(request, executor, attempt, first_rows, guesses_at_once=probes)


def around_missing_values(
    request: FitRequest,
    executor: Executor,
    attempt: Callable[[PreparedDataset, Preprocessing], T],
    first_rows: Callable[[], FirstRows] | None = None,
    guesses_at_once: bool = False,
) -> T:
    """The value of `attempt`, which takes a pass, for the first preprocessing that gets through."""
    journal, findings = executor.journal, Findings(request.preprocessing)
    first_rows = first_rows or cache(partial(_first_rows, request, 1, executor))
    missing = request.preprocessing.row_steps(None).missing
    if FINDINGS in journal:
        findings = journal[FINDINGS]
    # No missing value stops a pass with drop-rows, so a land mask would drop every row.
    elif missing and (guesses_at_once or missing.policy == "drop-rows"):
        findings = _guess_blank_columns(request, first_rows())

    while True:
        journal[FINDINGS] = findings
        try:
            return attempt(_rows(request, findings), findings.preprocessing)
        except BadCellError as error:
            findings = _remedy(error, findings, request, first_rows, executor)
            journal.discard_stage(Stage.ATTEMPT)
            _let_go_of_frames(error)


def _let_go_of_frames(error: BaseException | None) -> None:
    """A task's error is in a cycle, which would keep its batch and the callers' locals alive."""
    while isinstance(error, BadCellError | BadCell | BadValue):  # but no error of the caller's own
        traceback.clear_frames(error.__traceback__)
        error = error.with_traceback(None).__context__


def _remedy(
    error: BadCellError,
    tried: Findings,
    request: FitRequest,
    first_rows: Callable[[], FirstRows],
    executor: Executor,
) -> Findings:
    """The next thing to try. If nothing is left, the error is raised."""
    cause = error.cell.cause
    if cause.requirement is None and not tried.has_census:
        if tried.guessed_at is None:
            guess = _guess_blank_columns(request, first_rows())
            if guess.blank_columns is not None:
                return guess
        if request.options.missing != "error":
            return _take_census(request, executor)
    if isinstance(cause, NotBlank) and tried.guessed_at:
        # The column is no mask after all, so it is its NaN in the first row that is at fault.
        source, row = tried.guessed_at
        cell = BadCell(source, row, BadValue(row, cause.column, np.nan))
        raise executor.cell_error(cell, _rows(request, tried)) from None
    raise error


def _guess_blank_columns(request: FitRequest, first: FirstRows) -> Findings:
    """Mask the columns that are NaN in the first rows. The pass checks that they stay so."""
    is_blank, where = np.isnan(first.rows).all(axis=0), (first.source, first.row)
    if not is_blank.any():
        return Findings(request.preprocessing, guessed_at=where)
    columns = request.preprocessing.features.own_columns()
    blank_columns = np.flatnonzero(is_blank) if columns is None else columns[is_blank]
    return Findings(_masking(request.preprocessing, is_blank), blank_columns, guessed_at=where)


def _take_census(request: FitRequest, executor: Executor) -> Findings:
    rows = _letting_missing_through(_rows(request, Findings(request.preprocessing)))
    schedule = executor.reading_schedule(request.dataset)
    census = executor.reduce(rows, CensusReducer(), schedule, CENSUS_PASS).value
    assert census is not None  # a pass has met a row
    preprocessing, policy = request.preprocessing, request.options.missing
    if policy in FILLING:
        preprocessing = replace(preprocessing, arrays={**preprocessing.arrays, FILL: census.mean})
    values_needed = max(1, census.rows) if policy == "drop-columns" else 1
    return Findings(_masking(preprocessing, census.present < values_needed), has_census=True)


def _masking(preprocessing: Preprocessing, dropped: np.ndarray) -> Preprocessing:
    if dropped.all():
        raise InputError("no column is left: every one has NaN. Try --missing drop-rows or mean.")
    return preprocessing.masking(dropped)


def _rows(request: FitRequest, findings: Findings) -> PreparedDataset:
    preprocessing = findings.preprocessing
    steps = preprocessing.row_steps(preprocessing.features.own_columns(), findings.blank_columns)
    advice = "Choose what to do with --missing drop-rows, drop-columns, mean or iterative."
    return PreparedDataset(request.dataset, steps, advice)


def _letting_missing_through(rows: PreparedDataset) -> PreparedDataset:
    return replace(rows, steps=rows.steps.letting_missing_through())


def _problem(
    request: FitRequest, plan: Plan, rows: PreparedDataset, preprocessing: Preprocessing
) -> Eigenproblem:
    # Only a model with moments keeps rows that it cannot read again, and has to know their files.
    if plan.solver.keeps_moments:
        rows = replace(rows, hashed_share=request.hashed_share)
    problem = Eigenproblem.of(rows, preprocessing, request.options, plan.route)
    if request.will_grow and plan.solver.keeps_moments:  # a later solve may want more of them
        return replace(problem, allows_float32=False)
    return problem


def _first_rows(request: FitRequest, wanted: int, executor: Executor) -> FirstRows:
    rows = _letting_missing_through(_rows(request, Findings(request.preprocessing)))
    count = max(1, min(wanted, FIRST_VALUES // int(request.preprocessing.features.active.sum())))
    first = executor.first_rows(rows, count)
    if first is None:
        raise InputError(
            f"{request.dataset.name} has no usable row: it is empty, or NaN throughout, "
            "or --select or --min-nonzero leaves every row out."
        )
    return first


def _usable_rows(
    first_rows: Callable[[], FirstRows], request: FitRequest, preprocessing: Preprocessing
) -> np.ndarray:
    """The first rows without the masked columns, and without those that still lack values."""
    still_active = preprocessing.features.active[request.preprocessing.features.active]
    rows = first_rows().rows[:, still_active]
    return rows[np.isfinite(rows).all(axis=1)]
