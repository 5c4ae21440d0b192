"""Arrays in memory, through scikit-learn's PCA with a `solver`, or else through bigpca's."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

import bigpca

from .workloads import Job, Outcome


def fit(solver: str | None, job: Job) -> Outcome:
    x, pca = np.load(job.input), _estimator(solver, job)
    seconds = _best_time(lambda: pca.fit(x))
    return Outcome(pca.explained_variance_, seconds)


def fit_transform(solver: str | None, job: Job) -> Outcome:
    x, pca = np.load(job.input), _estimator(solver, job)
    seconds = _best_time(lambda: pca.fit_transform(x))
    return Outcome(pca.explained_variance_, seconds)


def transform_one_row(solver: str | None, job: Job) -> Outcome:
    x, pca = np.load(job.input), _estimator(solver, job)
    pca.fit(x[:2000])
    return Outcome(None, _best_time(lambda: pca.transform(x[:1])))


def partial_fit(batches: int, job: Job) -> Outcome:
    """The clock stops once the eigenvalues are in hand, so a solve that is put off still counts."""
    x, pca = np.load(job.input), _estimator(None, job)
    start = timeit.default_timer()
    for batch in np.array_split(x, batches):
        pca.partial_fit(batch)
    eigenvalues = pca.explained_variance_
    return Outcome(eigenvalues, timeit.default_timer() - start)


def _estimator(solver: str | None, job: Job) -> Any:
    k = job.workload.k
    return PCA(k, svd_solver=solver) if solver else bigpca.PCA(n_components=k)


def _best_time(call: Callable[[], object]) -> float:
    """Short calls are repeated for a fifth of a second, since one reading would be noise."""
    first = timeit.timeit(call, number=1)
    return min([first, *timeit.repeat(call, number=1, repeat=int(0.2 / first))])
