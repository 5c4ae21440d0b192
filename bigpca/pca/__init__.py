"""PCA itself: fitting a model, adding rows to it, and scoring rows. Begin with `fit.py`."""
