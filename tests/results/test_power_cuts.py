"""What is synced before what, and what a power cut can leave of the rest."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from forked import cut_small
from reference import assert_result, signal

import bigpca
from bigpca.errors import ScratchError
from bigpca.pca.solvers.first_pass import FIRST_PASS
from bigpca.results.checkpoint import Checkpoint

OLD, NEW = signal(50, 6), signal(60, 6, seed=1)


def state(status):
    """Which file or folder this is, and what it holds."""
    return status.st_ino, status.st_size, status.st_mtime_ns


class Disk:
    """Knows which files and folders have been synced since they last changed."""

    def __init__(self, monkeypatch):
        self.synced, fsync = set(), os.fsync

        def recorded(descriptor):
            self.synced.add(state(os.fstat(descriptor)))
            fsync(descriptor)

        monkeypatch.setattr(os, "fsync", recorded)

    def unsynced(self, *paths):
        return [path for path in paths if state(os.stat(path)) not in self.synced]


@pytest.mark.parametrize("replaces", [False, True])
def test_everything_is_on_the_disk_before_the_first_rename(monkeypatch, tmp_path, out, replaces):
    if replaces:
        bigpca.run(OLD, out, n_components=2)
    disk, rename, found = Disk(monkeypatch), os.rename, []

    def checked(source, target):
        if not found:
            [stage] = tmp_path.glob(".out.zarr.bigpca/*/stage")
            folders = [stage, *stage.parents[:3]]
            found.append(disk.unsynced(*stage.rglob("*"), *folders, stage.parents[1] / "commit"))
        rename(source, target)

    def remove(path, remove=os.remove):
        if os.path.basename(path) == "commit":
            found.append(disk.unsynced(tmp_path))
        remove(path)

    monkeypatch.setattr(os, "rename", checked)
    monkeypatch.setattr(os, "remove", remove)
    bigpca.run(NEW, out, n_components=2, overwrite=True)
    assert found == [[], []]


def test_a_checkpoint_vouches_only_for_scores_that_are_on_the_disk(
    monkeypatch, tmp_path, store, out
):
    cut_small(monkeypatch.setattr)
    monkeypatch.setenv("BIGPCA_CHECKPOINT_SECONDS", "0")
    disk, save, unsynced = Disk(monkeypatch), Checkpoint.save_if_due, []

    def checked(checkpoint):
        written = list(tmp_path.glob(".out.zarr.bigpca/*/stage/*/c*"))
        save(checkpoint)
        unsynced.extend([disk.unsynced(path) for path in written])

    monkeypatch.setattr(Checkpoint, "save_if_due", checked)
    bigpca.run(store(signal(480, 150), (60, 150)), out, n_components=2, threads=1)
    assert unsynced and not any(unsynced)


def test_an_exported_file_is_on_the_disk(monkeypatch, tmp_path, out):
    bigpca.run(OLD, out, n_components=2)
    disk = Disk(monkeypatch)
    bigpca.export(out, tmp_path / "model.npz")
    assert disk.unsynced(tmp_path / "model.npz") == []


@pytest.mark.parametrize("torn", [b"", b'{"job": "a', b"\0" * 64, b"\xff\xfe\xfd"])
@pytest.mark.parametrize("was_moved_away", [False, True])
def test_a_torn_commit_leaves_the_old_result(tmp_path, out, torn, was_moved_away):
    bigpca.run(OLD, out, n_components=2)
    work = tmp_path / ".out.zarr.bigpca"
    (work / "job/stage").mkdir(parents=True)
    (work / "commit").write_bytes(torn)
    if was_moved_away:
        Path(out).rename(work / "job/replaced")
    assert bigpca.info(out)["n_samples"] == len(OLD)
    assert os.listdir(tmp_path) == ["out.zarr"]
    assert_result(out, OLD, 2)


def test_a_job_whose_scratch_was_cut_short_starts_again(monkeypatch, tmp_path, store, out):
    cut_small(monkeypatch.setattr)
    monkeypatch.setenv("BIGPCA_CHECKPOINT_SECONDS", "0")
    rows, save = signal(480, 150), Checkpoint.save_if_due
    data = store(rows, (60, 150))

    def cut(checkpoint):
        save(checkpoint)
        if replace(FIRST_PASS, number=1) in checkpoint:
            raise OSError("the power is gone")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="power"):
        patch.setattr(Checkpoint, "save_if_due", cut)
        bigpca.run(data, out, n_components=4, solver="gram")
    for file in tmp_path.glob(".out.zarr.bigpca/*/scratch/panels/*"):
        file.write_bytes(b"")
    with pytest.raises(ScratchError, match="again"):
        bigpca.run(data, out, n_components=4, solver="gram")
    bigpca.run(data, out, n_components=4, solver="gram")
    assert_result(out, rows, 4)
