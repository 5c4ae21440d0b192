"""The interface of a reducer, and two ways to run several in one pass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from bigpca.engine.batches import Batch
from bigpca.filesystem import Location
from bigpca.readers.partitions import Partition

T = TypeVar("T")
U = TypeVar("U")
State = TypeVar("State")


class Demands(NamedTuple):
    """What a reducer asks of the pass."""

    labels: bool = False
    gpu: bool = False
    row_bytes: int = 0  # of a row's outputs, if those and not the input should size a batch
    shared: tuple[Location, ...] = ()  # files that every worker must be able to see


class Reducer(ABC, Generic[T, State]):
    """Turns rows into a value of the type T.

    Each task calls `start`, then `add` for each batch of its partition, then `finish`. The tasks'
    values are merged in the order of the rows. A reducer is pickled to workers and serves many
    tasks at once, so all that changes lies in the state.
    """

    @abstractmethod
    def start(self, partition: Partition) -> State: ...

    @abstractmethod
    def add(self, state: State, batch: Batch) -> State:
        """The batch's rows are valid only during this call."""

    @abstractmethod
    def finish(self, state: State) -> T: ...

    @abstractmethod
    def merge(self, first: T, second: T) -> T: ...

    @property
    def demands(self) -> Demands:
        return Demands()

    def has_enough(self, state: State) -> bool:
        """Whether the rest of the partition need not be read."""
        return False

    def settle(self, total: T) -> T:
        """What the driver does with the total so far, after each merge."""
        return total

    @property
    def can_prove_finite(self) -> bool:
        """Whether any NaN or infinity among the rows would show in the value."""
        return False

    def proves_finite(self, value: T) -> bool:
        return False


ReducerOf: TypeAlias = Reducer[T, Any]
"""A reducer to values of the type T. Its state is its own affair."""


class RunningReducer(Reducer[T, T]):
    """One whose state is its value so far."""

    def finish(self, state: T) -> T:
        return state


@dataclass(frozen=True)
class Together(Reducer[tuple[T, U], tuple[object, object]]):
    """Two reducers in one pass."""

    first: ReducerOf[T]
    second: ReducerOf[U]

    def start(self, partition: Partition) -> tuple[object, object]:
        return self.first.start(partition), self.second.start(partition)

    def add(self, state: tuple[object, object], batch: Batch) -> tuple[object, object]:
        return self.first.add(state[0], batch), self.second.add(state[1], batch)

    def finish(self, state: tuple[object, object]) -> tuple[T, U]:
        return self.first.finish(state[0]), self.second.finish(state[1])

    def merge(self, first: tuple[T, U], second: tuple[T, U]) -> tuple[T, U]:
        return self.first.merge(first[0], second[0]), self.second.merge(first[1], second[1])

    @property
    def demands(self) -> Demands:
        one, other = self.first.demands, self.second.demands
        return Demands(
            labels=one.labels or other.labels,
            gpu=one.gpu or other.gpu,
            row_bytes=max(one.row_bytes, other.row_bytes),
            shared=one.shared + other.shared,
        )

    def settle(self, total: tuple[T, U]) -> tuple[T, U]:
        return self.first.settle(total[0]), self.second.settle(total[1])

    @property
    def can_prove_finite(self) -> bool:
        return self.first.can_prove_finite or self.second.can_prove_finite

    def proves_finite(self, value: tuple[T, U]) -> bool:
        return self.first.proves_finite(value[0]) or self.second.proves_finite(value[1])


@dataclass(frozen=True)
class IfGiven(Reducer[T | None, object]):
    """A reducer that may be absent, and then gives None."""

    reducer: ReducerOf[T] | None

    def start(self, partition: Partition) -> object:
        return self.reducer.start(partition) if self.reducer else None

    def add(self, state: object, batch: Batch) -> object:
        return self.reducer.add(state, batch) if self.reducer else None

    def finish(self, state: object) -> T | None:
        return self.reducer.finish(state) if self.reducer else None

    def merge(self, first: T | None, second: T | None) -> T | None:
        if self.reducer is None or first is None or second is None:
            return None
        return self.reducer.merge(first, second)

    @property
    def demands(self) -> Demands:
        return self.reducer.demands if self.reducer else Demands()

    def settle(self, total: T | None) -> T | None:
        return self.reducer.settle(total) if self.reducer and total is not None else None
