"""Exact PCA for data larger than memory."""
