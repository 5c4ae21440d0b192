"""The share of good rows that the limits flag, whatever the sizes and the way to the model."""

import json

import limits_sweep
import numpy as np
import pytest
import xarray
from command_line import invoke
from reference import attributes, signal

import bigpca
from bigpca import PCA, InputError
from bigpca.engine.planning import routes


@pytest.mark.parametrize("setting", limits_sweep.SHORT, ids=str)
def test_the_short_sweep(setting):
    rates = limits_sweep.measure(setting, seeds=1)
    assert not list(limits_sweep.broken_promises(setting, rates)), rates


def test_the_whole_sweep_has_many_settings():
    assert len(set(limits_sweep.all_settings())) >= 200


def test_the_default_k_on_wide_rows_flags_few_fresh_ones():
    draw = limits_sweep.source("power", 2000, np.random.default_rng(0))
    pca, fresh = PCA().fit(draw(500)), draw(1000)
    assert pca.n_components_ > 500 / 4
    assert 0 < pca.outlier(fresh).mean() < 0.03
    assert pca.outlier(1.5 * fresh[:100]).all()


def test_run_flags_few_of_its_own_rows_with_k_in_the_noise(out):
    rows = np.random.default_rng(0).standard_normal((2000, 700), np.float32)
    summary = bigpca.run(rows, out, k=10, max_outliers=0.1)
    assert 0.005 < summary["outlier_fraction"] < 0.03


@pytest.mark.parametrize(
    ("data", "k", "way"), [("sites", 3, "update"), ("loud", 7, "update"), ("sites", 3, "merge")]
)
def test_sites_that_come_one_by_one_are_flagged_as_by_one_fit(data, k, way, tmp_path):
    draw = limits_sweep.source(data, 30, np.random.default_rng(0))
    rows, fresh = draw(8000), draw(16_000)
    setting = limits_sweep.Setting(data, 8000, 30, k, way, parts=8)
    for pca in (PCA(k).fit(rows), limits_sweep.fitted(setting, rows, tmp_path)):
        assert 0.008 < pca.outlier(fresh).mean() < 0.025


def test_heavy_tails_outlive_many_short_nights():
    draw, pca = limits_sweep.source("heavy", 20, np.random.default_rng(0)), PCA(8)
    for _ in range(40):
        assert pca.partial_fit(draw(50)).q_limit_  # which lets go of the sample
    assert 0.005 < pca.outlier(draw(20_000)).mean() < 0.03


def test_heavy_tails_with_room_for_a_sample_of_only_fifteen_rows(monkeypatch):
    monkeypatch.setattr(routes, "SAMPLE_ROWS", 15)
    draws = [limits_sweep.source("heavy", 100, np.random.default_rng(seed)) for seed in range(8)]
    assert (
        0 < np.mean([PCA(20).fit(draw(1500)).outlier(draw(1500)).mean() for draw in draws]) < 0.02
    )


def test_the_profile_is_no_attribute(out):
    bigpca.fit(signal(500, 8), out, k=3)
    assert "limits_profile" not in attributes(out)
    assert "limits_profile" in xarray.open_zarr(out, group="model", consolidated=False)


def test_too_few_rows_give_a_reason_and_no_gate_until_there_are_more(out, tmp_path):
    rows, folder = signal(300, 6), tmp_path / "nights"
    folder.mkdir()
    np.save(folder / "0.npy", rows[:6])
    summary = bigpca.update(folder, out, k=2)
    assert "10 rows" in summary["no_limit_reason"]
    json.dumps([summary, attributes(out)], allow_nan=False)
    assert not bigpca.load(out).outlier(100 * rows).any()
    np.save(folder / "1.npy", rows[6:])
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.update(folder, out, max_outliers=0.1)
    assert "no_limit_reason" not in bigpca.update(folder, out)
    assert bigpca.load(out).outlier(100 * rows).all()


def test_people_are_told_why_there_is_no_limit_until_calibrate_sets_one(store, out):
    data = store(signal(6, 8))
    for words in (("fit", data, out, "-k", "2"), ("explain", data, "--model", out, "--row", "0")):
        assert "1e+100" not in invoke(*words).stdout
    assert "none: it takes 10 rows" in invoke("info", out).stdout
    bigpca.calibrate(signal(200, 8, seed=1), out)
    assert "no_limit_reason" not in bigpca.info(out)


def test_transform_refuses_a_gate_without_limits(out, tmp_path):
    bigpca.fit(signal(6, 8), model := tmp_path / "model.zarr", k=2)
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.transform(signal(50, 8), out, model=model, max_outliers=0.1)


def test_run_refuses_a_gate_without_limits(out):
    with pytest.raises(InputError, match="needs control limits"):
        bigpca.run(signal(6, 8), out, k=2, max_outliers=0.1)
