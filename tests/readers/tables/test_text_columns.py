"""Vectors and numbers that were saved as text are not passed over as labels."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import signal
from round_trips import saved

import bigpca
from bigpca.errors import InputError

ROWS = signal(60, 20)
TABLE = pd.DataFrame(ROWS[:, :3], columns=list("abc"))
FORMS = ["pandas", "dask", "csv", "parquet"]

VECTORS = [
    lambda row: json.dumps(row[:2].tolist()),
    lambda row: str(row),
    lambda row: str(list(row)),
    lambda row: repr(row.astype("float32")),
    lambda row: str(np.tile(row, 60)),
    lambda row: str(tuple(row.tolist())),
    lambda row: str((100 * row[:4]).astype(int)),
    lambda row: "{" + ",".join(map(str, row)) + "}",
    lambda row: " ".join(map(str, (100 * row).astype(int))),
    lambda row: "|".join(map(str, row[:3])),
    lambda row: f"(9,[0,4],[{row[0]},1.0])",
    lambda row: str({"type": 1, "size": None, "indices": None, "values": row.tolist()}),
]
LABELS = [
    ("place", lambda row: f"({row[0]}, {row[1]})"),
    ("tags", lambda row: str(list(range(int(abs(row[0]) * 1000) % 9)))),
    ("size", lambda row: "[3, 224, 224]"),
    ("meta", lambda row: json.dumps({"score": row[0], "page": 3})),
    ("paper_id", lambda row: f"0704.{int(abs(row[0]) * 1e6) % 9999:04}"),
]


def held(frame, form, folder):
    if form in ("pandas", "dask"):
        return frame if form == "pandas" else dd.from_pandas(frame, npartitions=3)
    return saved(frame, folder / f"table.{form}")


def n_features(data, **options):
    return bigpca.PCA(1, **options).fit(data).components_.shape[1]


@pytest.mark.parametrize("form", FORMS)
def test_vectors_as_text_are_refused(form, tmp_path):
    for as_text in VECTORS:
        data = held(TABLE.assign(emb=list(map(as_text, ROWS))), form, tmp_path)
        with pytest.raises(InputError, match=r'"emb".*vectors as text'):
            n_features(data)
    assert n_features(data, exclude=["emb"]) == n_features(data, columns=list("abc")) == 3


@pytest.mark.parametrize("form", ["pandas", "dask", "parquet"])
def test_decimals_as_text_are_refused(form, tmp_path):
    with pytest.raises(InputError, match=r'"t".*numbers as text'):
        n_features(held(TABLE.assign(t=ROWS[:, 3].astype(str)), form, tmp_path))


@pytest.mark.parametrize("form", ["pandas", "dask", "parquet"])
def test_other_text_is_a_label(form, tmp_path):
    labels = {name: list(map(as_text, ROWS)) for name, as_text in LABELS}
    labels["host"] = [f"192.168.200.{100 + i}" for i in range(len(ROWS))]
    assert n_features(held(TABLE.assign(**labels), form, tmp_path)) == 3
