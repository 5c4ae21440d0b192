"""Each format as a dask array of whole rows, the quickest way that its libraries allow."""

from typing import Any

import dask
import dask.array as da
import numpy as np
import zarr

from .workloads import CHUNK_BYTES, Job


def open_rows(job: Job) -> da.Array:
    """Blocks of equal height, large enough to hide dask's cost per task."""
    workload = job.workload
    # Every block of a wide input yields a d×k partial, so larger blocks pay there.
    rows = min(workload.n, workload.rows_in(CHUNK_BYTES * (4 if workload.d > 4096 else 1)))
    x = OPENERS[workload.kind](job, rows)
    # Products of uint8 wrap, and of float16 overflow.
    return x if workload.is_sparse else x.astype(workload.float_type)


def _zarr(job: Job, rows: int) -> da.Array:
    array = zarr.open_array(_remote_store(job) if job.url else job.input, mode="r")
    unit = (array.shards or array.chunks)[0]
    if unit > 2 * rows:  # decode each chunk once, then split
        return da.from_zarr(array).rechunk((rows, -1))
    return da.from_zarr(array, chunks=(max(1, rows // unit) * unit, -1))


def _remote_store(job: Job) -> zarr.storage.ObjectStore:
    import obstore.store

    endpoint = job.environment["AWS_ENDPOINT_URL"]
    store = obstore.store.from_url(job.url, endpoint=endpoint, client_options={"allow_http": True})
    return zarr.storage.ObjectStore(store, read_only=True)


def _npy(job: Job, rows: int) -> da.Array:
    def block(block_id: tuple[int, int]) -> np.ndarray:
        return np.asarray(np.load(job.input, mmap_mode="r")[block_id[0] * rows :][:rows])

    chunks = da.core.normalize_chunks((rows, -1), (job.workload.n, job.workload.d))
    return da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0), job.workload.dtype))


def _anndata(job: Job, rows: int) -> da.Array:
    import h5py
    from anndata.experimental import read_elem_lazy

    root = h5py.File(job.input) if job.input.is_file() else zarr.open_group(job.input, mode="r")
    return read_elem_lazy(root["X"], chunks=(rows, job.workload.d))


def _sea(job: Job, rows: int) -> da.Array:
    import xarray

    engine = "h5netcdf" if job.input.is_file() else "zarr"
    rows = job.workload.chunk_shape[0] * max(1, rows // job.workload.chunk_shape[0])
    sst = xarray.open_dataset(job.input, engine=engine, decode_times=False).sst
    sea = np.flatnonzero(sst[0].notnull())
    cells = sst.chunk(time=rows, lat=-1, lon=-1).data.reshape(len(sst), -1)
    return cells.map_blocks(np.take, sea, 1, chunks=(cells.chunks[0], len(sea)), dtype=sst.dtype)


def _stacked(job: Job, tables: list[Any], lengths: list[int]) -> da.Array:
    def matrix(table: Any) -> np.ndarray:
        return np.stack([column.to_numpy() for column in table.columns]).T

    blocks = [
        da.from_delayed(dask.delayed(matrix)(table), (n, job.workload.d), job.workload.dtype)
        for table, n in zip(tables, lengths, strict=True)
    ]
    return da.concatenate(blocks).rechunk((lengths[0], -1))


def _parquet(job: Job, rows: int) -> da.Array:
    import pyarrow.parquet

    @dask.delayed
    def read(group: int) -> Any:
        return pyarrow.parquet.ParquetFile(job.input).read_row_group(group, use_threads=False)

    metadata = pyarrow.parquet.read_metadata(job.input)
    groups = range(metadata.num_row_groups)
    return _stacked(job, [*map(read, groups)], [metadata.row_group(i).num_rows for i in groups])


def _csv(job: Job, rows: int) -> da.Array:
    import pyarrow
    import pyarrow.csv
    from dask.bytes import read_bytes

    @dask.delayed
    def parse(text: bytes, skipped: int) -> Any:
        options = {"autogenerate_column_names": True, "use_threads": False, "skip_rows": skipped}
        return pyarrow.csv.read_csv(pyarrow.BufferReader(text), pyarrow.csv.ReadOptions(**options))

    _, [texts] = read_bytes(job.input, delimiter=b"\n", blocksize=CHUNK_BYTES, sample=False)
    lengths = list(dask.compute(*(text.count(b"\n") for text in texts)))
    lengths[0] -= 1  # the header
    return _stacked(job, [parse(text, int(i == 0)) for i, text in enumerate(texts)], lengths)


OPENERS = {
    "zarr": _zarr,
    "array": _npy,
    "sparse": _anndata,
    "h5ad": _anndata,
    "cube": _sea,
    "netcdf": _sea,
    "parquet": _parquet,
    "csv": _csv,
}
