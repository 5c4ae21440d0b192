"""The whole job done with other libraries, each at its best fair settings.

A peer brings its own fit. All share one second pass, which is cheaper than their `transform`
followed by a residual: one read, one product, and uncompressed outputs.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
import zarr
from dask.callbacks import Callback
from threadpoolctl import threadpool_limits

from .lazy_inputs import open_rows
from .workloads import DIRECTIONS, Job, Outcome

Model = tuple[np.ndarray, np.ndarray, np.ndarray]  # mean, k×d components, eigenvalues


@contextmanager
def tuned(job: Job) -> Iterator[None]:
    """zarr's fastest pipeline; one BLAS thread inside dask's tasks and all of them outside."""
    limits: list[threadpool_limits] = []
    blas = Callback(
        start=lambda *_: limits.append(threadpool_limits(1, "blas")),
        finish=lambda *_: limits.pop().restore_original_limits(),
    )
    _use_fused_pipeline()
    if job.scheduler:
        import distributed

        distributed.get_client(job.scheduler).run(_use_fused_pipeline)
    # With spare threads, a link stays busy while blocks are multiplied.
    threads = 2 * job.threads if job.url else job.threads
    with dask.config.set(num_workers=threads), blas:
        yield


def _use_fused_pipeline() -> None:
    if hasattr(zarr.core.codec_pipeline, "FusedCodecPipeline"):
        zarr.config.set({"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"})
        zarr.config.set({"codec_pipeline.max_workers": 1})  # the callers' threads are enough


def project(block: Any, mean: Any, axes: Any) -> tuple[Any, Any]:
    """Scores, and row errors by Pythagoras, for a numpy, CuPy or CSR block."""
    if scipy.sparse.issparse(block):
        scores = block @ axes - mean @ axes
        squares = type(block)((block.data**2, block.indices, block.indptr), block.shape)
        norms = squares @ np.ones_like(mean) - 2 * (block @ mean) + mean @ mean
    else:
        centred = block - mean
        scores, norms = centred @ axes, np.einsum("ij,ij->i", centred, centred)
    return scores, norms - np.einsum("ij,ij->i", scores, scores)


def write_rows(
    blocks: Sequence[Any], rows: int, model: Model, job: Job, projection: Any = project
) -> None:
    """The second pass: both outputs from one dask compute."""
    n, k, dtype = job.workload.n, job.workload.k, job.workload.float_type
    group = zarr.open_group(job.output, mode="w")
    settings = {"dtype": dtype, "compressors": None, "config": {"write_empty_chunks": True}}
    outputs = (
        group.create_array("scores", shape=(n, k), chunks=(rows, k), **settings),
        group.create_array("reconstruction_error", shape=(n,), chunks=(rows,), **settings),
    )
    mean, axes = (dask.delayed(np.array(part.T, dtype, order="C")) for part in model[:2])

    @dask.delayed
    def write(block: Any, start: int, mean: np.ndarray, axes: np.ndarray) -> None:
        for output, result in zip(outputs, projection(block, mean, axes), strict=True):
            output[start : start + rows] = result

    dask.compute(*(write(block, i * rows, mean, axes) for i, block in enumerate(blocks)))


def out_of_core(fit: str, job: Job, **settings: int) -> Outcome:
    """The whole job, around the function of this module that `fit` names."""
    with tuned(job):
        x = open_rows(job)
        model = globals()[fit](x, job, **settings)
        write_rows(x.to_delayed().ravel(), x.chunksize[0], model, job)
    return Outcome(model[2], note=", ".join(f"{name} {value}" for name, value in settings.items()))


def scanpy_as_documented(job: Job) -> Outcome:
    """What a user gets from scanpy's and dask's manuals, with none of the tuning here."""
    import anndata
    import scanpy

    x = da.from_zarr(job.input, chunks=open_rows(job).chunksize)
    data = anndata.AnnData(x)
    scanpy.pp.pca(data, job.workload.k, svd_solver="covariance_eigh")
    scores = data.obsm["X_pca"]
    residuals = x - x.mean(axis=0).compute() - scores @ data.varm["PCs"].T
    outputs = {"scores": scores, "reconstruction_error": (residuals**2).sum(axis=1)}
    dask.compute(*(y.to_zarr(job.output / name, compute=False) for name, y in outputs.items()))
    return Outcome(data.uns["pca"]["variance"].astype("float64") * len(x) / (len(x) - 1))


def sklearn_in_ram(job: Job) -> Outcome:
    from sklearn.decomposition import PCA

    with tuned(job):
        stored = open_rows(job)
        x, rows = np.empty(stored.shape, stored.dtype), stored.chunksize[0]
        da.store(stored, x, lock=False)
        model = _fitted(PCA(job.workload.k, random_state=0).fit(x))
        write_rows([x[i : i + rows] for i in range(0, len(x), rows)], rows, model, job)
    return Outcome(model[2])


def cupy(job: Job) -> Outcome:
    """Upload everything, centre, one product, eigh: for data that fits the GPU."""
    import cupy as cp

    def on_device(block: Any, mean: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
        return [part.get() for part in project(block, cp.asarray(mean), cp.asarray(axes))]

    with tuned(job):
        host, k = open_rows(job), job.workload.k
        blocks = dask.compute(*map(dask.delayed(cp.asarray), host.to_delayed().ravel()))
        mean = sum(block.sum(axis=0, dtype="float64") for block in blocks) / len(host)
        centred = (block - mean.astype(block.dtype) for block in blocks)
        scatter = sum((block.T @ block).astype("float64") for block in centred)
        values, vectors = (part.get() for part in cp.linalg.eigh(scatter / (len(host) - 1)))
        model = _largest(mean.get(), values, vectors, k)
        write_rows(blocks, host.chunksize[0], model, job, on_device)
    return Outcome(model[2])


def _fitted(pca: Any) -> Model:
    return pca.mean_, pca.components_, pca.explained_variance_


def _largest(mean: np.ndarray, values: np.ndarray, vectors: np.ndarray, k: int) -> Model:
    order = np.argsort(-values)[:k]
    return mean, vectors[:, order].T, values[order]


def scanpy(x: da.Array, job: Job) -> Model:
    # What scanpy.pp.pca(svd_solver="covariance_eigh") calls. That function drops the mean, which
    # the row errors need, and another pass for it would be unfair.
    from scanpy.preprocessing._pca._dask import PCAEighDask

    mean, components, values = _fitted(PCAEighDask(job.workload.k).fit(x))
    return mean, components, values.astype("float64") * len(x) / (len(x) - 1)  # it divides by n


def dask_cov(x: da.Array, job: Job) -> Model:
    d, k = job.workload.d, job.workload.k
    mean, covariance = dask.compute(x.mean(axis=0), da.cov(x, rowvar=False))
    return _largest(mean, *scipy.linalg.eigh(covariance, subset_by_index=(d - k, d - 1)), k)


def dask_ml(x: da.Array, job: Job) -> Model:
    from dask_ml.decomposition import PCA

    return _fitted(PCA(job.workload.k, svd_solver="full").fit(x))


def sklearn_incremental(x: da.Array, job: Job) -> Model:
    from sklearn.decomposition import IncrementalPCA

    return _fit_by_block(IncrementalPCA(job.workload.k, copy=False), x, job)


def sklearnex(x: da.Array, job: Job) -> Model:
    from sklearnex.preview.decomposition import IncrementalPCA

    return _fit_by_block(IncrementalPCA(job.workload.k, copy=False), x, job)


def _fit_by_block(pca: Any, x: da.Array, job: Job) -> Model:
    """`partial_fit`, while another thread decodes the next block."""
    from sklearn import config_context

    array, rows = zarr.open_array(job.input, mode="r"), x.chunksize[0]
    with ThreadPoolExecutor(1) as pool, config_context(assume_finite=True):
        ahead = pool.submit(array.__getitem__, slice(rows))
        for stop in range(rows, len(x) + rows, rows):
            block = ahead.result()
            ahead = pool.submit(array.__getitem__, slice(stop, stop + rows))
            pca.partial_fit(block)
    return _fitted(pca)


def xeofs(x: da.Array, job: Job) -> Model:
    import xarray
    from xeofs.single import EOF

    data = xarray.DataArray(x, {"time": np.arange(x.shape[0]), "cell": np.arange(x.shape[1])})
    eof = EOF(job.workload.k, check_nans=False, random_state=0).fit(data, "time")
    mean = eof.preprocessor.scaler.transformers[0].mean_
    return (
        mean.values,
        eof.components().transpose("mode", ...).values,
        eof.explained_variance().values,
    )


def svd_compressed(x: da.Array, job: Job, width: int, iterations: int) -> Model:
    """`width` random vectors; QR between the iterations, without which float32 stalls."""
    k, mean = job.workload.k, x.mean(axis=0).compute()
    _, *factors = da.linalg.svd_compressed(
        x - mean, k, "QR", iterations, n_oversamples=width - k, seed=0, compute=True
    )
    singular, components = dask.compute(*factors)
    return mean, components, singular.astype("float64") ** 2 / (len(x) - 1)


def lobpcg(x: da.Array, job: Job) -> Model:
    """scipy's block solver on a streamed covariance: one pass an iteration.

    It is told the signal's rank and the tolerance that gives 1e-6, which a user would not know.
    """
    n, d = x.shape

    def total(work: Callable[..., np.ndarray], *arguments: np.ndarray) -> np.ndarray:
        parts = [dask.delayed(work)(block, *arguments) for block in x.to_delayed().ravel()]
        while len(parts) > 1:
            parts = [dask.delayed(sum)(parts[i : i + 4]) for i in range(0, len(parts), 4)]
        return parts[0].compute()

    def product(block: Any, vectors: np.ndarray) -> np.ndarray:
        if not scipy.sparse.issparse(block):
            block = block - mean
            return (block.T @ (block @ vectors)).astype("float64")
        scores = block @ vectors - mean @ vectors
        return (block.T @ scores).astype("float64") - np.outer(mean, scores.sum(axis=0))

    def covariance(vectors: np.ndarray) -> np.ndarray:
        return total(product, np.ascontiguousarray(vectors, x.dtype)) / (n - 1)

    sums = total(lambda block: np.asarray(block.sum(axis=0), "float64").ravel())
    mean = (sums / n).astype(x.dtype)
    start = np.random.default_rng(0).standard_normal((d, DIRECTIONS))
    tolerance = 1e-3 * job.reference[-1]
    values, vectors = scipy.sparse.linalg.lobpcg(covariance, start, tol=tolerance, maxiter=50)
    return _largest(mean, values, vectors, job.workload.k)
