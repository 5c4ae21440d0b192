"""The conditions of `--select`. Those on one name are joined by "or", and the names by "and"."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bigpca.errors import InputError
from bigpca.readers.schema import Coordinate
from bigpca.readers.selecting import dates, numbers
from bigpca.readers.text import as_text, some_of
from bigpca.readers.times import are_known

CYCLES = ("month", "dayofyear")  # whose ranges may run over the new year


class NothingSelected(InputError):
    """No value meets a condition."""


@dataclass(frozen=True)
class Condition:
    """What is asked of one coordinate or label: any of these texts, each A:B or VALUE."""

    name: str
    texts: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(f"--select {self.name}={text}" for text in self.texts)

    def met_by(self, labels: Coordinate, is_axis: bool = False) -> np.ndarray:
        """A bool (n,) for each label (n,).

        Each label is judged alone, so that it does not matter how rows are cut into batches. Only
        an axis is seen whole, and has its spacing, extent and order taken into account.
        """
        if _holds_times(labels):
            test = self._times
        else:
            test = self._numbers if labels.values.dtype.kind in "iuf" else self._text
        return np.any([test(labels, text, is_axis) for text in self.texts], axis=0)

    def number_range(self, text: str) -> numbers.Range:
        if (ends := numbers.number_range(text)) is None:
            raise InputError(
                f"--select {self.name}={text} is no number or range of numbers, which "
                f"{self.name} holds.\nWrite VALUE, A:B, A: or :B, and repeat --select for several."
            )
        return ends

    def _times(self, labels: Coordinate, text: str, is_axis: bool) -> np.ndarray:
        if (ends := dates.date_range(text)) is None:
            raise InputError(
                f"--select {self.name}={text} is no date or range of dates, which {self.name} "
                "holds.\nWrite them as 1990, 1990-06:1999-08 or 1990-06-30T12:00:, year first."
            )
        return dates.times_between(labels, *ends)

    def _numbers(self, labels: Coordinate, text: str, is_axis: bool) -> np.ndarray:
        values, ends = labels.values, self.number_range(text)
        tolerance = numbers.axis_tolerance(values) if is_axis else 0
        if numbers.is_longitude(self.name, labels):
            ends = numbers.within_region(values, ends) if is_axis else ends
            return numbers.longitudes_between(values, ends, tolerance)
        if self.name in CYCLES and ends.first > ends.last:
            return (values >= ends.first) | (values <= ends.last)
        return numbers.numbers_between(values, ends, tolerance)

    def _text(self, labels: Coordinate, text: str, is_axis: bool) -> np.ndarray:
        """Text is taken whole, colons and all, unless it spells numbers or dates."""
        values = as_text(labels.values)
        found = values == text
        if ":" in text and numbers.number_range(text):  # such as the numbers of clusters
            as_numbers = np.array([numbers.parse_number(value) for value in values], float)
            found |= self._numbers(Coordinate((), as_numbers), text, is_axis=False)
        if ends := dates.date_range(text):
            parsed = (dates.parse_date(value) if "-" in value else None for value in values)
            found |= np.array([bool(d and dates.is_between(d, *ends)) for d in parsed], bool)
        if is_axis and not found.any() and text.count(":") == 1:
            return _from_label_to_label(values.tolist(), *text.split(":"))
        return found

    def unmet(self, held: Sequence[Coordinate], where: object) -> NothingSelected:
        """The error for a condition that none of these labels meets."""
        return NothingSelected(f"{self} leaves nothing of {where}: {self.name} {_extent(held)}.")


def conditions_of(select: Iterable[str]) -> list[Condition]:
    """One for each name."""
    texts: dict[str, list[str]] = {}
    for item in select:
        name, _, text = item.partition("=")
        texts.setdefault(name, []).append(text)
    return [Condition(name, tuple(each)) for name, each in texts.items()]


def _holds_times(labels: Coordinate) -> bool:
    kind = labels.values.dtype.kind
    return kind == "M" or (labels.is_time and kind in "iuf")


def _from_label_to_label(labels: list[str], first: str, last: str) -> np.ndarray:
    """A mask (n,) of the labels from one to another, in the order of their axis."""
    found = np.zeros(len(labels), bool)
    if all(end in labels for end in (first, last) if end):
        start = labels.index(first) if first else 0
        end = labels.index(last) if last else len(labels) - 1
        found[min(start, end) : max(start, end) + 1] = True
    return found


def _extent(held: Sequence[Coordinate]) -> str:
    """What values there are, for a message."""
    if any(each.values.dtype.kind not in "iufM" for each in held):
        texts = dict.fromkeys(text for each in held for text in as_text(each.values.ravel()))
        return f"has {some_of([text for text in texts if text]) or 'no values'}"
    known = [(np.unique(each.values[are_known(each.values)]), each) for each in held]
    ends = [(values[at], each) for values, each in known if len(values) for at in (0, -1)]
    if not ends:
        return "has no values"
    if all(map(_holds_times, held)):
        days = [dates.date_of(*end) for end in ends]
        return f"runs from {dates.spelled(min(days))} to {dates.spelled(max(days))}"
    distinct = np.unique(np.concatenate([values for values, _ in known]))
    shown = [f"{value:.7g}" if isinstance(value, float) else str(value) for value in distinct[:9]]
    if len(distinct) == len(shown):
        return f"has {', '.join(shown)}"
    return f"runs from {shown[0]} to {distinct[-1]:.7g}, in {len(distinct):,} values"
