"""A stored result as labelled arrays, of which those along the rows are read on request."""

from typing import cast

import numpy as np

from bigpca.linalg.modes import Modes
from bigpca.readers.arrays.regions import Region
from bigpca.results.arrays import StoredArray
from bigpca.results.format import stored_names
from bigpca.results.labelled import Labelled, labelled
from bigpca.results.result import Result
from bigpca.types import Rotation


class LazyRows:
    """A stored array that is indexed by slices. Scores go through `modes`, a whole row at once."""

    def __init__(self, result: Result, name: str, modes: Modes | None) -> None:
        self._result, self._grid, self._modes = result, result.grid(name), modes
        self.shape, self.chunks = self._grid.shape, self._grid.chunks
        self.ndim, stored = len(self.shape), self._grid.dtype
        # NetCDF has no float16.
        self.dtype = np.dtype(np.float32 if stored == np.float16 else stored)
        if stored.kind not in "biuf":
            self.dtype = np.dtype(object)

    def __getitem__(self, region: Region) -> np.ndarray:
        region = tuple(slice(*s.indices(n)[:2]) for s, n in zip(region, self.shape, strict=True))
        try:
            [values] = [part.astype(self.dtype) for part in self._grid.regions([region])]
        finally:  # or else these rows could be another model's
            self._result.check_unreplaced()
        return self._modes.scores(values) if self._modes else values


def row_array_names(result: Result) -> list[str]:
    """The outputs, labels and coordinates that lie along the sample axes."""
    samples = result.attrs["samples"]
    dims = set(stored_names(samples["dims"] if samples else ()))
    return [name for name, node in result.arrays().items() if dims & {*node["dimension_names"]}]


def labelled_result(result: Result, rotate: Rotation | None) -> Labelled:
    fitted, nodes, rows = result.fitted(), result.arrays(), {}
    modes = Modes.of(fitted.model, rotate)
    for name in row_array_names(result):
        values = cast(np.ndarray, LazyRows(result, name, modes if name == "scores" else None))
        node = nodes[name]
        rows[name] = StoredArray(tuple(node["dimension_names"]), values, node["attributes"])
    return labelled(fitted, modes, rows, rotate)
