"""Any 2-d zarr array through `run`, and damaged ones."""

import asyncio
import shutil
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st
from reference import arrays, assert_result, signal
from source_contract import check_sources
from zarr import codecs

import bigpca

DTYPES = ["bool", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
BIG = codecs.BytesCodec(endian="big")
LAYOUTS = {
    "v3": {},
    "raw": {"compressors": None},
    "big": {"serializer": BIG},
    "raw-big": {"serializer": BIG, "compressors": None},
    "gzip": {"compressors": codecs.GzipCodec()},
    "blosc": {"compressors": codecs.BloscCodec()},
    "checksum": {"compressors": [codecs.ZstdCodec(), codecs.Crc32cCodec()]},
    "twice": {"compressors": [codecs.GzipCodec(), codecs.ZstdCodec()]},
    "transposed": {"filters": [codecs.TransposeCodec(order=(1, 0))]},
    "dotted": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "v2": {"zarr_format": 2},
    "v2-fortran": {"zarr_format": 2, "order": "F"},
    "v2-nested": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "v2-raw": {"zarr_format": 2, "compressors": None},
    "v2-lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "v2-zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "v2-bz2": {"zarr_format": 2, "compressors": numcodecs.BZ2()},
    "v2-shuffle": {"zarr_format": 2, "filters": [numcodecs.Shuffle(1)]},
}
ROWS = signal(240, 12)


def zipped(path):
    return shutil.make_archive(path, "zip", path)


@given(
    st.sampled_from(DTYPES),
    st.sampled_from(list(LAYOUTS)),
    st.tuples(st.integers(3, 50), st.integers(2, 9)),
    st.none() | st.tuples(st.integers(1, 3), st.integers(1, 3)),
    st.booleans(),
    st.booleans(),
)
def test_any_array_reads_as_zarr_reads_it(
    tmp_path_factory, dtype, layout, chunks, per_shard, swapped, in_zip
):
    path, details = str(tmp_path_factory.mktemp("any") / "data.zarr"), LAYOUTS[layout]
    values = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, (41, 7))
    values[:20, :4] = 0  # some chunks are absent
    if "zarr_format" in details:
        dtype = np.dtype(dtype).newbyteorder(">" if swapped else "<")
    elif per_shard:
        details = {**details, "shards": tuple(np.multiply(chunks, per_shard).tolist())}
    array = zarr.create_array(path, data=values.astype(dtype), chunks=chunks, **details)
    check_sources(zipped(path) if in_zip else path, array[...])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(layout, store, out):
    bigpca.run(store(ROWS, (100, 5), **LAYOUTS[layout]), out, k=3)
    assert_result(out, ROWS, 3)


@pytest.mark.parametrize("dtype", [*DTYPES, ">f4", ">i2"])
def test_every_dtype(dtype, store, out):
    rows = (ROWS > 0 if dtype == "bool" else 2 * ROWS + 60).astype(dtype)
    bigpca.run(store(rows, (100, 12), zarr_format=2), out, k=3)
    assert_result(out, rows, 3)
    assert arrays(out)["scores"].dtype == ("f4" if np.can_cast(dtype, "f4") else "f8")


@pytest.mark.parametrize("shards", [None, (100, 12)])
@pytest.mark.parametrize("pack", [str, zipped])
def test_shards_and_zip_files(shards, pack, store, out, small_tasks):
    bigpca.run(pack(store(ROWS, (50, 6), shards=shards)), out, k=3)
    assert_result(out, ROWS, 3)


