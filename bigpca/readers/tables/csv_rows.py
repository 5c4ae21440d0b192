"""Lines of a CSV file as rows of text cells, by the standard library's reader."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

NUMPY_HEADER_MARK = re.compile(r"^# (?=[^\W\d])")  # or it would count as a cell


class LineError(Exception):
    """A fault in some lines of text. The caller knows where in which file they are."""

    def __init__(self, line: int, fault: str) -> None:
        super().__init__(fault)
        self.line = line  # from 1


class CsvRow(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]

    @property
    def width(self) -> int:
        return len(self.cells)

    @property
    def n_filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def split_rows(lines: Iterable[bytes], delimiter: str) -> Iterator[CsvRow]:
    """The rows that are not empty, with their cells stripped."""
    texts = (line.decode() for line in lines)
    if delimiter == " ":
        texts = (
            NUMPY_HEADER_MARK.sub("", text.lstrip(" ")).rstrip(" \r\n") + "\n" for text in texts
        )
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells):
                yield CsvRow(line, cells)
            line = reader.line_num + 1
    except UnicodeDecodeError:
        fault = "the text is not UTF-8.\nSave the file as UTF-8."
        raise LineError(reader.line_num + 1, fault) from None
    except csv.Error as error:
        fault = f'a quote is out of place ({error}).\nClose it, and write "" for one inside a text.'
        if "field limit" in str(error):
            fault = (
                f"a cell is longer than {csv.field_size_limit():,} characters.\n"
                "Shorten it, or close the quote that it begins with."
            )
        raise LineError(line, fault) from None
