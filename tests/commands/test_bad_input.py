"""A bad call names its cause in a few lines, and leaves every file as it was."""

import errno
import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from command_line import invoke
from reference import signal

import bigpca

ROWS = signal(60, 6)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    top = tmp_path_factory.mktemp("files")
    stores = {
        "data": ROWS,
        "narrow": ROWS[:, :4],
        "complex": ROWS.astype(complex),
        "one": ROWS[:1],
        "none": ROWS[:0],
        "hollow": ROWS[:, :0],
        "huge": ROWS * 1e6,
        "group.zarr/a": ROWS,
        "group.zarr/b": ROWS,
    }
    zarr.create_group(top / "group.zarr")
    for name, values in stores.items():
        path = top / (name if "/" in name else f"{name}.zarr")
        zarr.create_array(path, data=values, chunks=(60, 6))
    zarr.create_array(top / "text.zarr", shape=(4, 3), dtype=str)[:] = "a"
    zarr.create_array(top / "scalar.zarr", shape=(), dtype="f4")
    bigpca.run(top / "data.zarr", top / "result.zarr", k=2)
    bigpca.fit(top / "data.zarr", top / "model.zarr", k=2)
    for name in ("noted.zarr", "edited.zarr"):
        shutil.copytree(top / "result.zarr", top / name)
    (top / "folder").mkdir()
    (top / "empty").mkdir()
    (top / "broken.zarr").mkdir()
    notes = ["noted.zarr/notes", "folder/notes", "broken.zarr/zarr.json"]
    junk = [f"junk.{kind}" for kind in ("npy", "nc", "h5ad", "parquet", "zip", "xlsx", "csv.gz")]
    for name in (*notes, *junk, "mine.csv", "mine.npz"):
        (top / name).write_text("my own words\n")
    (top / "edited.zarr/zarr.json").write_text('{"attributes": {"bigpca_format": 1}}')
    (top / "table.csv").write_text("a,b,c\n1,2,x\n3,5,y\n4,4,z\n")
    np.save(top / "data.npy", ROWS)
    np.save(top / "short.npy", np.ones(5))
    np.save(top / "negative.npy", -np.ones(60))
    np.save(top / "zeros.npy", np.zeros(60))
    return top