def test_a_delta_filter(store, out):
    rows = (100 * ROWS).astype("i4")
    bigpca.run(store(rows, zarr_format=2, filters=[numcodecs.Delta("i4")]), out, k=3)
    assert_result(out, rows, 3)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_chunks_of_whole_columns_are_rechunked_once(elsewhere, store, out, tmp_path):
    rows = signal(60_000, 256, dtype="f4")
    data = store(rows, (len(rows), 4), compressors=None)
    scratch = tmp_path / "scratch" if elsewhere else None
    options = {"k": 3, "memory": "100MB", "threads": 1, "scratch": scratch}
    assert bigpca.plan(data, **options)["scratch_bytes"] == rows.nbytes
    summary = bigpca.run(data, out, **options)
    assert "rechunked once" in " ".join(summary["remarks"])
    expected = bigpca.PCA(3).fit(rows)
    np.testing.assert_allclose(summary["explained_variance"], expected.explained_variance_, 2e-6)
    np.testing.assert_allclose(arrays(out)["scores"], expected.transform(rows), atol=1e-3)
    left = {path.relative_to(tmp_path).parts[0] for path in tmp_path.glob("*/*")}
    assert left == {"data0.zarr", "out.zarr"}


def test_a_large_csc_matrix_is_rechunked_once(tmp_path, out):
    anndata = pytest.importorskip("anndata")
    random = np.random.default_rng(0)
    values = random.random((40_000, 300), "f4") * np.linspace(1, 3, 300, dtype="f4") ** 3
    values[random.random(values.shape, "f4") < 0.5] = 0
    with warnings.catch_warnings(action="ignore"):
        anndata.AnnData(scipy.sparse.csc_matrix(values)).write_h5ad(tmp_path / "cells.h5ad")
    summary = bigpca.run(tmp_path / "cells.h5ad", out, k=2, memory="250MB", threads=1)
    assert "rechunked once" in " ".join(summary["remarks"])
    expected = bigpca.PCA(2, precision="float64").fit(values)
    np.testing.assert_allclose(summary["explained_variance"], expected.explained_variance_, 1e-6)
    np.testing.assert_allclose(arrays(out)["scores"], expected.transform(values), atol=1e-2)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 16]) + data[place + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "flipped": lambda data: flipped(data, len(data) // 2),
}


def damage(path, how):
    path.unlink() if how == "missing" else path.write_bytes(DAMAGE[how](path.read_bytes()))


@pytest.mark.parametrize("shards", [None, (120, 12)])
@pytest.mark.parametrize(
    ("layout", "how"),
    [
        *((name, how) for name in ("v3", "raw", "blosc", "twice") for how in list(DAMAGE)[:2]),
        ("checksum", "flipped"),
        ("gzip", "flipped"),
    ],
)
def test_a_damaged_chunk_is_named(layout, how, shards, store, out, tmp_path):
    data = store(ROWS, (40, 12), shards=shards, **LAYOUTS[layout])
    damage(Path(data, "c/1/0"), how)
    with pytest.raises(bigpca.InputError, match=r"(c/1/0|chunk in \[).* of .*data0.zarr.*corrupt"):
        bigpca.run(data, out, k=3)
    assert [path.name for path in tmp_path.iterdir()] == ["data0.zarr"]


@pytest.mark.parametrize("shards", [None, (120, 12)])
def test_absent_chunks_at_a_border_are_counted(shards, store, out):
    rows = ROWS.copy()
    rows[:120, :4] = 0
    summary = bigpca.run(store(rows, (40, 4), shards=shards), out, k=3)
    assert summary["absent_chunks"] == 3
    assert_result(out, rows, 3)


@pytest.mark.parametrize("how", [*DAMAGE, "missing"])
@pytest.mark.parametrize("name", ["components", "model/spectrum", "scores", "sample"])
def test_a_damaged_result_is_never_used(name, how, tmp_path, out):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(ROWS).add_prefix("x").assign(tag=[f"r{i}" for i in range(len(ROWS))])
    bigpca.run(frame, out, k=3, index="tag")
    damage(next(Path(out, name).glob("c.*")), how)
    for command, output in ((bigpca.reconstruct, "back.zarr"), (bigpca.export, "rows.csv")):
        with pytest.raises(bigpca.InputError, match=name):
            command(out, tmp_path / output)
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]


def test_a_zip_opens_within_a_running_event_loop(store, tmp_path):
    path = shutil.make_archive(tmp_path / "zipped", "zip", store(np.eye(4)))

    async def as_in_a_notebook():
        check_sources(path, np.eye(4))

    asyncio.run(as_in_a_notebook())
