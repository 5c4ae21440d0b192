"""Nightly models that version 0.2.0 stored still open and update.

stores/format-1-nightly.tar.xz must never be made again. For each case below, it holds

    days/        two nights' files of 120 rows each, with the times that the model recorded
    later/       a third night's file
    rows.npy     the values in those files, of shape (3, 120, columns)
    model.zarr   from `bigpca update days model.zarr -k 2 --scores scores.zarr` on both nights
    scores.zarr

In the case "hold", the second night tripped `--max-outliers 0.2`.
"""

import shutil

import numpy as np
import pytest
import zarr
from places import unpack_store
from reference import arrays, assert_exact, attributes, svd

import bigpca

COSINES = np.repeat(np.cos(np.radians([-60, 0, 30])), 2)

# What each model's options make of the files' values, before centring.
ANALYSED = {
    "csv": lambda rows: rows / rows.std(axis=0, ddof=1),
    "parquet": lambda rows: rows / np.linalg.norm(rows, axis=1, keepdims=True),
    "zarr": lambda rows: (rows * np.sqrt(np.arange(1, 7)))[:, 1:],
    "netcdf": lambda rows: np.delete(rows * np.sqrt(COSINES), 4, axis=1),
    "h5ad": lambda rows: np.log1p(100 * rows / rows.sum(axis=1, keepdims=True))[:, ::2],
    "window": lambda rows: rows,
    "hold": lambda rows: rows,
}


class Stored:
    def __init__(self, case, folder):
        unpack_store("format-1-nightly.tar.xz", folder)
        self.case, self.folder = case, folder / case
        self.days, self.model = self.folder / "days", self.folder / "model.zarr"

    def deliver_third_night(self):
        for file in (self.folder / "later").iterdir():
            shutil.move(file, self.days)

    def update(self, **options):
        return bigpca.update(self.days, self.model, **options)

    def assert_model_of(self, nights):
        rows = np.concatenate(np.load(self.folder / "rows.npy")[nights])
        pca = bigpca.load(self.model)
        components = pca.components_[:, ~np.isnan(pca.mean_)]
        assert pca.n_samples_ == len(rows)
        assert_exact(pca.explained_variance_, components, svd(ANALYSED[self.case](rows)), 1e-9)


def every_array(path):
    members = zarr.open_group(str(path), mode="r").members(max_depth=None)
    return {name: node[...] for name, node in members if isinstance(node, zarr.Array)}


@pytest.mark.parametrize("case", ANALYSED)
def test_nothing_is_lost_by_loading_and_saving(case, tmp_path, out):
    stored = Stored(case, tmp_path)
    stored.assert_model_of([0] if case == "hold" else [0, 1])
    bigpca.load(stored.model).save(out)
    np.testing.assert_equal(every_array(out), every_array(stored.model))
    saved, original = attributes(out), attributes(stored.model)
    for name in original.keys() - {"provenance", "summary"}:
        expected, found = original[name], saved[name]
        if isinstance(expected, dict):  # later versions may add entries
            found = {key: found[key] for key in expected}
        assert found == expected, name


@pytest.mark.parametrize("case", ANALYSED)
def test_the_scores_are_what_their_model_gives_today(case, tmp_path, out):
    stored = Stored(case, tmp_path)
    scores = stored.folder / "scores.zarr"
    bigpca.transform(stored.days, out, model=scores)
    for name in ("scores", "reconstruction_error", "t2", "outlier"):
        np.testing.assert_allclose(arrays(out)[name][120:], arrays(scores)[name], 1e-9, 1e-12)
    assert bigpca.export(scores, tmp_path / "scores.parquet")["rows_written"] == 120


@pytest.mark.parametrize("case", [case for case in ANALYSED if case != "hold"])
def test_an_update_reads_only_the_new_rows(case, tmp_path):
    stored = Stored(case, tmp_path)
    assert stored.update()["updated"] is False
    stored.deliver_third_night()
    summary = stored.update()
    assert (summary["rows_added"], summary["rows_read"]) == (120, 120)
    stored.assert_model_of([1, 2] if case == "window" else [0, 1, 2])
    assert [night["rows_added"] for night in bigpca.info(stored.model)["history"]] == [120] * 3


@pytest.mark.parametrize(("decision", "nights"), [("accept", [0, 1, 2]), ("skip", [0, 2])])
def test_a_hold_stands_until_it_is_decided(decision, nights, tmp_path):
    stored = Stored("hold", tmp_path)
    with pytest.raises(bigpca.GateError, match=r"held rows are in .*1\.csv"):
        stored.update()
    stored = Stored("hold", tmp_path / "again")  # with the hold as it was stored
    stored.deliver_third_night()
    stored.update(**{decision: True}, max_outliers=1)
    stored.assert_model_of(nights)
