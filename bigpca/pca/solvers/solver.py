"""The interface of a solver: what it will cost, and how it gets from a first pass to eigenpairs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from bigpca.engine.batches import Batch, ScanCounts
from bigpca.engine.executor import Executor
from bigpca.engine.planning.memory import reading_needs
from bigpca.engine.planning.routes import Route
from bigpca.engine.planning.schedule import FLOPS, PassCost, seconds_per_row
from bigpca.engine.planning.sizes import ProblemSize
from bigpca.engine.reducers.reducer import ReducerOf
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import block_width
from bigpca.linalg.moments import Moments
from bigpca.linalg.spectrum import Eigenpairs
from bigpca.monitoring.sample import RowSample
from bigpca.pca.eigenproblem import Eigenproblem

Extra = TypeVar("Extra")


@dataclass(frozen=True, kw_only=True)
class FirstPass(Generic[Extra]):
    """What every fit begins with."""

    problem: Eigenproblem
    moments: Moments
    sample: RowSample
    counts: ScanCounts
    extra: Extra | None  # from the solver's own reducer
    outline: tuple[Batch, ...] | None = None  # the batches less their values, if scores are kept


class RouteFailed(Exception):
    """The data has shown that another route suits it better. The message says why."""


class Solver(ABC, Generic[Extra]):
    name: ClassVar[str]
    # Its first pass forms the whole scatter matrix, so its model can be added to. The others'
    # first pass takes only the variances.
    keeps_moments: ClassVar[bool] = False
    needs_row_count: ClassVar[bool] = False  # before its first pass
    scores_rows: ClassVar[bool] = False  # usually, if its route has `kept_row_bytes`
    may_give_up: ClassVar[bool] = False  # once it would take longer than its route's `most_seconds`
    sample_share: ClassVar[float] = 0.5  # of the usual room for the sample

    @abstractmethod
    def seconds(self, size: ProblemSize, k: int) -> float:
        """Roughly how long the fit takes on one core, to be compared with the other solvers."""

    @abstractmethod
    def reason(self, size: ProblemSize) -> str:
        """Why it suits such a problem, for the summary."""

    def variants(self, size: ProblemSize, k: int, route: Route, budget: int) -> Iterator[Route]:
        """Ways to take the route, from the best to the one that needs the least memory.

        It comes with the most `start_rows` and `kept_row_bytes` that are allowed.
        """
        yield route._replace(start_rows=0, kept_row_bytes=0)

    def slowdown(self, route: Route, k: int) -> float | None:
        """Roughly how many times as long as its best variant this one takes, on one core.

        With that, it may be taken for the threads that it leaves room for. None: only if need be.
        """
        return None

    def first_pass_cost(self, size: ProblemSize, k: int, route: Route) -> PassCost:
        return PassCost(size, reading_needs(size), 2 * seconds_per_row(size, flops=0))

    def later_costs(self, size: ProblemSize, k: int, route: Route) -> list[PassCost]:
        """Of the passes that are sure to follow."""
        return []

    def scratch_copies(self, route: Route) -> int:
        """Of the input."""
        return 0

    def extra_reducer(self, problem: Eigenproblem, executor: Executor) -> ReducerOf[Extra] | None:
        """Anything else that it wants of the first pass."""
        return None

    @abstractmethod
    def eigensolve(
        self, first: FirstPass[Extra], executor: Executor
    ) -> tuple[Eigenpairs, Covariance]:
        """The eigenpairs to the problem's tolerance, and the covariance that they belong to."""


AnySolver: TypeAlias = Solver[Any]


def eigensolve_seconds(order: int, k: int) -> float:
    """For a matrix in memory: by LAPACK, or by fifty products with a block of vectors."""
    return min(10 * order, 100 * block_width(k)) * order**2 / FLOPS
