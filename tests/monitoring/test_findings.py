"""Runs and onsets are the same however the rows are cut into batches."""

from functools import reduce
from itertools import pairwise

import numpy as np
import pytest

from bigpca.monitoring.onset import Onset
from bigpca.monitoring.runs import Runs


def batches(random, count):
    return list(pairwise([0, *sorted(set(random.integers(1, count, 6).tolist())), count]))


@pytest.mark.parametrize("seed", range(20))
def test_the_longest_run(seed):
    random = np.random.default_rng(seed)
    rows = np.cumsum(random.random((60, 5)) < [0, 0.05, 0.3, 0.8, 1], axis=0).astype(float)
    kept = random.random(60) < random.choice([0.5, 0.9, 1])
    parts = [
        Runs.of(rows[a:b][kept[a:b]], None if kept[a:b].all() else kept[a:b])
        for a, b in batches(random, 60)
    ]
    runs, places = reduce(Runs.merge, parts), np.flatnonzero(kept)
    for column, found in zip(rows[kept].T, runs.longest, strict=True):
        lengths = np.diff([0, *places[1:][np.diff(column) != 0], 60])
        # Rows that are left out between two values may go to either at the edge of a batch.
        assert abs(found - lengths.max()) <= np.diff(places).max() - 1


@pytest.mark.parametrize("seed", range(20))
def test_the_onset_starts_the_stretch_with_the_largest_excess(seed):
    random = np.random.default_rng(seed)
    severity = random.exponential(0.8, 60)
    onset = reduce(Onset.merge, [Onset.of(severity[a:b]) for a, b in batches(random, 60)])
    stretches = [((severity[a:b] - 1).sum(), a) for a in range(60) for b in range(a + 1, 61)]
    assert onset.row == max(stretches)[1]
