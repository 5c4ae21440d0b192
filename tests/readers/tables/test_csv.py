"""CSV files as people save them."""

import bz2
import gzip
import lzma
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from source_contract import check_sources
from table_samples import NAN, SMALL, X, gather

import bigpca
from bigpca.errors import InputError
from bigpca.readers.registry import open_sources
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection
from bigpca.readers.tables import csv_files


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 4096)


def long_text(lines, n_rows=4000, header="a,b", row="{0},7"):
    """Rows well beyond the sampled head. `lines` replaces some, by line number."""
    rows = (lines.get(i + 2, row.format(i)) for i in range(n_rows))
    return "\n".join([header, *rows]) + "\n"


SAVED = {
    "semicolons": "a;b\n1,5;2\n3,25;4\n5;6,5\n",
    "semicolons and points": "a;b\n1.5;2\n3.25;4\n5;6.5\n",
    "tabs": "a\tb\n1.5\t2\n3.25\t4\n5\t6.5",
    "BOM and CRLF": "\ufeffa,b\r\n1.5,2\r\n3.25,4\r\n5,6.5\r\n",
    "CR": "a,b\r1.5,2\r3.25,4\r5,6.5\r",
    "quoted": '"a","b"\n"1,5","2"\n"3,25","4"\n"5","6,5"\n',
    "spaces": "a , b\n1.5 , 2\n3.25, 4\n5, 6.5\n",
    "title": "Results, 2024, final\nRows: 3\n\na,b\n1.5,2\n3.25,4\n5,6.5\n",
    "padded title": "Results,,\n,,\nn,a,b\nx,1.5,2\ny,3.25,4\nz,5,6.5\n",
    "sep line": "sep=;\na;b\n1.5;2\n3.25;4\n5;6.5\n",
    "empty rows": "a,b\n1.5,2\n\n,\n3.25,4\n  \n5,6.5\n,\n\n",
    "bare separators": "a,b\n1.5,2\n3.25,4\n5,6.5\n,",
    "trailing separators": "a,b,\n1.5,2,\n3.25,4,\n5,6.5,\n",
    "trailing separators in rows": "a,b\n1.5,2,\n3.25,4,\n5,6.5,\n",
    "trailing separator in header": "a,b,\n1.5,2\n3.25,4\n5,6.5\n",
    "R write.csv": '"","a","b"\n"1",1.5,2\n"2",3.25,4\n"3",5,6.5\n',
    "R write.table": '"a","b"\n"4",1.5,2\n"2",3.25,4\n"9",5,6.5\n',
    "pandas": ",a,b\n0,1.5,2\n1,3.25,4\n2,5,6.5\n",
    "pandas twice": "Unnamed: 0,a,b\n0,1.5,2\n1,3.25,4\n2,5,6.5\n",
    "single spaces": "a b\n1.5 2\n3.25 4\n5 6.5\n",
    "aligned": "Run 7, final\n   a    b\n 1.5    2 \n3.25    4\n\n   5  6.5\n",
    "numpy with spaces": "# a b\n1.5e0 2\n3.25 4\n5 6.5\n",
    "R with spaces": '"a" "b"\n"x  y" 1.5 2\n"z" 3.25 4\n"w" 5 6.5\n',
    "units": "a,b\nm/s,kg\n1.5,2\n3.25,4\n5,6.5\n",
    "units in brackets": "t,a,b\n[UTC],[V],[V]\n1:00,1.5,2\n2:00,3.25,4\n3:00,5,6.5\n",
    "row numbers at the end": "a,b,\n1.5,2,0\n3.25,4,1\n5,6.5,2\n",
    "numpy": "# a,b\n1.5e0,2\n3.25,4\n5,6.5\n",
    "awkward text": 'a,b,t\n1.5,2,"x,\n""y"""\n3.25,4,5" disk\n5,6.5,#1\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(csv, form):
    (source,) = check_sources(csv(SAVED[form]), SMALL)
    assert source.schema.names == ("a", "b")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3.25,4\n5,6.5\n",
        "1,5;2\n3,25;4\n5;6,5\n",
        "1,5;2,0\n3,25;4,0\n5,0;6,5\n",
        "1.5 2\n3.25 4\n5 6.5\n",
        "Title\n\n1.5,2\n3.25,4\n5,6.5\n",
        "x,1.5,2\ny,3.25,4\nz,5,6.5\n",
    ],
)
def test_csv_without_header(csv, text):
    assert check_sources(csv(text), SMALL)[0].schema.names is None


