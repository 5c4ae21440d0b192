"""The float64 SVD that every result is held to, and data to try it on."""

import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import zarr


@dataclass
class Reference:
    mean: np.ndarray
    centred: np.ndarray
    values: np.ndarray
    vectors: np.ndarray

    def scores(self, k):
        return self.centred @ self.vectors[:k].T

    def errors(self, k):
        return ((self.centred - self.scores(k) @ self.vectors[:k]) ** 2).sum(axis=1)


def svd(rows, ddof=1, standardize=False, center=True):
    rows = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, np.float64)
    shifted = rows - rows[0]
    offset = shifted.mean(axis=0)
    centred = shifted - offset if center else rows
    if standardize:
        deviation = shifted.std(axis=0, ddof=ddof)
        centred = centred / np.where(deviation > 0, deviation, 1)
    _, singular, vectors = np.linalg.svd(centred, full_matrices=False)
    sizes = np.abs(vectors)
    lead = (sizes >= (1 - 1e-4) * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
    vectors *= np.sign(vectors[np.arange(len(vectors)), lead])[:, None]
    return Reference(rows[0] + offset, centred, singular**2 / (len(rows) - ddof), vectors)


def tolerance(dtype):
    return 1e-6 if np.can_cast(dtype, np.float32) else 1e-9


def assert_exact(values, components, reference, limit, ddof=1):
    """The accuracy that the docs promise for eigenvalues and eigenvectors."""
    k, top = len(values), reference.values[0]
    promised = reference.values[:k] >= 1e-13 * top
    np.testing.assert_allclose(values[promised], reference.values[:k][promised], rtol=limit)
    assert (values[~promised] < 2e-13 * top).all()
    assert (values[reference.values[:k] < 1e-16 * top] == 0).all()
    image = (
        reference.centred.T @ (reference.centred @ components.T) / (len(reference.centred) - ddof)
    )
    assert np.linalg.norm(image - components.T * values, axis=0).max() <= limit * top
    np.testing.assert_allclose(components @ components.T, np.eye(k), atol=1e-10)


def with_spectrum(n, d, variances, seed=0, offset=0.0, dtype=np.float64):
    """Rows whose sample covariance has exactly these eigenvalues, before rounding to `dtype`."""
    random, rank = np.random.default_rng(seed), len(variances)
    left = random.standard_normal((n, rank))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(random.standard_normal((d, rank)))[0]
    return ((left * np.sqrt(np.multiply(variances, n - 1))) @ right.T + offset).astype(dtype)


def signal(n, d, rank=5, seed=0, dtype=np.float64, noise=0.1):
    """A few strong directions, the same for every seed, plus noise and offsets."""
    fixed, random = np.random.default_rng(d), np.random.default_rng(seed)
    directions = (
        np.linalg.qr(fixed.standard_normal((d, rank)))[0].T * (10 / np.arange(1, rank + 1))[:, None]
    )
    rows = random.standard_normal((n, rank)) @ directions + fixed.uniform(-5, 5, d)
    return (rows + noise * random.standard_normal((n, d))).astype(dtype)


def arrays(path):
    """A result's top-level arrays, read by zarr alone."""
    return {name: array[...] for name, array in zarr.open_group(str(path), mode="r").arrays()}


def attributes(path):
    return zarr.open_group(str(path), mode="r").attrs.asdict()


def assert_result(path, rows, k, **settings):
    """A stored result, signs included, against the SVD."""
    found, reference, limit = arrays(path), svd(rows, **settings), tolerance(rows.dtype)
    components = found["components"].reshape(k, -1)
    assert_exact(found["explained_variance"], components, reference, limit, settings.get("ddof", 1))
    np.testing.assert_allclose(components, reference.vectors[:k], atol=1e3 * limit)
    if "scores" in found:
        size = np.sqrt(reference.values[0])
        scores, errors = found["scores"].reshape(-1, k), found["reconstruction_error"].ravel()
        np.testing.assert_allclose(scores, reference.scores(k), atol=100 * limit * size)
        np.testing.assert_allclose(
            errors, reference.errors(k), rtol=1e-4 if limit > 1e-9 else 1e-9, atol=1e-24 * size**2
        )


def command(*words, code=0, **details):
    """Run the command line as a user does."""
    done = subprocess.run(
        [sys.executable, "-m", "bigpca", *map(str, words)],
        capture_output=True,
        text=True,
        timeout=240,
        **details,
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def summary_of(*words, **details):
    return json.loads(command(*words, "--json", **details).stdout)


def assert_model(path, rows, limit=1e-9, **settings):
    found = arrays(path)
    assert attributes(path)["n_samples"] == len(rows)
    assert_exact(found["explained_variance"], found["components"], svd(rows, **settings), limit)


def append(path, rows):
    zarr.open_array(path).append(rows)
