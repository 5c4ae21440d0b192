"""What a kind of row provides."""

from abc import abstractmethod
from typing import ClassVar, Self

from bigpca.reporting.canvas import Chart
from bigpca.reporting.data import ReportData, RowSummary


class RowKind(RowSummary):
    """It is given all the rows, and then draws them. Its size does not grow with their number."""

    key: ClassVar[str]  # names its section of the page
    title: ClassVar[str]
    needs: ClassVar[str]  # what a result must have, for the error where it does not

    @classmethod
    @abstractmethod
    def recognise(cls, data: ReportData) -> Self | None:
        """None if the result's rows are not of this kind."""

    @property
    @abstractmethod
    def caption(self) -> str: ...

    @abstractmethod
    def scores(self) -> Chart: ...

    def errors(self) -> Chart | None:
        """The error and T², if it has a better way to show them than in the order of the rows."""
        return None
