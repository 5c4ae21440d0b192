"""`--missing`, `--sample-weights` and `--feature-weights`, at the fit and later."""

import numpy as np
import pytest
import scipy.sparse
import zarr
from reference import arrays, assert_result, signal, svd

import bigpca

pd, xr = pytest.importorskip("pandas"), pytest.importorskip("xarray")
ROWS, NAMES = signal(90, 8), list("abcdefgh")
WEIGHTS = np.random.default_rng(0).integers(0, 4, 90)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.fixture(params=["zarr", "sparse", "csv"])
def form(request, store, tmp_path):
    def table(rows):
        pd.DataFrame(rows, columns=NAMES).assign(tag="x").to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    return {"zarr": store, "sparse": scipy.sparse.csr_array, "csv": table}[request.param]


@pytest.mark.parametrize("first", [0, 40])
@pytest.mark.parametrize("missing", ["drop-rows", "drop-columns", "mean"])
def test_gaps_at_the_fit_and_later(missing, first, form, out, tmp_path):
    rows = ROWS.copy()
    rows[first, 2] = rows[70, 5] = rows[:, 6] = rows[1] = np.nan
    kept = ~np.isin(np.arange(90), [1, first, 70] if missing == "drop-rows" else [1])
    used = ~np.isin(np.arange(8), [6, 2, 5] if missing == "drop-columns" else [6])
    clean = rows[kept][:, used]
    reference = svd(np.where(np.isnan(clean), np.nanmean(clean, axis=0), clean))
    summary, found = bigpca.run(form(rows), out, k=2, missing=missing), arrays(out)
    assert (summary["n_samples"], summary["skipped_rows"]) == (kept.sum(), (~kept).sum())
    close(found["explained_variance"], reference.values[:2])
    close(found["scores"][kept], reference.scores(2))
    assert np.isnan(found["scores"][~kept]).all() and np.isnan(found["mean"][~used]).all()
    assert summary["mean_reconstruction_error"] == pytest.approx(reference.errors(2).mean(), 1e-9)
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    back = arrays(tmp_path / "back.zarr")["reconstruction"]
    np.testing.assert_array_equal(~np.isnan(back), np.outer(kept, used))

    later, new = ROWS[:10].copy(), tmp_path / "new.zarr"
    later[0, 1] = np.nan
    if missing == "drop-columns":
        with pytest.raises(bigpca.InputError, match=r"row 0, column 1.*\n.*drop-columns"):
            bigpca.transform(form(later), new, model=out)
        return
    summary = bigpca.transform(form(later), new, model=out)
    assert summary["missing_by_column"] in ({"1": 1}, {"b": 1})
    later[0, 1] = reference.mean[1] if missing == "mean" else np.nan
    close(arrays(new)["scores"], (later[:, used] - reference.mean) @ reference.vectors[:2].T)


@pytest.mark.parametrize("row", [0, 50])
def test_a_gap_is_an_error_by_default(row, form, out):
    rows = ROWS.copy()
    rows[row, 3] = rows[:, 0] = np.nan
    with pytest.raises(bigpca.InputError, match=rf"NaN at row {row}, column 3.*\n.*missing="):
        bigpca.run(form(rows), out, k=2)


def weighted(how, weights, folder):
    """An input, and the way to name its weights."""
    frame = pd.DataFrame(ROWS, columns=NAMES).assign(w=weights)
    if how in ("csv", "parquet"):
        getattr(frame, f"to_{how}")(folder / f"t.{how}", index=False)
        return folder / f"t.{how}", "w"
    if how == "group":
        group = zarr.create_group(folder / "g.zarr")
        group["x"], group["w"] = ROWS, weights
        return folder / "g.zarr", "w"
    np.save(folder / "w.npy", weights)
    frame[["w"]].to_csv(folder / "w.csv", index=False)
    return {
        "frame": (frame, "w"),
        "variable": (xr.Dataset({"x": (("t", "f"), ROWS), "w": ("t", weights)}), "w"),
        "npy file": (ROWS, folder / "w.npy"),
        "csv file": (ROWS, folder / "w.csv"),
        "array": (scipy.sparse.csr_array(ROWS), weights),
        "list": (ROWS, weights.tolist()),
    }[how]


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS > 1], ids=["counts", "bools"])
@pytest.mark.parametrize(
    "how", ["csv", "parquet", "group", "frame", "variable", "npy file", "csv file", "array", "list"]
)
def test_weight_2_equals_the_row_twice(how, weights, tmp_path, out):
    data, given = weighted(how, weights, tmp_path)
    variable = "x" if how == "group" else None
    summary = bigpca.run(data, out, k=3, sample_weights=given, standardize=True, variable=variable)
    repeated = np.repeat(ROWS, weights.astype(int), axis=0)
    reference = svd(repeated, standardize=True)
    scores = (ROWS - reference.mean) / repeated.std(axis=0, ddof=1) @ reference.vectors[:3].T
    close(summary["explained_variance"], reference.values[:3])
    close(summary["total_reconstruction_error"], reference.errors(3).sum())
    close(arrays(out)["scores"], scores)
    bigpca.transform(data, tmp_path / "again.zarr", model=out)
    close(arrays(tmp_path / "again.zarr")["scores"], scores)


