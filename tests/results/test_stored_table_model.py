"""A model that version 0.2.0 stored keeps the features that a new fit takes for labels.

stores/format-1-id-feature.tar.xz must never be made again. It holds days/0.csv, with the columns
a, b, id, n and date, and model.zarr from `bigpca update days model.zarr -k 2`.
"""

import numpy as np
import pandas as pd
import pytest
from places import unpack_store
from reference import arrays, assert_exact, svd

import bigpca


@pytest.fixture
def first_day(tmp_path):
    unpack_store("format-1-id-feature.tar.xz", tmp_path)
    return pd.read_csv(tmp_path / "days" / "0.csv")


def test_it_transforms(first_day, tmp_path, out):
    pca = bigpca.load(tmp_path / "model.zarr")
    expected = (first_day - first_day.mean()).to_numpy() @ pca.components_.T
    bigpca.transform(tmp_path / "days", out, model=tmp_path / "model.zarr")
    np.testing.assert_allclose(arrays(out)["scores"], expected, atol=1e-9)
    np.testing.assert_allclose(pca.transform(first_day), expected, atol=1e-9)


@pytest.mark.parametrize("refit", [False, True])
def test_it_updates(refit, first_day, tmp_path):
    second_day = first_day + np.array([1, 2, 40, 40, 40])
    second_day.to_csv(tmp_path / "days" / "1.csv", index=False)
    bigpca.update(tmp_path / "days", tmp_path / "model.zarr", refit=refit)
    pca = bigpca.load(tmp_path / "model.zarr")
    rows = pd.concat([first_day, second_day]).to_numpy()
    assert_exact(pca.explained_variance_, pca.components_, svd(rows), 1e-9)