def test_csv_with_numbers_for_names(csv):
    for index in (True, False):
        check_sources(csv(pd.DataFrame(X).to_csv(index=index)), X)
    path = csv("name,400,410,420\nx,0.5,0.2,0.3\ny,0.1,0.7,0.6\n")
    with pytest.raises(InputError, match="may be column names or data"):
        gather(path)
    check_sources(path, np.array([[0.5, 0.2, 0.3], [0.1, 0.7, 0.6]]), index="name")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,x,3\n4,5,6\n7,8,9\n", 'line 1: "x"'),
        ("a,b\nERR,ERR\n1,2\n3,4\n", 'line 2: column "a" holds "ERR"'),
        ("n,a,b\nx,off,ill\ny,1,2\nz,3,4\n", 'line 2: column "a" holds "off"'),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4.*3 cells"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3.*2 cells"),
        ("a,b\n1,?\n2,?\n3,4\n", r'column "b" holds "\?"'),
        ("a,b\n1,5%\n2,6%\n3,7%\n", 'holds "5%"'),
        ('a,b\n1,"1,234"\n2,"2,000"\n', "thousands"),
        ("a;b\n1;1.234\n2;987\n", "thousands"),
        ("a;b\n1,5;1.234\n2,5;987\n", "decimal comma"),
        ("a\n1,5\n2,5\n3,5\n", "decimal commas"),
        ("country,2019,2020\nA,1,2\nB,3,4\n", "names or data"),
        ("1 234\n12 500\n3 400\n", "cells or thousands"),
        ("a b c\n1 2 3\n4  6\n7 8 9\n", "line 3.*2 cells"),
        ("a,,c\n1,2,3\n4,5,6\n", "no name"),
        ("n,a\nx,1\ny,2\nTotal,3\n", "line 4.*sum the others"),
        ("n,a\né,1\n".encode("latin-1"), "line 2.*UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_csv_is_refused(csv, text, message):
    with pytest.raises(InputError, match=message):
        gather(csv(text))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", [2, 30, 3900])
def test_bad_cell_is_named(csv, line, newline):
    path = csv(long_text({line: f"{line - 2},oops"}).replace("\n", newline))
    with pytest.raises(InputError, match=f'line {line}: column "b" holds "oops"'):
        gather(path)
    check_sources(path, np.arange(4000)[:, None], exclude=("b",))


@pytest.mark.parametrize(
    ("header", "row", "late", "value"),
    [
        ("a,b", "{0},7", "1,0.5", 0.5),
        ("a;b", "{0};7", "1;0,5", 0.5),
        ("a;b", "{0};7", "1;0.5", 0.5),
        ("a,b", "{0},", "1,0.5", 0.5),
        *[("a,b", "{0},7", f"1,{text}", NAN) for text in ("", "NA", "#N/A", "null", "  n/a ")],
    ],
)
def test_late_cells(csv, header, row, late, value):
    values = gather(csv(long_text({3900: late}, header=header, row=row)))
    assert values.shape == (4000, 2)
    np.testing.assert_array_equal(values[3898], [1, value])


@pytest.mark.parametrize(
    ("header", "row", "late", "message"),
    [
        ("a,b", "{0},?", "1,0.5", "no number in its first rows"),
        ("a,", "{0},", "1,0.5", "no number in its first rows"),
        ("a,b", "{0},t{0}", '1,"open', "quote"),
    ],
)
def test_late_faults(csv, header, row, late, message):
    with pytest.raises(InputError, match=f"line 3900.*{message}"):
        gather(csv(long_text({3900: late}, header=header, row=row)))


def test_an_index_of_bools_is_text(csv):
    path = csv("ok,a\ntrue,1\nfalse,2\n")
    assert gather(path, "labels", index="ok").tolist() == ["true", "false"]


def test_line_breaks_in_text_across_blocks(csv):
    path = csv(long_text({}, row='{0},"one\n2,""t{0}"""'))
    check_sources(path, np.arange(4000)[:, None])
    assert gather(path, "labels", index="b")[-1] == 'one\n2,"t3999"'


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_csv(csv, suffix, compress):
    text = pd.DataFrame(X, columns=list("abc")).to_csv(index=False, sep="\t")
    check_sources(csv(compress(text.encode()), f"data.tsv.{suffix}"), X)


@pytest.mark.parametrize(
    ("old", "new", "unchanged"),
    [
        ("1,2\n", "1,2\n", True),
        ("1,2\n", "1,2\n3,4\n", True),
        ("1,2", "1,2\n3,4\n", True),
        ("1,2", "1,25\n3,4\n", False),
        ("1,2\n", "1,3\n", False),
        ("1,2\n", "1,3\n3,4\n", False),
        ("1,2\n3,4\n", "1,2\n", False),
    ],
)
def test_appending_leaves_old_rows_unchanged(csv, old, new, unchanged):
    stamp = open_sources(csv("a,b\n" + old), Selection())[0].stamp(1)
    os.utime(path := csv("a,b\n" + new), (1, 1))
    assert open_sources(path, Selection())[0].unchanged(stamp, 1) is unchanged


ODD_LINES = ["", ",", " , ", '"",""', "\u00a0,", ",x", '"5",x', '5,"a\n6,b"', '5,5" disk']


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.integers(2500, 4000), st.sampled_from(ODD_LINES), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_rows_that_are_only_counted_are_those_that_are_read(csv, lines, end):
    path = csv(long_text(lines, row="{0},t{0}").replace("\n", end))
    [source] = open_sources(path, Selection())
    rows = np.concatenate([block.values.copy() for block in source.blocks(0, None)])
    assert source.count_rows() == len(rows)
    tail = np.concatenate([block.values.copy() for block in source.blocks(3900, None)])
    np.testing.assert_array_equal(tail, rows[3900:])


def test_a_file_of_no_bytes_stops_a_fit_only(csv):
    assert open_sources(csv(""), Selection(model=Schema.plain(float, 2))) == []
    with pytest.raises(InputError, match="is empty"):
        open_sources(csv(""), Selection())


def test_a_range_watches_the_same_columns_after_an_unnamed_index(tmp_path, out):
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    lines = [f"{i},{a},{b},{'off' if i < 999 else 5}" for i, (a, b) in enumerate(rows)]
    path = tmp_path / "late.csv"
    path.write_text("\n".join([",a,b,flow", *lines]))
    with pytest.raises(bigpca.InputError, match='line 1001: column "flow" holds "5"'):
        bigpca.fit(path, out, k=1, columns="0:2")
    assert bigpca.fit(path, out, k=1, exclude="1:2")["n_features"] == 1
