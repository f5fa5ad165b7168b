"""Runs that are read-only, damaged or absurdly deep work, or get a refusal. A traceback fails the test."""

import io
import json
import os
import shutil
import tarfile
from contextlib import closing

import pytest

from tests.faults.rig import Rig
from tests.support.project import ADD_CLIP
from tests.support.repos import read_files

DEEP = b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with closing(Rig(tmp_path_factory.mktemp("built"))) as rig:
        rig.project.add_patch("clip", ADD_CLIP)
        rig.passes()
        return rig.out


@pytest.fixture
def run(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy", symlinks=True)


def test_a_read_only_run_is_reported_released_and_compared_with(rig, run):
    if os.getuid() == 0:  # root must obey modes, as users do
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv to obey modes")
        rig.prefix = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"]
    for path in [run, *run.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    before = read_files(run)
    rig.project.add_patch("clip", ADD_CLIP)
    for words in (
        ("report", run),
        ("report", run, "--out", "new"),
        ("test", "new"),
        ("release", run, "--out", "release"),
        ("build", rig.project.file, "--baseline", run, "--out", "later"),
    ):
        result = rig.run(*words)
        assert result.status == 0, (words, result.err)
    refused = rig.run("test", run)
    assert (refused.status, "read-only" in refused.err, read_files(run)) == (2, True, before)


@pytest.mark.parametrize("file", ["run.json", "inputs/matrix.yaml", "cells/*/meter/suites/unit/*/results.json.zst"])
@pytest.mark.parametrize("content", [DEEP, b'{"format": 1, "matrix": "\xff"}', None], ids=["deep", "bytes", "loop"])
def test_a_damaged_file_is_refused(cli, run, file, content):
    [path] = run.glob(file)
    path.unlink()
    path.write_bytes(content) if content else path.symlink_to(path.name)
    assert cli("release", run, "--out", run.parent / "release").status == 2


def test_a_kept_patch_that_links_to_itself(cli, run):
    [patch] = run.glob("inputs/*/clip.patch")
    patch.unlink()
    patch.symlink_to(patch.name)
    assert cli("release", run, "--out", run.parent / "release").status == 2


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("release", lambda cell: cell.update(id="\0")),
        ("test", lambda cell: cell.update(components=[])),
        ("test", lambda cell: cell["components"][0].update(test_sources={})),
        ("test", lambda cell: cell["components"][0].update(test_sources={"unit": "\0"})),
    ],
)
def test_a_record_that_does_not_fit_its_matrix_is_refused(cli, run, monkeypatch, command, change):
    monkeypatch.chdir(run.parent)
    record = json.loads((run / "run.json").read_text())
    change(record["cells"][0])
    (run / "run.json").write_text(json.dumps(record))
    assert cli(command, run).status == 2


def member(name, **fields):
    made = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


@pytest.mark.parametrize(
    "members",
    [
        [member("h", type=tarfile.LNKTYPE, linkname="absent")],
        [member("a/" * 1500 + "f")],
        [member("a", type=tarfile.SYMTYPE, linkname="a"), member("a/f")],
        [member("a"), member("a/f")],
        [member("n" * 5000)],
        [member("f", mtime=1e300)],
    ],
    ids=["hard link to nothing", "deep", "loop", "file as folder", "long name", "date"],
)
def test_a_damaged_archive_is_refused_and_leaves_nothing(cli, tmp_path, members):
    with tarfile.open(tmp_path / "run.tar", "w") as archive:
        for each in members:
            archive.addfile(each, io.BytesIO())
    assert cli("transfer", "unpack", tmp_path / "run.tar", "--out", tmp_path / "out").status == 2
    assert list((tmp_path / "out").iterdir()) == []
