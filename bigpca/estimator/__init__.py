"""`bigpca.PCA`, a scikit-learn estimator."""

from bigpca.estimator.loading import load
from bigpca.estimator.pca import PCA

__all__ = ["PCA", "load"]

PCA.__module__ = __name__  # the name under which pickles find it, wherever its file lies
