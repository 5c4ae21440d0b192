"""Finding the delimiter where other candidates stand in titles, names, text and numbers."""

import numpy as np
import pytest
from source_contract import check_sources
from table_samples import SMALL, gather

from bigpca.errors import InputError

DELIMITERS = [",", ";", "\t", "|"]
TEXTS = ["Doe, J", "a;b;c;d;e", "x|y|z|w|v", "0|1", "a;5", "1,2,3,4,5", "t\tu", "Main St, 12"]
TITLES = [
    "Results, 2024\n",
    "Station, north\nDate, 5\n\n",
    "# one; two; three; four; five\n",
    "Run|7|x\n\n",
    "".join(f"setting, {i}\n" for i in range(30)) + "\n",
]


def lines_of(rows, delimiter):
    """Cells are quoted only where they must be."""
    quoted = [[f'"{cell}"' if delimiter in cell else cell for cell in row] for row in rows]
    return "".join(delimiter.join(row) + "\n" for row in quoted)


def small_cells(decimal_mark):
    return [[f"{value:g}".replace(".", decimal_mark) for value in row] for row in SMALL]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_other_delimiters_in_a_text_column(csv, delimiter, text):
    rows = [["a", "t", "b"], *([a, text, b] for a, b in small_cells("."))]
    (source,) = check_sources(csv(lines_of(rows, delimiter)), SMALL)
    assert source.schema.names == ("a", "b")


@pytest.mark.parametrize(
    ("delimiter", "title"),
    [(d, title) for d in DELIMITERS for title in TITLES if d not in title],
    ids=lambda text: text[:8],
)
def test_other_delimiters_in_titles(csv, delimiter, title):
    mark = "." if delimiter == "," else ","
    rows = [["t", "a", "b"], *(["x", *cells] for cells in small_cells(mark))]
    (source,) = check_sources(csv(title + lines_of(rows, delimiter)), SMALL)
    assert source.schema.names == ("a", "b")


@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
def test_commas_in_names_and_in_every_number(csv, delimiter):
    rows = [["Heat, C", "Flow, l"], ["1,5", "2,0"], ["3,25", "4,0"], ["5,0", "6,5"]]
    (source,) = check_sources(csv(lines_of(rows, delimiter)), SMALL)
    assert source.schema.names == ("Heat, C", "Flow, l")


AWKWARD = {
    "one column": ("a\n1\n2\n", [[1], [2]]),
    "one row below a title": ("Results, 2024\na;b\n1,5;2\n", [[1.5, 2]]),
    "a title and no header": ("Station, north\n\n1,5;2\n3,25;4\n5;6,5\n", SMALL),
    "a list and no header": ("1,2,3,4\t7\n5,6,7,8\t9\n", [[7], [9]]),
    "only the header tells": ("a,t,b\n7,0|1,5\n8,1|1,6\n", [[7, 5], [8, 6]]),
    "tabs after commas": ("a,b\n1,\t2\n3,\t4\n", [[1, 2], [3, 4]]),
    "quoted numbers": ('Results, 2024\n"a";"b"\n"1,5";"2"\n"3";"4"\n', [[1.5, 2], [3, 4]]),
    "quoted lines of commas": ('a;t\n1;"x\n1,2,3\n4,5,6"\n2;"y\n1,2,3\n4,5,6"\n', [[1], [2]]),
    "inch marks": ('t;a;b\n5" x;1,5;2\n6" y;3,5;4\n', [[1.5, 2], [3.5, 4]]),
    "bools": ("a, b;c\ntrue;false\nfalse;true\n", [[1, 0], [0, 1]]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_files(csv, name):
    text, expected = AWKWARD[name]
    check_sources(csv(text), np.array(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,t\n1,x;5\n2,x;6\n3,x;7,9\n", "line 4.*3 cells where the table has 2"),
        ("a;b\n1,5;2\n3,5;4\n\nSource, 2024\n", "line 5.*1 cells where the table has 2"),
        ("id\tlist\nx\t1,2,3\ny\t4,5,6\n", 'no numeric column.*"id", "list"'),
        ("a;b\nx, y;z\nu, v;w\n", 'no numeric column.*"a", "b"'),
    ],
)
def test_a_fault_is_named_and_not_read_around_by_another_delimiter(csv, text, message):
    with pytest.raises(InputError, match=message):
        gather(csv(text))
