"""Control limits, and what explains a row."""

import numpy as np
import pandas as pd
import pytest
import zarr
from reference import arrays, attributes, signal, summary_of, with_spectrum

import bigpca
from bigpca import PCA, GateError, InputError

WIDTH = 96
SPECTRA = {
    "spikes": np.append(30 / np.arange(1, 9), np.full(WIDTH - 8, 0.1)),
    "flat": np.ones(WIDTH),
    "long": np.arange(1, WIDTH + 1) ** -0.6,
}


def draw(spectrum, tails, n, seed):
    random = np.random.default_rng(seed)
    rows = random.standard_normal((n, WIDTH), np.float32) * SPECTRA[spectrum].astype(np.float32)
    return (
        rows / np.sqrt(random.chisquare(5, (n, 1)) / 5).astype(np.float32)
        if tails == "heavy"
        else rows
    )


def flagged(pca, rows):
    return np.mean(pca.reconstruction_error(rows) > pca.q_limit_), np.mean(
        pca.t2(rows) > pca.t2_limit_
    )


def assert_between(shares, low, high):
    assert all(low < share < high for share in shares), shares


@pytest.mark.parametrize("tails", ["gaussian", "heavy"])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_each_limit_flags_about_alpha_of_fresh_rows(spectrum, tails):
    training, fresh = draw(spectrum, tails, 100_000, 0), draw(spectrum, tails, 100_000, 1)
    for k in (3, WIDTH // 4):
        assert_between(flagged(PCA(k).fit(training), fresh), 0.007, 0.014)


def test_limits_outlive_update_merge_partial_fit_and_a_change_of_k(store, out, tmp_path):
    rows, fresh = draw("long", "heavy", 40_000, 0), draw("long", "heavy", 60_000, 1)
    growing = PCA(12)
    for batch in np.split(rows, 10):
        growing.partial_fit(batch)
    data = store(rows[:30_000])
    bigpca.update(data, nightly := tmp_path / "nightly.zarr", k=12)
    bigpca.fit(store(rows[30_000:]), rest := tmp_path / "rest.zarr", k=12)
    bigpca.merge(nightly, rest, both := tmp_path / "both.zarr")
    zarr.open_array(data).append(rows[30_000:])
    bigpca.update(data, nightly, k=20)
    bigpca.transform(fresh[:10], out, model=both, k=5)
    for pca in (growing, *map(bigpca.load, (nightly, both, out))):
        assert_between(flagged(pca, fresh), 0.006, 0.016)
    assert [attributes(path)["limits_method"] for path in (rest, nightly, out)] == [
        "sample",
        "carried",
        "carried",
    ]


@pytest.mark.parametrize(
    ("n", "k", "method"), [(30, 3, "gaussian"), (500, 11, "sample"), (60, 59, "gaussian")]
)
def test_few_rows_still_give_sensible_limits(n, k, method, out):
    bigpca.fit(draw("long", "gaussian", n, 0), out, k=k)
    assert attributes(out)["limits_method"] == method
    assert bigpca.load(out).outlier(draw("long", "gaussian", 20_000, 1)).mean() < 0.06
    assert bigpca.load(out).outlier(30 * draw("long", "gaussian", 100, 2)).all()


def test_with_nothing_discarded_rounding_flags_no_row():
    rows = draw("long", "gaussian", 20_000, 0)
    assert_between(
        [PCA(WIDTH).fit(rows).outlier(draw("long", "gaussian", 20_000, 1)).mean()], 0.006, 0.016
    )
    for dtype in (np.float32, np.float64):
        flat = with_spectrum(5000, 10, [4, 2, 1], offset=300, dtype=dtype)
        pca = PCA(3).fit(flat)
        assert flagged(pca, flat)[0] == 0
        assert pca.outlier(flat[:5] + dtype(0.05) * np.eye(5, 10, dtype=dtype)).all()


def test_calibrated_limits_stay_and_reflag_stored_rows(store, out):
    data, good = store(signal(1000, 12)), signal(5000, 12, seed=1, noise=0.2)
    bigpca.run(data, out, k=5)
    summary = bigpca.calibrate(store(good), out, alpha=0.05)
    assert (summary["limits_method"], summary["alpha"]) == ("calibrated", 0.05)
    assert flagged(bigpca.load(out), good) == pytest.approx((0.05, 0.05), abs=1e-3)
    found = arrays(out)
    expected = (found["reconstruction_error"] > summary["q_limit"]) | (
        found["t2"] > summary["t2_limit"]
    )
    np.testing.assert_array_equal(found["outlier"], expected)
    zarr.open_array(data).append(signal(500, 12, seed=2))
    updated = bigpca.update(data, out)
    assert (updated["q_limit"], updated["limits_age_days"]) == (summary["q_limit"], 0)
    with pytest.raises(InputError, match="at least 100 rows"):
        bigpca.calibrate(good[:50], out, alpha=0.01)


def test_the_outlier_gate_of_transform_writes_and_then_trips(store, out, tmp_path):
    bigpca.fit(signal(1000, 12), model := tmp_path / "model.zarr", k=5)
    data = store(signal(200, 12, noise=1))
    for _ in range(2):
        with pytest.raises(GateError) as caught:
            bigpca.transform(data, out, model=model, max_outliers=0.5)
        assert caught.value.summary["n_outliers"] == arrays(out)["outlier"].sum() == 200
    assert summary_of("transform", data, out, "--model", model, "--max-outliers", 0.5, code=3)[
        "gate"
    ]


def test_explain_finds_the_broken_feature(out, tmp_path):
    frame = pd.DataFrame(signal(800, 40, rank=3), columns=[f"s{i}" for i in range(40)])
    frame.loc[345, "s17"] += 4
    frame.to_csv(path := tmp_path / "plant.csv", index=False)
    bigpca.run(path, out, k=3, standardize=True)
    found = bigpca.explain(path, model=out, row=345, top=40)
    assert (found["error_contributions"][0]["feature"], found["outlier"]) == ("s17", True)
    for name, stored in (
        ("error_contributions", "reconstruction_error"),
        ("t2_contributions", "t2"),
    ):
        assert sum(e["contribution"] for e in found[name]) == pytest.approx(
            arrays(out)[stored][345]
        )
    assert bigpca.load(out).explain(frame, 345)["error_contributions"][0]["feature"] == "s17"
    with pytest.raises(InputError, match="800 rows"):
        bigpca.explain(path, model=out, row=800)


def test_info_gives_the_error_against_k(out):
    rows = signal(300, 10)
    bigpca.fit(rows, out, k=2)
    for entry in bigpca.info(out)["by_k"]:
        pca = PCA(entry["k"]).fit(rows)
        assert entry["mean_reconstruction_error"] == pytest.approx(
            pca.reconstruction_error(rows).mean()
        )
        assert entry["variance_kept"] == pytest.approx(pca.explained_variance_ratio_.sum())
    assert entry["k"] == 10
