"""A route is a solver together with the sizes that make it fit the budget."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bigpca.engine.planning.schedule import PassCost
from bigpca.engine.planning.sizes import MB, ProblemSize, Resources
from bigpca.linalg.krylov import block_width
from bigpca.monitoring.limits import FEWEST_ROWS

SAMPLE_ROWS = 16384
FEWEST_SHARED_SAMPLE_ROWS = 2048  # so that a night that differs still shows its own tails
SAMPLE_BYTES = 192 * MB
LEAN_SAMPLE_BYTES = 4 * MB
START_SHARE = 1 / 16  # of the rows; working on more costs as much as the pass that it may save
START_BYTES = 512 * MB
KEPT_BYTES = 1024 * MB
KEPT_COLUMNS = 12  # for each component: enough for the passes that are usual


class Route(NamedTuple):
    """The choices that a resumed job has to repeat."""

    solver: str
    sample_rows: int
    may_use_lapack: bool = True  # there is room for a full eigendecomposition
    basis_size: int = 0  # vectors, for a solver that iterates
    start_rows: int = 0  # that it starts from; 0 for a random start
    kept_row_bytes: int = 0  # of the solver's products, which may spare the scoring pass
    most_seconds: float = math.inf  # what the next best solver would take
    column_step: int = 0  # if it reads panels of so many columns, and no rows
    transposed: "Route | None" = None  # for a solver that hands the transposed data to another
    reason: str = ""


def sample_sizes(size: ProblemSize, resources: Resources, share: float) -> Iterator[int]:
    """Rows for the sample: as many as are useful within a share of its room, then few."""
    room = int(min(SAMPLE_BYTES, resources.driver_budget // 8) * share)
    most = min(SAMPLE_ROWS, room // size.sample_row_bytes)
    for rows in (most, min(most, LEAN_SAMPLE_BYTES // size.sample_row_bytes)):
        yield rows if rows >= min(FEWEST_ROWS, size.n_rows) else 0


def with_share_of_sample(route: Route, share: float) -> Route:
    """For rows that will never be more than this share of a model, nor count for more in limits."""
    rows = max(FEWEST_SHARED_SAMPLE_ROWS, math.ceil(share * SAMPLE_ROWS))
    return route._replace(sample_rows=min(route.sample_rows, rows))


def with_shortcuts(route: Route, size: ProblemSize, k: int, budget: int, will_score: bool) -> Route:
    """With the most that is worth holding, in order to save passes. A solver may take less."""
    room = min(START_BYTES, budget // 4) // size.sample_row_bytes
    route = route._replace(start_rows=min(room, int(START_SHARE * size.n_rows)))
    if not will_score:
        return route
    useful = 8 * KEPT_COLUMNS * block_width(k)
    return route._replace(kept_row_bytes=min(useful, min(KEPT_BYTES, budget // 3) // size.n_rows))


def sample_bytes(size: ProblemSize, route: Route) -> int:
    return min(size.n_rows, route.sample_rows) * size.sample_row_bytes


def beside_sample(cost: PassCost, held: int) -> PassCost:
    """The cost of a pass during which the driver holds a sample of this many bytes."""
    overhead = held // 16  # of its many small arrays
    return cost._replace(needs=cost.needs._replace(held=cost.needs.held + held + overhead))
