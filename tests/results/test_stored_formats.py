"""What a released version stored still opens and updates.

stores/format-1.zip holds `model.zarr` and `scores.zarr`, from two nights of

    bigpca update /plant/sensors.csv model.zarr -k 2 --standardize --index tag --scores ...

on the first 300 and then 400 of the rows below. It must never be made again.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import arrays, assert_exact, svd

import bigpca
from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection


def sensors(n):
    t = np.arange(n)
    a, b = np.sin(t * 0.7), np.cos(t * t * 0.3)
    columns = {"a": 10 + a, "b": a + b, "blank": np.nan, "c": 5 * b + np.sin(t**3), "d": t % 7}
    return pd.DataFrame(columns, pd.Index([f"r{i}" for i in t], name="tag")).round(6)


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stores" / "format-1.zip", tmp_path)
    return tmp_path


def assert_model_of(path, n):
    pca = bigpca.load(path)
    reference = svd(sensors(n).drop(columns="blank"), standardize=True)
    assert_exact(pca.explained_variance_, np.delete(pca.components_, 2, axis=1), reference, 1e-9)
    np.testing.assert_allclose(pca.reconstruction_error(sensors(n)), reference.errors(2))


def test_format_1_opens_whole(stored):
    assert_model_of(stored / "model.zarr", 400)
    info = bigpca.info(stored / "model.zarr")
    assert (info["format_version"], [e["rows_added"] for e in info["history"]]) == (1, [300, 100])
    bigpca.export(stored / "scores.zarr", stored / "scores.csv")
    table = pd.read_csv(stored / "scores.csv")
    assert (table["row"][0], table["tag"][0]) == (300, "r300")
    bigpca.reconstruct(stored / "scores.zarr", stored / "back.zarr")
    before = bigpca.PCA(2, standardize=True).fit(sensors(300))
    expected = before.inverse_transform(before.transform(sensors(400)[300:]))
    np.testing.assert_allclose(arrays(stored / "back.zarr")["reconstruction"], expected)


def test_format_1_updates(stored):
    sensors(450).to_csv(stored / "sensors.csv", lineterminator="\n")
    assert bigpca.update(stored / "sensors.csv", stored / "model.zarr")["rows_added"] == 50
    assert_model_of(stored / "model.zarr", 450)


def test_an_unchanged_zarr_array_keeps_the_stamp_that_format_1_stored(store):
    path = store(np.arange(50.0).reshape(25, 2), (10, 1), compressors=None)
    for file in Path(path).rglob("*"):
        os.utime(file, ns=(10**18, 10**18))
    [source] = open_sources(path, Selection())
    assert source.stamp(25) == {"variables": [{"digest": "45821d10cf937263733d876dd15fd2a6"}]}
