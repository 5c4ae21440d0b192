"""What scanpy is told about a result, by `export` and by `to_anndata` alike."""

from typing import NamedTuple

import numpy as np

from bigpca.pca.fitted import FittedModel
from bigpca.readers.decisions.labels import LACKING

CHOSEN = "highly_variable"  # scanpy's column of var


class GeneSlots(NamedTuple):
    loadings: np.ndarray  # varm["PCs"] (genes, k), with 0 for those that are unused
    flags: dict[str, np.ndarray]  # columns (genes,) of var


def gene_slots(fitted: FittedModel, places: np.ndarray, n_genes: int, dtype: np.dtype) -> GeneSlots:
    """`places` says where each active feature is among the genes, or that it is LACKING."""
    is_there = places != LACKING
    loadings = np.zeros((n_genes, fitted.model.n_components), dtype)
    loadings[places[is_there]] = fitted.model.components.T[is_there]
    is_chosen = np.zeros(n_genes, bool)
    is_chosen[places[is_there]] = True
    return GeneSlots(loadings, {CHOSEN: is_chosen} if _uses_variable_genes(fitted) else {})


def pca_slot(fitted: FittedModel) -> dict[str, object]:
    """uns["pca"]."""
    is_masked = _uses_variable_genes(fitted)
    return {
        "variance": fitted.model.variance,
        "variance_ratio": fitted.model.variance_ratio,
        "params": {
            "zero_center": not fitted.options.no_center,
            "use_highly_variable": is_masked,
            "mask_var": CHOSEN if is_masked else None,
        },
    }


def _uses_variable_genes(fitted: FittedModel) -> bool:
    return bool(fitted.options.top_variable) or fitted.options.columns == (CHOSEN,)


def has_scores(scores: np.ndarray) -> np.ndarray:
    """A bool (n,) for each row of scores (n, k). Those that were left out are NaN."""
    return ~np.isnan(scores).any(axis=1)
