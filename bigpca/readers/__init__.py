"""Inputs as streams of rows.

`registry.open_sources` turns a path or an object into `Source`s, one for each file or array.
A source has a `Schema` and yields `Block`s of rows. A `Dataset` is sources end to end, and cuts
itself into the `Partition`s that tasks read. `Features` are the columns that a model uses.

A reader supplies stored values and what its format says about them. These decisions are then the
same for every format, and each has a module in `decisions/`:

| Decision                       | Module        | Applied by                                  |
| ------------------------------ | ------------- | ------------------------------------------- |
| which files, in what order     | `which_files` | `listing`                                   |
| which rows were written        | `which_rows`  | chunked stores                              |
| what a stored value means      | `values`      | every reader of masked or packed arrays     |
| what is a row, what a feature  | `axes`        | every reader of N-d arrays, and `Dataset`   |
| what lines up with what        | `alignment`   | `Dataset`, `Features` and feature weights   |

`axes` and `alignment` know an axis by its `roles`, and find cells with `grids` and `labels`.
`joining` applies both to many files, and `repeats` refuses rows that two files both hold.

A table's rows and missing values are given by its format, and `tables/` picks its features.

The folders, each of which imports only from those below it:

    containers/     looks into a zarr store or HDF5 file, and picks the reader for what it holds
    cell_ranger/    Cell Ranger's .h5 files and .mtx folders
    rasters/        GeoTIFF and ENVI, through rasterio
    anndata/ cf/    conventions for what the arrays in a container mean
    zarr/ hdf5/     one stored array, read by regions
    tables/         CSV, Parquet, Arrow and data frames
    arrays/         dense and sparse arrays as rows, whatever stores them
    selecting/      the conditions of --select, and the cuts that they make
    decisions/      those above

To add a format, write a function from a location (or object) and a `Selection` to a list of
sources, and enter it in `array_formats.py` or `table_formats.py`.
`arrays/npy_files.py` is a short example.
"""
