"""Rasters on an S3 server and on a cluster, both on loopback."""

import distributed
import numpy as np
import pytest
import rasterio
from raster_samples import TILED, cube, pixels, write_envi, write_tiff
from reference import assert_result
from source_contract import check_sources

import bigpca
from bigpca.errors import StorageError
from bigpca.filesystem.remote import RemoteLocation

CUBE = cube(dtype="f8")


@pytest.fixture
def upload(s3, tmp_path):
    """Uploads the test's files, and gives their folder's URL."""
    return lambda: s3.upload(
        f"{s3.bucket()}/in", {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    )


def test_files_and_their_sidecars_on_s3(upload, tmp_path):
    is_shown = CUBE[0] > 2900
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_tiff(tmp_path / "a.tif", CUBE, mask=is_shown, compress="zstd", **TILED)
    write_envi(tmp_path / "b", CUBE.astype("u2"), "bil", band_names=list("abcde"))
    folder = upload()
    check_sources(f"{folder}/a.tif", pixels(np.where(is_shown, CUBE, np.nan)))
    for name in ("b", "b.hdr"):
        [source] = check_sources(f"{folder}/{name}", pixels(CUBE.astype("u2")))
        assert source.schema.names == tuple("abcde")


def test_a_failure_of_the_storage_is_not_blamed_on_the_file(upload, tmp_path, monkeypatch):
    values = cube(height=200, width=200, dtype="f8")
    write_tiff(tmp_path / "a.tif", values, **TILED)
    [source] = check_sources(f"{upload()}/a.tif", pixels(values))
    read_range = RemoteLocation._read_range

    def failing(location, start, length):
        if start > 500_000:
            raise StorageError("the server is down")
        return read_range(location, start, length)

    monkeypatch.setattr(RemoteLocation, "_read_range", failing)
    with pytest.raises(StorageError, match=r"^the server is down"):
        list(source.blocks(0, None))


def test_workers_read_from_s3_with_the_storage_options(upload, s3, tmp_path, out, small_tasks):
    write_tiff(tmp_path / "a.tif", CUBE, **TILED)
    scene = f"{upload()}/a.tif"
    settings = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with (
        distributed.LocalCluster(1, processes=False, threads_per_worker=2, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        s3.reset()
        options = {"access_key_id": "given-as-an-option", "secret_access_key": "dummy"}
        bigpca.run(scene, out, n_components=2, scheduler=client, storage_option=options)
    assert_result(out, pixels(CUBE), 2)
    assert {"given-as-an-option" in request.authorization for request in s3.log} == {True}
