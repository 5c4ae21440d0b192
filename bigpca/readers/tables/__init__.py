"""Parquet, CSV and data frames."""
