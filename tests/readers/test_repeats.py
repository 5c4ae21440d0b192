"""Rows that two files both hold."""

import numpy as np
import pandas as pd
import pytest
from cubes import assert_spectrum, cube, rows_of, saved

import bigpca
from bigpca import InputError
from bigpca.readers import repeats

BOTH_FILES = r"00\.\w+ and .*02\.\w+ hold the same times with the same values"


@pytest.mark.parametrize("compared_bytes", [1, repeats.COMPARED_BYTES])
@pytest.mark.parametrize("again", [slice(0, 12), slice(5, 6), slice(8, 20)])
def test_times_that_were_exported_twice(tmp_path, model, monkeypatch, again, compared_bytes):
    monkeypatch.setattr(repeats, "COMPARED_BYTES", compared_bytes)
    folder = saved(tmp_path / "in", cube()[:12], cube(1, "2021"))
    bigpca.update(folder, model, k=2)
    saved(folder, cube()[again].sortby("lat").astype(np.float32), first=2)
    with pytest.raises(InputError, match=BOTH_FILES):
        bigpca.update(folder, model)
    with pytest.raises(InputError, match=BOTH_FILES):
        bigpca.PCA(2).fit(folder)


def test_members_that_share_times_their_start_and_dry_days(tmp_path, model):
    members = [cube(seed).assign_coords(number=seed) for seed in range(3)]
    for member in members:
        member[0], member[4:20] = members[0][0].values, 0
    assert_spectrum(bigpca.fit(saved(tmp_path / "in", *members), model, k=2), rows_of(*members))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("again", [slice(0, 12), slice(8, 20)])
def test_tables_with_a_time_index(tmp_path, model, suffix, again):
    def write(number, data):
        table = pd.DataFrame(rows_of(data), data.time.to_index()).add_prefix("s").reset_index()
        getattr(table, f"to_{suffix}")(folder / f"{number:02}.{suffix}", index=False)

    folder = saved(tmp_path / "in")
    write(0, cube()[:12])
    write(1, cube(1, "2021"))
    bigpca.update(folder, model, k=2, index="time")
    write(2, cube()[again])
    with pytest.raises(InputError, match=BOTH_FILES):
        bigpca.update(folder, model)
    with pytest.raises(InputError, match=BOTH_FILES):
        bigpca.PCA(2, index="time").fit(folder)
    write(2, cube(2)[again])
    assert bigpca.update(folder, model)["rows_added"] == 12
