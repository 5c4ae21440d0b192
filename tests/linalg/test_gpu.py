"""`--device cuda`, to the same accuracy. These run only where CuPy finds a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import assert_result, signal, svd, with_spectrum

import bigpca
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.projection import Projector

cupy = pytest.importorskip("cupy", reason="needs a GPU, and CuPy")
pytestmark = pytest.mark.skipif(not cupy.is_available(), reason="needs a GPU")


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("solver", ["scatter", "gram", "krylov"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int16, np.int64])
def test_every_route_and_dtype(solver, dtype, store, out):
    rows = (20 * signal(900, 130) + 300).astype(dtype)
    bigpca.run(store(rows), out, k=5, solver=solver, device="cuda", standardize=True, threads=4)
    assert_result(out, rows, 5, standardize=True)


def test_a_steep_spectrum_takes_its_second_pass_there_too():
    rows = with_spectrum(3000, 40, np.logspace(0, -12, 20))
    pca = bigpca.PCA(20, device="cuda").fit(rows)
    np.testing.assert_allclose(pca.explained_variance_, svd(rows).values[:20], rtol=1e-9)


def test_weights_masks_and_column_order_in_memory():
    rows = np.asfortranarray(signal(50_000, 30))
    rows[:, 4], repeats = np.nan, np.arange(50_000) % 3
    on_gpu, on_cpu = (
        bigpca.PCA(4, device=d).fit(rows, sample_weight=repeats) for d in ("cuda", "cpu")
    )
    np.testing.assert_allclose(on_gpu.components_, on_cpu.components_, atol=1e-12)
    np.testing.assert_allclose(
        on_gpu.reconstruction_error(rows), on_cpu.reconstruction_error(rows), rtol=1e-9
    )


def test_threads_that_start_together_share_one_projector():
    """Each has its own stream, so none may read an array that another is still making."""
    n_threads = 8
    together = threading.Barrier(n_threads)

    def scores_of(projector, rows):
        together.wait()
        return projector.project(rows).scores

    with ThreadPoolExecutor(n_threads) as pool:
        for attempt in range(20):
            # A new mean each time, so that what the last attempt left in GPU memory is wrong.
            rows = signal(200_000, 12) + 100 * attempt
            model = bigpca.PCA(3, standardize=True).fit(rows)._fitted.model
            expected = Projector(model, Arithmetic()).project(rows).scores
            shared = Projector(model, Arithmetic(device="cuda"))
            for task in [pool.submit(scores_of, shared, rows) for _ in range(n_threads)]:
                np.testing.assert_allclose(task.result(), expected, atol=1e-9)
