"""Samples with different genes, from --join to scanpy's slots."""

import warnings

import anndata
import distributed
import numpy as np
import pytest
import xarray as xr
from cell_samples import JOB, assert_as_scanpy, by_scanpy, counts, write_cells
from command_line import invoke

import bigpca

OPTIONS = {**JOB, "normalize_total": 1e4, "n_components": 5}
GENES = {"a": np.arange(280), "b": np.arange(300)[:14:-1], "c": np.r_[0:100, 110:300]}


def sample(name):
    cells = counts(n=170, seed=ord(name))[:, GENES[name]].copy()
    cells.obs_names = [f"AC{i}-1" for i in range(cells.n_obs)]  # as every sample's are
    return cells


def concatenated(join):
    with warnings.catch_warnings(action="ignore"):
        return anndata.concat({name: sample(name) for name in GENES}, join=join, label="sample")


def scores_in(result):
    return xr.open_zarr(result).scores.values


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name in GENES:
        write_cells(sample(name), folder / f"{name}.h5ad")
    return folder / "*.h5ad"


@pytest.fixture(scope="module")
def inner(samples, tmp_path_factory):
    result = tmp_path_factory.mktemp("inner") / "pca.zarr"
    steps = "--min-nonzero 40 --normalize-total 1e4 --log1p --top-variable 60 --standardize"
    invoke("run", samples, result, "-k", 5, "--join", "inner", *steps.split(), "--clip", 4)
    return result


@pytest.fixture(scope="module")
def expected():
    return by_scanpy(concatenated("inner"), 1e4)


def test_an_inner_join_is_anndatas_and_then_scanpys(inner, expected, samples):
    assert_as_scanpy(inner, expected)
    for data in (samples, [sample(name) for name in GENES]):
        scores = bigpca.PCA(join="inner", **OPTIONS).fit(data).transform(data)
        np.testing.assert_allclose(scores, scores_in(inner), atol=1e-4)


