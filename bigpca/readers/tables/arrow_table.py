"""What a container of Arrow data supplies. `arrow_source` makes rows of any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeAlias

from bigpca.errors import require

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")


class ArrowTable(ABC):
    """An open file or table. A column is known by its name at the top of the schema."""

    schema: pa.Schema
    n_rows: int
    in_memory = False

    @abstractmethod
    def batches(
        self, names: Sequence[str], start: int, stop: int, batch_rows: int
    ) -> Iterator[pa.RecordBatch]:
        """At least these columns of the rows from `start` to `stop`, in batches of bounded size."""

    @abstractmethod
    def cuts(self) -> Sequence[int]:
        """Ascending rows, from 0 and below `n_rows`, at which `batches` may cheaply begin."""

    @abstractmethod
    def may_have_nulls(self, name: str) -> bool:
        """False only if there is surely no null in a column, nor inside its cells."""

    @abstractmethod
    def is_blank(self, name: str) -> bool:
        """True only if every cell of a column is surely null."""

    @abstractmethod
    def cell_bytes(self, name: str) -> int:
        """The mean decoded size of a column's cells, in the part where they are largest."""

    @abstractmethod
    def reader_bytes(self, names: Sequence[str]) -> int:
        """The memory that reading these columns holds, apart from the batches."""


TableOpener: TypeAlias = Callable[[], AbstractContextManager[ArrowTable]]
"""Opens a table anew for each reader. It is pickled to workers."""


def slices_of(
    batch: pa.RecordBatch, first_row: int, start: int, stop: int, batch_rows: int
) -> Iterator[pa.RecordBatch]:
    """The rows from `start` to `stop` that lie in a batch which begins at `first_row`."""
    first, last = max(start - first_row, 0), min(stop - first_row, len(batch))
    for row in range(first, last, batch_rows):
        yield batch.slice(row, min(batch_rows, last - row))
