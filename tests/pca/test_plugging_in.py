"""A new step or solver is one class and one registration."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from reference import arrays, assert_result, signal, svd

import bigpca
from bigpca.linalg.eigen import all_eigenpairs
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.pca.solvers.scatter import scatter_cost
from bigpca.pca.solvers.solver import Solver
from bigpca.steps import registry
from bigpca.steps.step import RowStep, ScalingStep

ROWS = signal(300, 6)


class Tanh(RowStep):
    changes_values = True

    @classmethod
    def configure(cls, settings):
        return cls()

    def apply(self, rows):
        return rows._replace(values=np.tanh(rows.values / 20, dtype=float), is_private=True)


@dataclass(frozen=True)
class FirstDeviation(ScalingStep):
    """Scales by the deviations of the first fit, which the model stores."""

    deviation: np.ndarray | None

    @classmethod
    def configure(cls, settings):
        return cls(settings.arrays.get("first_deviation"))

    def learn(self, moments):
        own = np.sqrt(moments.diagonal / (moments.weight - 1))
        return {"first_deviation": own if self.deviation is None else self.deviation}

    def apply(self, so_far, moments, divisor):
        return replace(so_far, scale=self.learn(moments)["first_deviation"])


class Direct(Solver):
    name, keeps_moments = "direct", True

    def seconds(self, size, k):
        return 0

    def reason(self, size):
        return "it claims to take no time"

    def first_pass_cost(self, size, k, route):
        return scatter_cost(size, k, may_use_lapack=True)

    def eigensolve(self, first, executor):
        covariance = first.problem.covariance_of(first.moments)
        values, vectors = all_eigenpairs(covariance.matrix())
        target = first.problem.target(first.moments)
        return Eigenpairs.leading(values, vectors, values.sum(), target), covariance


@pytest.fixture
def steps():
    """Restores the lists of steps afterwards."""
    before = list(registry.ROW_STEPS), list(registry.SCALING_STEPS)
    yield registry
    registry.ROW_STEPS[:], registry.SCALING_STEPS[:] = before


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_row_step_is_fitted_and_replayed(steps, solver, store, out, model):
    steps.ROW_STEPS.insert(0, Tanh)
    bigpca.fit(store(ROWS), model, k=3, solver=solver)
    bigpca.transform(ROWS, out, model=model)
    assert_result(out, np.tanh(ROWS / 20), 3)
    np.testing.assert_allclose(
        bigpca.load(model).transform(ROWS), arrays(out)["scores"], atol=1e-12
    )


def test_what_a_step_learns_is_stored_and_outlasts_an_update(steps, store, model):
    steps.SCALING_STEPS.append(FirstDeviation)
    days = [store(ROWS[:100]), store(ROWS[100:])]
    bigpca.update(days[:1], model, k=3)
    bigpca.update(days, model)
    expected = svd(ROWS / ROWS[:100].std(axis=0, ddof=1)).values[:3]
    np.testing.assert_allclose(arrays(model)["explained_variance"], expected, rtol=1e-9)


def test_a_solver_is_chosen_by_its_cost_and_its_model_grows(monkeypatch, store, out):
    monkeypatch.setitem(SOLVERS, Direct.name, Direct())
    days = [store(ROWS[:200]), store(ROWS[200:])]
    assert bigpca.plan(days[0], k=3)["solver_reason"] == "it claims to take no time"
    assert bigpca.run(days[0], out, k=3)["solver"] == "direct"
    assert_result(out, ROWS[:200], 3)
    assert bigpca.update(days, out)["rows_added"] == 100
    assert bigpca.load(out).explained_variance_ == pytest.approx(svd(ROWS).values[:3], rel=1e-9)
