"""A first line of numbers: names, or data."""

import numpy as np
import pandas as pd
import pytest
from reference import assert_result
from source_contract import check_sources
from table_samples import SMALL, gather

import bigpca
from bigpca.errors import InputError

RNG = np.random.default_rng(0)
VALUES = RNG.random((60, 5))
BANDS = [443, 490, 560, 665, 842]


def text_of(header, values):
    return pd.DataFrame(values, columns=header).to_csv(index=False)


@pytest.mark.parametrize(
    ("header", "values"),
    [
        (BANDS, VALUES),
        (BANDS, VALUES[:1]),
        (BANDS, VALUES * 1000),
        (BANDS[:2], VALUES[:, :2]),
        (BANDS[:1], VALUES[:, :1]),
        ([865.5, 442.7, 1610.4, 559.8, 664.6], VALUES),
        ([10017, 10003, 10250, 10004, 10999], (VALUES * 50).round().astype(int)),
        ([0.5, 1.5, 2.25, 4.0, 8.0], 280 + VALUES),
    ],
)
def test_a_line_out_of_keeping_needs_an_answer(csv, header, values):
    path = csv(text_of(header, values))
    with pytest.raises(InputError, match=r"line 1.*names or data") as error:
        gather(path)
    assert "--header" in error.value.message
    [source] = check_sources(path, values, header="yes")
    assert source.schema.names == tuple(map(str, header))
    check_sources(path, np.vstack([header, values]), header="no")


@pytest.mark.parametrize("first", [[0] * 5, [-9999] * 5, [500, 0.1, 0.2, 0.3, 0.4]])
def test_an_odd_first_row_is_data(csv, first):
    check_sources(csv(text_of(first, VALUES)), np.vstack([first, VALUES]))


def test_ordinary_rows_are_data(csv):
    rng = np.random.default_rng(1)
    for shape in [(3, 2), (10, 1), (10, 3), (50, 3), (50, 20)] * 10:
        for values in (rng.normal(size=shape), rng.lognormal(size=shape)):
            path = csv(pd.DataFrame(values).to_csv(index=False, header=False))
            np.testing.assert_array_equal(gather(path), values)


@pytest.mark.parametrize(
    "text",
    ["2,3\n", "Spectra\n\n2,3\n", "a,b\n", "a,3\n"],
)
def test_yes_takes_the_first_line_that_is_no_title(csv, text):
    check_sources(csv(text + "1.5,2\n3.25,4\n5,6.5\n"), SMALL, header="yes")


def test_no_takes_every_line_for_data(csv):
    check_sources(csv("0,1\n1.5,2.5\n"), np.array([[0, 1], [1.5, 2.5]]), header="no")
    with pytest.raises(InputError, match=r'line 1.*holds "a"'):
        gather(csv("a,b\n1,2\n3,4\n"), header="no")


def test_a_model_settles_the_first_line(csv, tmp_path):
    path = csv(text_of(BANDS, VALUES))
    bigpca.fit(pd.DataFrame(VALUES, columns=list(map(str, BANDS))), tmp_path / "a.zarr", k=2)
    bigpca.transform(path, tmp_path / "named.zarr", model=tmp_path / "a.zarr")
    assert_result(tmp_path / "named.zarr", VALUES, 2)

    bare = csv(text_of(VALUES[0], VALUES[1:]), "bare.csv")
    bigpca.fit(bare, tmp_path / "b.zarr", k=2)
    assert bigpca.transform(path, tmp_path / "c.zarr", model=tmp_path / "b.zarr")["n_samples"] == 61

    bigpca.fit(VALUES, tmp_path / "d.zarr", k=2)  # an array's model knows nothing of headers
    with pytest.raises(InputError, match="names or data"):
        bigpca.transform(path, tmp_path / "e.zarr", model=tmp_path / "d.zarr")
