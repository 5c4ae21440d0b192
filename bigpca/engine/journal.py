"""What a job has done so far. A checkpoint is a journal that outlives its process."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar, cast

T = TypeVar("T")


class Stage(StrEnum):
    JOB = "job"  # needed until the job ends
    FIT = "fit"  # needed until the model is known
    ATTEMPT = "fit/attempt"  # the part of that which holds for one treatment of missing values


@dataclass(frozen=True)
class Key(Generic[T]):
    """Names an entry, whose value has the type T."""

    stage: Stage
    name: str
    number: int = 0  # tells the entries of a repeated step apart

    @property
    def id(self) -> str:
        return f"{self.stage}/{self.name}/{self.number}"


class Journal:
    """Values are numbers, text, arrays, tuples, and frozen dataclasses of those."""

    is_saved = False  # some of it is in storage

    def __init__(self) -> None:
        self._entries: dict[str, object] = {}

    def __contains__(self, key: Key[T]) -> bool:
        return key.id in self._entries

    def __getitem__(self, key: Key[T]) -> T:
        return cast(T, self._entries[key.id])

    def __setitem__(self, key: Key[T], value: T) -> None:
        self._entries[key.id] = value

    def get(self, key: Key[T]) -> T | None:
        return cast(T | None, self._entries.get(key.id))

    def once(self, key: Key[T], compute: Callable[[], T]) -> T:
        """The value, which a resumed job does not compute again."""
        if key not in self:
            self[key] = compute()
        return self[key]

    def discard(self, key: Key[T]) -> None:
        self._entries.pop(key.id, None)

    def discard_stage(self, stage: Stage) -> None:
        for name in [name for name in self._entries if name.startswith(f"{stage}/")]:
            del self._entries[name]

    def clear(self) -> None:
        self._entries.clear()

    def save_if_due(self) -> None:
        """Called whenever the entries are consistent. This journal saves nothing."""
