"""--join of tables, and ranges in --columns and --exclude."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import signal

import bigpca
from bigpca.readers.decisions.labels import made_unique
from bigpca.readers.decisions.ranges import places_in_range

BANDS = ["B1", "B2", "B3", "B8", "B8A", "B9"]
TABLE = pd.DataFrame(np.abs(signal(80, 6)), columns=BANDS)
TABLE.insert(2, "site", ["x", "y"] * 40)
PARTS = [TABLE[:40].drop(columns="B9"), TABLE[40:].drop(columns="B1").iloc[:, ::-1]]


def written(frames, folder, suffix):
    for number, frame in enumerate(frames):
        write = frame.to_csv if suffix == "csv" else frame.to_parquet
        write(folder / f"{number}.{suffix}", index=False)
    return folder / f"*.{suffix}"


def features_of(result):
    return list(xr.open_zarr(result).feature.values)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("join", ["inner", "outer"])
@pytest.mark.parametrize(
    "more", [{}, {"exclude": "B1"}, {"normalize_l2": True, "columns": "B2:B8", "exclude": "B8A"}]
)
def test_tables_join_as_in_pandas(suffix, join, more, tmp_path, out):
    files = written(PARTS, tmp_path, suffix)
    bigpca.run(files, out, k=2, join=join, **more)
    whole = pd.concat(PARTS, join=join).fillna(0)
    own = {} if more == {"exclude": "B1"} and join == "inner" else more
    expected = bigpca.PCA(2, **own).fit_transform(whole)
    np.testing.assert_allclose(xr.open_zarr(out).scores, expected, atol=1e-5)
    second = bigpca.load(out).transform(tmp_path / f"1.{suffix}")
    np.testing.assert_allclose(second, expected[40:], atol=1e-5)


def test_what_no_join_can_mend(tmp_path, out):
    files = written(PARTS, tmp_path, "parquet")
    for options, message in [
        ({"join": "outer", "columns": "B2,B77"}, "'B77', which is no column of any"),
        ({"join": "outer", "exclude": "B2:B77"}, "no column of any"),
        ({"join": "inner", "columns": "B1,B2"}, "names 'B1', which .*1.parquet lacks"),
    ]:
        with pytest.raises(bigpca.InputError, match=message):
            bigpca.fit(files, out, k=1, **options)
    with pytest.raises(bigpca.InputError, match="none is in every file"):
        bigpca.fit([TABLE[["B1", "B2"]], TABLE[["B3", "B8"]]], out, k=1, join="inner")
    with pytest.raises(bigpca.InputError, match="holds labels or nothing in 'B3'"):
        bigpca.fit([TABLE, TABLE.assign(B3=TABLE.site)], out, k=1, join="outer")


def test_an_excluded_gene_still_counts_in_the_total_of_a_table_query():
    numbers = TABLE.drop(columns="site")
    cells = anndata.AnnData(numbers.to_numpy(), var=pd.DataFrame(index=BANDS))
    pca = bigpca.PCA(2, normalize_total=1, exclude="B1", join="outer").fit(cells)
    np.testing.assert_allclose(pca.transform(numbers), pca.transform(cells), atol=1e-9)


@pytest.mark.filterwarnings("ignore:Suffix used")
def test_names_are_made_unique_as_by_anndata():
    for names in (["A", "A", "A-1", "A"], ["A-1", "A", "A-1", "A", "B"], ["A", "B"]):
        assert list(made_unique(names)) == list(anndata.utils.make_index_unique(pd.Index(names)))


@pytest.mark.parametrize(
    ("text", "names", "places"),
    [
        ("1:3", None, [1, 2, 3]),
        ("3-1", None, [1, 2, 3]),
        (":1", BANDS, [0, 1]),
        ("B8A:", BANDS, [4, 5]),
        ("B8:B2", BANDS, [1, 2, 3]),
        ("B2-B8", BANDS, []),
        ("B2:4", BANDS, []),
        ("4:6", None, []),
        ("405-430", ["400", "410.5", "420", "430", "440", "450"], [1, 2, 3]),
        ("0:1", ["400", "410.5", "420", "430", "440", "450"], [0, 1]),
        ("c:1-2:c:5-6", ["a", "c:1-2", "c:3-4", "c:5-6", "d", "e"], [1, 2, 3]),
    ],
)
def test_spellings_of_a_range(text, names, places):
    assert places_in_range(text, names, 6) == places


def test_ranges_of_an_images_bands(out):
    cube = signal(60, 9).reshape(6, 10, 9)
    bigpca.run(cube, out, k=2, sample_dims=[0, 1], columns="1:7", exclude="3-4")
    rows = cube.reshape(60, 9)
    expected = bigpca.PCA(2).fit_transform(rows[:, [1, 2, 5, 6, 7]])
    np.testing.assert_allclose(xr.open_zarr(out).scores.values.reshape(60, 2), expected, atol=1e-9)
    with pytest.raises(bigpca.InputError, match=r"FIRST:LAST.*The last is 8"):
        bigpca.PCA(2, columns="0:9").fit(rows)
    frame = pd.DataFrame(rows, columns=list("abcdefghi"))
    pca = bigpca.PCA(2, columns="1:7", exclude="3-4").fit(rows)
    np.testing.assert_allclose(pca.transform(frame), expected, atol=1e-9)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "options", [{"columns": "B2:B8"}, {"columns": "1-4"}, {"exclude": "B1,B8A:"}]
)
def test_a_range_is_the_same_columns_in_every_table(suffix, options, tmp_path, out):
    shuffled = TABLE[["B8", "B1", "B9", "B2", "site", "B8A", "B3"]]
    bigpca.run(written([TABLE[:40], shuffled[40:]], tmp_path, suffix), out, k=2, **options)
    assert features_of(out) == ["B2", "B3", "B8"]
    expected = bigpca.PCA(2).fit_transform(TABLE[["B2", "B3", "B8"]])
    np.testing.assert_allclose(xr.open_zarr(out).scores, expected, atol=1e-5)
    later = bigpca.load(out).set_params(join="outer").transform(shuffled.drop(columns="site"))
    np.testing.assert_allclose(later, expected, atol=1e-5)


def test_a_real_name_wins_over_a_range(out):
    names = ["a", "0-2", "b", "a:b", "c"]
    frame = pd.DataFrame(signal(30, 5), columns=names)
    for data in (frame, anndata.AnnData(frame.to_numpy(), var=pd.DataFrame(index=names))):
        bigpca.fit(data, out, k=1, columns="0-2,a:b", overwrite=True)
        assert features_of(out) == ["0-2", "a:b"]


def test_a_range_of_a_lists_elements(tmp_path, out):
    pd.DataFrame({"emb": list(signal(30, 12))}).to_parquet(tmp_path / "a.parquet")
    bigpca.fit(tmp_path / "a.parquet", out, k=1, columns="emb_9:emb_11")
    assert features_of(out) == ["emb_9", "emb_10", "emb_11"]
