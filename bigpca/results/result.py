"""Reading a result."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from bigpca.errors import BusyError, InputError, NotFoundError
from bigpca.filesystem import Location
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.readers.arrays.array_source import ArraySource, SampledGrid
from bigpca.readers.arrays.base import Grid
from bigpca.readers.schema import Field, Schema
from bigpca.readers.source import Block
from bigpca.results.arrays import StoredArray, read_as_written
from bigpca.results.feature_format import decode_coordinates
from bigpca.results.format import (
    FORMAT_VERSION,
    Node,
    Root,
    SamplesDocument,
    nodes_of,
    stored_name,
    stored_names,
)
from bigpca.results.ledger_format import LEDGER
from bigpca.results.migrations import current_attributes, unrecorded_alphabetical_files
from bigpca.results.model_format import StoredModel, decode_model
from bigpca.results.overlap import location_of
from bigpca.results.row_chunks import TIME_ATTRS
from bigpca.results.transaction import published_root, read_root

MODEL_COPIES = 7  # of the components: as loaded, rotated, and as each kind of map, or their terms


def open_store(path: object, options: Options) -> "Result":
    location = location_of(path, options)
    root = published_root(location)
    if root is not None:
        return Result(location, root)
    if location.exists():
        raise InputError(f"{location} is not a bigpca result.")
    raise NotFoundError(f"{location} does not exist.")


class Result:
    """A published store. Arrays are read on request."""

    def __init__(self, location: Location, root: Root) -> None:
        if root["attributes"]["bigpca_format"] > FORMAT_VERSION:
            raise InputError(f"{location} was written by a later bigpca. Upgrade to read it.")
        self.location, self.root = location, root
        self._nodes = nodes_of(root)
        if not self._nodes:
            raise InputError(f"{location} lacks its consolidated metadata; it was edited.")
        self.attrs = current_attributes(root["attributes"])

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def arrays(self) -> dict[str, Node]:
        """The metadata of the arrays at the top level."""
        return {n: node for n, node in self._nodes.items() if "shape" in node and "/" not in n}

    def grid(self, name: str) -> Grid:
        import zarr

        from bigpca.readers.zarr.grid import ZarrGrid

        node = self._nodes[name]
        path = zarr.storage.StorePath(zarr.storage.MemoryStore(), name)  # only names the array
        array = zarr.Array.from_dict(path, cast(dict, node))
        grid = ZarrGrid(self.location, array, complete=True)
        # zarr itself decodes text, and would take an absent chunk for blank names.
        if node["data_type"] == "string" and grid.shape and grid.absence(0).chunks:
            raise InputError(f"{self.location / name} lacks a chunk. Restore it from a copy.")
        return grid

    def text_chunk_bytes(self, name: str) -> int:
        """The size in memory of an array's largest chunk, if it holds text; else 0."""
        node = self._nodes[name]
        if node["data_type"] != "string":
            return 0
        sizes = [entry.size for _, entry in (self.location / name).files()]
        count = math.prod(node["chunk_grid"]["configuration"]["chunk_shape"])
        return max(sizes, default=0) + count * sys.getsizeof("")

    def read(self, name: str) -> np.ndarray:
        if (values := read_as_written(self.location / name, self._nodes[name])) is not None:
            return values
        grid = self.grid(name)  # which reads what other programs wrote, and names any damage
        [values] = grid.regions([tuple(slice(0, size) for size in grid.shape)])
        return values if values.dtype.kind in "biuf" else values.astype(object)

    def _read_all(self, names: Iterable[str]) -> dict[str, StoredArray]:
        def read(name: str) -> tuple[str, StoredArray]:
            node = self._nodes[name]
            dims = tuple(node["dimension_names"] or ())
            return name, StoredArray(dims, self.read(name), node["attributes"])

        return dict(self.location.each(read, list(names)))

    def check_unreplaced(self) -> None:
        if read_root(self.location) != self.root:
            raise BusyError(f"{self.location} was replaced while it was read. Try again.")

    def fitted(self, with_moments: bool = False) -> FittedModel:
        groups = ("model/", "moments/" if with_moments else LEDGER)
        names = [
            *("mean", "scale", "components"),
            *stored_names(self.attrs["features"]["coords"]),
            *(name for name in self._nodes if name.startswith(groups)),
        ]
        try:
            fitted = decode_model(StoredModel(self.attrs, self._read_all(names)), with_moments)
        finally:  # which would explain any other error
            self.check_unreplaced()
        if LEDGER not in self and (files := unrecorded_alphabetical_files(self.attrs)):
            return replace(fitted, alphabetical_files=files)
        return fitted

    @property
    def modes_bytes(self) -> int:
        """The most memory that loading the model and rotating it, or making its maps, takes."""
        k, *features = self._nodes["components"]["shape"]
        return MODEL_COPIES * 8 * (k + 1) * math.prod(features)

    @property
    def samples_document(self) -> SamplesDocument:
        document = self.attrs["samples"]
        if document is None or "scores" not in self:
            raise InputError(f"{self.location} holds no scores. Get them with run or transform.")
        return document

    def samples(self, with_coordinates: bool = True) -> Schema:
        """The schema of the scores: the sample axes, with their coordinates and labels."""
        document, scores = self.samples_document, self._nodes["scores"]
        listed = document["coords"] if with_coordinates else {}
        schema = Schema.plain(
            scores["data_type"],
            scores["shape"][-1],
            sample_dims=tuple(document["dims"]),
            sample_shape=tuple(document["shape"][1:]),
            coords=decode_coordinates(listed, self._read_all(stored_names(listed))),
        )
        if document["label_name"] is None:
            return schema
        labels = self._nodes[stored_name(document["dims"][0])]
        dtype = "O" if labels["data_type"] == "string" else labels["data_type"]
        if labels["attributes"].get("units") == TIME_ATTRS["units"]:
            dtype = "M8[us]"
        return replace(schema, label_dtype=np.dtype(dtype), label_name=document["label_name"])

    @property
    def n_rows(self) -> int:
        """Rows that have outputs."""
        samples = self.attrs["samples"]
        return math.prod(samples["shape"]) if samples else 0

    def rows(self, name: str, samples: Schema) -> "StoredRows":
        """A row output as a source, whose blocks have a column for each value of a row."""
        grid, count = self.grid(name), len(samples.sample_dims)
        values = Field("", ("value",), (math.prod(grid.shape[count:]),))
        schema = replace(samples, dtype=grid.dtype, fields=(values,))
        source = StoredRows([SampledGrid(grid, tuple(range(count)))], schema, self.location)
        if samples.label_dtype is not None:
            source.labels = self.grid(stored_name(samples.sample_dims[0]))
        return source


class StoredRows(ArraySource):
    labels: Grid | None = None

    def labels_of(self, start: int, stop: int) -> np.ndarray:
        assert self.labels is not None
        [names] = self.labels.regions([(slice(start, stop),)])
        return names.astype(self.schema.label_dtype)

    def blocks(self, start: int, stop: int | None, labels: bool = False) -> Iterator[Block]:
        for block in super().blocks(start, stop):
            if labels and self.labels:
                block = block._replace(labels=self.labels_of(start, start + len(block.values)))
            start += len(block.values)
            yield block
