"""Adding rows to a model. `update`, `merge` and `partial_fit` all come through `add_rows`.

Only a model that stores no moments is solved anew from all its rows, and joins at `next_model`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from bigpca.engine import host
from bigpca.errors import InputError
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.eigen import eigendecompose
from bigpca.linalg.error_bounds import first_inaccurate
from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.monitoring.limits import Limits, PendingLimits
from bigpca.monitoring.measuring import RememberedRows, SampledRows, set_limits
from bigpca.pca.control_limits import limit_settings
from bigpca.pca.eigenproblem import component_target
from bigpca.pca.fitted import FittedModel, build_model
from bigpca.pca.ledger import Ledger, Segment, as_one_segment, total_moments
from bigpca.pca.measure import MeasuredRows

# What docs/accuracy.md promises of moments alone: this relative error, down to this share of the
# largest eigenvalue. Deeper than that, even float64 moments have too few digits.
STORED_TOLERANCE = 1e-6
STORED_DEPTH = 1e-9


@dataclass(frozen=True, kw_only=True)
class NextModelRows:
    """The rows that the next model is to hold."""

    segments: Sequence[Segment]  # old and new, with their moments
    # Those that were just read. The old limits speak for the others.
    measured: Sequence[MeasuredRows] = ()
    # Rows that other models held, in place of the old one's. They are gone through once, at once.
    merged: Iterable[RememberedRows] | None = None
    arithmetic_for: Callable[[Model], Arithmetic] = lambda model: Arithmetic()  # to score samples


class RereadableRows(Protocol):
    """Rows that are still in storage, and so can make up for moments that fall short."""

    tolerance: float

    def solve_again(
        self, model_rows: NextModelRows
    ) -> tuple[Eigenpairs, Covariance, NextModelRows]: ...


def add_rows(
    old: FittedModel,
    model_rows: NextModelRows,
    n_components: float,
    *,
    in_storage: RereadableRows | None = None,
    may_use_lapack: bool = True,
    keep_signs: bool = True,
    allow_tiny_components: bool = False,
) -> FittedModel:
    """The exact model of all the rows, from their moments.

    If those cannot give the promised accuracy, rows `in_storage` are read again. Without any, that
    is an error, unless it only concerns components that are tiny and allowed.
    """
    moments = total_moments(model_rows.segments)
    covariance = old.preprocessing.covariance(moments)
    target = component_target(n_components, moments)
    pairs = host.dense_algebra(
        lambda: eigendecompose(covariance, target, may_use_lapack), moments.scatter.size
    )
    if in_storage is None:
        _refuse_inaccurate(covariance, pairs, allow_tiny_components)
    elif first_inaccurate(covariance, pairs, in_storage.tolerance) is not None:
        pairs, covariance, model_rows = in_storage.solve_again(model_rows)
    return next_model(old, pairs, covariance, model_rows, keep_signs)


def _refuse_inaccurate(covariance: Covariance, pairs: Eigenpairs, allow_tiny: bool) -> None:
    component = first_inaccurate(covariance, pairs, STORED_TOLERANCE)
    if component is None:
        return
    share, is_float32 = pairs.values[component] / pairs.values[0], covariance.moments.is_float32
    if not is_float32 and (allow_tiny or not 0 < share < STORED_DEPTH):
        return
    ways = [f"-k {component}"] if component else []
    if is_float32:
        ways.append("fit the parts again with --precision float64")
    raise InputError(
        f"the stored moments cannot give component {component + 1}, which has {share:.1e} of the "
        f"largest variance, to 1e-6.\nUse {', or '.join([*ways, 'fit all the rows in one call'])}."
    )


def next_model(
    old: FittedModel,
    pairs: Eigenpairs,
    covariance: Covariance,
    model_rows: NextModelRows,
    keep_signs: bool = True,
) -> FittedModel:
    """The old model with new eigenpairs, and with its limits and its ledger's rows to match."""
    assert old.ledger is not None
    moments, segments = covariance.moments, tuple(model_rows.segments)
    model = build_model(pairs, covariance, old.preprocessing, old.model if keep_signs else None)
    if not old.options.window:
        segments = (as_one_segment(segments, moments if moments.scatter.ndim == 2 else None),)
    return replace(
        old,
        preprocessing=old.preprocessing.learning_from(moments),
        model=model,
        control_limits=_next_limits(old, model, covariance, model_rows),
        ledger=Ledger(segments, old.ledger.sources),
    )


def _next_limits(
    old: FittedModel, model: Model, covariance: Covariance, model_rows: NextModelRows
) -> Limits | PendingLimits:
    if isinstance(old.control_limits, Limits) and old.limits.calibrated_at:
        is_same_k = model.n_components == old.model.n_components
        return old.limits if is_same_k else old.limits.carried_to(model)
    settings = limit_settings(old.options, old.options.alpha, model_rows.arithmetic_for(model))
    if model_rows.merged is not None:
        return set_limits(model, covariance, settings, model_rows.merged)

    sampled = [
        SampledRows(rows.moments, rows.sample)
        for rows in model_rows.measured
        if rows.sample and rows.moments
    ]
    remembered = []
    if sum(rows.moments.count for rows in sampled) < model.count:
        unread = [
            segment.moments
            for segment in model_rows.segments
            if segment.moments and not any(segment.moments is rows.moments for rows in sampled)
        ]
        remembered = [RememberedRows(unread, old.limits, old.model.standardization.mean)]
    of_all_rows = sampled[0].sample if len(sampled) == 1 and not remembered else None
    compute = partial(set_limits, model, covariance, settings, remembered, sampled)
    return PendingLimits(compute, of_all_rows)
