"""From rows as stored to rows as analysed: row steps, choice of columns, and gaps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bigpca.linalg.matrices import as_float64, densified, is_sparse, row_sums


class BadValue(Exception):
    """A value that cannot be used, by its row in the block and its column in the input.

    `column` is None for the row's weight. `in_blank` means that the value is fine but lies in
    a column that was taken to be NaN throughout.
    """

    def __init__(self, row: int, column: int | None, value: float, in_blank: bool = False) -> None:
        super().__init__(row, column, value, in_blank)
        self.row, self.column, self.value, self.in_blank = row, column, value, in_blank

    @property
    def is_about_gaps(self) -> bool:
        """Rather than about a weight, or a value that has no logarithm."""
        return self.in_blank or (self.column is not None and not np.isfinite(self.value))


class Prepared(NamedTuple):
    rows: Any
    kept: np.ndarray | None  # which of the given rows these are; None for all
    gaps: np.ndarray | None = None  # cells dropped or filled, for each analysed column
    blank_rows: int = 0


@dataclass(frozen=True)
class RowSteps:
    normalize_total: float | None = None
    normalize_l2: bool = False
    log1p: bool = False

    def __bool__(self) -> bool:
        return self.uses_whole_row or self.log1p

    @property
    def uses_whole_row(self) -> bool:
        return bool(self.normalize_total) or self.normalize_l2

    def normalized(self, rows: Any) -> Any:
        """A float64 copy. Gaps stay gaps, and a zero row stays zero."""
        rows, values = as_float64(rows)
        with np.errstate(all="ignore"):
            if self.normalize_total:
                _divide_rows(rows, row_sums(rows, _finite(values)) / self.normalize_total)
            if self.normalize_l2:
                _divide_rows(rows, np.sqrt(row_sums(rows, _finite(values) ** 2)))
        return rows


def _places(rows: Any, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows and columns of some of the stored values."""
    if not is_sparse(rows):
        return np.nonzero(chosen)
    at = np.flatnonzero(chosen)
    return np.searchsorted(rows.indptr, at, side="right") - 1, rows.indices[at]


def _finite(values: np.ndarray) -> np.ndarray:
    return values if _all_finite(values) else np.where(np.isfinite(values), values, 0)


def _divide_rows(rows: Any, divisors: np.ndarray) -> None:
    divisors[divisors == 0] = 1
    if is_sparse(rows):
        rows.data /= np.repeat(divisors, np.diff(rows.indptr))
    else:
        rows /= divisors[:, None]


def _all_finite(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return True
    if values.itemsize == 2:  # numpy's float16 loops are slow; all exponent bits set is not finite
        return not values.size or bool((values.view(np.uint16) << 1).max() < 0xF800)
    if values.flags.forc and values.itemsize in (4, 8):
        flat = values.ravel("K")
        with np.errstate(all="ignore"):
            # BLAS reads faster than any ufunc, and `dot`, unlike `@`, lets go of the GIL.
            if np.isfinite(np.dot(flat, flat)):
                return True
    return bool(np.isfinite(values).all())


def _columns(rows: Any, columns: np.ndarray) -> Any:
    if is_sparse(rows):
        chosen = rows[:, columns]
        chosen.sort_indices()
        return chosen
    return rows.take(columns, axis=1, mode="clip") if rows.flags.c_contiguous else rows[:, columns]


@dataclass(frozen=True)
class Preparation:
    steps: RowSteps
    columns: np.ndarray | None = None  # of the input, in the model's order; None for all
    blank: np.ndarray | None = None  # columns of the input that must be NaN in every row
    missing: str = "error"
    fill: np.ndarray | None = None  # for `mean`; until it is known, a gap is an error
    checked: bool = False  # the rows are known to have no gaps

    def select(self, rows: Any) -> Any:
        """Steps and columns alone, with the gaps left in."""
        if self.steps.uses_whole_row:
            rows = self.steps.normalized(rows)
        if self.columns is not None:
            rows = _columns(rows, self.columns)
        if self.steps.log1p:
            rows, values = as_float64(rows, copy=not self.steps.uses_whole_row)
            if values.size and not values.min() > -1:
                self._refuse(rows, values, np.isfinite(values) & (values <= -1))
            with np.errstate(all="ignore"):
                np.log1p(values, out=values)
        return rows

    def _refuse(self, rows: Any, values: np.ndarray, bad: np.ndarray) -> None:
        """Raise for the first of the bad values, if there is any."""
        row, column = _places(rows, bad)
        if len(row):
            origin = column[0] if self.columns is None else self.columns[column[0]]
            raise BadValue(int(row[0]), int(origin), float(values[bad][0]))

    def apply(self, rows: Any) -> Prepared:
        if self.blank is not None:
            self._check_blank(rows)
        rows = self.select(rows)
        if self.checked or _all_finite(rows.data if is_sparse(rows) else rows):
            return Prepared(rows, None)
        return self._handle_gaps(rows)

    def _check_blank(self, rows: Any) -> None:
        assert self.blank is not None
        values = densified(_columns(rows, self.blank))
        gaps = np.isnan(values)
        if not gaps.all():
            row, at = np.argwhere(~gaps)[0]
            raise BadValue(int(row), int(self.blank[at]), float(values[row, at]), in_blank=True)

    def _handle_gaps(self, rows: Any) -> Prepared:
        values = rows.data if is_sparse(rows) else rows
        bad = ~np.isfinite(values)
        blank = row_sums(rows, np.isnan(values).astype(np.int32)) == rows.shape[1]
        bad &= ~(np.repeat(blank, np.diff(rows.indptr)) if is_sparse(rows) else blank[:, None])
        row, column = _places(rows, bad)
        kept = ~blank
        if self.missing == "drop-rows":
            kept[row] = False
        elif len(row) and self.fill is not None:
            rows = rows.astype(np.float64)
            (rows.data if is_sparse(rows) else rows)[bad] = self.fill[column]
        else:
            self._refuse(rows, values, bad)
        gaps = np.bincount(column, minlength=rows.shape[1]) if len(row) else None
        if kept.all():
            return Prepared(rows, None, gaps)
        return Prepared(rows[kept], kept, gaps, int(blank.sum()))


def check_weights(weights: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
    """The weights of the kept rows."""
    weights = np.asarray(weights, np.float64)
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)) & (kept is None or kept))
    if len(bad):
        raise BadValue(int(bad[0]), None, float(weights[bad[0]]))
    return weights if kept is None else weights[kept]


@dataclass(frozen=True)
class Census:
    """Where the gaps are, over the rows that are not wholly NaN."""

    rows: int
    present: np.ndarray  # finite values in each column
    weight: np.ndarray  # of those
    mean: np.ndarray  # of those

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray | None) -> "Census":
        weights = np.ones(len(rows)) if weights is None else weights
        finite = np.isfinite(rows)
        first = np.nan_to_num(rows[finite.argmax(axis=0), np.arange(rows.shape[1])], posinf=0)
        sums = weights @ np.where(finite, rows - first.astype(np.float64), 0)
        weight = weights @ finite
        mean = np.where(weight > 0, first + sums / weight.clip(1e-300), 0)
        return cls(int((~np.isnan(rows).all(axis=1)).sum()), finite.sum(axis=0), weight, mean)

    def merge(self, other: "Census") -> "Census":
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * (other.weight / weight.clip(1e-300))
        return Census(self.rows + other.rows, self.present + other.present, weight, mean)
