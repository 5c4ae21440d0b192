"""Exports and reports that are killed while they are written."""

import os
import signal
import stat
from contextlib import contextmanager
from functools import partial

import pytest
from forked import Command
from reference import signal as rows_of

import bigpca
from bigpca.results import files


def die_before_the_file_is_in_place(command, has_unnamed_files):
    module = __import__(f"bigpca.commands.{command}", fromlist=["staged_file"])

    @contextmanager
    def fatal(*arguments):
        with files.staged_file(*arguments) as path:
            yield path
            assert path.stat().st_size
            os.kill(os.getpid(), signal.SIGKILL)

    module.staged_file = fatal
    if not has_unnamed_files:
        files._open_unnamed = lambda folder: None


@pytest.mark.parametrize("has_unnamed_files", [True, False])
@pytest.mark.parametrize(("command", "name"), [("export", "a.parquet"), ("report", "a.html")])
def test_kill_9_leaves_no_litter(tmp_path, out, command, name, has_unnamed_files):
    bigpca.run(rows_of(50, 6), out, n_components=2)
    has_unnamed_files &= (probe := files._open_unnamed(tmp_path)) is not None
    if probe:
        probe.close()
    dying = partial(die_before_the_file_is_in_place, command, has_unnamed_files)
    assert Command([command, out, tmp_path / name], dying).wait().code == -9
    left = [] if has_unnamed_files else [f".{name}.bigpca"]
    assert sorted(os.listdir(tmp_path)) == [*left, "out.zarr"]
    getattr(bigpca, command)(out, tmp_path / name)
    assert sorted(os.listdir(tmp_path)) == [name, "out.zarr"]


def test_a_file_gets_the_usual_permissions(tmp_path, out):
    bigpca.run(rows_of(50, 6), out, n_components=2)
    bigpca.export(out, tmp_path / "a.csv")
    (tmp_path / "plain").touch()
    assert len({stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("a.csv", "plain")}) == 1
