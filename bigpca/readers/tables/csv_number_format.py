"""How a CSV file writes numbers: its decimal mark, and what groups its thousands."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bigpca.readers.tables.csv_cells import BOOLS, MISSING, NUMBER
from bigpca.readers.tables.csv_rows import CsvRow, LineError

OTHER_MARK = {".": ",", ",": "."}
# These can only group digits: spaces of three widths, and the Swiss apostrophes.
GROUP_CHARACTERS = " \u00a0\u202f'’"
# A cell such as 1,234 or 1.234 is no evidence: its mark may group thousands.
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def _grouped_number(decimal_mark: str) -> re.Pattern[str]:
    """In a syntax that arrow reads too."""
    separators = GROUP_CHARACTERS + OTHER_MARK[decimal_mark]
    wholes = [f"[1-9][0-9]{{0,2}}([{separator}][0-9]{{3}})+" for separator in separators]
    if decimal_mark == ".":
        wholes.append("[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}")  # India's 12,34,567
    return re.compile(f"[-+]?({'|'.join(wholes)})([{decimal_mark}][0-9]+)?")


GROUPED_NUMBER = {mark: _grouped_number(mark) for mark in OTHER_MARK}  # by the decimal mark


class NumberFormat(NamedTuple):
    decimal_mark: str | None = None  # None until a cell shows it
    # A cell such as 1,234.5 or 1,234,567 has shown that the other mark groups thousands.
    has_groups: bool = False
    is_guessed: bool = False  # from cells that are all like 1.234

    def to_number(self, cell: str) -> float | None:
        """A cell's value, None if it is missing. Raises ValueError for anything else."""
        if cell in MISSING:
            return None
        if cell in BOOLS:
            return BOOLS[cell]
        mark = self.decimal_mark or "."
        digits = cell.replace("−", "-")  # the typographer's minus
        if NUMBER.fullmatch(digits) and OTHER_MARK[mark] not in digits:
            return float(digits.replace(",", "."))
        is_in_doubt = MAYBE_THOUSANDS.fullmatch(digits) and not self.has_groups
        if is_in_doubt or not GROUPED_NUMBER[mark].fullmatch(digits):
            raise ValueError(cell)
        return float(re.sub(f"[^-0-9{mark}]", "", digits).replace(",", "."))


def find_number_format(
    rows: Sequence[CsvRow], positions: Sequence[int], delimiter: str, known: NumberFormat
) -> NumberFormat:
    """What the columns at `positions` add to that which is `known` from earlier rows."""
    # Only cells with a mark are evidence, and a table of counts has none.
    text = "".join("".join(row.cells) for row in rows)
    if "." not in text and "," not in text:
        return known._replace(
            decimal_mark=known.decimal_mark or ("." if delimiter == "," else None)
        )
    if known.decimal_mark is None:
        known = _find_decimal_mark(rows, positions, delimiter)
    mark = known.decimal_mark
    if mark is None or known.has_groups or OTHER_MARK[mark] not in text:
        return known
    other_mark = OTHER_MARK[mark]
    cells = (cells[i] for _, cells in rows for i in positions if i < len(cells))
    has_groups = any(other_mark in cell and _mark_shown_by_groups(cell) == mark for cell in cells)
    return known._replace(has_groups=has_groups)


def _mark_shown_by_groups(cell: str) -> str | None:
    """The decimal mark, if a cell is a grouped number with that one and no number otherwise."""
    marks = [mark for mark, pattern in GROUPED_NUMBER.items() if pattern.fullmatch(cell)]
    return marks[0] if len(marks) == 1 and not NUMBER.fullmatch(cell) else None


def _find_decimal_mark(
    rows: Sequence[CsvRow], positions: Sequence[int], delimiter: str
) -> NumberFormat:
    """The decimal mark of the columns at `positions`, if their cells show it."""
    marked: dict[str, list[str]] = {".": [], ",": []}  # the numbers that speak for each mark
    marked_columns: dict[str, set[int]] = {".": set(), ",": set()}
    first_lines: dict[str, int] = {}
    columns_with_integers = set()
    for line, cells in rows:
        for position in positions:
            cell = cells[position] if position < len(cells) else ""
            if cell.isdigit():  # which is far quicker than the pattern
                columns_with_integers.add(position)
                continue
            cell = cell.replace("−", "-")
            if not NUMBER.fullmatch(cell):
                if mark := _mark_shown_by_groups(cell):
                    marked[mark].append(cell)
                continue
            if "." not in cell and "," not in cell:
                columns_with_integers.add(position)
                continue
            mark = "." if "." in cell else ","
            if mark == "." and delimiter == "," and not MAYBE_THOUSANDS.fullmatch(cell):
                return NumberFormat(mark)  # the usual file, settled by its first decimals
            marked[mark].append(cell)
            marked_columns[mark].add(position)
            first_lines.setdefault(mark, line)

    n_certain = {mark: _count_certain(cells) for mark, cells in marked.items()}
    mark = max(marked, key=lambda mark: (n_certain[mark], len(marked[mark])))
    if not marked[mark]:
        return NumberFormat("." if delimiter == "," else None)
    if n_certain[mark]:
        return NumberFormat(mark)
    if delimiter == ";":
        # Either mark is common here. Three fixed decimals would be written in every cell of a
        # column, and a thousands separator only in the large ones.
        if marked_columns[mark].isdisjoint(columns_with_integers):
            return NumberFormat(mark, is_guessed=True)
    elif mark == "." or (delimiter == "," and marked["."]):
        return NumberFormat(".")
    raise LineError(
        first_lines[mark],
        f'"{marked[mark][0]}" may have decimals or a thousands separator.\n'
        "Save the file with commas between cells, decimal points and no thousands separators.",
    )


def _count_certain(cells: Sequence[str]) -> int:
    return sum(not MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)
