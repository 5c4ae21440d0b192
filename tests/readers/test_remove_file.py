"""--remove file: each row's file as a label, whatever the format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bigpca

RANDOM = np.random.default_rng(0)
PARTS = [RANDOM.normal(size=(n, 4)) + 9 * RANDOM.normal(size=4) for n in (24, 36, 30)]


def table(rows):
    return pd.DataFrame(rows, columns=list("abcd"))


WRITERS = {
    "csv": lambda path, rows: table(rows).to_csv(path, index=False),  # of unknown length
    "parquet": lambda path, rows: table(rows).to_parquet(path),
    "npy": lambda path, rows: np.save(path, rows.reshape(-1, 3, 4)),  # with two sample axes
}


def write(folder, suffix, parts=PARTS):
    paths = [folder / f"part{number}.{suffix}" for number in range(len(parts))]
    for path, rows in zip(paths, parts, strict=True):
        WRITERS[suffix](path, rows)
    return paths


def variances_within(groups):
    residuals = np.vstack([rows - rows.mean(axis=0) for rows in groups])
    return np.linalg.eigvalsh(np.cov(residuals.T))[::-1]


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_files_mean_is_removed_replayed_and_added_back(suffix, tmp_path, out):
    paths = write(tmp_path, suffix)
    axes = {"sample_dims": (0, 1)} if suffix == "npy" else {}
    summary = bigpca.run(paths, out, k=4, remove="file", **axes)
    np.testing.assert_allclose(summary["explained_variance"], variances_within(PARTS), rtol=1e-9)

    for name, numbers in {"one": [1], "reordered": [2, 0]}.items():
        scores, back = tmp_path / f"{name}.zarr", tmp_path / f"{name}-back.zarr"
        bigpca.transform([paths[number] for number in numbers], scores, model=out)
        first = xr.open_zarr(scores).scores.values.reshape(-1, 4)[: len(PARTS[numbers[0]])]
        np.testing.assert_allclose(first.mean(axis=0), 0, atol=1e-9)
        bigpca.reconstruct(scores, back)
        rows = xr.open_zarr(back).reconstruction.values.reshape(-1, 4)
        np.testing.assert_allclose(rows, np.vstack([PARTS[n] for n in numbers]), atol=1e-9)


def test_a_new_file_needs_a_refit(tmp_path, out):
    write(tmp_path, "csv", PARTS[:2])
    bigpca.update(tmp_path / "*.csv", out, k=2, remove="file")
    WRITERS["csv"](tmp_path / "part2.csv", PARTS[2])
    with pytest.raises(bigpca.InputError, match=r"no mean for file '.*part2\.csv'"):
        bigpca.update(tmp_path / "*.csv", out)
    summary = bigpca.update(tmp_path / "*.csv", out, refit=True)
    np.testing.assert_allclose(summary["explained_variance"], variances_within(PARTS)[:2])


def test_a_column_named_file_comes_first(tmp_path, out):
    rows = np.vstack(PARTS)
    table(rows).assign(file=["x", "y"] * 45).to_csv(tmp_path / "all.csv", index=False)
    summary = bigpca.fit(tmp_path / "all.csv", out, k=4, remove="file")
    expected = variances_within([rows[::2], rows[1::2]])
    np.testing.assert_allclose(summary["explained_variance"], expected)


def test_an_object_has_no_file():
    with pytest.raises(bigpca.InputError, match="Give the files' paths"):
        bigpca.PCA(2, remove="file").fit(PARTS)


def test_an_iterator_keeps_no_labels_to_remove():
    batches = [table(rows).assign(site=f"s{number}") for number, rows in enumerate(PARTS)]
    with pytest.raises(bigpca.InputError, match="Pass a list"):
        bigpca.PCA(4, remove="site").fit(iter(batches))
    pca = bigpca.PCA(4, remove="site").fit(batches)
    np.testing.assert_allclose(pca.explained_variance_, variances_within(PARTS))
