"""The stored times and labels of the rows, read in pieces since they may not fit in memory."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from bigpca.readers.schema import Coordinate
from bigpca.results.format import stored_name
from bigpca.results.result import Result

BATCH_ROWS = 1 << 16
CODE = np.dtype(np.int16)
TEXT_COPIES = 4  # of a chunk of labels, as zarr decodes it


def in_batches(blocks: Iterable[np.ndarray], width: int) -> Iterator[np.ndarray]:
    """The leading columns of blocks (n, ≥ width), each as a row, in batches of one height."""
    batch, filled = np.empty((width, BATCH_ROWS)), 0
    for block in blocks:
        rest = block[:, :width]
        while len(rest):
            part, rest = rest[: BATCH_ROWS - filled], rest[BATCH_ROWS - filled :]
            batch[:, filled : filled + len(part)] = part.T
            filled = (filled + len(part)) % BATCH_ROWS
            if not filled:
                yield batch
    if filled:
        yield batch[:, :filled]


def stored_labels(result: Result) -> dict[str, str]:
    """The arrays that label the rows, by the names that the input gave them."""
    samples = result.samples_document
    arrays = {name: stored_name(name) for name, dims in samples["coords"].items() if dims}
    if samples["label_name"] is not None:
        arrays[samples["label_name"]] = stored_name(samples["dims"][0])
    return arrays


def chunk_bytes(result: Result, stored: str) -> int:
    """The memory that reading one chunk of an array takes."""
    return result.grid(stored).read_bytes(0) + TEXT_COPIES * result.text_chunk_bytes(stored)


class RowCoordinate:
    """A time or label for each index of one sample axis."""

    def __init__(self, result: Result, name: str, stored: str) -> None:
        node, samples = result.arrays()[stored], result.samples_document
        axis = [stored_name(dim) for dim in samples["dims"]].index(node["dimension_names"][0])
        self.name, self.stored, self.attrs = name, stored, node["attributes"]
        self.dim: str = samples["dims"][axis]
        self.is_text = node["data_type"] == "string"
        self.is_time = Coordinate((), np.empty(0), self.attrs).is_time
        self.read_bytes = chunk_bytes(result, stored)
        self._grid = result.grid(stored)
        self._starts = range(0, self._grid.shape[0], self._grid.chunks[0])
        # What `batches` holds: two chunks' codes, and a batch of them with its row numbers.
        self.held_bytes = 2 * CODE.itemsize * self._grid.chunks[0] + 4 * 8 * BATCH_ROWS
        # Rows go through the axis so many times, and stay at each index for so many rows.
        self._rounds = math.prod(samples["shape"][:axis])
        self._stride = math.prod(samples["shape"][axis + 1 :])

    def _chunk(self, start: int) -> list[np.ndarray]:
        """The values of the chunk that begins there, `BATCH_ROWS` at most in each piece."""
        stop = min(start + self._grid.chunks[0], self._grid.shape[0])
        [chunk] = self._grid.regions([(slice(start, stop),)])
        return np.split(chunk, range(BATCH_ROWS, len(chunk), BATCH_ROWS))

    def pieces(self) -> Iterator[np.ndarray]:
        """All its values, in order."""
        for start in self._starts:
            yield from self._chunk(start)

    def batches(self, code: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        """A small integer for each row, batch for batch with the scores; `code` makes those."""
        for [codes] in in_batches(self._coded_rows(code), width=1):
            yield codes.astype(np.intp)

    def _coded_rows(self, code: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        @lru_cache(maxsize=1)  # only the codes are held, so that several labels fit at once
        def codes_from(start: int) -> np.ndarray:
            return np.concatenate([code(piece).astype(CODE) for piece in self._chunk(start)])

        for _ in range(self._rounds):
            for codes in map(codes_from, self._starts):
                count = len(codes) * self._stride
                for first in range(0, count, BATCH_ROWS):
                    rows = np.arange(first, min(first + BATCH_ROWS, count))
                    yield codes[rows // self._stride, None]
