"""bfloat16 in every array container, and safetensors files."""

import json

import dask.array
import h5py
import ml_dtypes
import numpy as np
import pytest
import xarray as xr
import zarr
from reference import assert_result
from safetensors.numpy import save_file
from source_contract import check_sources

import bigpca
from bigpca.errors import InputError

NARROW = np.random.default_rng(0).normal(size=(30, 8)).astype(ml_dtypes.bfloat16)
WIDE = NARROW.astype(np.float32)


class Tensor:
    """Like PyTorch's, it cannot hand bfloat16 to numpy."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, f"torch.{values.dtype}"

    def __getitem__(self, region):
        return Tensor(self.values[region])

    def detach(self):
        return self

    cpu = detach

    def float(self):
        return Tensor(self.values.astype(np.float32))

    def numpy(self):
        assert self.values.dtype == np.float32
        return self.values


def test_every_bit_pattern_is_widened_exactly():
    values = np.arange(1 << 16, dtype=np.uint16).view(ml_dtypes.bfloat16).reshape(256, 256)
    with np.errstate(invalid="ignore"):
        check_sources(values, values.astype(np.float32))


@pytest.mark.parametrize(
    "data",
    [
        NARROW,
        np.asfortranarray(NARROW),
        dask.array.from_array(NARROW, (7, 3)),
        xr.DataArray(NARROW, dims=("row", "x")),
        xr.DataArray(NARROW, dims=("row", "x")).chunk(row=7),
        Tensor(NARROW),
    ],
)
def test_objects(data, out):
    assert check_sources(data, WIDE)[0].schema.dtype == np.float32
    bigpca.run(data, out, n_components=3)
    assert_result(out, WIDE, 3)


def test_the_estimator():
    found, expected = (bigpca.PCA(3).fit_transform(values) for values in (NARROW, WIDE))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_npy(tmp_path):
    np.save(path := tmp_path / "a.npy", NARROW)
    check_sources(path, WIDE)
    np.save(path, NARROW.view("V2"))
    with pytest.raises(InputError, match="If they are bfloat16"):
        check_sources(path, WIDE)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("compressors", ["auto", None])
def test_zarr(zarr_format, compressors, tmp_path):
    settings = {"chunks": (7, 3), "zarr_format": zarr_format, "compressors": compressors}
    zarr.create_array(path := tmp_path / "a.zarr", data=NARROW.view(np.uint16), **settings)
    file, key = (".zarray", "dtype") if zarr_format == 2 else ("zarr.json", "data_type")
    metadata = json.loads((path / file).read_text())
    (path / file).write_text(json.dumps({**metadata, key: "bfloat16", "fill_value": "NaN"}))
    check_sources(path, WIDE)
    (path / ("0.0" if zarr_format == 2 else "c/0/0")).unlink()
    expected = WIDE.copy()
    expected[:7, :3] = np.nan
    check_sources(path, expected)


def test_hdf5(tmp_path):
    kind = h5py.h5t.IEEE_F32LE.copy()
    kind.set_fields(15, 7, 8, 0, 7)
    kind.set_precision(16)
    kind.set_size(2)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("typed", WIDE.shape, h5py.Datatype(kind))[...] = WIDE
        for name, values in {"bits": NARROW.view(np.uint16), "opaque": NARROW}.items():
            file.create_dataset(name, data=values).attrs["dtype"] = "bfloat16"
    for name in ("typed", "bits", "opaque"):
        check_sources(path, WIDE, variable=(name,))


@pytest.mark.parametrize(
    "dtype", ["f8", "f2", "i1", "?", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_safetensors_of_every_type(dtype, tmp_path):
    values = (4 * WIDE).astype(dtype)
    save_file({"x": values}, path := tmp_path / "a.safetensors", metadata={"a": "b"})
    check_sources(path, values.astype(float))


def test_a_tensor_is_chosen_in_each_shard(tmp_path, out):
    (folder := tmp_path / "shards").mkdir()
    for number, part in enumerate(np.split(NARROW, 3)):
        save_file({"ids": np.arange(10), "x": part}, folder / f"part-{9 + number}.safetensors")
    with pytest.raises(InputError, match="ids, x"):
        bigpca.run(folder, out)
    bigpca.run(folder, out, n_components=3, variable="x")
    assert_result(out, WIDE, 3)


def test_the_shards_of_a_model_hold_other_tensors(tmp_path):
    shards = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    for factor, (name, file) in enumerate(shards.items()):
        save_file({name: factor * WIDE}, tmp_path / file)
    with pytest.raises(InputError, match="no variable 'b'"):
        check_sources(tmp_path / "*.safetensors", WIDE, variable=("b",))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    check_sources(tmp_path, WIDE, variable=("b",))


@pytest.mark.parametrize("length", [0, 5, 30, -1])
def test_a_truncated_safetensors_file(length, tmp_path):
    save_file({"x": WIDE}, path := tmp_path / "a.safetensors")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="truncated"):
        check_sources(path, WIDE)
