"""Whether a CSV file writes decimals with a point or a comma."""

import re
from collections.abc import Sequence

from bigpca.readers.tables.csv_cells import NUMBER
from bigpca.readers.tables.csv_rows import CsvRow, LineError

# A cell such as 1,234 or 1.234 is no evidence: its mark may group thousands.
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def find_decimal_mark(
    rows: Sequence[CsvRow], positions: Sequence[int], delimiter: str
) -> str | None:
    """The decimal mark of the columns at `positions`; None if their cells do not show it."""
    marked: dict[str, list[str]] = {".": [], ",": []}  # the numbers that hold each mark
    marked_columns: dict[str, set[int]] = {".": set(), ",": set()}
    first_lines: dict[str, int] = {}
    columns_with_integers = set()
    for line, cells in rows:
        for position in positions:
            if position >= len(cells) or not NUMBER.fullmatch(cell := cells[position]):
                continue
            if "." not in cell and "," not in cell:
                columns_with_integers.add(position)
                continue
            mark = "." if "." in cell else ","
            if mark == "." and delimiter == ",":  # the usual file, settled by its first decimal
                return mark
            marked[mark].append(cell)
            marked_columns[mark].add(position)
            first_lines.setdefault(mark, line)

    n_certain = {mark: _count_certain(cells) for mark, cells in marked.items()}
    mark = max(marked, key=lambda mark: (n_certain[mark], len(marked[mark])))
    if not marked[mark]:
        return "." if delimiter == "," else None
    if n_certain[mark]:
        return mark
    if delimiter == ";":
        # Either mark is common here. Three fixed decimals would be written in every cell of a
        # column, and a thousands separator only in the large ones.
        if marked_columns[mark].isdisjoint(columns_with_integers):
            return mark
    elif mark == ".":
        return mark
    raise LineError(
        first_lines[mark],
        f'"{marked[mark][0]}" may have decimals or a thousands separator.\n'
        "Save the file with commas between cells, decimal points and no thousands separators.",
    )


def _count_certain(cells: Sequence[str]) -> int:
    return sum(not MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)
