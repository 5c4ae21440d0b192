"""How far a model has moved."""

import numpy as np

from bigpca.linalg.model import Model


def principal_angles(old: Model, new: Model) -> np.ndarray:
    """Degrees between the two subspaces, largest first, over components that have variance."""
    spans = sorted((m.components[m.inverse_variance > 0] for m in (old, new)), key=len)
    # From the sines, which resolve small angles.
    outside = spans[0] - (spans[0] @ spans[1].T) @ spans[1]
    sines = np.sqrt(np.linalg.eigvalsh(outside @ outside.T).clip(0, 1))
    return np.degrees(np.arcsin(sines[::-1]))


def mean_shift(old: Model, new: Model) -> float:
    """The distance between the means, in units of the old rows' root-mean-square spread."""
    gap = (new.standardization.mean - old.standardization.mean) + (
        new.standardization.residue - old.standardization.residue
    )
    return float(np.linalg.norm(gap / old.standardization.scale) / np.sqrt(old.total_variance or 1))
