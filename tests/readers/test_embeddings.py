"""Vectors with identifiers, in the containers that hold them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from reference import arrays, assert_result, signal

import bigpca
from bigpca import InputError

VECTORS = signal(200, 8, dtype=np.float32)
UNIT = VECTORS / np.linalg.norm(VECTORS.astype(float), axis=1, keepdims=True)


@pytest.fixture
def embeddings(tmp_path):
    table = {"id": [f"doc{i}" for i in range(200)], "tokens": range(200), "emb": list(VECTORS)}
    pd.DataFrame(table).to_parquet(tmp_path / "emb.parquet")
    return tmp_path / "emb.parquet"


@pytest.mark.parametrize("choice", [{"exclude": "tokens"}, {"columns": "emb"}])
def test_other_columns_stay_out_of_an_embeddings_norm(choice, embeddings, out):
    bigpca.run(embeddings, out, k=3, index="id", normalize_l2=True, **choice)
    expected = bigpca.PCA(3).fit_transform(UNIT)
    np.testing.assert_allclose(arrays(out)["scores"], expected, atol=1e-6)
    for query in (VECTORS[:1], embeddings):
        found = np.asarray(bigpca.load(out).transform(query))
        np.testing.assert_allclose(found[:1], expected[:1], atol=1e-6)


def test_shards_in_the_order_given(tmp_path, out):
    paths = [tmp_path / f"emb_{number}.npy" for number in (9, 10)]
    for path, rows in zip(paths, np.split(VECTORS, 2), strict=True):
        np.save(path, rows)
    bigpca.run(paths[::-1], out, k=3)
    assert_result(out, np.roll(VECTORS, 100, axis=0), 3)
    assert bigpca.PCA(3).fit(paths).n_samples_ == 200
    with pytest.raises(InputError, match=r"emb_9\.npy 2 times"):
        bigpca.plan([paths[0], tmp_path / "*.npy"])


def test_ids_beside_a_plain_zarr_array(tmp_path, out):
    group, ids = zarr.open_group(tmp_path / "emb.zarr"), np.arange(200) * 7
    group.create_array("emb", data=VECTORS, chunks=(30, 8))
    group.create_array("id", data=ids)
    bigpca.run(tmp_path / "emb.zarr", out, k=3, variable="emb", index="id")
    assert_result(out, VECTORS, 3)
    np.testing.assert_array_equal(xr.open_zarr(out).id, ids)
