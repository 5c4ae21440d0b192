"""Whether a CSV file writes decimals with a point or a comma."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bigpca.readers.tables.csv_cells import NUMBER
from bigpca.readers.tables.csv_rows import CsvRow, LineError

# A cell such as 1,234 or 1.234 is no evidence: its mark may group thousands.
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class _MarkedCell(NamedTuple):
    """A number with a point or a comma in it."""

    line: int
    position: int
    text: str


def find_decimal_mark(
    rows: Sequence[CsvRow], positions: Sequence[int], delimiter: str
) -> str | None:
    """The decimal mark of the columns at `positions`; None if their cells do not show it."""
    marked: dict[str, list[_MarkedCell]] = {".": [], ",": []}
    columns_with_integers = set()
    for line, cells in rows:
        for position in positions:
            if position >= len(cells) or not NUMBER.fullmatch(cell := cells[position]):
                continue
            if "." in cell:
                if delimiter == ",":  # the usual file, settled by its first decimal
                    return "."
                marked["."].append(_MarkedCell(line, position, cell))
            elif "," in cell:
                marked[","].append(_MarkedCell(line, position, cell))
            else:
                columns_with_integers.add(position)

    n_certain = {mark: _count_certain(cells) for mark, cells in marked.items()}
    mark = max(marked, key=lambda mark: (n_certain[mark], len(marked[mark])))
    if not marked[mark]:
        return "." if delimiter == "," else None
    if n_certain[mark]:
        return mark
    if delimiter == ";":
        # Either mark is common here. Three fixed decimals would be written in every cell of a
        # column, and a thousands separator only in the large ones.
        if not any(cell.position in columns_with_integers for cell in marked[mark]):
            return mark
    elif mark == ".":
        return mark
    first = marked[mark][0]
    raise LineError(
        first.line,
        f'"{first.text}" may have decimals or a thousands separator.\n'
        "Save the file with commas between cells, decimal points and no thousands separators.",
    )


def _count_certain(cells: Sequence[_MarkedCell]) -> int:
    return sum(not MAYBE_THOUSANDS.fullmatch(cell.text) for cell in cells)
