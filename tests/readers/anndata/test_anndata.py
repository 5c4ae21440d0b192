"""AnnData files and objects."""

import pickle
import shutil
import subprocess
import sys
import tracemalloc
import warnings

import anndata
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import zarr
from places import NO_SHARED_DATA, SHARED_DATA
from scipy import sparse
from source_contract import check_sources, dense, read, readable

from bigpca.errors import InputError
from bigpca.filesystem import locate
from bigpca.readers.arrays import csc, csr
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

DATA = SHARED_DATA / "single_cell"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=NO_SHARED_DATA)
LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}
GENES = ("a", "b", "b", "c", "d", "e", "f")


def quietly(action, *args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return action(*args, **options)


def counts(height=50, width=7):
    return np.random.default_rng(0).poisson(0.6, (height, width)).astype("f4")


def cells(layout):
    obs = {"w": np.arange(50.0), "kind": pd.Categorical(["t", "b", None, "t", "t"] * 10)}
    var = {"keep": np.arange(7) < 3, "size": np.arange(7), "note": list("tuvwxyz")}
    adata = quietly(
        anndata.AnnData,
        layout(counts()),
        obs=pd.DataFrame(obs, pd.Index([f"c{i}" for i in range(50)], dtype=object)),
        var=pd.DataFrame(var, pd.Index(GENES, dtype=object)),
        layers={"counts": layout(2 * counts().astype("i4"))},
        obsm={"embedding": counts()[:, :3]},
    )
    adata.raw = anndata.AnnData(layout(counts()[:, :5]))
    return adata


def saved(adata, form, folder):
    if form == "memory":
        return adata
    if form in ("h5ad", "h5", "backed"):
        quietly(adata.write_h5ad, path := folder / ("a.h5" if form == "h5" else "a.h5ad"))
        return quietly(anndata.read_h5ad, path, backed="r") if form == "backed" else path
    quietly(adata.write_zarr, path := folder / "a.zarr")
    if form == "lazy":
        return quietly(anndata.experimental.read_lazy, path)
    return shutil.make_archive(str(path), "zip", path) if form == "zip" else path


def gathered(sources, part):
    blocks = (block for source in sources for block in readable(source).blocks(0, None, True))
    return [value for block in blocks for value in getattr(block, part).tolist()]


def chunked(matrix, folder, chunk=16):
    """A zarr store whose sparse arrays have many chunks."""
    path = saved(anndata.AnnData(matrix), "zarr", folder)
    group = zarr.open_group(path / "X", use_consolidated=False)
    for key in ("data", "indices", "indptr"):
        group.create_array(key, data=group[key][:], chunks=(chunk,), overwrite=True)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", ["h5ad", "h5", "zarr", "zip", "memory", "backed", "lazy"])
def test_every_form_and_layout(form, layout, tmp_path):
    data = saved(cells(LAYOUTS[layout]), form, tmp_path)
    sources = check_sources(data, counts(), sample_weights="w")
    schema = sources[0].schema
    assert (schema.names, schema.label_dtype, schema.dtype) == (GENES, object, "f4")
    assert (schema.density is None) == (layout == "dense")
    assert {k: v.dtype.kind for k, v in schema.feature_columns.items()} == {
        "keep": "b",
        "size": "f",
    }
    assert gathered(sources, "labels") == [f"c{i}" for i in range(50)]
    assert gathered(sources, "weights") == list(range(50))
    sources = check_sources(data, 2 * counts(), variable=("layers/counts",), index="kind")
    assert gathered(sources, "labels") == ["t", "b", "", "t", "t"] * 10
    assert len(check_sources(data, counts()[:, :5], variable=("raw/X",))[0].schema.names) == 5
    assert (
        check_sources(data, counts()[:, :3], variable=("obsm/embedding",))[0].schema.names is None
    )


@pytest.mark.parametrize("form", ["h5ad", "zarr", "memory"])
@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"variable": ("counts",)}, "one of: X, raw/X, layers/counts, obsm/embedding"),
        ({"variable": ("X", "raw/X")}, "one `variable`"),
        ({"sample_dims": (1,)}, "`sample_dims`"),
        ({"index": "type"}, "no obs column 'type'"),
        ({"sample_weights": "kind"}, "holds text"),
    ],
)
def test_bad_selections(form, selection, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_sources(saved(cells(np.asarray), form, tmp_path), Selection(**selection))


def copied(source, folder):
    steps, copy = pickle.loads(pickle.dumps(source.relayout(locate(folder / "scratch"))))
    for step in [*steps, steps[0]]:
        step()
    return copy


@pytest.mark.parametrize("form", ["h5ad", "zarr", "memory"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_matrix])
def test_unsorted_and_duplicate_indices(form, kind, tmp_path):
    matrix = kind((np.array([1, 200, 200, 4], "u1"), [2, 0, 0, 1], [0, 3, 3, 4]), shape=(3, 3))
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    expected = np.array([[400, 0, 1], [0, 0, 0], [0, 4, 0]])
    expected = expected.T if matrix.format == "csc" else expected
    (source,) = check_sources(saved(anndata.AnnData(matrix), form, tmp_path), expected)
    assert all(block.values.has_canonical_format for block in source.blocks(0, None))
    if matrix.format == "csc" and form != "memory":
        np.testing.assert_array_equal(read(copied(source, tmp_path)), expected)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("values", [counts(200), np.zeros((40, 3)), np.eye(40, 1)])
def test_small_chunks_blocks_and_parts(layout, values, tmp_path, monkeypatch):
    monkeypatch.setattr(csr, "BLOCK_BYTES", 200)
    monkeypatch.setattr(csr, "WINDOW", 70)
    for name, value in {"PART_VALUES": 200, "BLOCK_VALUES": 150, "BANDS_AT_ONCE": 20}.items():
        monkeypatch.setattr(csc, name, value)
    (source,) = check_sources(chunked(LAYOUTS[layout](values), tmp_path), values)
    assert max(block.values.nnz for block in source.blocks(0, None)) <= 25
    assert not source.absence().rows
    if layout == "csc":
        copy = copied(source, tmp_path)
        np.testing.assert_array_equal(read(copy), values)
        np.testing.assert_array_equal(read(copy, 7, 38), values[7:38])


def peak(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_readers_keep_to_their_bounds(layout, tmp_path):
    def drain(source):
        return peak(lambda: [block.values.nnz for block in source.blocks(0, None, True)])

    matrix = LAYOUTS[layout](np.ones((10_000, 500), "f4"))
    (source,) = open_sources(saved(anndata.AnnData(matrix), "h5ad", tmp_path), Selection())
    assert source.read_bytes / 4 < drain(source) < source.read_bytes
    if layout == "csc":
        steps, copy = source.relayout(locate(tmp_path / "scratch"))
        assert max(map(peak, steps)) < source.relayout_bytes
        assert drain(copy) < copy.read_bytes <= source.relayout_bytes


def rewrite(path, key, place, value):
    zarr.open_array(path / "X" / key)[place] = value  # a chunk of zeros is deleted


def test_absent_values_name_their_rows(tmp_path):
    path = chunked(sparse.csr_matrix(np.ones((20, 4))), tmp_path)
    rewrite(path, "data", slice(16, 48), 0)
    assert open_sources(path, Selection())[0].absence() == ([(4, 12)], 2)


@pytest.mark.parametrize(
    ("key", "place", "value", "message"),
    [
        ("indices", slice(16, 32), 0, r"no stored chunk for indices\[16:32\]"),
        ("indptr", slice(0, 16), 0, r"no stored chunk for indptr\[0:16\]"),
        ("indptr", slice(16, 21), 0, "80 values, not 0"),
        ("indptr", 3, 70, "indptr falls"),
        ("indices", 5, 4, "indices outside 0 to 3"),
    ],
)
def test_damaged_structure(key, place, value, message, tmp_path):
    path = chunked(sparse.csr_matrix(np.ones((20, 4))), tmp_path)
    rewrite(path, key, place, value)
    with pytest.raises(InputError, match=message):
        read(open_sources(path, Selection())[0])


def test_a_truncated_file(tmp_path):
    path = saved(cells(np.asarray), "h5ad", tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        open_sources(path, Selection())


def test_a_stamp_sees_changes_to_its_own_rows_only(tmp_path):
    path = chunked(sparse.csr_matrix(np.ones((20, 4))), tmp_path)
    stamp = open_sources(path, Selection())[0].stamp(10)
    rewrite(path, "data", 41, 5)
    assert open_sources(path, Selection())[0].unchanged(stamp, 10)
    rewrite(path, "data", 39, 5)
    assert not open_sources(path, Selection())[0].unchanged(stamp, 10)


@needs_data
def test_real_files():
    old, zipped = DATA / "10x_pbmc68k_reduced.h5ad", DATA / "10x_pbmc68k_reduced.zarr.zip"
    adata = quietly(anndata.read_h5ad, old)
    sources = check_sources(old, adata.X, index="bulk_labels", sample_weights="n_genes")
    assert gathered(sources, "labels") == list(adata.obs["bulk_labels"])
    assert sources[0].schema.names == tuple(adata.var_names)
    assert sources[0].schema.feature_columns["highly_variable"].dtype == bool
    sources = check_sources(old, dense(adata.raw.X), variable=("raw/X",))
    assert gathered(sources, "labels") == list(adata.obs_names)
    check_sources(old, adata.obsm["X_pca"], variable=("obsm/X_pca",))
    with zarr.storage.ZipStore(zipped) as store:
        root = zarr.open_group(store, mode="r", use_consolidated=False)
        matrices = {name: anndata.io.read_elem(root[name]) for name in ("X", "layers/counts")}
    for name, matrix in matrices.items():
        sources = check_sources(zipped, dense(matrix), variable=(name,))
        assert gathered(sources, "labels") == list(adata.obs_names)


@pytest.mark.parametrize("form", ["h5ad", "zarr"])
def test_every_kind_of_column_is_read_as_anndata_reads_it(form, tmp_path):
    columns = {
        "flag": pd.array([True, None, False, True], "boolean"),
        "count": pd.array([1, None, 3, 4], "Int64"),
        "share": [0.5, np.nan, 1, 2],
        "dose": pd.Categorical([10, 20, None, 10]),
        "name": pd.array(["é", None, "b", "c"], "string"),
        "kind": pd.Categorical(pd.array(["t", "b", None, "t"], "string")),
        "unset": pd.Categorical([None] * 4, pd.Index([], dtype=object)),
    }
    table = pd.DataFrame(columns, pd.Index(list("wxyz"), dtype="string", name="symbol"))
    adata = quietly(anndata.AnnData, counts(4, 4), obs=table, var=table)
    with anndata.settings.override(allow_write_nullable_strings=True):
        path = saved(adata, form, tmp_path)
    loaded = quietly(anndata.read_h5ad if form == "h5ad" else anndata.read_zarr, path)
    for index in [None, *columns]:
        found, expected = (open_sources(data, Selection(index=index)) for data in (path, loaded))
        np.testing.assert_equal(gathered(found, "labels"), gathered(expected, "labels"))
    assert found[0].schema.names == tuple("wxyz")
    wanted = {"flag": [1, 0, 0, 1], "count": [1, np.nan, 3, 4], "share": columns["share"]}
    np.testing.assert_equal(dict(found[0].schema.feature_columns), wanted)


@pytest.mark.parametrize("element", ["X", "obs", "obs/kind", "var/keep"])
def test_an_encoding_from_the_future_is_refused(element, tmp_path):
    path = saved(cells(sparse.csr_matrix), "h5ad", tmp_path)
    with h5py.File(path, "a") as file:
        file[element].attrs["encoding-version"] = "7.0.0"
    with pytest.raises(InputError, match=rf"{element} is an AnnData \w+ of version 7"):
        open_sources(path, Selection(index="kind"))


def test_the_layout_of_anndata_0_7(tmp_path):
    path = saved(cells(sparse.csc_matrix), "h5ad", tmp_path)
    with h5py.File(path, "a") as file:
        for table in ("obs", "var"):
            categories = file[table].create_dataset("__categories/old", data=["p", "q"])
            codes = np.arange(len(file[table]["_index"])) % 3 - 1
            file[table].create_dataset("old", data=codes).attrs["categories"] = categories.ref
            file[table].attrs.update({"column-order": ["old"], "encoding-version": "0.1.0"})
    sources = check_sources(path, counts(), index="old")
    assert gathered(sources, "labels")[:3] == ["", "p", "q"]
    assert not sources[0].schema.feature_columns


def test_small_elements_may_be_compressed_by_a_plugin(tmp_path):
    quietly(cells(np.asarray).write_h5ad, tmp_path / "a.h5ad", **hdf5plugin.Zstd())
    line = ["fit", "a.h5ad", "out.zarr", "--columns", "keep", "--index", "kind"]
    subprocess.run([sys.executable, "-m", "bigpca", *line], cwd=tmp_path, check=True)
