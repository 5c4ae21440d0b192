"""Labels of any length are stored whole, in chunks of a bounded size."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import arrays, signal

import bigpca
from bigpca.results import export_table, row_arrays

CHUNK_BYTES = 1 << 16


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(row_arrays, "OUTPUT_CHUNK_BYTES", CHUNK_BYTES)
    monkeypatch.setattr(export_table, "GROUP_BYTES", CHUNK_BYTES)


def write_days(folder, long_from):
    """Three files of odd lengths, whose labels are long from some row on."""
    names = [f"{row}{'é' * 2000 * (row >= long_from)}" for row in range(900)]
    frame = pd.DataFrame(signal(900, 5), columns=list("abcde")).assign(name=names)
    folder.mkdir()
    for day, rows in enumerate([frame[:307], frame[307:600], frame[600:]]):
        rows.to_parquet(folder / f"{day}.parquet", index=False)
    return names


@pytest.mark.usefixtures("small_chunks", "small_tasks")
@pytest.mark.parametrize(("long_from", "passes"), [(0, 3), (700, 3), (900, 2)])
def test_long_labels_get_shorter_chunks(long_from, passes, tmp_path, out):
    names = write_days(tmp_path / "days", long_from)
    assert bigpca.run(tmp_path / "days", out, k=2, index="name")["passes"] == passes
    assert arrays(out)["name"].tolist() == arrays(out)["sample"].tolist() == names
    assert max(file.stat().st_size for file in Path(out, "name").iterdir()) < 3 * CHUNK_BYTES

    bigpca.export(out, tmp_path / "scores.parquet")
    table = pd.read_parquet(tmp_path / "scores.parquet")
    assert table["name"].tolist() == names and table["row"].tolist() == list(range(900))
    np.testing.assert_array_equal(table[["pca0", "pca1"]], arrays(out)["scores"])


@pytest.mark.usefixtures("small_chunks")
def test_nightly_scores_keep_long_labels(tmp_path, model, out):
    names = write_days(tmp_path / "days", 700)
    bigpca.update(tmp_path / "days" / "[01].parquet", model, k=2, index="name")
    bigpca.update(tmp_path / "days", model, scores=out)
    assert arrays(out)["name"].tolist() == names[600:]
