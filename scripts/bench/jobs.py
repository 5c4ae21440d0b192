"""Whole jobs, from raw files to stored scores: by one call of bigpca, and by each field's tools."""

from typing import Any

import numpy as np

from .job_inputs import CLIP, LATITUDES, TOTAL, fewest_genes, variable_genes
from .workloads import Job, Outcome

DASK_CELLS = 10_000  # in a block


def climate(job: Job) -> Outcome:
    from .product import command

    return command(
        "run",
        job,
        str(job.input / "*.nc"),
        select="latitude={}:{}".format(*LATITUDES),
        remove=["month", "trend"],
        feature_weights="coslat",
    )


def cells(job: Job) -> Outcome:
    from .product import command

    return command(
        "run",
        job,
        str(job.input / "*.h5ad"),
        join="inner",
        min_nonzero=fewest_genes(job.workload),
        normalize_total=TOTAL,
        log1p=True,
        top_variable=variable_genes(job.workload),
        standardize=True,
        clip=CLIP,
    )


def xeofs(in_memory: bool, job: Job) -> Outcome:
    """The months' means and the trend are removed in turn, as xarray's manual has it."""
    import xarray
    import xeofs

    from .peers import tuned

    with tuned(job), xarray.open_mfdataset(str(job.input / "*.nc")) as files:
        field = files["t2m"].sel(latitude=slice(*LATITUDES[::-1]))
        if in_memory:
            field = field.load()
        months = field["time"].dt.month
        field = field - field.groupby(months).mean().compute().sel(month=months).drop_vars("month")
        # Least squares by hand: polyfit and polyval take several float64 copies.
        years = (field["time"] - field["time"].mean()) / np.timedelta64(365, "D")
        years = (years / np.sqrt((years**2).sum())).astype(field.dtype)
        field = field - years * xarray.dot(years, field).compute()
        model = xeofs.single.EOF(job.workload.k, use_coslat=True, check_nans=in_memory)
        model.fit(field, "time")
        found = xarray.Dataset({"components": model.components(), "scores": model.scores()})
        found.drop_attrs().to_zarr(job.output)
        return Outcome(model.explained_variance().to_numpy())


def scanpy(in_memory: bool, job: Job) -> Outcome:
    import anndata
    import scanpy
    import zarr

    from .peers import tuned

    with tuned(job):
        read = anndata.read_h5ad if in_memory else _read_lazily
        data = anndata.concat([read(path) for path in sorted(job.input.iterdir())], join="inner")
        scanpy.pp.filter_cells(data, min_genes=fewest_genes(job.workload))
        scanpy.pp.normalize_total(data, target_sum=TOTAL)
        scanpy.pp.log1p(data)
        scanpy.pp.highly_variable_genes(data, n_top_genes=variable_genes(job.workload), subset=True)
        scanpy.pp.scale(data, max_value=CLIP)
        scanpy.pp.pca(data, job.workload.k, svd_solver="covariance_eigh")
        zarr.create_array(job.output, data=np.asarray(data.obsm["X_pca"]), compressors=None)
    variances = data.uns["pca"]["variance"].astype(float)
    return Outcome(variances if in_memory else variances * data.n_obs / (data.n_obs - 1))


def _read_lazily(path: Any) -> Any:
    import anndata
    import h5py

    with h5py.File(path) as file:
        obs, var = (anndata.io.read_elem(file[name]) for name in ("obs", "var"))
        x = anndata.experimental.read_elem_lazy(file["X"], chunks=(DASK_CELLS, len(var)))
    return anndata.AnnData(x, obs, var)
