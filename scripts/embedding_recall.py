"""How many of a query's ten nearest rows by cosine each way of searching the scores finds.

    python scripts/embedding_recall.py [VECTORS.npy]

Without a file the vectors are simulated. `embed_docstrings.py` makes real ones.
"""

import sys

import numpy as np

import bigpca

QUERIES, NEIGHBOURS = 1000, 10
COMPONENTS = (32, 64, 128, 256)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def simulated(random: np.random.Generator) -> np.ndarray:
    """Gaussian rows with variances 1/i, around a mean that is a third of their energy."""
    variances = 1 / np.arange(1, 769)
    mean = unit(random.normal(size=(1, 768))) * np.sqrt(variances.sum() / 2)
    return (mean + random.normal(size=(21_000, 768)) * np.sqrt(variances)).astype(np.float32)


def nearest(similarity: np.ndarray) -> np.ndarray:
    """The columns (queries, NEIGHBOURS) with the largest values."""
    return np.argpartition(similarity, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]


def searches(rows: np.ndarray, queries: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """What each way finds. The nearest by L2 has the largest q·z - |z|²/2."""
    found = {}
    for fit, no_center in (("--no-center", True), ("centred", False)):
        pca = bigpca.PCA(k, normalize_l2=True, no_center=no_center).fit(rows)
        scores = np.asarray(pca.transform(rows))
        products, squares = pca.transform(queries) @ scores.T, (scores**2).sum(axis=1)
        found[f"{fit}, inner product"] = nearest(products)
        found[f"{fit}, cosine"] = nearest(products / np.sqrt(squares))
        found[f"{fit}, L2"] = nearest(products - squares / 2)
        errors = pca.reconstruction_error(rows)
        found[f"{fit}, L2 with the error"] = nearest(products - (squares + errors) / 2)
    return found


def main(path: str | None = None) -> None:
    random = np.random.default_rng(0)
    vectors = unit(random.permutation(np.load(path) if path else simulated(random)))
    queries, rows = vectors[:QUERIES], vectors[QUERIES:]
    truth, recalls = nearest(queries @ rows.T), {}
    for k in COMPONENTS:
        for way, found in searches(rows, queries, k).items():
            recall = (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()
            recalls.setdefault(way, []).append(f"{recall:.2f}")
    print(f"{len(rows):,} rows of {rows.shape[1]}; recall at k = {COMPONENTS}")
    for way, figures in recalls.items():
        print("|", " | ".join([way, *figures]), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
