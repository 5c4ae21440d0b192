"""Text columns that were meant as numbers. Taking one for a label would drop its features."""

import re
from collections.abc import Sequence

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.label_rules import label_test
from bigpca.readers.source import Selection
from bigpca.readers.tables.columns import TEXT, TableColumn
from bigpca.readers.tables.csv_cells import NUMBER, is_number

PROBED_ROWS = 32
FEWEST_TEXT_NUMBERS = 8
# The fewest decimal and whole numbers in a vector. Only square brackets surely mark a list:
# otherwise a pair is mostly a place, and a few integers are codes.
SHORTEST_IN_BRACKETS = (2, 3)
SHORTEST_OTHERWISE = (3, 16)
SHOWN_CHARACTERS = 40

# As Spark prints a sparse vector, and as Python prints the record that stores any.
SPARK_VECTOR = re.compile(
    r"\(\d+, ?\[[\d, ]*\], ?\[|(Dense|Sparse)Vector\(|\{.type.: ?[01], ?.size.:"
)
# As JSON, numpy, torch, Postgres and R print a vector, or else its bare elements.
VECTOR = re.compile(r"(?:(?:array|tensor)\()?\[(.*)\][^\]]*|\{(.*)\}|c?\((.*)\)|(.*)", re.DOTALL)
ELEMENT = re.compile(r"np\.\w+\(([^)]*)\)|([^\s,;|\[\]]+)")
IP_ADDRESS = re.compile(r"\d+(\.\d+){3}")
GAPS = {"...", "nan", "NaN", "NA", "null", "NULL", "None"}


def would_be_read(name: str, selection: Selection) -> bool:
    """Whether a column would give a feature, if it held numbers."""
    if name == selection.index or name in selection.exclude:
        return False
    if selection.model is not None and selection.model.names is not None:
        return name in selection.model.names
    return selection.whole_rows or not selection.columns or name in selection.columns


def check_text_columns(
    columns: Sequence[TableColumn], selection: Selection, table_name: str
) -> None:
    """For a new fit, refuse text whose first cells are vectors, or varied decimal numbers."""
    if selection.survey is None or selection.model is not None:
        return
    beside_vectors = any(column.list_length for column in columns)
    for column in columns:
        name = column.name
        if column.dtype != TEXT or not column.first_values or not would_be_read(name, selection):
            continue
        if not selection.survey.is_first_meeting(name):
            continue
        texts = (cell for cell in column.first_values(PROBED_ROWS) if isinstance(cell, str))
        cells = [cell for cell in map(str.strip, texts) if cell]
        if _are_vectors(cells):
            found, remedy = "vectors", "Store them as lists, as Parquet can, or one to a column"
        elif _are_decimals(cells) and not beside_vectors and not _are_codes(name, cells):
            found, remedy = "numbers", "Convert them"
        else:
            continue
        raise InputError(
            f'column "{name}" of {table_name} holds {found} as text, such as '
            f'"{cells[0][:SHOWN_CHARACTERS]}".\n'
            f"{remedy}. If the column is a label, name it in --exclude or --index."
        )


def _are_decimals(cells: Sequence[str]) -> bool:
    """As `read_csv` leaves 1,234.5 or 0,5. Codes differ in that they are whole, or repeat."""
    numbers = {cell for cell in cells if is_number(cell) and not set(cell).isdisjoint(".,%")}
    numbers = {cell for cell in numbers if not IP_ADDRESS.fullmatch(cell)}
    return len(numbers) >= FEWEST_TEXT_NUMBERS and len(numbers) > len(cells) / 2


def _are_codes(name: str, cells: Sequence[str]) -> bool:
    """Whether they would be a label as numbers, but for a point, as in the `paper_id` 0704.0001."""
    test = label_test(name, beside_vectors=False)
    numbers = [float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]
    return bool(test and numbers and test(np.floor(numbers)))


def _are_vectors(cells: Sequence[str]) -> bool:
    """Whether the cells vary, and most of them list equally many numbers."""
    if any(map(SPARK_VECTOR.match, cells)):
        return True
    lengths = [length for length in map(_vector_length, cells) if length]
    return len(set(cells)) > 1 and len(lengths) > len(cells) / 2 and len(set(lengths)) == 1


def _vector_length(cell: str) -> int:
    """0 unless the text is a vector."""
    match = VECTOR.fullmatch(cell)
    if not match or is_number(cell):  # such as 1,234,567.89
        return 0
    inside = "".join(match.groups(""))
    length = 0
    for found in ELEMENT.finditer(inside):
        element = found[1] or found[0]
        if element not in GAPS and not NUMBER.fullmatch(element):
            return 0
        length += 1
    decimals, wholes = SHORTEST_IN_BRACKETS if match[1] else SHORTEST_OTHERWISE
    return length if length >= (decimals if "." in inside else wholes) else 0
