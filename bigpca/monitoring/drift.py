"""How far a model has moved."""

import numpy as np

from bigpca.linalg.model import Model


def principal_angles(old: Model, new: Model) -> np.ndarray:
    """Degrees between the two subspaces, largest first, over components that have variance."""
    outside = _outside(old, new)  # from the sines, which resolve small angles
    sines = np.sqrt(np.linalg.eigvalsh(outside @ outside.T).clip(0, 1))
    return np.degrees(np.arcsin(sines[::-1]))


def turn_by_feature(old: Model, new: Model) -> np.ndarray:
    """Each feature's part (d,) in the squared sines of the principal angles."""
    return (_outside(old, new) ** 2).sum(axis=0)


def _outside(old: Model, new: Model) -> np.ndarray:
    """What lies outside the larger subspace of the smaller one's components (k, d)."""
    spans = [model.components[model.inverse_variance > 0] for model in (old, new)]
    smaller, larger = sorted(spans, key=len)
    return smaller - (smaller @ larger.T) @ larger


def mean_shift(old: Model, new: Model) -> float:
    """The distance between the means, in units of the old rows' root-mean-square spread."""
    before, after = old.standardization, new.standardization
    shift = (after.mean - before.mean) + (after.residue - before.residue)
    return float(np.linalg.norm(shift / before.scale) / np.sqrt(old.total_variance or 1))
