"""Results as tables, and models as bare arrays."""

import numpy as np
import pytest
from reference import arrays, signal

import bigpca
from bigpca.results import export_table

pd = pytest.importorskip("pandas")
ROWS = signal(200, 6)


def read(path):
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_every_row_output(name, dtype, store, out, tmp_path, small_tasks, monkeypatch):
    monkeypatch.setattr(export_table, "GROUP_BYTES", 2000)
    rows = ROWS.copy()
    rows[7] = np.nan
    bigpca.run(store(rows), out, k=2, dtype=dtype)
    assert bigpca.export(out, tmp_path / name)["rows_written"] == 200
    table, found = read(tmp_path / name), arrays(out)
    assert list(table) == ["row", "pca0", "pca1", "reconstruction_error", "t2", "outlier"]
    assert table.row.tolist() == list(range(200))
    np.testing.assert_allclose(table[["pca0", "pca1"]].astype(dtype), found["scores"], 1e-12)
    for column in list(table)[3:]:
        np.testing.assert_allclose(table[column], found[column], 1e-12)


def test_text_stays_text_in_a_spreadsheet(out, tmp_path):
    risky, plain = ["=1+1", "+1", "-x", "@a", " =b", "\tc"], ['say "hi", twice', "a\nb", "é=1"]
    frame = pd.DataFrame(ROWS[:9]).add_prefix("x").assign(**{"=id": risky + plain})
    bigpca.run(frame, out, k=2, index="=id")
    for name in ("rows.csv", "rows.parquet"):
        bigpca.export(out, tmp_path / name)
    assert read(tmp_path / "rows.csv")["'=id"].tolist() == [f"'{text}" for text in risky] + plain
    assert read(tmp_path / "rows.parquet")["=id"].tolist() == risky + plain


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "whiten": True},
        {"no_center": True},
        {"feature_weights": [1, 0, 2, 3, 1, 1]},
        {"columns": [0, 2, 5]},
    ],
)
def test_the_bare_model_gives_the_scores(options, out, tmp_path):
    bigpca.run(ROWS, out, k=2, **options)
    bigpca.export(out, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as model:
        rows = ROWS[:, model["columns"]] if "columns" in model else ROWS
        scores = (rows - model["mean"]) @ model["matrix"]
    np.testing.assert_allclose(scores, arrays(out)["scores"], atol=1e-12)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "model.npz"])
def test_an_export_is_replaced_only_on_request(name, out, tmp_path):
    bigpca.run(ROWS, out, k=2)
    bigpca.export(out, tmp_path / name)
    with pytest.raises(bigpca.InputError, match="overwrite=True"):
        bigpca.export(out, tmp_path / name)
    bigpca.export(out, tmp_path / name, overwrite=True)
    assert {path.name for path in tmp_path.iterdir()} == {name, "out.zarr"}


def test_a_users_table_with_a_like_column_is_not_replaced(out, tmp_path):
    bigpca.run(ROWS, out, k=2)
    (tmp_path / "mine.csv").write_text("run,reconstruction_error\n1,0.5\n")
    with pytest.raises(bigpca.InputError, match="never replaced"):
        bigpca.export(out, tmp_path / "mine.csv", overwrite=True)
