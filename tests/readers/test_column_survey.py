"""Identifiers and dates among a table's numbers, in every container and however it is split."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import assert_result, signal
from round_trips import saved

import bigpca
from bigpca.errors import InputError
from bigpca.readers.dataset import Dataset
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection
from bigpca.readers.tables import csv_files

N = 120
RNG = np.random.default_rng(0)
ROWS = signal(N, 20)[:, :4]
TABLE = pd.DataFrame(ROWS, columns=list("abcd"))
COUNT = np.arange(N)
DAYS = pd.date_range("2023-12-20", periods=N)
TOTAL = 40_000 + np.cumsum(RNG.integers(0, 5, N))
FORMS = ["pandas", "dask", "csv", "parquet", "short.csv", "short.parquet"]

LABELS = [
    ("id", COUNT),
    ("ID", RNG.permutation(N) * 7),
    ("id", COUNT // 6),
    ("id", 2**62 + COUNT),
    ("userId", RNG.integers(0, 5, N)),
    ("Phone", RNG.integers(10**8, 10**9, N)),
    ("zip_code", RNG.integers(10**4, 10**5, N)),
    ("station_id", np.full(N, 4711)),
    ("index", RNG.permutation(N)),
    ("Unnamed: 0", COUNT),
    ("Unnamed: 0.1", COUNT % 50),
    ("Sample No.", COUNT + 1.0),
    ("date", 45_000 + COUNT),
    ("Order Date", 45_000 + RNG.random(N) * 900),
    ("date", DAYS.strftime("%Y%m%d").astype(int)),
    ("date", np.where(COUNT < 40, np.nan, 45_000 + COUNT)),
    ("timestamp", 1.7e9 + RNG.integers(0, 10**7, N)),
    ("created_at", 1_700_000_000_000 + COUNT * 997),
    ("Time (s)", COUNT / 10),
    ("logged", 45_000 + COUNT / 24),
    ("year", 1990 + COUNT // 12),
    ("month", 1 + COUNT % 12),
    ("id", 4711 + RNG.integers(0, 5, N)),
    ("id_station", RNG.integers(0, 5, N)),
    ("time", 45_000 + RNG.random(N) * 900),
]
FEATURES = [
    ("total", TOTAL),
    ("run_time", TOTAL),
    ("energy_to_date", TOTAL),
    ("price_index", TOTAL),
    ("Id", RNG.normal(size=N)),
    ("id", RNG.poisson(4, N)),
    ("ID1", RNG.poisson(4, N)),
    ("lipid", RNG.permutation(N)),
    ("date", RNG.normal(size=N)),
    ("time", np.sort(RNG.random(N))),
    ("NO", RNG.random(N)),
    ("ramp", COUNT * 1.0),
    ("ramp", np.minimum(COUNT, 100)),
    ("target", RNG.integers(0, 3, N)),
    ("time", RNG.uniform(20_000, 80_000, N)),
    ("year", RNG.integers(1950, 2020, N)),
    ("has_id", RNG.integers(0, 2, N)),
    ("id_type_passport", RNG.integers(0, 2, N)),
    ("ID2-AS1", RNG.poisson(4, N)),
    *((word, COUNT % 45 // 44) for word in ("id", "no", "index", "level_1", "week")),
    *((word, COUNT * 0) for word in ("id", "row", "day")),
    ("id", (COUNT == 0) * 1),
]


def held(frame, form, folder):
    """A frame in a container. The short files begin with one of a single row."""
    if form in ("pandas", "dask"):
        return frame if form == "pandas" else dd.from_pandas(frame, npartitions=7)
    if "." not in form:
        return saved(frame, folder / f"table.{form}")
    for n, rows in enumerate(np.split(np.arange(len(frame)), [1, 3, 30, 50])):
        saved(frame.iloc[rows], folder / f"{n}.{form}")
    return str(folder / f"*.{form}")


def names_of(data, **selection):
    return Dataset.open(data, Selection(**selection)).schema.names


@pytest.mark.parametrize("form", FORMS)
def test_name_and_values_make_a_label(form, tmp_path):
    for name, values in LABELS:
        data = held(TABLE.assign(**{name: values}), form, tmp_path)
        schema = Dataset.open(data, Selection()).schema
        assert (schema.names, schema.label_columns) == (tuple("abcd"), (name,))
        assert names_of(data, columns=("a", name)) == ("a", name)


@pytest.mark.parametrize("form", FORMS)
def test_either_alone_does_not(form, tmp_path):
    for name, values in FEATURES:
        assert names_of(held(TABLE.assign(**{name: values}), form, tmp_path)) == (*"abcd", name)


@pytest.mark.parametrize("dtype", ["int64", "Int64"])
@pytest.mark.parametrize("form", FORMS)
def test_another_row_count_is_refused(form, dtype, tmp_path):
    data = held(TABLE.assign(n=pd.array(COUNT + 5, dtype)), form, tmp_path)
    with pytest.raises(InputError, match=r'"n".*exactly 1') as error:
        names_of(data)
    assert all(flag in error.value.message for flag in ("--index", "--exclude", "--columns"))
    assert names_of(data, index="n") == names_of(data, exclude=("n",)) == tuple("abcd")
    assert names_of(data, columns=("a", "n")) == ("a", "n")


@pytest.mark.parametrize("form", FORMS)
def test_a_count_is_judged_by_a_thousand_rows(form, tmp_path):
    def stopping_at(last):
        frame = pd.DataFrame({"n": np.minimum(np.arange(1200), last), "x": np.arange(1200) / 7})
        return held(frame, form, tmp_path)

    assert names_of(stopping_at(998)) == ("n", "x")
    with pytest.raises(InputError, match="first 1,000 rows"):
        names_of(stopping_at(999))


@pytest.mark.parametrize("form", FORMS)
def test_dates_under_any_name_are_refused(form, tmp_path):
    for dates in (45_000 + COUNT / 24, 45_000 + COUNT * 7, 1_700_000_000 + COUNT * 60):
        data = held(TABLE.assign(x=dates), form, tmp_path)
        with pytest.raises(InputError, match=r'"x".*as dates do'):
            names_of(data)
        assert names_of(data, index="x") == tuple("abcd")


def test_two_values_are_no_clock():
    assert names_of(TABLE[:2].assign(time=[3.2, 7.1], day=[3, 7])) == (*"abcd", "time", "day")


def test_counts_that_are_no_row_numbers():
    assert names_of(TABLE.assign(n=COUNT)[:10]) == (*"abcd", "n")
    assert names_of(pd.DataFrame({"weight": COUNT})) == ("weight",)
    assert Dataset.open(pd.DataFrame({0: COUNT, 1: ROWS[:, 0]}), Selection()).schema.n_features == 2


@pytest.mark.parametrize("form", ["pandas", "parquet"])
def test_an_id_and_a_class_beside_an_embedding(form, tmp_path, out):
    vectors = ROWS.astype("float32")
    frame = pd.DataFrame({"id": COUNT * 1000, "emb": list(vectors), "label": COUNT % 3})
    summary = bigpca.run(held(frame, form, tmp_path), out, k=2)
    assert summary["label_columns"] == ["id", "label"]
    assert_result(out, vectors, 2)


def test_more_names_are_keys_beside_an_embedding():
    keys = {"qid": RNG.permutation(N), "hash": RNG.integers(0, 2**62, N), "chunk_index": COUNT % 9}
    frame = pd.DataFrame({**keys, "lipid": RNG.poisson(2, N), "e": list(ROWS[:, :2])})
    assert names_of(frame) == ("lipid", "e_0", "e_1")


def test_a_list_that_the_model_does_not_read_is_a_label():
    model = Schema.plain(float, 4, names=tuple("abcd"))
    [source] = open_sources(TABLE.assign(e=list(ROWS)), Selection(model=model))
    assert source.schema.names == model.names


def test_a_frame_with_numbers_as_text():
    frame = TABLE.assign(flow=[f"{value:,.2f}" for value in TOTAL], version="1.5")
    with pytest.raises(InputError, match=r'"flow".*numbers as text'):
        names_of(frame)
    assert names_of(frame, exclude=("flow",)) == tuple("abcd")


def test_files_are_opened_once(tmp_path, monkeypatch):
    frame = TABLE.assign(id=COUNT, date=45_000 + COUNT)
    for n in range(20):
        saved(frame[6 * n : 6 * n + 6], tmp_path / f"{n:02}.csv")
    opened, open_csv = [], csv_files.open_csv
    monkeypatch.setattr(csv_files, "open_csv", lambda *a: opened.append(a) or open_csv(*a))
    assert names_of(tmp_path) == tuple("abcd") and len(opened) == 20


def test_a_model_decides_for_later_rows():
    model = Schema.plain(float, 6, names=(*"abcd", "id", "n"))
    assert names_of(TABLE.assign(id=COUNT, n=COUNT, date=1.5), model=model) == model.names


@pytest.mark.parametrize("columns", [(), ("a", "b", "c")])
def test_a_stored_model_normalizes_without_its_labels(columns, tmp_path, out):
    path = saved(TABLE.assign(date=45_000 + COUNT, time=np.sqrt(TOTAL * COUNT)), tmp_path / "t.csv")
    bigpca.fit(path, out, k=2, normalize_l2=True, columns=columns)
    bigpca.transform(path, tmp_path / "new.zarr", model=out)
    whole = pd.read_csv(path).drop(columns="date")
    unit = whole.div(np.linalg.norm(whole, axis=1), axis=0)
    assert_result(tmp_path / "new.zarr", unit[list(columns or whole)].to_numpy(), 2)


def test_the_estimator_takes_the_whole_frame_or_its_values():
    frame = TABLE.assign(id=COUNT)
    pca = bigpca.PCA(2).fit(frame)
    assert pca.n_features_in_ == 5 and list(pca.feature_names_in_) == list(frame)
    expected = bigpca.PCA(2).fit_transform(ROWS)
    for data in (frame, frame.to_numpy(), TABLE):
        np.testing.assert_allclose(pca.transform(data), expected, atol=1e-9)
