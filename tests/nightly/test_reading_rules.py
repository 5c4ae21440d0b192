"""Updating a model whose rows were read by other rules, or in another order."""

from dataclasses import replace
from unittest import mock

import h5py
import numpy as np
import pytest
import xarray as xr
from reference import arrays, assert_model, attributes, signal

import bigpca
from bigpca.options import Options
from bigpca.readers import registry
from bigpca.readers.arrays.matrices import matrix_source
from bigpca.readers.format import FileFormat
from bigpca.results import ledger_format
from bigpca.results.result import open_store

ROWS = signal(120, 6)
SENTINEL = -999.0


class Days:
    """Daily files of a toy format, whose reader can learn to mask the sentinel."""

    columns = 6

    def __init__(self, folder):
        self.folder, self.masks = folder, False
        folder.mkdir()

    def open(self, location, selection):
        values = np.frombuffer(location.read()).reshape(-1, 6)[:, : self.columns]
        source = matrix_source(np.where(self.masks & (values == SENTINEL), np.nan, values))
        source.location, source.in_memory = location, False
        source.reading_rules = ("sentinel",) if self.masks else ()
        return [source]

    def add(self, day, rows):
        (self.folder / f"{day}.toy").write_bytes(rows.tobytes())


def stored_as_by_0_2_0():
    encode = ledger_format._encode_snapshot

    def without_later_keys(snapshot):
        return encode(
            replace(snapshot, is_alphabetical=True, knows_absent_rows=False, absent_rows=())
        )

    return mock.patch.object(ledger_format, "_encode_snapshot", without_later_keys)


@pytest.fixture
def days(tmp_path, monkeypatch):
    days = Days(tmp_path / "days")
    monkeypatch.setattr(registry, "FORMATS", [FileFormat((".toy",), days.open)])
    return days


@pytest.mark.parametrize("options", [{}, {"window": 3}, {"missing": "mean"}, {"solver": "gram"}])
def test_rules_that_change_nothing_cost_one_reading(options, days, model):
    days.add(0, ROWS[:40])
    bigpca.update(days.folder, model, k=2, **options)
    days.masks = True
    days.add(1, ROWS[40:80])
    bigpca.update(days.folder, model)
    days.add(2, ROWS[80:])
    summary = bigpca.update(days.folder, model)
    assert summary["rows_read"] == 40 or options == {"solver": "gram"}
    assert_model(model, ROWS)


def test_gaps_that_were_filled_with_an_earlier_mean_are_no_evidence(days, model):
    rows = ROWS.copy()
    rows[::7, 1] = np.nan
    for day in range(3):
        days.masks = day == 2
        days.add(day, rows[40 * day : 40 * day + 40])
        assert bigpca.update(days.folder, model, k=2, missing="mean")["rows_added"] == 40


@pytest.mark.parametrize(
    ("cells", "missing"),
    [
        (np.s_[5], "error"),
        (np.s_[:, 2], "error"),
        (np.s_[5, 2], "drop-rows"),
        (np.s_[5, 2], "mean"),
    ],
)
def test_rows_that_read_differently_need_a_refit(cells, missing, days, model):
    rows = ROWS.copy()
    rows[cells] = SENTINEL
    days.add(0, rows[:60])
    bigpca.update(days.folder, model, k=2, missing=missing)
    before = attributes(model)
    days.masks = True
    with pytest.raises(bigpca.InputError, match=r"differently.*sentinel.*\n.*refit"):
        bigpca.update(days.folder, model)
    assert attributes(model) == before

    bigpca.update(days.folder, model, refit=True)
    masked = np.where(rows == SENTINEL, np.nan, rows)
    expected = bigpca.PCA(2, missing=missing).fit(masked[:60])
    np.testing.assert_allclose(arrays(model)["explained_variance"], expected.explained_variance_)
    days.add(1, rows[60:])
    assert bigpca.update(days.folder, model)["rows_read"] == 60


def test_a_result_of_other_rules_is_not_up_to_date(days, out):
    days.add(0, ROWS)
    bigpca.run(days.folder, out, k=2)
    days.masks = True
    with pytest.raises(FileExistsError, match="other data or settings"):
        bigpca.run(days.folder, out, k=2)


def test_files_that_were_numbered_by_the_alphabet_keep_their_numbers(tmp_path, model):
    shards, folder = dict(zip((9, 10, 11), np.split(ROWS, 3), strict=True)), tmp_path / "shards"
    folder.mkdir()
    for number in (9, 10):
        np.save(folder / f"{number}.npy", shards[number])
    with stored_as_by_0_2_0():
        bigpca.run([folder / "10.npy", folder / "9.npy"], model, k=2)
    np.save(folder / "11.npy", shards[11])
    bigpca.update(folder, model)
    rows = np.concatenate([shards[10], shards[9], shards[11]])
    pca = bigpca.load(model)
    np.testing.assert_allclose(arrays(model)["scores"], pca.transform(rows), atol=1e-9)
    np.testing.assert_allclose(pca.transform(folder), pca.transform(rows), atol=1e-9)
    assert len(open_store(model, Options()).fitted().alphabetical_files) == 2


