"""`--missing iterative`: a row's gaps filled from its other cells, by the model.

With the analysed row a, its present cells o and the components W (k, d), the scores z solve

    (Wₒ Wₒᵀ + diag(noise / variance)) z = Wₒ aₒ

and the gaps get those of Wᵀz. That is least squares with the ridge of probabilistic PCA, which
matters only for a component that the present cells hardly show.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bigpca.linalg.arithmetic import TILE_BYTES
from bigpca.linalg.model import Model
from bigpca.linalg.spectrum import NEGLIGIBLE
from bigpca.matrices import as_float64, densified, row_sums, tiles
from bigpca.steps.remove import COEFFICIENTS, Removed
from bigpca.steps.step import (
    Learned,
    PreparedRows,
    RowStep,
    StepSettings,
    VariablesByName,
    all_finite,
    stored_values,
)

# The names under which a model stores the one that fills its gaps.
COMPONENTS = "fill_components"
STANDARDIZATION = "fill_scaling"
RIDGE = "fill_ridge"
REMOVED = "fill_removed"
# Of the largest variance. A model with every component has no noise, but a row with fewer cells
# than components needs a ridge to choose the likeliest of the scores that fit.
LEAST_NOISE = 1e-12


@dataclass(frozen=True)
class GapModel:
    """A row is `mean`, plus its design times `removed`, plus z @ `loadings` for z ~ N(0, 1)."""

    loadings: np.ndarray  # (k, d) in the input's units, and not always orthogonal
    mean: np.ndarray  # (d,)
    removed: np.ndarray  # (p, d); p is 0 without --remove
    scale: np.ndarray  # (d,)
    noise_variance: float

    @classmethod
    def of(cls, model: Model, settings: StepSettings) -> Self:
        """Of a model that was fitted with these settings."""
        standardization = model.standardization
        deviations = np.sqrt(model.variance) * (model.inverse_variance > 0)
        return cls(
            loadings=deviations[:, None] * model.components * standardization.scale,
            mean=standardization.mean,
            removed=settings.arrays.get(COEFFICIENTS, np.empty((0, model.width))),
            scale=standardization.scale,
            noise_variance=model.noise_variance,
        )

    def for_step(self) -> Learned:
        _, deviations, components = np.linalg.svd(self.loadings / self.scale, full_matrices=False)
        varies = deviations**2 > NEGLIGIBLE * deviations[0] ** 2
        components[~varies] = 0
        noise_variance = max(self.noise_variance, LEAST_NOISE * deviations[0] ** 2)
        ridge = noise_variance / np.where(varies, deviations**2, 1)
        arrays = {COMPONENTS: components, STANDARDIZATION: np.stack([self.mean, self.scale])}
        if len(self.removed):
            arrays[REMOVED] = self.removed
        return Learned(arrays, {RIDGE: ridge.tolist()})


@dataclass(frozen=True)
class FillFromModel(RowStep):
    components: np.ndarray  # (k, d)
    mean: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)
    ridge: np.ndarray  # (k,)
    removed: Removed | None  # what `--remove` takes from the rows after this step

    changes_values = True

    @classmethod
    def configure(cls, settings: StepSettings) -> Self | None:
        if COMPONENTS not in settings.arrays:
            return None
        mean, scale = settings.arrays[STANDARDIZATION]
        ridge, removed = np.array(settings.constants[RIDGE]), Removed.stored(settings, REMOVED)
        return cls(settings.arrays[COMPONENTS], mean, scale, ridge, removed)

    def apply(self, rows: PreparedRows) -> PreparedRows:
        if all_finite(stored_values(rows.values)):
            return rows
        matrix, values = as_float64(rows.values, copy=not rows.is_private)
        width = matrix.shape[1]
        n_missing = row_sums(matrix, (~np.isfinite(values)).astype(np.int32))
        counts = np.zeros(width, int)
        height = max(1, 2 * TILE_BYTES // self.components.nbytes)  # each row takes a copy of them
        for _, chosen in tiles(np.flatnonzero((n_missing > 0) & (n_missing < width)), height):
            tile = densified(matrix[chosen])
            is_missing = ~np.isfinite(tile)
            variables = {name: variable[chosen] for name, variable in rows.variables.items()}
            at_rows, at_columns = np.nonzero(is_missing)
            expected = self._expected(tile, is_missing, variables)
            matrix[chosen[at_rows], at_columns] = expected[is_missing]
            counts += is_missing.sum(axis=0)
        return rows._replace(
            values=matrix, is_private=True, missing_counts=counts if counts.any() else None
        )

    def _expected(
        self, rows: np.ndarray, is_missing: np.ndarray, variables: VariablesByName
    ) -> np.ndarray:
        """The model's version (n, d) of rows (n, d), from their present cells."""
        usual = self.mean + self.removed.of(rows, variables) if self.removed else self.mean
        analysed = np.where(is_missing, 0, (rows - usual) / self.scale)
        # The components are orthonormal, so Wₒ Wₒᵀ is the identity less the gaps' share.
        gaps = np.flatnonzero(is_missing.any(axis=0))
        in_gaps = self.components[:, gaps]
        normal = np.diag(1 + self.ridge) - (in_gaps * is_missing[:, None, gaps]) @ in_gaps.T
        scores = np.linalg.solve(normal, (analysed @ self.components.T)[..., None])[..., 0]
        return usual + (scores @ self.components) * self.scale
