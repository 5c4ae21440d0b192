"""What a row is called, and which row is called so: by its time, its name or its position."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from bigpca.engine.batches import Batch, PreparedDataset
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.reducer import Demands, RunningReducer
from bigpca.errors import InputError, MissingExtraError
from bigpca.readers.cf.coordinates import with_dates
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Partition, Span
from bigpca.readers.sample_coordinates import sample_coordinates
from bigpca.readers.schema import Coordinate
from bigpca.steps.preprocessing import NO_STEPS

DATE = re.compile(r"\d{4}-\d\d-\d\d")
LISTED_MATCHES = 5
LONGEST_LABEL = 200
SAME_NUMBER = 1e-6  # relative; a coordinate is often float32, and is printed to seven digits


def label_text(value: np.generic | str) -> str:
    """A label as people write it."""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    text = f"{value:.7g}" if isinstance(value, np.floating) else str(value)
    return text if len(text) <= LONGEST_LABEL else f"{text[:LONGEST_LABEL]}…"


def readable(coordinate: Coordinate) -> np.ndarray:
    """A coordinate's values, with times as dates if xarray is there to make those."""
    with suppress(MissingExtraError):
        return with_dates(coordinate)
    return coordinate.values


def label_of_row(dataset: Dataset, source: int, row: int) -> str | None:
    """In a form that `find_row` takes; None if the row has only its number."""
    schema = dataset.schema
    if schema.label_dtype is not None:
        for block in dataset.blocks_on_driver(Span(source, row, row + 1), labels=True):
            return None if block.labels is None else label_text(block.labels[0])
    slab, within = divmod(row, schema.slab_rows)
    only_that_slab = Span(source, slab * schema.slab_rows, (slab + 1) * schema.slab_rows)
    axes = _axes(dataset.only([only_that_slab]))
    indices = np.unravel_index(within, (1, *schema.sample_shape))
    slabs_before = (dataset.offsets[source] or 0) // schema.slab_rows + slab
    numbers = (slabs_before, *indices[1:])  # for the axes that have no labels
    parts = {
        dim: label_text(axes[dim][index]) if dim in axes else str(number)
        for dim, index, number in zip(schema.sample_dims, indices, numbers, strict=True)
    }
    if len(parts) == 1:
        return next(iter(parts.values())) if axes else None
    return ",".join(f"{dim}={text}" for dim, text in parts.items())


def _axes(dataset: Dataset) -> dict[str, np.ndarray]:
    """The labels along those sample axes that have any."""
    coordinates = sample_coordinates(dataset)
    return {dim: readable(each) for dim, each in coordinates.items() if each.dims == (dim,)}


def find_row(dataset: Dataset, label: str, executor: Executor) -> int:
    """The number of the one row with this label, in a data set whose lengths are known."""
    schema = dataset.schema
    if schema.label_dtype is None:
        return _row_on_axes(dataset, label)
    reducer = _Search(label.removeprefix(f"{schema.label_name}="), dataset.offsets)
    rows, schedule = PreparedDataset(dataset, NO_STEPS), executor.reading_schedule(dataset)
    _, found = executor.reduce(rows, reducer, schedule, SEARCHING_PASS)
    return _the_one(found, label, f"row of {dataset.name}")


def _row_on_axes(dataset: Dataset, label: str) -> int:
    """`label` is NAME=VALUE for each sample axis; or, if there are several, an index for each."""
    schema, axes = dataset.schema, _axes(dataset)
    dims, shape = schema.sample_dims, tuple(schema.sample_sizes(dataset.n_rows or 0).values())
    parts = [part.strip() for part in label.split(",")] if len(dims) > 1 else [label]
    named = dict(part.partition("=")[::2] for part in parts)
    if named.keys() == set(dims):
        parts = [named[dim] for dim in dims]
    elif len(parts) != len(dims) or (len(dims) > 1 and "=" in label):
        wanted = ",".join(f"{dim}=VALUE" for dim in dims)
        raise InputError(f"--at {label!r} is no place in {dataset.name}. Give it as {wanted}.")
    elif len(dims) > 1 and all(part.isdecimal() for part in parts):
        axes = {}
    indices = []
    for dim, size, part in zip(dims, shape, parts, strict=True):
        if dim in axes:
            found = _matches(axes[dim], part, first=0)
        else:
            is_index = part.isdecimal() and int(part) < size
            found = _Matches(exact=(int(part),) if is_index else ())
        indices.append(_the_one(found, part, f"{dim!r} of {dataset.name}"))
    return int(np.ravel_multi_index(indices, shape))


class _Matches(NamedTuple):
    """The first few places of a label."""

    exact: tuple[int, ...] = ()
    close: tuple[int, ...] = ()  # times within the day or minute that it names, or rounded numbers

    def merge(self, later: "_Matches") -> "_Matches":
        return _Matches(*((a + b)[:LISTED_MATCHES] for a, b in zip(self, later, strict=True)))


def _matches(labels: np.ndarray, text: str, first: int) -> _Matches:
    """Among labels (n,), whose places count from `first`."""
    exact = close = np.zeros(len(labels), bool)
    with suppress(ValueError, OverflowError):  # text of another kind matches nothing
        if labels.dtype.kind == "M":
            time = _as_time(text)
            exact, close = labels == time, labels.astype(time.dtype) == time
        elif labels.dtype.kind == "f":
            close = np.isclose(labels, float(text), rtol=SAME_NUMBER, atol=0)
            exact = labels == float(text)
        else:
            exact = np.array([str(each) == text for each in labels], bool)
            if not exact.any() and DATE.match(text):  # times that were kept as text
                return _matches(np.array([_as_time(str(each)) for each in labels]), text, first)
    places = (first + np.flatnonzero(mask)[:LISTED_MATCHES] for mask in (exact, close))
    return _Matches(*(tuple(each.tolist()) for each in places))


def _as_time(text: str) -> np.datetime64:
    """In the unit of its last digit. Labels are in UTC, to which a time with a zone is moved."""
    if re.search(r"\d:\d\d.*(Z|[-+]\d\d(:?\d\d)?)$", text):
        return np.datetime64(datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None))
    return np.datetime64(text)


def _the_one(found: _Matches, label: str, what: str) -> int:
    places = found.exact or found.close
    if not places:
        raise InputError(
            f"no {what} is at {label!r}.\nGive --at a label as export writes it; a table has "
            "labels if it is read with --index. Or give the row's number with --row."
        )
    if len(places) > 1:
        raise InputError(
            f"more than one {what} is at {label!r}, such as those numbered "
            f"{', '.join(map(str, places))}.\nGive a fuller label, or a row's number with --row."
        )
    return places[0]


SEARCHING_PASS = Pass[_Matches](Stage.JOB, "searching pass", label="looking for the row")


@dataclass(frozen=True)
class _Search(RunningReducer[_Matches]):
    label: str
    offsets: tuple[int | None, ...]

    def start(self, partition: Partition) -> _Matches:
        return _Matches()

    def add(self, state: _Matches, batch: Batch) -> _Matches:
        if batch.labels is None:
            return state
        first = (self.offsets[batch.source] or 0) + batch.start
        return state.merge(_matches(batch.labels, self.label, first))

    def merge(self, first: _Matches, second: _Matches) -> _Matches:
        return first.merge(second)

    @property
    def demands(self) -> Demands:
        return Demands(labels=True)
