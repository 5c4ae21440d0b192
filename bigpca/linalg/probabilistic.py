"""The Gaussian that probabilistic PCA (Tipping and Bishop) fits to the analysed rows.

It has each component's variance along that component, and the noise variance in all other
directions.
"""

import numpy as np

from bigpca.linalg.model import Model


def model_covariance(model: Model) -> np.ndarray:
    """Of shape (d, d)."""
    return _with_eigenvalues(model, model.variance, model.noise_variance)


def model_precision(model: Model) -> np.ndarray:
    """The covariance's inverse (d, d); its pseudo-inverse if a direction has no variance."""
    noise = model.noise_variance
    return _with_eigenvalues(model, model.inverse_variance, 1 / noise if noise else 0.0)


def _with_eigenvalues(model: Model, of_components: np.ndarray, of_others: float) -> np.ndarray:
    matrix = (model.components.T * (of_components - of_others)) @ model.components
    matrix[np.diag_indices_from(matrix)] += of_others
    return matrix
