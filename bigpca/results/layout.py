"""The result format, as it is written. docs/result-format.md describes it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.readers.schema import Coordinate, Field, Schema
from bigpca.results.arrays import ArraySpec, group_metadata, to_json
from bigpca.results.record import HISTORY_LENGTH, Fitted, Ledger
from bigpca.results.rows import TIME_ATTRS, RowArray, RowSink, chunk_length

FORMAT_VERSION = 1
MARK = "bigpca_format"
ROW_OUTPUTS = ("scores", "reconstruction_error", "t2", "outlier")
MOMENT_VECTORS = ("origin", "offset", "bias", "noise")
RESERVED = {
    *("mean", "scale", "components", "explained_variance", "explained_variance_ratio"),
    *("reconstruction", "component", "model", "moments", "zarr.json", *ROW_OUTPUTS),
}
OUTPUT_CHUNK_BYTES = 4 << 20  # the memory model allows for this


def stored_name(name: str) -> str:
    """A user's name for an axis or coordinate, made safe as the name of an array."""
    safe = re.sub(r"[^\w .+-]|^[._ ]|[. ]$", "_", name)
    return f"input_{safe}" if safe.lower() in RESERVED or safe[:2] in ("", "__") else safe


def _stored(dims: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(stored_name, dims))


def _own_names(*schemas: Schema | None) -> set[str]:
    """The input's names for axes and coordinates, which must stay distinct when stored."""
    found: dict[str, str] = {}
    for schema in filter(None, schemas):
        for name in (*schema.sample_dims, *schema.feature_axes, *schema.coords):
            if found.setdefault(stored := stored_name(name), name) != name:
                raise InputError(
                    f"the input's {found[stored]!r} and {name!r} would both be stored as "
                    f"{stored!r}. Rename one of them."
                )
    return set(found)


def separate_fields(schema: Schema) -> list[tuple[Field, slice]]:
    """Variables on different grids, which get arrays of their own, and their features."""
    on_one_grid = len(schema.fields) == 1 or "variable" in schema.feature_axes
    return [] if on_one_grid else schema.field_slices()


def _feature_coordinates(schema: Schema) -> dict[str, Coordinate]:
    coords, dim = dict(schema.coords), next(iter(schema.feature_axes))
    if schema.names is not None and len(schema.feature_axes) == 1:
        coords[dim] = Coordinate((dim,), np.array(schema.names, object))
    return coords