def test_on_a_cluster(samples, expected, out):
    local = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with (
        warnings.catch_warnings(action="ignore"),
        distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        bigpca.run(samples, out, join="inner", scheduler=client, **OPTIONS)
    assert_as_scanpy(out, expected)


def test_an_outer_join_with_a_batch_removed(samples, out, tmp_path, small_tasks):
    summary = bigpca.run(samples, out, join="outer", remove="batch", **OPTIONS)
    genes = list(xr.open_zarr(out).feature.values)
    expected = by_scanpy(concatenated("outer"), 1e4, "batch")
    assert set(genes) == set(expected.var_names)
    assert_as_scanpy(out, expected[:, genes])
    assert summary["absent_features"] == len(set(genes) - set(concatenated("inner").var_names)) > 0
    bigpca.transform(samples.with_name("b.h5ad"), tmp_path / "b.zarr", model=out)
    np.testing.assert_allclose(scores_in(tmp_path / "b.zarr"), scores_in(out)[170:340], atol=1e-4)


def test_without_a_join_the_error_names_it(samples, out):
    assert "--join inner" in invoke("run", samples, out, "-k", 2, code=2).stderr


def test_a_query_is_cut_to_the_joined_genes_before_its_totals(inner, out):
    whole = counts(n=170, seed=ord("b"))  # which has more genes than any file had
    summary = bigpca.transform(whole, out, model=inner)
    np.testing.assert_allclose(scores_in(out), scores_in(inner)[170:340], atol=1e-4)
    assert summary["absent_features"] == 0
    assert "Features that the join left out, before every step: 45." in summary["remarks"]


@pytest.mark.parametrize("join", ["inner", None])
def test_a_query_that_lacks_genes_needs_outer(join, inner, tmp_path, out, model):
    if join is None:
        bigpca.fit(counts(), model, **OPTIONS)
    model = inner if join else model
    zeroed = counts(n=50, seed=1)
    query = zeroed[:, 60:].copy()
    zeroed.X = zeroed.X.multiply(np.arange(300) >= 60).tocsr()
    with pytest.raises(bigpca.InputError, match="outer"):
        bigpca.transform(query, out, model=model)
    summary = bigpca.transform(query, out, model=model, join="outer")
    pca = bigpca.load(model)
    np.testing.assert_allclose(scores_in(out), pca.transform(zeroed), atol=1e-5)
    np.testing.assert_allclose(pca.set_params(join="outer").transform(query), scores_in(out), 1e-5)
    absent = len(set(xr.open_zarr(model).feature.values) - set(query.var_names))
    assert summary["absent_features"] == absent > 0
    assert any(f"{absent} of the model's 60" in remark for remark in summary["remarks"])
    assert bigpca.to_anndata(out, query).var["highly_variable"].sum() == 60 - absent

    query.var_names = [f"ENSG{i}" for i in range(query.n_vars)]
    with pytest.raises(bigpca.InputError, match="it has none of"):
        pca.transform(query)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_an_update_keeps_the_first_join(tmp_path, out):
    options = {"n_components": 3, "normalize_total": 1e4, "log1p": True}
    files = tmp_path / "samples" / "*.h5ad"
    for name in "ab":
        write_cells(sample(name), files.with_name(f"{name}.h5ad"))
    bigpca.update(files, out, join="inner", **options)
    write_cells(sample("c"), files.with_name("c.h5ad"))
    with pytest.raises(bigpca.InputError, match=r"(?s)c\.h5ad .* lacks 'gene100'.*outer"):
        bigpca.update(files, out)
    summary = bigpca.update(files, out, join="outer")
    assert (summary["rows_added"], summary["absent_features"]) == (170, 10)
    first_genes = [f"gene{i}" for i in range(15, 280)]
    whole = bigpca.PCA(**options).fit(concatenated("outer")[:, first_genes].copy())
    for result in (summary, bigpca.update(files, out, refit=True)):
        np.testing.assert_allclose(result["explained_variance"], whole.explained_variance_, 1e-6)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_export_and_to_anndata_give_scanpy_the_same_cells(inner, expected, tmp_path):
    summary = bigpca.export(inner, tmp_path / "pca.h5ad")
    assert f"{510 - expected.n_obs}." in summary["remarks"][0]
    exported = anndata.read_h5ad(tmp_path / "pca.h5ad")
    whole = concatenated("inner")
    filled = bigpca.to_anndata(inner, whole)
    assert summary["rows_written"] == exported.n_obs == expected.n_obs < 510
    assert exported.X is None
    assert filled.X is not None
    assert whole.obsm["X_pca"].shape == (510, 5)
    for cells in (exported, filled):
        assert list(cells.obs_names) == list(expected.obs_names)
        assert list(cells.obs["file"]) == [f"{name}.h5ad" for name in expected.obs["sample"]]
        assert list(cells.var_names) == list(whole.var_names)
        chosen = cells.var["highly_variable"].to_numpy()
        assert list(cells.var_names[chosen]) == list(expected.var_names)
        assert not cells.varm["PCs"][~chosen].any()
        signs = np.sign((cells.varm["PCs"][chosen] * expected.varm["PCs"]).sum(axis=0))
        np.testing.assert_allclose(cells.varm["PCs"][chosen] * signs, expected.varm["PCs"], 0, 1e-4)
        np.testing.assert_allclose(cells.obsm["X_pca"] * signs, expected.obsm["X_pca"], 0, 2e-3)
        for key in ("variance", "variance_ratio"):
            np.testing.assert_allclose(cells.uns["pca"][key], expected.uns["pca"][key], 1e-6)
        assert cells.uns["pca"]["params"]["mask_var"] == "highly_variable"
    errors = xr.open_zarr(inner).reconstruction_error.dropna("sample")
    np.testing.assert_array_equal(exported.obs["reconstruction_error"], errors)
    # The exported column is one by which cells are found again.
    again = bigpca.to_anndata(inner, exported[::-1].copy())
    np.testing.assert_array_equal(again.obsm["X_pca"], exported.obsm["X_pca"][::-1])


def test_a_backed_sample_comes_back_without_its_left_out_cells(inner, samples, expected):
    backed = anndata.read_h5ad(samples.with_name("b.h5ad"), backed="r")
    cells = bigpca.to_anndata(inner, backed)
    backed.file.close()
    assert list(cells.obs_names) == list(expected.obs_names[expected.obs["sample"] == "b"])
    assert np.isfinite(cells.obsm["X_pca"]).all()


def test_export_replaces_only_its_own_file_and_refuses_what_it_cannot_do(inner, samples, tmp_path):
    target = tmp_path / "pca.h5ad"
    assert "means nothing" in invoke("export", inner, target, "--rotate", "varimax", code=2).stderr
    with pytest.raises(bigpca.BigpcaError, match="memory"):
        bigpca.export(inner, target, memory="20MB")
    assert not target.exists()
    bigpca.export(inner, target)
    bigpca.export(inner, target, overwrite=True)
    with pytest.raises(bigpca.BigpcaError, match="not bigpca's"):
        bigpca.export(inner, samples.with_name("a.h5ad"), overwrite=True)


def test_export_of_a_bare_matrix_and_of_a_removed_label(tmp_path, out):
    bigpca.run(np.random.default_rng(0).normal(size=(30, 6)), out, k=2, columns="2:5")
    bigpca.export(out, tmp_path / "bare.h5ad")
    bare = anndata.read_h5ad(tmp_path / "bare.h5ad")
    assert (bare.obs_names[-1], list(bare.var_names)) == ("29", ["2", "3", "4", "5"])
    np.testing.assert_array_equal(bare.obsm["X_pca"], scores_in(out))
    bigpca.run(counts(), out, k=2, remove="batch", overwrite=True)
    bigpca.export(out, tmp_path / "batch.h5ad")
    batches = anndata.read_h5ad(tmp_path / "batch.h5ad").obs["batch"]
    assert list(batches) == list(counts().obs["batch"].astype(str))


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_symbols_are_matched_in_their_order(tmp_path, out):
    first, second = counts(n=60, d=9), counts(n=60, d=9, seed=1)
    first.var_names = second.var_names = list("ABCDEDFDG")
    second = second[:, [6, 3, 4, 5, 7, 0]].copy()
    summary = bigpca.run([first, second], out, k=2, join="inner")
    assert any("'D'" in remark for remark in summary["remarks"])
    bigpca.fit(first, tmp_path / "one.zarr", k=2, columns=[5, 6, 7])
    pca = bigpca.load(tmp_path / "one.zarr").set_params(join="outer")
    np.testing.assert_allclose(pca.transform(second), pca.transform(counts(60, 9, 1).X), atol=1e-6)
    for cells in (first, second):
        cells.var_names_make_unique()
    both = anndata.concat([first, second])
    assert list(xr.open_zarr(out).feature.values) == list(both.var_names)
    np.testing.assert_allclose(scores_in(out), bigpca.PCA(2).fit_transform(both.X), atol=1e-4)
