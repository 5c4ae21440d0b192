"""`--keep`: columns of the input, streamed beside a table's rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from bigpca.errors import InputError, require
from bigpca.options import Options
from bigpca.pca.inputs import open_without_steps
from bigpca.readers.dataset import Dataset
from bigpca.readers.sample_coordinates import sample_coordinates
from bigpca.readers.tables.arrow_source import ArrowSource
from bigpca.readers.tables.columns import quoted_names
from bigpca.types import Data

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "tables")

BATCH_BYTES = 2 << 20
MOST_BATCH_ROWS = 4096  # text may be much longer in some rows than the first ones show
PROBED_ROWS = 64
BATCH_COPIES = 8  # those that wait, are read and are encoded, and what the allocator keeps


class KeptColumn:
    """One column from its first row to its last, which is read as its rows are taken."""

    def __init__(self, batches: Iterator["pa.Array"], kind: "pa.DataType", read_bytes: int) -> None:
        self.type, self.read_bytes = kind, read_bytes + BATCH_COPIES * BATCH_BYTES
        self._batches, self._waiting = batches, pa.chunked_array([], kind)

    def ready(self, wanted: int) -> int:
        """How many of so many rows can be taken now; fewer if they are large."""
        while len(self._waiting) < wanted and self._waiting.nbytes < BATCH_BYTES:
            if (batch := next(self._batches, None)) is None:
                raise InputError("the input lost rows while it was read. Try again.")
            self._waiting = pa.chunked_array([*self._waiting.chunks, batch.cast(self.type)])
        return min(wanted, len(self._waiting))

    def take(self, count: int) -> "pa.ChunkedArray":
        taken, self._waiting = self._waiting[:count], self._waiting[count:]
        return taken


def kept_column(name: str, data: Data, dataset: Dataset, options: Options) -> KeptColumn:
    """`dataset` is `data` as it was opened with these options."""
    if all(source.is_arrow for source in dataset.sources):
        sources = cast(Sequence[ArrowSource], dataset.sources)
        if column := _as_stored(name, sources):
            return column
    return _as_labels(name, data, dataset, options)


def _as_stored(name: str, sources: Sequence[ArrowSource]) -> KeptColumn | None:
    """Arrow's own values, with their type and nulls. None unless some file stores the column."""
    schemas, cell_bytes, read_bytes = [], 1, 0
    for source in sources:
        with source.opener() as table:
            if name in table.schema.names:
                first = next(table.batches([name], 0, table.n_rows, PROBED_ROWS)).column(name)
                if pa.types.is_dictionary(first.type):  # whose codes mean nothing in another file
                    first = first.dictionary_decode()
                schemas.append(pa.schema([(name, first.type)]))
                cell_bytes = max(cell_bytes, table.cell_bytes(name), first.nbytes // len(first))
                read_bytes = max(read_bytes, table.reader_bytes([name]))
    if not schemas:
        return None
    try:
        [kind] = pa.unify_schemas(schemas, promote_options="permissive").types
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        kinds = " and ".join(sorted({str(schema.types[0]) for schema in schemas}))
        raise InputError(
            f'--keep needs one type for column "{name}", but the files have {kinds}.'
        ) from None
    height = max(1, min(MOST_BATCH_ROWS, BATCH_BYTES // cell_bytes))

    def batches() -> Iterator["pa.Array"]:
        for source in sources:
            with source.opener() as table:
                if name in table.schema.names:
                    yield from (
                        b.column(name) for b in table.batches([name], 0, table.n_rows, height)
                    )
                else:
                    tops = range(0, table.n_rows, height)
                    yield from (pa.nulls(min(height, table.n_rows - top), kind) for top in tops)

    return KeptColumn(batches(), kind, read_bytes + BATCH_COPIES * cell_bytes)


def _as_labels(name: str, data: Data, dataset: Dataset, options: Options) -> KeptColumn:
    """In any other format, whatever `--index` would read."""
    by_this_column = replace(
        options,
        index=name,
        columns=tuple(each for each in options.columns if each != name),
        exclude=tuple(each for each in options.exclude if each != name),
    )
    try:
        labelled = open_without_steps(data, by_this_column)
    except InputError as error:
        raise _not_found(name, dataset) from error
    schema = labelled.schema
    if schema.label_dtype is None or schema.label_name != name:
        coordinate = sample_coordinates(labelled).get(name)
        if coordinate is None or coordinate.values.shape != (labelled.n_rows,):
            raise _not_found(name, dataset)
        whole = pa.array(coordinate.values)
        return KeptColumn(iter([whole]), whole.type, 0)
    if [s.location for s in labelled.sources] != [s.location for s in dataset.sources]:
        raise InputError(f"the files of {dataset.name} come in another order. List them in --data.")
    is_text = schema.label_dtype.kind == "O"
    kind = pa.string() if is_text else pa.from_numpy_dtype(schema.label_dtype)

    def batches() -> Iterator["pa.Array"]:
        for span in labelled.spans:
            for block in labelled.blocks_on_driver(span, labels=True):
                assert block.labels is not None
                yield pa.array(block.labels.copy(), from_pandas=True)  # which makes NaN a null

    return KeptColumn(batches(), kind, max(source.read_bytes for source in labelled.sources))


def _not_found(name: str, dataset: Dataset) -> InputError:
    known = dataset.schema.table_columns
    listed = f" It has {quoted_names(known)}." if known else ""
    return InputError(f'{dataset.name} has no column "{name}" for --keep.{listed}')
