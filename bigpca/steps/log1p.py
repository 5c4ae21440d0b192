"""`--log1p`: log(1 + x), which keeps sparse rows sparse."""

from typing import Self

import numpy as np

from bigpca.errors import InputError
from bigpca.matrices import as_float64
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span
from bigpca.steps.step import PreparedRows, RowStep, StepSettings, stored_values

ROWS_SEEN = 100
LARGEST_LOGARITHM = 24  # to base 2, of ten million counts


class Log1p(RowStep):
    changes_values = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        return cls() if settings.options.log1p else None

    def units(self, before: str) -> str:
        return f"log1p({before})"

    def apply(self, rows: PreparedRows) -> PreparedRows:
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        rows = rows._replace(values=matrix, is_private=True)
        if values.size and not values.min() > -1:  # also if the minimum is NaN
            rows.refuse(np.isfinite(values) & (values <= -1), "--log1p needs values above -1")
        with np.errstate(all="ignore"):
            np.log1p(values, out=values)
        return rows


def refuse_logarithms(dataset: Dataset) -> None:
    """An input may say that it is logged after its counts were restored, so its values decide."""
    for number, source in enumerate(dataset.sources):
        if not source.schema.is_logged:
            continue
        first_rows = Span(number, 0, min(ROWS_SEEN, source.n_rows or 0))
        for block in dataset.blocks_on_driver(first_rows):
            values = stored_values(block.values)
            values = values[np.isfinite(values)]
            if (values % 1).any() and values.max() <= LARGEST_LOGARITHM:
                raise InputError(
                    f'{source.location or "the input"} has uns["log1p"] and holds no counts, so '
                    "--log1p would take the logarithm twice.\nChoose the raw counts with "
                    "--variable, or fit without --normalize-total and --log1p."
                )
