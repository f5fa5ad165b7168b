"""A full disk: a small file system of the test's own."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.faults.rig import HOST_OR_SLOW
from tests.support.runs import outcome, stages

PAGE = 4096
SIZE = 8 * 2**20


@pytest.fixture
def disk(tmp_path, rig):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def leave_free(disk, size):
    assert disk.is_mount() and shutil.disk_usage(disk).total == SIZE, "this would fill the machine's own disk"
    with (disk / "ballast").open("wb", buffering=0) as file, suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - size)


@pytest.mark.parametrize("executor", HOST_OR_SLOW)
def test_the_cache_fills_during_a_step(rig, disk, undisturbed):
    rig.cache = disk / "cache"
    rig.order("fill")
    result = rig.run()
    assert result.status == 3 and "No space left" in result.err, result.err
    assert (rig.record["verdict"], rig.record["findings"]) == ("incomplete", [])
    rig.release()
    next(rig.cache.glob("work/*/build/filler")).unlink()
    assert rig.outcome() == undisturbed


@pytest.mark.parametrize("step", [48, pytest.param(3, marks=pytest.mark.slow)])
def test_the_cache_has_too_little_room(rig, disk, cli, monkeypatch, undisturbed, step):
    """A little more room each time, so that the disk fills at one write after another."""
    monkeypatch.setenv("ROCM_PIPELINE_CACHE", str(disk / "cache"))
    assert outcome(until_there_is_room(rig, disk, cli, step)) == undisturbed


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_the_run_has_too_little_room(rig, disk, cli, undisturbed, step):
    rig.out = disk / "run"
    record = until_there_is_room(rig, disk, cli, step, lambda: shutil.rmtree(rig.out, ignore_errors=True))
    assert (outcome(record), stages(record)["build"]["reused"]) == (undisturbed, True)


def until_there_is_room(rig, disk, cli, step, before=lambda: None):
    for pages in range(0, 1000, step):
        before()
        leave_free(disk, pages * PAGE)
        result = cli("build", rig.project.file, "--out", rig.out, "--json")
        if result.status == 0:
            assert pages
            return result.json
        assert result.status == 3 and "No space left" in result.err, (pages, result.err)
        assert not result.json.get("findings"), (pages, result.err)
    pytest.fail("no amount of room was enough")