@pytest.mark.parametrize("scorer", ["0.2.0", "transform", "update"])
def test_scores_without_a_ledger_keep_the_order_of_their_files(scorer, tmp_path, model, out):
    folder, page = tmp_path / "shards", tmp_path / "page.html"
    folder.mkdir()
    paths = [folder / f"{number}.npy" for number in (10, 9)]
    np.save(paths[0], ROWS[:40])
    np.save(paths[1], ROWS[40:80])
    with stored_as_by_0_2_0():
        bigpca.fit(paths, model, k=2)
    if scorer == "0.2.0":
        with mock.patch("bigpca.commands.call.__version__", "0.2.0"):
            bigpca.fit(ROWS, tmp_path / "other.zarr", k=2)
            bigpca.transform(paths, out, model=tmp_path / "other.zarr")
    elif scorer == "transform":
        bigpca.transform(folder, out, model=model)
    else:
        np.save(folder / "8.npy", ROWS[80:])
        bigpca.update(folder, model, scores=out)
    explained = bigpca.explain(folder, model=out, row=80 if scorer == "update" else 0)
    assert explained["reconstruction_error"] == pytest.approx(
        arrays(out)["reconstruction_error"][0]
    )
    bigpca.report(out, page, data=folder)


@pytest.mark.parametrize("missing", ["mean", "drop-rows", "drop-columns"])
def test_a_refit_may_choose_what_to_do_with_missing_values(missing, days, model):
    rows = ROWS.copy()
    rows[[5, 70], 2] = SENTINEL
    days.add(0, rows[:60])
    bigpca.update(days.folder, model, k=2)
    days.masks = True
    days.add(1, rows[60:])
    with pytest.raises(bigpca.InputError, match="change it with update refit=True"):
        bigpca.update(days.folder, model, missing=missing)
    with pytest.raises(bigpca.InputError, match="rows cannot be added"):
        bigpca.update(days.folder, model, missing="iterative", refit=True)
    bigpca.update(days.folder, model, missing=missing, refit=True)
    expected = bigpca.PCA(2, missing=missing).fit(np.where(rows == SENTINEL, np.nan, rows))
    np.testing.assert_allclose(arrays(model)["explained_variance"], expected.explained_variance_)
    assert bigpca.info(model)["settings"]["missing"] == missing


@pytest.mark.parametrize("before", ["mean", "drop-rows", "drop-columns"])
@pytest.mark.parametrize("after", ["mean", "drop-rows", "drop-columns"])
def test_a_refit_from_one_choice_to_another_is_a_fit_from_scratch(before, after, days, model):
    rows = ROWS.copy()
    rows[[5, 70], 2] = np.nan
    days.add(0, rows[:60])
    bigpca.update(days.folder, model, k=2, missing=before)
    days.add(1, rows[60:])
    bigpca.update(days.folder, model, missing=after, refit=True)
    expected = bigpca.PCA(2, missing=after).fit(rows)
    np.testing.assert_allclose(arrays(model)["explained_variance"], expected.explained_variance_)


def test_a_stored_model_of_mixed_units_can_be_refitted(tmp_path, model):
    fields = {
        name: (("time", "x"), values, {"units": units})
        for name, units, values in zip("tp", ("K", "Pa"), np.hsplit(ROWS, 2), strict=True)
    }
    xr.Dataset(fields).to_netcdf(data := tmp_path / "fields.nc")
    options = {"k": 2, "variable": ["t", "p"], "refit": True}
    with pytest.raises(bigpca.InputError, match="different units"):
        bigpca.update(data, model, **options)
    with mock.patch("bigpca.pca.weights._refuse_mixed_units"):  # as in version 0.2.0
        bigpca.update(data, model, **options)
    assert bigpca.update(data, model, **options)["n_samples"] == len(ROWS)


def test_a_result_with_other_features_is_not_up_to_date(days, out, monkeypatch):
    days.add(0, ROWS)
    bigpca.run(days.folder, out, k=2)
    monkeypatch.setattr(Days, "columns", 5)
    with pytest.raises(FileExistsError, match="other data or settings"):
        bigpca.run(days.folder, out, k=2)


def test_unwritten_rows_that_a_model_took_for_data_need_a_refit(tmp_path, model):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("x", (180, 6), "f8", chunks=(60, 6))[:120] = ROWS
    with stored_as_by_0_2_0():
        bigpca.update(tmp_path / "rows.h5", model, k=2, absent_chunks="fill")
    with pytest.raises(bigpca.InputError, match=r"unwritten rows.*\n.*refit"):
        bigpca.update(tmp_path / "rows.h5", model, absent_chunks="error")
    assert not bigpca.update(tmp_path / "rows.h5", model)["updated"]