def test_changed_weights_are_no_repeat(store, out):
    data = store(ROWS)
    bigpca.fit(data, out, sample_weights=WEIGHTS)
    assert bigpca.fit(data, out, sample_weights=WEIGHTS)["passes"] == 0
    with pytest.raises(bigpca.InputError, match="overwrite=True"):
        bigpca.fit(data, out, sample_weights=WEIGHTS + 1)


def test_the_mean_that_fills_gaps_is_weighted(out):
    rows = ROWS.copy()
    rows[::7, 2] = np.nan
    repeated = np.repeat(rows, WEIGHTS, axis=0)
    bigpca.fit(rows, out, k=3, missing="mean", sample_weights=WEIGHTS)
    assert_result(out, np.where(np.isnan(repeated), np.nanmean(repeated, axis=0), repeated), 3)


@pytest.mark.parametrize("standardize", [False, True])
def test_feature_weights_multiply_variance(standardize, form, tmp_path, out):
    weights, rows = np.array([1, 4, 0, 2, 1, 9, 1, 0.5]), ROWS.copy()
    rows[5, 2] = np.nan  # in the masked column, so no gap
    np.save(tmp_path / "w.npy", weights)
    bigpca.run(form(rows), out, k=7, feature_weights=tmp_path / "w.npy", standardize=standardize)
    scaled = ROWS / (ROWS.std(axis=0, ddof=1) if standardize else 1) * weights**0.5
    close(arrays(out)["scores"], svd(scaled[:, weights > 0]).scores(7))
    bigpca.reconstruct(out, tmp_path / "back.zarr")
    close(arrays(tmp_path / "back.zarr")["reconstruction"], np.where(weights > 0, ROWS, np.nan))


def test_named_feature_weights_are_matched_by_name(out, tmp_path):
    table, weights = pd.DataFrame(ROWS, columns=NAMES), pd.Series(np.arange(1.0, 9), NAMES)[::-1]
    weights.to_frame().T.to_csv(tmp_path / "w.csv", index=False)
    for given in (weights, weights.to_dict(), tmp_path / "w.csv"):
        bigpca.run(table, out, k=3, feature_weights=given, overwrite=True)
        assert_result(out, ROWS * np.arange(1, 9) ** 0.5, 3)
    with pytest.raises(bigpca.InputError, match="lacks 'h'"):
        bigpca.run(table, out, feature_weights=weights.rename({"h": "z"}))


def test_labelled_feature_weights_are_matched_by_axis(out):
    data = xr.DataArray(ROWS.reshape(90, 2, 4), {"y": [5, 6]}, ("t", "y", "x"))
    weights = xr.DataArray(np.arange(1.0, 9).reshape(2, 4), {"y": [5, 6]}, ("y", "x"))
    for given in (weights, weights.T, weights[:, 1], weights[::-1]):
        bigpca.run(data, out, k=3, feature_weights=given, overwrite=True)
        assert_result(out, (data * given**0.5).values.reshape(90, 8), 3)
    with pytest.raises(bigpca.InputError, match="'y'"):
        bigpca.run(data, out, k=3, feature_weights=weights[:1], overwrite=True)


@pytest.mark.parametrize("name", ["w.csv.gz", "w.pq", "w.tsv.bz2"])
def test_weights_may_be_any_file_that_is_read(name, tmp_path, out):
    frame = pd.DataFrame({"w": WEIGHTS})
    (frame.to_parquet if name == "w.pq" else frame.to_csv)(tmp_path / name, index=False)
    bigpca.fit(ROWS, out, k=3, sample_weights=str(tmp_path / name))
    close(arrays(out)["explained_variance"], svd(ROWS.repeat(WEIGHTS, axis=0)).values[:3])
