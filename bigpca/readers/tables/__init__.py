"""Parquet, CSV and data frames.

Each reader describes its columns (`columns`), lets `table_plan` choose the features, labels and
weights among them, and then turns rows into blocks. Start at `csv_files`, `parquet_files` or
`frames`.
"""
