"""The maths of PCA on tiles of rows. Nothing here knows of files or dask."""