class ResultWriter:
    """Builds one result in a staging folder. Its root metadata is left to the publisher."""

    def __init__(self, folder: Location, fitted: Fitted, samples: Schema | None = None) -> None:
        """`samples` is the schema of the rows that get outputs, with their coordinates."""
        self.folder, self.fitted, self.samples = folder, fitted, samples
        self._specs: dict[str, ArraySpec] = {}
        self._values: dict[str, np.ndarray] = {}
        self._rows: dict[str, RowArray] = {}
        self._coordinates: list[str] = []
        self._length = self._unit = 0
        self._taken = _own_names(fitted.features.schema, samples)
        self._numbers: str | None = None  # the array of row numbers

    def _add(self, name: str, dims: tuple[str, ...], values: Any, /, **attrs: Any) -> None:
        self._values[name] = values = np.asarray(values)
        self._specs[name] = replace(ArraySpec.of(values, dims), attrs=attrs)

    def expect_rows(self, n_rows: int, task_rows: int) -> None:
        """Tasks will begin at multiples of `task_rows`, as far as the input allows."""
        assert self.samples is not None
        self._length = n_rows // self.samples.slab_rows
        self._unit = max(1, min(self._length, task_rows // self.samples.slab_rows))

    def add_rows(
        self,
        name: str,
        dtype: Any,
        axes: Mapping[str, int] | None = None,
        output: str | None = None,
        columns: slice | None = None,
        order: Sequence[str] = (),
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """An array over the sample axes and then `axes`, stored with its axes in `order`."""
        assert self.samples is not None
        lengths = (self._length, *self.samples.sample_shape)
        sizes = {
            **dict(zip(_stored(self.samples.sample_dims), lengths, strict=True)),
            **(axes or {}),
        }
        dims = tuple(order) if set(order) == set(sizes) else tuple(sizes)
        leading, *others = sizes
        item_bytes = 64 if np.dtype(dtype) == object else np.dtype(dtype).itemsize
        index_bytes = math.prod(sizes[dim] for dim in others) * item_bytes
        chunks = {**sizes, leading: chunk_length(self._unit, index_bytes, OUTPUT_CHUNK_BYTES)}
        shape, chunk_shape = (tuple(table[dim] for dim in dims) for table in (sizes, chunks))
        spec = self._specs[name] = ArraySpec(dims, shape, chunk_shape, np.dtype(dtype), attrs or {})
        places = tuple(dims.index(dim) for dim in sizes)
        self._rows[name] = RowArray(spec, places, self.samples.slab_rows, output or name, columns)

    def add_scores(self, score_dtype: Any, error_dtype: Any, numbered: bool) -> None:
        self.add_rows("scores", score_dtype, {"component": self.fitted.model.n_components})
        self.add_rows("reconstruction_error", error_dtype)
        self.add_rows("t2", error_dtype)
        self.add_rows("outlier", bool)
        assert self.samples is not None
        if numbered:
            self._numbers = "row_number" if "row" in self._taken else "row"
            self.add_rows(self._numbers, np.int64, output="row")
            self._coordinates.append(self._numbers)
            dim = self.samples.sample_dims[0]
            bare = self.samples.label_dtype is None and dim not in self.samples.coords
            if bare and not self.samples.sample_shape:
                self.add_rows(stored_name(dim), np.int64, output="row")

    def add_reconstruction(self, dtype: Any) -> None:
        schema = self.fitted.features.schema
        first = schema.fields[0]
        for field, columns in separate_fields(schema):
            axes = dict(zip(_stored(field.dims), field.shape, strict=True))
            name, order = f"reconstruction_{stored_name(field.name)}", _stored(field.stored_dims)
            self.add_rows(name, dtype, axes, "reconstruction", columns, order, field.attrs)
        axes = {stored_name(dim): size for dim, size in schema.feature_axes.items()}
        order = _stored(("variable",) * (len(schema.fields) > 1) + first.stored_dims)
        if not separate_fields(schema):
            attrs = first.attrs if len(schema.fields) == 1 else {}
            self.add_rows("reconstruction", dtype, axes, order=order, attrs=attrs)

    def _label_names(self) -> list[str]:
        """Labels index the sample axis, and also go by their own name."""
        if self.samples is None or self.samples.label_dtype is None:
            return []
        taken = {*_feature_coordinates(self.fitted.features.schema), "row", "feature"}
        own = [] if self.samples.label_name in taken else [self.samples.label_name]
        return list(dict.fromkeys(_stored([self.samples.sample_dims[0], *own])))

    def sink(self) -> RowSink:
        for name in self._label_names():
            assert self.samples is not None and self.samples.label_dtype is not None
            dtype, attrs = self.samples.label_dtype, {"long_name": self.samples.label_name}
            if dtype.kind == "M":
                dtype, attrs = np.dtype(np.int64), {**attrs, **TIME_ATTRS}
            self.add_rows(name, dtype, output="labels", attrs=attrs)
            self._coordinates.append(name)
        return RowSink(self.folder, self._rows)

    def _add_model(self) -> None:
        fitted, model, features = self.fitted, self.fitted.model, self.fitted.features
        axes, k = features.schema.feature_axes, model.n_components
        dims, shape = _stored(list(axes)), tuple(axes.values())
        only = features.schema.fields[0].attrs if len(features.schema.fields) == 1 else {}
        units = {"units": only["units"]} if "units" in only else {}
        self._add("mean", dims, features.expand(model.standardization.mean).reshape(shape), **units)
        self._add("scale", dims, features.expand(model.standardization.scale).reshape(shape))
        components = features.expand(model.components)
        self._add("components", ("component", *dims), components.reshape(k, *shape))
        for field, columns in separate_fields(features.schema):
            name, maps = f"components_{stored_name(field.name)}", components[:, columns]
            self._add(name, ("component", *_stored(field.dims)), maps.reshape(k, *field.shape))
        self._add("component", ("component",), np.arange(k))
        self._add("explained_variance", ("component",), model.variance)
        self._add("explained_variance_ratio", ("component",), model.variance_ratio)
        self._add("model/spectrum", ("rank",), model.spectrum)
        vectors = {
            "mean_residue": model.standardization.residue,
            "deviation": model.deviation,
            "feature_weights": fitted.feature_weights,
            "fill": fitted.fill,
        }
        for name, values in vectors.items():
            if values is not None:
                self._add(f"model/{name}", ("active",), values)
        if features.picked is not None:
            self._add("model/picked", ("picked",), features.picked.astype(np.int64))
        if features.schema.names is not None and len(axes) > 1:
            self._add("model/names", ("feature",), np.array(features.schema.names, object))
        if len(fitted.history):
            self._add("model/history", ("update", "field"), fitted.history)
            chunks = (HISTORY_LENGTH, fitted.history.shape[1])
            self._specs["model/history"] = replace(self._specs["model/history"], chunks=chunks)

    def _add_ledger(self, ledger: Ledger) -> None:
        segments = []
        for number, segment in enumerate(ledger.segments):
            moments = segment.moments
            sizes = {"count": moments.count, "weight": moments.weight} if moments else {}
            segments.append({"rows": segment.rows, "lost": segment.lost, **sizes})
            if moments:
                self._add(f"moments/scatter_{number}", ("active", "active_2"), moments.scatter)
                vectors = np.stack([getattr(moments, name) for name in MOMENT_VECTORS])
                self._add(f"moments/vectors_{number}", ("vector", "active"), vectors)
        sources = {name: asdict(seen) for name, seen in ledger.sources.items()}
        text = json.dumps({"segments": segments, "sources": sources})
        self._add("moments/ledger", ("byte",), np.frombuffer(text.encode(), np.uint8))

    def _add_coordinates(self, coords: Mapping[str, Coordinate]) -> dict[str, list[str]]:
        added = {}
        for name, coordinate in coords.items():
            if stored_name(name) not in self._specs:
                self._add(
                    stored_name(name),
                    _stored(coordinate.dims),
                    coordinate.values,
                    **coordinate.attrs,
                )
                self._coordinates.append(stored_name(name))
                added[name] = list(coordinate.dims)
        return added

    def finish(self, summary: Mapping[str, Any], provenance: Mapping[str, Any]) -> dict[str, Any]:
        """Write all but the rows and the root metadata, which is returned."""
        fitted, features = self.fitted, self.fitted.features
        self._add_model()
        if fitted.ledger:
            self._add_ledger(fitted.ledger)
        described = {
            "dtype": features.schema.dtype.name,
            "fields": [asdict(field) for field in features.schema.fields],
            "sample_dims": features.schema.sample_dims,
            "named": features.schema.names is not None,
            "coords": self._add_coordinates(_feature_coordinates(features.schema)),
            "input_width": features.input_width,
            "input_names": features.input_names,
        }
        samples = self.samples and {
            "dims": self.samples.sample_dims,
            "shape": (self._length, *self.samples.sample_shape),
            "label_name": self.samples.label_name if self._label_names() else None,
            "row_numbers": self._numbers,
            "coords": self._add_coordinates(self.samples.coords),
        }
        attributes = {
            **model_attributes(fitted),
            "features": described,
            "samples": samples,
            "provenance": provenance,
            "summary": summary,
        }
        named = [name for name in self._coordinates if self._specs[name].dims != (name,)]
        if named:
            attributes["coordinates"] = " ".join(name for name in named if " " not in name)
        nodes = {name: spec.metadata() for name, spec in self._specs.items()}
        nodes |= {name.partition("/")[0]: group_metadata() for name in nodes if "/" in name}
        files: dict[str, Any] = {
            f"{name}/zarr.json": (to_json(node),) for name, node in nodes.items()
        }
        for name, values in self._values.items():
            files |= {f"{name}/{key}": data for key, data in self._specs[name].encode_all(values)}
        self.folder.each(lambda key: (self.folder / key).write(*files[key]), files)
        consolidated = {"kind": "inline", "must_understand": False, "metadata": nodes}
        return {**group_metadata(attributes), "consolidated_metadata": consolidated}


def model_attributes(fitted: Fitted) -> dict[str, Any]:
    model, limits = fitted.model, fitted.limits
    return {
        MARK: FORMAT_VERSION,
        "model_id": fitted.model_id,
        "lineage": fitted.lineage,
        "n_samples": model.count,
        "total_weight": model.weight,
        "total_variance": model.total_variance,
        "input_epsilon": model.input_epsilon,
        "solver": fitted.solver,
        "q_limit": limits.q,
        "t2_limit": limits.t2,
        "alpha": limits.alpha,
        "limits_method": limits.method,
        "limits_calibrated_at": limits.calibrated_at,
        "limits_tails": limits.tails and asdict(limits.tails),
        "settings": fitted.settings,
    }
