"""A task, the items to run it on, and the interface of whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from bigpca.engine.planning.sizes import Resources
from bigpca.filesystem import Location

if TYPE_CHECKING:
    from dask.delayed import Delayed

Item = TypeVar("Item")
T = TypeVar("T")

Tick: TypeAlias = Callable[[int], object]
"""Told of each so many rows that are done. It raises if the task is to stop."""

Graph: TypeAlias = dict[Hashable, object]


def no_tick(rows: int) -> None:
    pass


class Task(ABC, Generic[Item, T]):
    """Picklable. Running it twice on one item does no harm, since a lost worker's tasks rerun."""

    @abstractmethod
    def run(self, item: Item, computed: Mapping[int, object], tick: Tick) -> T:
        """`computed` holds the values of the item's dependencies."""

    @abstractmethod
    def merge(self, first: T, second: T) -> T: ...

    def rows_in(self, value: T) -> int:
        """For a progress bar that could not be ticked from where the task ran."""
        return 0


@dataclass(frozen=True, kw_only=True)
class Work(Generic[Item, T]):
    task: Task[Item, T]
    items: Sequence[Item]
    concurrency: int  # in each process
    items_done: int = 0  # before these, by an earlier attempt at the pass
    dependencies: "Callable[[Item], Mapping[int, Delayed]]" = lambda item: {}
    shared: Sequence[Location] = ()  # what the tasks must be able to see, wherever they run
    blas_share: float = 1  # of a task's cores; idle BLAS threads spin, and would slow its reader

    @property
    def has_dependencies(self) -> bool:
        return bool(self.items and self.dependencies(self.items[0]))

    def graph(self, name: str, function: object) -> Graph:
        """A dask graph in which `(name, i)` is `function(items[i], computed)`.

        `function` may be a key of the graph. The name must be new for each pass, so that a
        cluster never serves an earlier result.
        """
        from dask.task_spec import TaskRef

        graph: Graph = {}
        included = set()
        for number, item in enumerate(self.items):
            dependencies = self.dependencies(item)
            for delayed in dependencies.values():
                if id(layers := delayed.__dask_graph__()) not in included:
                    included.add(id(layers))
                    graph.update(layers.items())
            # A persisted block is in no graph, so its bare key would pass for a value.
            keys = [TaskRef(delayed.key) for delayed in dependencies.values()]
            graph[name, number] = (partial(_call, item, tuple(dependencies)), function, keys)
        return graph


def _call(
    item: Item,
    numbers: Sequence[int],
    function: Callable[[Item, Mapping[int, object]], T],
    values: Sequence[object],
    *waited_for: object,
) -> T:
    return function(item, dict(zip(numbers, values, strict=True)))


class Backend(ABC):
    resources: Resources

    @abstractmethod
    def run(self, work: Work[Item, T], consume: Callable[[int, T], None], tick: Tick) -> None:
        """Call `consume(count, value)` with the merged value of each next `count` items.

        The fixed order makes a result independent of timing, and any prefix of a pass a checkpoint.
        """

    def close(self) -> None:  # noqa: B027 - most backends hold nothing
        pass
