"""The arrays of a result that have a value for each row: their shapes, chunks and names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bigpca.engine.planning.memory import OUTPUT_CHUNK_BYTES
from bigpca.engine.reducers.row_outputs import LABELS, ROW_NUMBERS
from bigpca.errors import InputError
from bigpca.filesystem import Location
from bigpca.pca.score import Reconstructor, Scorer
from bigpca.readers.cf.grid_mappings import grid_mappings, has_pixel_rows
from bigpca.readers.dataset import Dataset
from bigpca.readers.sample_coordinates import sample_coordinates
from bigpca.readers.schema import Schema
from bigpca.results.arrays import ArraySpec
from bigpca.results.feature_format import coordinates_with_names, separate_fields
from bigpca.results.format import SamplesDocument, stored_name, stored_names
from bigpca.results.georeference import shared_grid_mappings
from bigpca.results.row_chunks import TIME_ATTRS, RowArray, ZarrSink, chunk_length
from bigpca.types import Json

TEXT_BYTES = 256  # assumed for a label in memory, in order to size its chunks
TEXT_LEEWAY = 2  # a chunk of labels may be this many times as large as was planned


def distinct_stored_names(*schemas: Schema) -> set[str]:
    """The stored names of the input's axes and coordinates. It is an error if two become one."""
    originals: dict[str, str] = {}
    for schema in schemas:
        for name in (*schema.sample_dims, *schema.feature_axes, *schema.coords):
            stored = stored_name(name)
            if originals.setdefault(stored, name) != name:
                raise InputError(
                    f"the input's {originals[stored]!r} and {name!r} would both be stored as "
                    f"{stored!r}. Rename one of them."
                )
    return set(originals)


class RowArrays:
    """Declare the outputs, then give `sink()` to the pass that writes them."""

    def __init__(self, dataset: Dataset, features: Schema, task_rows: int) -> None:
        """Tasks will begin at multiples of `task_rows`, as far as the input allows."""
        self.samples = replace(dataset.schema, coords=sample_coordinates(dataset))
        self.arrays: dict[str, RowArray] = {}
        self.coordinate_names: list[str] = []  # those of the arrays that label the rows
        self.grid_mappings = shared_grid_mappings(dataset)
        self._features = features
        self._input_names = distinct_stored_names(features, self.samples)
        # Both count indices of the first sample axis.
        self._length = (dataset.n_rows or 0) // self.samples.slab_rows
        self._task_length = max(1, min(self._length, task_rows // self.samples.slab_rows))
        self._row_numbers: str | None = None
        self._text_bytes = TEXT_BYTES

    def add_scores(self, scorer: Scorer) -> None:
        for output in scorer.outputs:
            shape, dtype = scorer.layout(output)
            self._add(output, dtype, axes=dict(zip(["component"], shape, strict=False)))

    def add_row_numbers(self) -> None:
        self._row_numbers = "row_number" if "row" in self._input_names else "row"
        self._add(self._row_numbers, np.dtype(np.int64), output=ROW_NUMBERS)
        self.coordinate_names.append(self._row_numbers)
        samples, dim = self.samples, self.samples.sample_dims[0]
        if samples.label_dtype is None and dim not in samples.coords and not samples.sample_shape:
            self._add(stored_name(dim), np.dtype(np.int64), output=ROW_NUMBERS)  # nothing else does

    def add_reconstruction(self, dtype: np.dtype) -> None:
        schema, output = self._features, Reconstructor.OUTPUT
        if has_pixel_rows(self.samples):  # the scores' own are stored with their model
            self.grid_mappings = grid_mappings(schema.coords)
        for field, columns in separate_fields(schema):
            self._add(
                f"{output}_{stored_name(field.name)}",
                dtype,
                axes=dict(zip(stored_names(field.dims), field.shape, strict=True)),
                order=stored_names(field.stored_dims),
                attrs=field.attrs,
                output=output,
                columns=columns,
            )
        if separate_fields(schema):
            return
        axes = {stored_name(dim): size for dim, size in schema.feature_axes.items()}
        first, order = schema.fields[0], stored_names(schema.fields[0].stored_dims)
        if len(schema.fields) == 1:
            self._add(output, dtype, axes=axes, order=order, attrs=first.attrs)
        else:
            self._add(output, dtype, axes=axes, order=("variable", *order))

    def sink(self, stage: Location) -> ZarrSink:
        self.coordinate_names += self._add_labels()
        return ZarrSink(stage, dict(self.arrays), self.most_label_bytes)

    @property
    def most_label_bytes(self) -> int:
        return TEXT_LEEWAY * self._text_bytes

    def make_room_for_labels(self, label_bytes: int) -> None:
        """Labels that are declared from now on get shorter chunks, if this size needs them."""
        if label_bytes > self.most_label_bytes:
            self._text_bytes = label_bytes

    def sink_for_labels(self, stage: Location, label_bytes: int) -> ZarrSink:
        """For the labels alone, which are declared anew with chunks for this size of label."""
        self.make_room_for_labels(label_bytes)
        return ZarrSink(stage, {name: self.arrays[name] for name in self._add_labels()})

    def _add_labels(self) -> list[str]:
        """Labels index the sample axis, and also go by their own name if that is free."""
        samples, dtype = self.samples, self.samples.label_dtype
        if dtype is None:
            return []
        attrs = {"long_name": samples.label_name}
        if dtype.kind == "M":
            dtype, attrs = np.dtype(np.int64), attrs | TIME_ATTRS
        names = [samples.sample_dims[0]]
        if samples.label_name not in {*coordinates_with_names(self._features), "row", "feature"}:
            names.append(samples.label_name)
        names = list(dict.fromkeys(stored_names(names)))
        for name in names:
            self._add(name, dtype, output=LABELS, attrs=attrs)
        return names

    def _add(
        self,
        name: str,
        dtype: np.dtype,
        *,
        axes: Mapping[str, int] | None = None,
        order: Sequence[str] = (),
        attrs: Mapping[str, Json] | None = None,
        output: str | None = None,
        columns: slice | None = None,
    ) -> None:
        """An array over the sample axes and then `axes`, stored with its axes in `order`."""
        lengths = (self._length, *self.samples.sample_shape)
        sizes = dict(zip(stored_names(self.samples.sample_dims), lengths, strict=True))
        sizes |= axes or {}
        leading, *others = sizes
        item_bytes = self._text_bytes if dtype.kind == "O" else dtype.itemsize
        index_bytes = math.prod(sizes[dim] for dim in others) * item_bytes
        chunks = sizes | {leading: chunk_length(self._task_length, index_bytes, OUTPUT_CHUNK_BYTES)}
        dims = tuple(order) if set(order) == set(sizes) else tuple(sizes)
        if self.grid_mappings:
            attrs = {**(attrs or {}), "grid_mapping": stored_name(next(iter(self.grid_mappings)))}
        spec = ArraySpec(
            dims=dims,
            shape=tuple(sizes[dim] for dim in dims),
            chunks=tuple(chunks[dim] for dim in dims),
            dtype=dtype,
            attrs=attrs or {},
        )
        self.arrays[name] = RowArray(
            spec=spec,
            axes=tuple(dims.index(dim) for dim in sizes),
            slab_rows=self.samples.slab_rows,
            output=output or name,
            columns=columns,
        )

    def document(self, coords: dict[str, list[str]]) -> SamplesDocument:
        samples = self.samples
        return SamplesDocument(
            dims=list(samples.sample_dims),
            shape=[self._length, *samples.sample_shape],
            label_name=None if samples.label_dtype is None else samples.label_name,
            row_numbers=self._row_numbers,
            coords=coords,
        )
