"""Seeded test matrices and their true eigenvalues, in memory and without bigpca."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse
from threadpoolctl import threadpool_limits

from .workloads import CHUNK_BYTES, CORES, DIRECTIONS, Workload

Matrix = Any  # a numpy array or a CSR matrix
CLASSES = 10  # of a sorted input


def generate(workload: Workload) -> tuple[Matrix, np.ndarray]:
    """The values (n, d), and directions (d, 64) near which the leading components lie."""
    if workload.is_sparse:
        return sparse(workload)
    return dense(workload) if workload.spectrum == "gap" else harmonic(workload)


def over_slices(work: Callable[[slice], Any], length: int, step: int) -> Iterator[Any]:
    """Map `work` over slices of an axis, a thread to a core."""
    slices = [slice(start, min(start + step, length)) for start in range(0, length, step)]
    with threadpool_limits(1), ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(work, slices)


def dense(workload: Workload) -> tuple[Matrix, np.ndarray]:
    """Directions with deviations 30/i, noise of 0.1 and offsets up to 5; and those directions."""
    n, d = workload.n, workload.d
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.standard_normal((d, min(d, DIRECTIONS))))[0]
    deviations = 30 / np.arange(1, directions.shape[1] + 1)
    signal = (directions * deviations).T.astype(workload.float_type)
    offsets = rng.uniform(0, 5, d).astype(signal.dtype)
    x = np.empty((n, d), workload.dtype)

    def fill(rows: slice) -> None:
        rng, count = np.random.default_rng([1, rows.start]), rows.stop - rows.start
        block = rng.standard_normal((count, d), signal.dtype)
        block *= 0.1
        block += offsets
        block += rng.standard_normal((count, len(signal)), signal.dtype) @ signal
        if workload.dtype == "uint8":
            block = np.clip(block * 12 + 98, 0, 255)
        x[rows] = block.round(4) if workload.kind == "csv" else block

    list(over_slices(fill, n, workload.rows_in(CHUNK_BYTES // 4)))
    return x, directions


def harmonic(workload: Workload) -> tuple[Matrix, np.ndarray]:
    """All d directions, with variances 900/i, and offsets up to 5; and the leading directions."""
    n, d, leading = workload.n, workload.d, min(workload.d, DIRECTIONS)
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], d).astype(workload.float_type)
    offsets = rng.uniform(0, 5, d).astype(signs.dtype)
    deviations = (30 / np.sqrt(np.arange(1, d + 1))).astype(signs.dtype)
    x = np.empty((n, d), workload.dtype)

    def rotate(scores: np.ndarray) -> np.ndarray:
        """Spreads each direction over all features, without a d×d matrix."""
        return scipy.fft.idct(scores, norm="ortho") * signs

    def fill(rows: slice) -> None:
        rng, count = np.random.default_rng([1, rows.start]), rows.stop - rows.start
        scores = rng.standard_normal((count, d), signs.dtype)
        if workload.spectrum == "sorted":
            # A leading direction has a mean and a spread in one class, and is zero in the others.
            classes = np.arange(rows.start, rows.stop) * CLASSES // n
            own = classes[:, None] == np.arange(leading) % CLASSES
            scores[:, :leading] = own * (scores[:, :leading] + 1) * np.sqrt(CLASSES / 2)
        x[rows] = rotate(scores * deviations) + offsets

    list(over_slices(fill, n, workload.rows_in(CHUNK_BYTES // 4)))
    return x, rotate(np.eye(leading, d)).T


def sparse(workload: Workload) -> tuple[Matrix, np.ndarray]:
    """Cells of several types over genes of uneven density; and how the types' means differ."""
    n, d, types = workload.n, workload.d, DIRECTIONS + 1
    rng = np.random.default_rng(0)
    # Each type turns up its own marker genes, which get about a third of its counts.
    markers = rng.random((types, d)) < workload.density / 3
    base = rng.lognormal(0, 1.2, d)
    shares = base / base.sum() + markers * (1.5 / (workload.density * d))
    shares /= shares.sum(axis=1, keepdims=True)
    draws = round(workload.density * d)
    for _ in range(10):  # a gene drawn twice counts once, so draw more
        draws = round(draws * workload.density / -np.expm1(-draws * shares).mean())
    urns = np.stack([rng.choice(d, 2**16, p=share).astype("int32") for share in shares])
    sizes = np.arange(1, types + 1) ** -0.5

    def block(rows: slice) -> Matrix:
        rng, count = np.random.default_rng([1, rows.start]), rows.stop - rows.start
        kinds = rng.choice(types, (count, 1), p=sizes / sizes.sum())
        genes = urns[kinds, rng.integers(2**16, size=(count, draws), dtype="uint16")]
        genes.sort(axis=1)
        first = np.diff(genes, axis=1, prepend=np.int32(-1)) > 0
        starts = np.append(0, first.sum(axis=1).cumsum()).astype("int32")
        counts = rng.standard_exponential(starts[-1], "float32") + 1
        counts += 4 * markers[kinds, genes][first].astype("float32")
        return scipy.sparse.csr_matrix((np.log1p(counts), genes[first], starts), (count, d))

    x = scipy.sparse.vstack(list(over_slices(block, n, workload.rows_in(CHUNK_BYTES // 4))))
    means = -np.expm1(-draws * shares) * (1 + 1.7 * markers)
    return x.tocsr(), (means[1:] - means[0]).T


def eigenvalues(x: Matrix, workload: Workload, guess: np.ndarray) -> np.ndarray:
    """The covariance's k largest eigenvalues, in float64, right to about 1e-9."""
    n, step = workload.n, workload.rows_in(CHUNK_BYTES // 2)
    sums = over_slices(lambda rows: x[rows].astype("float64").sum(axis=0), n, step)
    mean = np.asarray(sum(sums)).ravel() / n
    if min(x.shape) > (1000 if scipy.sparse.issparse(x) else 2048):
        return _krylov(x, mean, guess, workload.k, step) / (n - 1)
    if scipy.sparse.issparse(x):
        x = x.toarray()
    gram = np.zeros((min(x.shape),) * 2)
    for start in range(0, max(x.shape), 4096):
        part = slice(start, start + 4096)
        tile = x[part] - mean if n >= workload.d else (x[:, part] - mean[part]).T
        gram += tile.T @ tile
    return scipy.linalg.eigvalsh(gram)[::-1][: workload.k] / (n - 1)


def _krylov(x: Matrix, mean: np.ndarray, block: np.ndarray, k: int, step: int) -> np.ndarray:
    """Block Lanczos on the scatter matrix; starting from the planted directions saves passes."""

    def product(rows: slice) -> np.ndarray:
        tile = x[rows].astype("float64")
        scores = tile @ block - mean @ block
        return tile.T @ scores - np.outer(mean, scores.sum(axis=0))

    basis = images = np.empty((len(mean), 0))
    for _ in range(40):
        for _ in range(2):  # once leaves rounding that grows as the solver converges
            block = np.ascontiguousarray(np.linalg.qr(block - basis @ (basis.T @ block))[0])
        image = sum(over_slices(product, x.shape[0], step))
        basis, images, block = np.hstack([basis, block]), np.hstack([images, image]), image
        values, vectors = scipy.linalg.eigh(basis.T @ images)
        values, vectors = values[::-1][:k], vectors[:, ::-1][:, :k]
        residuals = np.linalg.norm(images @ vectors - basis @ vectors * values, axis=0)
        # A Ritz value's error goes with the square of its residual.
        if ((residuals / values) ** 2).max() < 1e-9:
            return values
    raise RuntimeError("the reference eigenvalues did not converge")
