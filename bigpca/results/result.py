"""Reading a result."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bigpca.errors import BusyError, InputError, NotFoundError
from bigpca.filesystem import Location
from bigpca.linalg.centring import Standardization
from bigpca.linalg.model import Model
from bigpca.linalg.moments import Moments
from bigpca.monitoring.limits import Limits, Tails
from bigpca.options import DEFAULTS
from bigpca.readers.arrays.grids import ArraySource, Grid, Variable
from bigpca.readers.features import Features
from bigpca.readers.schema import Coordinate, Field, Schema
from bigpca.readers.source import Block
from bigpca.results.destination import published_root, root_metadata
from bigpca.results.layout import FORMAT_VERSION, MARK, MOMENT_VECTORS, stored_name
from bigpca.results.record import Fitted, Ledger, Rows, Seen, Segment
from bigpca.results.rows import TIME_ATTRS


def _tuples(document: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in document.items()}


class Result:
    """A published store. Arrays are read on request."""

    def __init__(self, location: Location, root: dict[str, Any]) -> None:
        self.location, self.root, self.attrs = location, root, root["attributes"]
        if self.attrs[MARK] > FORMAT_VERSION:
            raise InputError(f"{location} was written by a later bigpca. Upgrade to read it.")
        self._nodes = root.get("consolidated_metadata", {}).get("metadata")
        if not self._nodes:
            raise InputError(f"{location} lacks its consolidated metadata; it was edited.")

    @classmethod
    def open(cls, location: Location) -> "Result":
        root = published_root(location)
        if root is not None:
            return cls(location, root)
        if location.exists():
            raise InputError(f"{location} is not a bigpca result.")
        raise NotFoundError(f"{location} does not exist.")

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def arrays(self) -> dict[str, dict[str, Any]]:
        """The metadata of the arrays at the top level."""
        return {n: node for n, node in self._nodes.items() if "shape" in node and "/" not in n}

    def grid(self, name: str) -> Grid:
        import zarr

        from bigpca.readers.zarr.grid import ZarrGrid

        path = zarr.storage.StorePath(zarr.storage.MemoryStore(), name)  # only names the array
        array = zarr.Array(zarr.AsyncArray(self._nodes[name], path))
        grid = ZarrGrid(self.location, array, complete=True)
        # zarr itself decodes text, and would take an absent chunk for blank names.
        if self._nodes[name]["data_type"] == "string" and grid.shape and grid.absence(0).chunks:
            raise InputError(f"{self.location / name} lacks a chunk. Restore it from a copy.")
        return grid

    def read(self, name: str) -> np.ndarray:
        grid = self.grid(name)
        [values] = grid.regions([tuple(slice(0, size) for size in grid.shape)])
        return values if values.dtype.kind in "biuf" else values.astype(object)

    def check_unreplaced(self) -> None:
        if root_metadata(self.location) != self.root:
            raise BusyError(f"{self.location} was replaced while it was read. Try again.")

    def _coordinates(self, listed: Mapping[str, Any]) -> dict[str, Coordinate]:
        def read(name: str) -> Coordinate:
            attrs = self._nodes[stored_name(name)]["attributes"]
            return Coordinate(tuple(listed[name]), self.read(stored_name(name)), attrs)

        return dict(zip(listed, self.location.each(read, listed), strict=True))

    def fitted(self, with_moments: bool = False) -> Fitted:
        try:
            return self._fitted(with_moments)
        finally:
            self.check_unreplaced()

    def _fitted(self, with_moments: bool) -> Fitted:
        attrs, described = self.attrs, self.attrs["features"]
        groups = ("model/", "moments/") if with_moments else "model/"
        names = ["mean", "scale", "components", *(n for n in self._nodes if n.startswith(groups))]
        arrays = dict(zip(names, self.location.each(self.read, names), strict=True))
        active = ~np.isnan(arrays["mean"].ravel())
        fields = tuple(Field(**_tuples(field)) for field in described["fields"])
        coords = self._coordinates(described["coords"])
        schema = Schema(np.dtype(described["dtype"]), fields, tuple(described["sample_dims"]))
        if described["named"]:
            dim = next(iter(schema.feature_axes))
            labels = arrays["model/names"] if "model/names" in arrays else coords.pop(dim).values
            schema = replace(schema, names=tuple(labels))
        features = Features(
            replace(schema, coords=coords),
            active,
            arrays.get("model/picked"),
            described["input_width"],
            described["input_names"],
        )
        settings = {**DEFAULTS.settings(), **attrs["settings"]}
        mean, scale = (arrays[name].ravel()[active] for name in ("mean", "scale"))
        model = Model(
            Standardization(mean, arrays["model/mean_residue"], scale),
            arrays["components"].reshape(-1, len(active)).compress(active, axis=1),
            arrays["model/spectrum"],
            attrs["total_variance"],
            arrays["model/deviation"],
            attrs["n_samples"],
            attrs["total_weight"],
            settings["ddof"],
            attrs["input_epsilon"],
            settings["whiten"],
        )
        tails = attrs["limits_tails"] and Tails(**_tuples(attrs["limits_tails"]))
        limits = Limits(
            attrs["alpha"],
            attrs["q_limit"],
            attrs["t2_limit"],
            attrs["limits_method"],
            tails,
            attrs["limits_calibrated_at"],
        )
        fitted = Fitted(
            model,
            features,
            limits,
            settings,
            attrs["solver"],
            feature_weights=arrays.get("model/feature_weights"),
            fill=arrays.get("model/fill"),
            ledger=_ledger(arrays) if "moments/ledger" in arrays else None,
            lineage=attrs["lineage"],
        )
        return replace(fitted, history=arrays.get("model/history", fitted.history))

    def samples(self, with_coordinates: bool = True) -> Schema:
        """The schema of the scores: the sample axes, with their coordinates and labels."""
        described = self.attrs["samples"]
        if "scores" not in self:
            raise InputError(f"{self.location} holds no scores. Get them with run or transform.")
        scores = self._nodes["scores"]
        schema = Schema.plain(
            scores["data_type"],
            scores["shape"][-1],
            sample_dims=tuple(described["dims"]),
            sample_shape=tuple(described["shape"][1:]),
            coords=self._coordinates(described["coords"] if with_coordinates else {}),
        )
        if described["label_name"] is None:
            return schema
        node = self._nodes[stored_name(described["dims"][0])]
        dtype = "O" if node["data_type"] == "string" else node["data_type"]
        if node["attributes"].get("units") == TIME_ATTRS["units"]:
            dtype = "M8[us]"
        return replace(schema, label_dtype=np.dtype(dtype), label_name=described["label_name"])

    @property
    def n_rows(self) -> int:
        """Rows that have outputs."""
        return math.prod(self.attrs["samples"]["shape"]) if self.attrs["samples"] else 0

    @property
    def row_numbers(self) -> str | None:
        """The array that numbers the rows, if they are only some of the input's."""
        return (self.attrs["samples"] or {}).get("row_numbers")

    def rows(self, name: str, samples: Schema) -> "StoredRows":
        """A row output as a source, whose blocks have a column for each value of a row."""
        grid, count = self.grid(name), len(samples.sample_dims)
        schema = replace(
            samples,
            dtype=grid.dtype,
            fields=(Field("", ("value",), (math.prod(grid.shape[count:]),)),),
        )
        source = StoredRows([Variable(grid, tuple(range(count)))], schema, self.location)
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


def _ledger(arrays: Mapping[str, np.ndarray]) -> Ledger:
    document = json.loads(arrays["moments/ledger"].tobytes())
    segments = []
    for number, entry in enumerate(document["segments"]):
        moments = None
        if "count" in entry:
            vectors = dict(zip(MOMENT_VECTORS, arrays[f"moments/vectors_{number}"], strict=True))
            scatter = arrays[f"moments/scatter_{number}"]
            moments = Moments(entry["count"], entry["weight"], scatter=scatter, **vectors)
        segments.append(
            Segment(tuple(Rows(*rows) for rows in entry["rows"]), moments, entry["lost"])
        )
    return Ledger(
        tuple(segments), {name: Seen(**seen) for name, seen in document["sources"].items()}
    )
