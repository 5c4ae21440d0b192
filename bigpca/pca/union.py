"""Several models' rows together, for `merge`: checked to be alike, and to be counted once."""

from dataclasses import replace

import numpy as np

from bigpca.errors import InputError
from bigpca.linalg.moments import Moments
from bigpca.monitoring.measuring import RememberedRows
from bigpca.options import FIXED
from bigpca.options.spelling import flag
from bigpca.pca.fitted import FittedModel
from bigpca.pca.ledger import (
    Ledger,
    RowRange,
    Segment,
    SourceSnapshot,
    joined,
    rows_in,
    total_moments,
    without,
)
from bigpca.pca.stored_options import refuse_adding_rows
from bigpca.pca.weights import are_same_weights
from bigpca.readers.decisions.alignment import column_order
from bigpca.steps.weights import FEATURE_WEIGHTS

# If the parts differ in these, their rows cannot be read again as one data set.
READ_OTHERWISE = ("variable", "sample_dims", "sample_weights", "select")
# Fixed options that may differ. The features are compared in themselves, whatever chose them.
MAY_DIFFER = (*READ_OTHERWISE, "columns", "exclude", "feature_weights", "window")
SAME_MOMENTS = 1e-6  # the promised accuracy: two fits of the same rows differ by no more


class ModelUnion:
    def __init__(self, first: FittedModel, name: str) -> None:
        """The first model gives the features and their order. It has to be added like the rest."""
        self._first, self._first_name = first, name
        self._moments: Moments | None = None
        self._rows: list[RowRange] = []
        self._has_lost_rows = False
        self._variances: dict[str, Moments] = {}  # of each part
        self._asked: set[float] = set()
        self._most_components = 0
        self.sources: dict[str, SourceSnapshot] = {}

    def add(self, part: FittedModel, name: str) -> None:
        ledger = _ledger_with_moments(part, name)
        refuse_adding_rows(part.options)
        self._refuse_other_options(part, name)
        moments = total_moments(ledger.segments).reordered(self._feature_order(part, name))
        self._refuse_a_copy(moments, name)
        self._add_named_rows(ledger, name)
        self._moments = self._moments.merge(moments) if self._moments else moments
        self._asked.add(part.options.n_components)
        self._most_components = max(self._most_components, part.model.n_components)

    @property
    def n_components(self) -> float:
        """What all the parts asked for, or else the most that any has."""
        return min(self._asked) if len(self._asked) == 1 else self._most_components

    def segment(self) -> Segment:
        return Segment(joined(self._rows), self._moments, self._has_lost_rows)

    def remembered(self, part: FittedModel, name: str) -> RememberedRows:
        """What a part knows of its rows' statistics, with the features in the union's order."""
        order, limits = self._feature_order(part, name), part.limits
        segments = _ledger_with_moments(part, name).segments
        moments = [segment.moments.reordered(order) for segment in segments if segment.moments]
        if limits.profile:
            limits = replace(limits, profile=limits.profile.reordered(order))
        return RememberedRows(moments, limits, part.model.standardization.mean[order])

    def _refuse_other_options(self, part: FittedModel, name: str) -> None:
        ours, theirs = self._first.options.settings(), part.options.settings()
        for option in FIXED:
            if ours[option] != theirs[option] and option not in MAY_DIFFER:
                raise InputError(
                    f"{name} and {self._first_name} have different settings: {flag(option)} is "
                    f"{theirs[option]} and {ours[option]}."
                )
        if any(ours[option] != theirs[option] for option in READ_OTHERWISE):
            self._has_lost_rows = True

    def _feature_order(self, part: FittedModel, name: str) -> np.ndarray:
        """Where the part has each of the first model's active features."""
        ours, theirs = self._first.features, part.features
        order = column_order(ours.schema, theirs.schema, name, self._first_name)
        if order is None:
            order = np.arange(len(ours.active))
        same_masks = np.array_equal(ours.active, theirs.active[order])
        if not same_masks or ours.input_names != theirs.input_names:
            raise InputError(f"{name} and {self._first_name} leave out different features.")
        place_among_active = np.cumsum(theirs.active) - 1
        order = place_among_active[order][ours.active]
        our_weights, their_weights = (
            model.preprocessing.arrays.get(FEATURE_WEIGHTS, np.ones(len(order)))
            for model in (self._first, part)
        )
        if not are_same_weights(our_weights, their_weights[order]):
            raise InputError(
                f"{name} and {self._first_name} have different settings: --feature-weights."
            )
        if not self._first.preprocessing.has_learned_as(part.preprocessing, order):
            flags = ", ".join(part.preprocessing.learned_flags)
            raise InputError(
                f"{name} and {self._first_name} have each learned their own values for "
                f"{flags}.\n"
                "Fit all the rows in one call, or add one's rows to the other with update."
            )
        return order

    def _refuse_a_copy(self, moments: Moments, name: str) -> None:
        """A copy of the data elsewhere has the same count, means and variances."""
        variances = replace(moments, scatter=moments.diagonal)
        for other, known in self._variances.items():
            deviations = np.sqrt(known.scatter / known.weight)
            if (
                known.count == moments.count
                and np.allclose(known.scatter, variances.scatter, rtol=SAME_MOMENTS, atol=0)
                and np.allclose(known.mean, moments.mean, rtol=0, atol=SAME_MOMENTS * deviations)
            ):
                raise InputError(f"{name} and {other} were fitted on the same rows.")
        self._variances[name] = variances

    def _add_named_rows(self, ledger: Ledger, name: str) -> None:
        added = rows_in(ledger.segments)
        for rows in added:
            known = self.sources.get(rows.source)
            if known and known.first_row_digest != ledger.sources[rows.source].first_row_digest:
                self._has_lost_rows = True  # the path has held other data, so it names no rows
            elif without([rows], self._rows) != (rows,):
                raise InputError(
                    f"{name} holds the same rows as an earlier model: rows of {rows.source} "
                    "would be counted twice."
                )
        self._rows += added
        if any(segment.has_lost_rows for segment in ledger.segments):
            self._has_lost_rows = True
        for path, snapshot in ledger.sources.items():  # an update goes on from the furthest
            if path not in self.sources or snapshot.n_rows >= self.sources[path].n_rows:
                self.sources[path] = snapshot


def _ledger_with_moments(part: FittedModel, name: str) -> Ledger:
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
    return part.ledger
