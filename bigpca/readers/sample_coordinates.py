"""The coordinates of a data set's rows, joined from those of its files."""

from dataclasses import replace

import numpy as np

from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.labels import same_labels
from bigpca.readers.row_variables import PATHS
from bigpca.readers.schema import Coordinate
from bigpca.readers.times import CALENDAR_PARTS, as_numbers, join_coordinates

FILE_COORDINATE = "file"


def sample_coordinates(dataset: Dataset) -> dict[str, Coordinate]:
    """The coordinates along the sample axes, for the chosen rows."""
    sample_dims = dataset.schema.sample_dims
    is_one_whole_source = len(dataset.sources) == 1 and dataset.chosen is None
    found = {}
    for name, coordinate in dataset.schema.coords.items():
        if set(sample_dims).isdisjoint(coordinate.dims):
            continue
        if is_one_whole_source:
            found[name] = coordinate
        elif sample_dims[0] in coordinate.dims:
            if joined := _along_spans(dataset, name, coordinate.dims.index(sample_dims[0])):
                found[name] = joined
        elif shared := _in_every_span(dataset, name):
            found[name] = shared
    for name, by_source in dataset.row_variables.items():
        if name in (*found, *CALENDAR_PARTS, dataset.schema.label_name):
            continue
        if PATHS in by_source[0].attrs:
            found[name] = _files_of_rows(dataset)
        elif len(sample_dims) == 1:
            parts = [
                by_source[span.source][span.start : span.stop].labels() for span in dataset.spans
            ]
            found[name] = as_numbers(Coordinate(sample_dims, np.concatenate(parts)))
    if dataset.schema.has_cell_names and dataset.is_stored and len(dataset.sources) > 1:
        found[FILE_COORDINATE] = _files_of_rows(dataset)
    return found


def _coordinate(dataset: Dataset, number: int, name: str) -> Coordinate | None:
    """A source's own coordinate along sample axes, which it may call by other names."""
    own = dataset.sources[number].schema
    renamed = dict(zip(dataset.schema.sample_dims, own.sample_dims, strict=True))
    dims = dataset.schema.coords[name].dims
    coordinate = own.coords.get(renamed.get(name, name))
    if coordinate is None or coordinate.dims != tuple(renamed.get(dim) for dim in dims):
        return None
    return replace(coordinate, dims=dims)


def _in_every_span(dataset: Dataset, name: str) -> Coordinate | None:
    """A coordinate of the later sample axes; None if it would mislabel some file's rows."""
    first, *others = [_coordinate(dataset, span.source, name) for span in dataset.spans] or [None]
    if first and all(other and same_labels(first, other) for other in others):
        return first
    return None


def _files_of_rows(dataset: Dataset) -> Coordinate:
    """Along the first sample axis. It tells apart cells whose barcodes several files use."""
    schema = dataset.schema
    numbers = np.array([span.source for span in dataset.spans], np.int32)
    values = np.repeat(numbers, [(span.length or 0) // schema.slab_rows for span in dataset.spans])
    paths = [str(source.location) for source in dataset.sources]
    return Coordinate(schema.sample_dims[:1], values, {PATHS: paths})


def _along_spans(dataset: Dataset, name: str, axis: int) -> Coordinate | None:
    """A coordinate whose `axis` is the first sample axis; None if some source lacks it."""
    slab_rows = dataset.schema.slab_rows
    parts = []
    for span in dataset.spans:
        whole = _coordinate(dataset, span.source, name)
        if whole is None:
            return None
        indices = np.arange(span.start // slab_rows, (span.stop or 0) // slab_rows)
        parts.append(replace(whole, values=whole.values.take(indices, axis)))
    return join_coordinates(parts, axis) if parts else None
