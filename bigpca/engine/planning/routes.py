"""A route is a solver together with the sizes that make it fit the budget."""

from collections.abc import Iterator
from typing import NamedTuple

from bigpca.engine.planning.schedule import PassCost
from bigpca.engine.planning.sizes import MB, ProblemSize, Resources

SAMPLE_ROWS = 16384
SAMPLE_BYTES = 192 * MB
LEAN_SAMPLE_BYTES = 4 * MB
FEWEST_SAMPLE_ROWS = 100  # fewer could not measure a limit at the usual alpha


class Route(NamedTuple):
    """The choices that a resumed job has to repeat."""

    solver: str
    sample_rows: int
    may_use_lapack: bool = True  # there is room for a full eigendecomposition
    basis_size: int = 0  # vectors, for a solver that iterates
    reason: str = ""


def sample_sizes(size: ProblemSize, resources: Resources, share: float) -> Iterator[int]:
    """Rows for the sample: as many as are useful within a share of its room, then few."""
    room = int(min(SAMPLE_BYTES, resources.driver_budget // 8) * share)
    most = min(SAMPLE_ROWS, room // size.sample_row_bytes)
    for rows in (most, min(most, LEAN_SAMPLE_BYTES // size.sample_row_bytes)):
        yield rows if rows >= min(FEWEST_SAMPLE_ROWS, size.n_rows) else 0


def sample_bytes(size: ProblemSize, route: Route) -> int:
    return min(size.n_rows, route.sample_rows) * size.sample_row_bytes


def beside_sample(cost: PassCost, held: int) -> PassCost:
    """The cost of a pass during which the driver holds a sample of this many bytes."""
    overhead = held // 16  # of its many small arrays
    return cost._replace(needs=cost.needs._replace(held=cost.needs.held + held + overhead))
