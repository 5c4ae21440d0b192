"""Cell Ranger's .h5 files and .mtx folders, beside scanpy's readers."""

import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from cell_samples import barcodes, write_10x_h5, write_mtx
from source_contract import check_sources

import bigpca
from bigpca.readers.cell_ranger import matrix_market

ROWS = np.random.default_rng(0).poisson(0.7, (90, 12))
ROWS[[0, 40, 41, 89]] = 0
NAMES = ["A", "B", "A", "A-1", "CD3", "E", "F", "CD3", "H", "A", "J", "K"]
TYPES = ["Antibody Capture" if i in (4, 11) else "Gene Expression" for i in range(12)]
IS_GENE = np.array(TYPES) == "Gene Expression"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(matrix_market, "TEXT_BYTES", 400)
    monkeypatch.setattr(matrix_market, "MOST_ENTRIES", 70)
    monkeypatch.setattr(matrix_market, "MOST_ROWS", 4)


@pytest.mark.parametrize("types", [None, TYPES], ids=["v2", "v3"])
@pytest.mark.parametrize("kind", ["h5", "mtx"])
def test_files_read_as_in_scanpy(kind, types, tmp_path, small_pieces):
    write = write_10x_h5 if kind == "h5" else write_mtx
    path = write(tmp_path / "counts", ROWS, NAMES, types)
    with warnings.catch_warnings(action="ignore"):
        import scanpy

        expected = getattr(scanpy, f"read_10x_{kind}")(path)
    [source] = check_sources(path, expected.X.toarray())
    assert source.schema.names == tuple(expected.var_names)
    assert source.schema.dtype == expected.X.dtype
    assert source.schema.density is not None
    assert list(source.all_labels()) == list(expected.obs_names)
    middle = np.concatenate([block.labels for block in source.blocks(30, 50, labels=True)])
    assert list(middle) == barcodes(50)[30:]


def test_variable_chooses_a_type_or_a_genome(tmp_path):
    for path in (
        write_10x_h5(tmp_path / "v3.h5", ROWS, NAMES, TYPES),
        write_mtx(tmp_path / "v3", ROWS, NAMES, TYPES),
    ):
        check_sources(path, ROWS[:, ~IS_GENE], variable=("Antibody Capture",))
        with pytest.raises(bigpca.InputError, match="one of: 'Gene Expression', 'Antibody"):
            check_sources(path, ROWS, variable=("Peaks",))
    write_10x_h5(tmp_path / "v2.h5", ROWS, NAMES, genome="hg19")
    write_10x_h5(tmp_path / "v2.h5", 2 * ROWS, NAMES, genome="mm10")
    check_sources(tmp_path / "v2.h5", 2 * ROWS, variable=("mm10",))
    with pytest.raises(bigpca.InputError, match="genomes 'hg19', 'mm10'"):
        check_sources(tmp_path / "v2.h5", ROWS)


def test_samples_in_folders_or_under_prefixes(tmp_path):
    for number in (10, 9):
        write_mtx(tmp_path / f"runs/s{number}/filtered", number * ROWS, NAMES)
        write_mtx(tmp_path / "geo", number * ROWS, NAMES, prefix=f"GSM{number}_")
    for data in ("runs/*/filtered", "runs", "geo", "geo/*.mtx"):
        check_sources(tmp_path / data, np.vstack([9 * ROWS, 10 * ROWS]))


def test_update_adds_a_new_folder_only(tmp_path, out):
    write_mtx(tmp_path / "runs/a", ROWS, NAMES, TYPES)
    bigpca.update(tmp_path / "runs/*", out, k=3)
    write_mtx(tmp_path / "runs/b", ROWS[:50] ** 2, NAMES, TYPES)
    summary = bigpca.update(tmp_path / "runs/*", out)
    assert summary["rows_added"] == 50
    both = np.vstack([ROWS, ROWS[:50] ** 2])[:, IS_GENE]
    expected = np.linalg.eigvalsh(np.cov(both.T))[:-4:-1]
    np.testing.assert_allclose(summary["explained_variance"], expected, rtol=1e-6)


def test_h5_and_mtx_join_although_only_one_numbers_repeated_symbols(tmp_path, out):
    h5 = write_10x_h5(tmp_path / "a.h5", ROWS, NAMES)
    mtx = write_mtx(tmp_path / "b", ROWS, NAMES)
    bigpca.run([h5, mtx], out, k=3, join="inner")
    result = xr.open_zarr(out)
    assert result.sizes["feature"] == 12
    np.testing.assert_allclose(result.scores[:90], result.scores[90:], atol=1e-6)


def test_few_entries_may_be_in_any_order(tmp_path):
    check_sources(write_mtx(tmp_path, ROWS, NAMES, by_gene=True), ROWS)