@pytest.fixture
def refused(files, monkeypatch):
    monkeypatch.chdir(files)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in files.rglob("*")}

    def check(line, cause, code=2):
        before, done = contents(), invoke(*shlex.split(line), "--json", code=code)
        assert cause in done.stderr and done.stdout == ""
        assert len(done.stderr.splitlines()) <= 5
        assert contents() == before

    yield check
    for name in ("out", "out.csv", "new"):  # so that one failure does not cause others
        shutil.rmtree(files / name, ignore_errors=True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("absent.zarr", "absent.zarr does not exist"),
        ("'absent*.zarr'", "nothing matches"),
        ("''", "empty"),
        ("empty", "empty"),
        ("folder", "no files that bigpca reads"),
        ("broken.zarr", "cannot read the zarr metadata"),
        ("group.zarr", "a, b.\nChoose one with --variable"),
        ("group.zarr --variable c", "no array 'c'"),
        ("data.zarr --variable c", "is one array"),
        ("data.npy --variable c", "'c'"),
        ("table.csv --variable c", "--variable"),
        ("text.zarr", "holds text"),
        ("complex.zarr", "complex numbers"),
        ("scalar.zarr", "scalar.zarr"),
        ("hollow.zarr", "no numeric features"),
        ("one.zarr", "1 usable row"),
        ("none.zarr", "0 rows"),
        *((f"junk.{k}", f"junk.{k}") for k in ("npy", "nc", "h5ad", "parquet", "zip", "xlsx")),
        ("junk.csv.gz", "junk.csv.gz"),
        ("data.zarr -k 7", "out of range"),
        *(
            (f"data.zarr -k {k}", "-k must be a count")
            for k in (0, -1, 1.0, 2.5, "nan", "inf", "x")
        ),
        *((f"data.zarr --memory {m}", "must be a size") for m in ("lots", "1.2.3GB", 0.5, "1e999")),
        ("data.zarr --memory 1MB", "--memory"),
        ("data.zarr --threads 0", "--threads must be"),
        ("data.zarr --alpha 1", "--alpha must be"),
        ("data.zarr --ddof 60", "ddof"),
        ("data.zarr --dtype int8", "one of float16, float32, float64"),
        ("huge.zarr --dtype float16", "wider --dtype"),
        ("data.zarr --missing zero", "one of error, drop-rows"),
        ("data.zarr --storage-option x", "KEY=VALUE"),
        ("data.zarr --sample-dims 2", "--sample-dims"),
        ("data.zarr --sample-dims time", "--sample-dims"),
        ("data.zarr --index id", "--index"),
        ("data.zarr --columns 9", "positions 0 to 5"),
        ("data.zarr --columns ²", "positions 0 to 5"),
        ("data.zarr --columns ''", "--columns"),
        ("data.zarr --columns 1 --exclude 1", "leave no feature"),
        ("table.csv --columns z", '"z"'),
        ("table.csv --exclude z", '"z"'),
        ("table.csv --index z", '"z"'),
        ("table.csv --sample-weights z", '"z"'),
        ("table.csv --sample-weights c", '"c"'),
        ("data.zarr --sample-weights short.npy", "5 weights for 60 rows"),
        ("data.zarr --sample-weights negative.npy", "weight"),
        ("data.zarr --sample-weights zeros.npy", "weight"),
        ("data.zarr --sample-weights absent.npy", "does not exist"),
        ("data.zarr --feature-weights short.npy", "5 weights for 6 features"),
        ("data.zarr --feature-weights coslat", "latitude"),
        ("data.zarr --log1p", "log1p"),
        ("data.zarr --standardise", "--standardize"),
    ],
)
def test_bad_input_and_options(words, cause, refused):
    refused(f"run {words} out", cause)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run data.zarr data.zarr --overwrite", "overlaps the input"),
        ("run data.zarr data.zarr/out", "overlaps the input"),
        ("run data.zarr . --overwrite", "overlaps the input"),
        ("run result.zarr/scores result.zarr --overwrite", "overlaps the input"),
        ("run data.zarr out --scratch data.zarr", "inside the input"),
        ("run data.zarr folder --overwrite", "not a bigpca result"),
        ("run data.zarr narrow.zarr --overwrite", "not a bigpca result"),
        ("run data.zarr folder/notes --overwrite", "is a file"),
        ("run data.zarr mine.csv/out", "mine.csv"),
        ("run data.zarr noted.zarr --overwrite", "not bigpca's (notes)"),
        ("run data.zarr out.zip", "not a zip"),
        ("run data.zarr out.csv", "bigpca export"),
        ("run data.zarr ''", "expected a path"),
        ("transform data.zarr out", "Missing option '--model'"),
        ("transform narrow.zarr out --model model.zarr", "it has 4, not 6"),
        ("transform none.zarr out --model model.zarr", "0 rows"),
        ("transform data.zarr out --model model.zarr -k 3", "-k 3"),
        ("transform data.zarr out --model data.zarr", "not a bigpca result"),
        ("transform data.zarr out --model mine.csv", "not a bigpca result"),
        ("transform data.zarr model.zarr --model model.zarr --overwrite", "overlaps"),
        ("reconstruct model.zarr out", "holds no scores"),
        ("reconstruct result.zarr result.zarr --overwrite", "overlaps"),
        ("explain data.zarr --model model.zarr --row 60", "has 60 rows"),
        ("info absent.zarr", "does not exist"),
        ("info edited.zarr", "edited"),
        ("export result.zarr out.xlsx", ".parquet, .csv, .npz"),
        ("export model.zarr new/out.csv", "holds no scores"),
        ("export result.zarr mine.csv --overwrite", "never replaced"),
        ("export result.zarr mine.npz --overwrite", "never replaced"),
        ("export result.zarr mine.csv/out.csv", "mine.csv"),
        ("export result.zarr result.zarr/out.csv", "overlaps"),
        ("merge model.zarr", "two models"),
    ],
)
def test_bad_outputs_and_models(line, cause, refused):
    refused(line, cause)


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_a_link_does_not_hide_an_overlap(refused, tmp_path):
    (tmp_path / "link").symlink_to(Path("data.zarr").resolve())
    refused(f"run data.zarr {tmp_path}/link/out", "overlaps the input")
    refused(f"run {tmp_path}/link data.zarr/out", "overlaps the input")


@pytest.mark.parametrize(
    ("line", "module", "extra"),
    [
        ("run table.csv out", "pyarrow", "tables"),
        ("run junk.parquet out", "pyarrow", "tables"),
        ("export result.zarr out.csv", "pyarrow", "tables"),
        ("run junk.h5ad out", "h5py", "sparse"),
    ],
)
def test_a_missing_extra_gives_the_install_command(line, module, extra, refused, monkeypatch):
    for name in {module, *(name for name in sys.modules if name.startswith(f"{module}."))}:
        monkeypatch.setitem(sys.modules, name, None)
    for reader in ("csv_files", "parquet_files", "anndata_files"):
        monkeypatch.delitem(sys.modules, f"bigpca.readers.{reader}", raising=False)
    refused(line, f"pip install 'bigpca[{extra}]'")


def test_a_full_disk_leaves_the_old_result(refused, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("bigpca.results.row_chunks.RowArray.store", full)
    refused("run data.zarr result.zarr -k 3 --overwrite", "the disk is full", code=1)


def test_a_file_deep_inside_a_result_is_not_lost(store, out, tmp_path):
    data = store(signal(50, 6))
    bigpca.run(data, out, k=2)
    (note := tmp_path / "out.zarr/scores/notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"scores/notes\.txt"):
        bigpca.run(data, out, k=3, overwrite=True)
    assert note.read_text() == "mine"


@pytest.mark.parametrize("missing", ["error", "drop-rows", "drop-columns", "mean"])
def test_a_value_with_no_logarithm_is_never_taken_for_a_gap(missing, out):
    rows = np.ones((20, 3))
    rows[7, 2] = -4
    with pytest.raises(bigpca.InputError, match=r"-4 at row 7, column 2, but log1p=True"):
        bigpca.run(rows, out, k=1, log1p=True, missing=missing)
