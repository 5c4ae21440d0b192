"""The kinds of row. A result may be of several, or of none."""

from typing import TypeVar

from bigpca.errors import InputError
from bigpca.reporting.data import ReportData
from bigpca.reporting.row_kinds.kind import RowKind
from bigpca.reporting.row_kinds.labels import Labels
from bigpca.reporting.row_kinds.pixels import Pixels
from bigpca.reporting.row_kinds.times import Times

K = TypeVar("K", bound=RowKind)

ROW_KINDS: list[type[RowKind]] = [Pixels, Times, Labels]


def row_kinds(data: ReportData) -> list[RowKind]:
    """Those that recognise the result. They have yet to be given its rows."""
    return [found for kind in ROW_KINDS if (found := kind.recognise(data))]


def summarised_as(kind: type[K], data: ReportData) -> K:
    """One kind, ready to draw."""
    found = kind.recognise(data)
    if found is None:
        raise InputError(f"this figure needs {kind.needs}, which {data.result.location} lacks.")
    data.summarise(found)
    return found
