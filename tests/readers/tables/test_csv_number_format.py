"""Numbers whose digits are grouped."""

import numpy as np
import pandas as pd
import pytest
from source_contract import check_sources
from table_samples import gather

from bigpca.errors import InputError
from bigpca.readers.tables import csv_files
from bigpca.readers.tables.csv_parser import CsvParser

RNG = np.random.default_rng(0)
VALUES = (RNG.normal(size=(600, 3)) * [10, 3e3, 1e7]).round(2)
VALUES[:, 1] = VALUES[:, 1].round()
VALUES[5, 2] = np.nan
MARKS = [
    (",", "."),
    (".", ","),
    (" ", ","),
    ("\u202f", ","),
    ("\u00a0", "."),
    ("'", "."),
    ("’", "."),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 4096)


def text_of(values, group, decimal, delimiter):
    marks = str.maketrans({",": group, ".": decimal})
    cells = pd.DataFrame(values, columns=list("abc")).map(
        lambda value: f"{value:,}".removesuffix(".0").translate(marks)
    )
    return cells.to_csv(index=False, sep=delimiter)


@pytest.mark.parametrize("way", ["parse_chunk", "parse_rows"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(("group", "decimal"), MARKS)
def test_grouped_digits(csv, group, decimal, delimiter, way, monkeypatch):
    other_way = "parse_rows" if way == "parse_chunk" else "parse_chunk"
    monkeypatch.setattr(CsvParser, other_way, lambda *_: None)
    check_sources(csv(text_of(VALUES, group, decimal, delimiter)), VALUES)


@pytest.mark.parametrize(
    ("row", "late", "value"),
    [
        ("0.5,7", '1,"1,234.5"', 1234.5),
        ("5,7", '1,"1,234,567"', 1234567),
        ("5,7", '1,"12,34,567.5"', 1234567.5),
        ("5,7", "1,−2.5", -2.5),
        ("0,5;7", "1;-1.234,5", -1234.5),
        ("5;7", "1;1.234.567", 1234567),
        ("5;7", "1;1 234", 1234),
        ("5;7", "1;1 234,567", 1234.567),
    ],
)
def test_groups_that_begin_late(csv, row, late, value):
    header = "a;b" if ";" in row else "a,b"
    assert gather(csv("\n".join([header, *[row] * 6000, late])))[-1].tolist() == [1, value]


@pytest.mark.parametrize(
    ("row", "late"),
    [
        ("0.5,7", '1,"1,234"'),
        ("0,5;7", "1;1.234"),
        ("0,5;7", "1;1,234.5"),
        ('"1,234.5",7', '1,"1,23"'),
        ('"1,234.5",7', '1,"0,123"'),
        ('"1,234.5",7', '1,"1.234,5"'),
        ("5;7", "1;12 34"),
    ],
)
def test_doubtful_groups_are_refused(csv, row, late):
    header = "a;b" if ";" in row else "a,b"
    with pytest.raises(InputError, match='line 6002: column "b"'):
        gather(csv("\n".join([header, *[row] * 6000, late])))


def test_one_column_with_spaces(csv):
    assert gather(csv("a\n1 234\n12 500.5\n3 400\n")).ravel().tolist() == [1234, 12500.5, 3400]


def test_later_rows_tell_whether_points_group_thousands(tmp_path):
    def file_ending_in(cell):
        path = tmp_path / "sales.csv"
        path.write_text("a;b\n" + "1.234;56.789\n" * 3000 + f"2.000;{cell}\n")
        return path

    assert gather(file_ending_in("1.234.567"))[[0, -1]].tolist() == [[1234, 56789], [2000, 1234567]]
    assert gather(file_ending_in("0.5"))[[0, -1]].tolist() == [[1.234, 56.789], [2, 0.5]]
    with pytest.raises(InputError, match="thousands separator"):
        gather(file_ending_in("999"))