def test_many_entries_in_another_order_are_refused(tmp_path, out, small_pieces):
    by_gene = write_mtx(tmp_path / "genes", ROWS, NAMES, by_gene=True)
    late = write_mtx(tmp_path / "late", ROWS, NAMES)
    lines = (late / "matrix.mtx").read_text().splitlines(keepends=True)
    (late / "matrix.mtx").write_text("".join([*lines[:3], *lines[4:], lines[3]]))
    for folder in (by_gene, late):
        with pytest.raises(bigpca.InputError, match="not sorted by cell"):
            bigpca.run(folder, out, k=2)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("matrix.mtx", lambda lines: lines[:-1], "entries, not"),
        ("matrix.mtx", lambda lines: lines[:2], "cannot read"),
        ("matrix.mtx", lambda lines: [*lines[:-1], "13 89 1"], "outside its shape"),
        ("matrix.mtx", lambda lines: [*lines[:-1], "1 89 x"], "cannot read"),
        ("matrix.mtx", lambda lines: [lines[0].replace("general", "symmetric")], "mmread"),
        ("genes.tsv", lambda lines: ["id\tname", *lines], "lists 13 features"),
        ("barcodes.tsv", lambda lines: lines[1:], "fewer than the 90"),
        ("barcodes.tsv", lambda lines: ["barcode", *lines], "more than the 90"),
    ],
)
def test_damage_is_named(name, edit, message, tmp_path, out):
    file = write_mtx(tmp_path / "a", ROWS, NAMES) / name
    file.write_text("\n".join(edit(file.read_text().splitlines())))
    with pytest.raises(bigpca.InputError, match=message):
        bigpca.run(file.parent, out, k=2)


def test_a_matrix_needs_its_lists_and_takes_windows_line_ends(tmp_path):
    for file in write_mtx(tmp_path / "a", ROWS, NAMES).iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    [source] = check_sources(tmp_path / "a", ROWS)
    assert source.schema.names[-1] == "K"
    with pytest.raises(bigpca.InputError, match=r"no barcodes\.tsv\.gz or"):
        check_sources(shutil.copy(tmp_path / "a/matrix.mtx", tmp_path), ROWS)


def test_neither_reading_nor_export_imports_anndata(tmp_path):
    write_10x_h5(tmp_path / "a.h5", ROWS, NAMES, TYPES)
    write_mtx(tmp_path / "b", ROWS, NAMES, TYPES)
    script = (
        "import sys, bigpca; bigpca.run(['a.h5', 'b'], 'out.zarr', k=2, join='outer');"
        "bigpca.export('out.zarr', 'out.h5ad'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert {"anndata", "pandas", "xarray"}.isdisjoint(modules.split())


def test_one_sample_in_two_forms_is_refused(tmp_path, out):
    for number in (1, 2):
        outs = tmp_path / f"runs/s{number}/outs"
        write_mtx(outs / "filtered_feature_bc_matrix", number * ROWS, NAMES, TYPES)
        for kind in ("raw", "filtered"):
            write_10x_h5(outs / f"{kind}_feature_bc_matrix.h5", number * ROWS, NAMES, TYPES)
    for data in ("runs", "runs/*/outs/*.h5", "runs/s1/outs/filtered*"):
        with pytest.raises(bigpca.InputError, match="counted twice"):
            bigpca.fit(tmp_path / data, out, k=2)
    for data in ("runs/*/outs/filtered*.h5", "runs/*/outs/filtered*matrix"):
        check_sources(tmp_path / data, np.vstack([ROWS, 2 * ROWS])[:, IS_GENE])


def test_each_samples_mean_is_removed_as_in_scanpy(tmp_path, out):
    with warnings.catch_warnings(action="ignore"):
        import anndata
        import scanpy

        paths = [
            write_10x_h5(tmp_path / f"s{n}.h5", ROWS[: 40 * n] * n + n, NAMES, TYPES)
            for n in (1, 2)
        ]
        samples = [scanpy.read_10x_h5(path) for path in paths]
        for sample in samples:
            sample.var_names_make_unique()
        cells = anndata.concat(samples, label="sample")
        scanpy.pp.regress_out(cells, "sample")
    summary = bigpca.run(paths, out, k=3, remove="file")
    expected = np.linalg.eigvalsh(np.cov(cells.X.T))[:-4:-1]
    np.testing.assert_allclose(summary["explained_variance"], expected, rtol=1e-5)
    bigpca.export(out, tmp_path / "pca.h5ad")
    with warnings.catch_warnings(action="ignore"):  # the barcodes repeat
        files = anndata.read_h5ad(tmp_path / "pca.h5ad").obs["file"]
    assert list(files) == ["s1.h5"] * 40 + ["s2.h5"] * 80
    with pytest.raises(bigpca.InputError, match=r"(?s)no obs column 'batch'.*Each file's own mean"):
        bigpca.fit(paths, tmp_path / "batch.zarr", k=3, remove="batch")
