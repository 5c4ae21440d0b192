"""Stores and files that may hold plain arrays, CF variables or AnnData: telling which."""
