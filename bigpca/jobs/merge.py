"""merge: the exact model of several models' rows together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.engine.feed import merged
from bigpca.errors import InputError
from bigpca.jobs import folding, routes, summary
from bigpca.jobs.changes import joined, without
from bigpca.jobs.job import Job
from bigpca.jobs.summary import Summary
from bigpca.linalg.moments import Moments
from bigpca.monitoring.limits import Limits
from bigpca.options import Options, flag
from bigpca.readers.features import column_order
from bigpca.results.layout import ResultWriter
from bigpca.results.record import Fitted, Ledger, Rows, Seen, Segment
from bigpca.results.result import Result

MUST_AGREE = (
    *("standardize", "no_center", "whiten", "ddof", "alpha", "missing"),
    *("normalize_total", "normalize_l2", "log1p"),
)
HOW_READ = ("variable", "sample_dims", "sample_weights")


def _moments_like(first: Fitted, part: Fitted, name: object, reference: object) -> Moments:
    """A part's moments, in the order of the first part's features."""
    if part.ledger is None:
        raise InputError(
            f"{name} holds no moments: transform and reconstruct do not copy them.\n"
            "Merge the model that it was made with."
        )
    if not part.ledger.has_moments:
        raise InputError(
            f"{name} holds no moments: it was fitted by the {part.solver} solver, which forms no "
            "scatter matrix.\nFit all the data in one call (a glob will do), or the parts with "
            "--solver scatter."
        )
    for setting in MUST_AGREE:
        if part.settings[setting] != first.settings[setting]:
            raise InputError(
                f"{name} and {reference} have different settings: {flag(setting)} is "
                f"{part.settings[setting]} and {first.settings[setting]}."
            )
    ours, theirs = first.features, part.features
    order = column_order(ours.schema, theirs.schema, name, reference)
    order = np.arange(len(ours.active)) if order is None else order
    if (
        not np.array_equal(ours.active, theirs.active[order])
        or ours.input_names != theirs.input_names
    ):
        raise InputError(f"{name} and {reference} leave out different features.")
    order = (np.cumsum(theirs.active) - 1)[order][ours.active]
    weights = [
        np.ones(len(order)) if f.feature_weights is None else f.feature_weights
        for f in (first, part)
    ]
    if not np.allclose(weights[0], weights[1][order], 1e-12, 0):
        raise InputError(f"{name} and {reference} have different settings: --feature-weights.")
    return folding.total_moments(part.ledger.segments).reordered(order)


class _Union:
    """The parts so far. It refuses a part whose rows it holds already."""

    def __init__(self) -> None:
        self.rows: list[Rows] = []
        self.sources: dict[str, Seen] = {}
        self.lost = False
        self._means: list[tuple[object, Moments]] = []

    def add(self, ledger: Ledger, moments: Moments, name: object) -> None:
        variances = replace(moments, scatter=moments.diagonal)
        for other, known in self._means:  # a copy of the data elsewhere has the same moments
            same = known.count == moments.count and np.allclose(
                known.scatter, variances.scatter, 1e-6, 0
            )
            if same and np.allclose(
                known.mean, moments.mean, 0, 1e-6 * np.sqrt(known.scatter / known.weight)
            ):
                raise InputError(f"{name} and {other} were fitted on the same rows.")
        self._means.append((name, variances))
        for segment in ledger.segments:
            for rows in segment.rows:
                known_source = self.sources.get(rows.source)
                if known_source and known_source.head != ledger.sources[rows.source].head:
                    self.lost = True  # the path has held other data, so it no longer names rows
                elif without([rows], self.rows) != (rows,):
                    raise InputError(
                        f"{name} holds the same rows as an earlier model: rows of {rows.source} "
                        "would be counted twice."
                    )
            self.lost |= segment.lost
        self.rows += [rows for segment in ledger.segments for rows in segment.rows]
        for path, seen in ledger.sources.items():  # an update goes on from the furthest
            self.sources[path] = max(seen, self.sources.get(path, seen), key=lambda s: s.n_rows)


def merge(models: Sequence[Any], output: Any, options: Options) -> Summary:
    if len(models) < 2:
        raise InputError("merge takes at least two models, and then the output.")
    with Job("merge", options) as job:
        results = [job.open_result(model) for model in models]
        destination = job.claim(output, *(result.location for result in results))
        job.start()
        key = job.key_for([result.attrs["model_id"] for result in results])
        if done := job.already_done(destination, key):
            return done
        fitted = _merged(job, results)
        job.begin(destination, key)
        facts = summary.of_model(fitted)
        job.publish(destination, ResultWriter(destination.stage, fitted), facts)
    return job.finished(facts)


def _merged(job: Job, results: Sequence[Result]) -> Fitted:
    first = results[0].fitted()
    width = len(first.model.standardization.mean)
    job.reserve(7 * 8 * width**2 * (first.solver == "scatter"))
    union, moments, tails, counts = _Union(), None, None, []
    for result in results:
        part = result.fitted(with_moments=True)
        own = _moments_like(first, part, result.location, results[0].location)
        assert part.ledger is not None
        union.add(part.ledger, own, result.location)
        union.lost |= any(part.settings[name] != first.settings[name] for name in HOW_READ)
        moments = merged(moments, own)
        tails = merged(tails, part.limits.tails and replace(part.limits.tails, weight=own.weight))
        counts.append((part.settings["n_components"], part.model.n_components))
        del part, own
    assert moments is not None
    k = counts[0][0] if len({asked for asked, _ in counts}) == 1 else max(n for _, n in counts)
    k = job.options.n_components if "n_components" in job.options.given else k
    routes.check_size(moments.count, moments.weight, width, k, first.model.ddof)
    model = folding.new_model(
        first, folding.solve_stored(job, first, moments, k, strict=True), moments, keep_signs=False
    )
    limits = Limits.of(model, first.limits.alpha, tails, "carried")
    return replace(
        folding.successor(first, model, limits, moments),
        settings={**first.settings, "n_components": k, "window": None},
        ledger=Ledger((Segment(joined(union.rows), moments, union.lost),), union.sources),
        history=first.history[:0],
        lineage=None,
    )
