"""Users who are not root, odd names, and folders that cannot be written."""

import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.faults.rig import EXECUTORS, Rig
from tests.support.engine import ENGINE
from tests.support.repos import Repo, read_files
from tests.support.runs import artifacts, outcome, stages

USER = os.getuid() or 4321


@pytest.fixture
def unprivileged(executor):
    """Every path has spaces and accents. Root becomes a user who may read all, since Python may be in root's home."""
    with tempfile.TemporaryDirectory(prefix="Zoë's büild ") as name, closing(Rig(Path(name), executor)) as rig:
        rig.cache, rig.out = rig.root / "mémoire cache", rig.root / "résultats (1)"
        if os.getuid() == 0:
            if not shutil.which("setpriv"):
                pytest.skip("root needs setpriv to become another user")
            groups = f"--groups={Path(ENGINE).stat().st_gid}" if executor == "docker" else "--clear-groups"
            reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
            reading.append("--securebits=+no_setuid_fixup")  # else access(2) overlooks that right
            rig.prefix = ["setpriv", f"--reuid={USER}", f"--regid={USER}", groups, *reading]
            rig.env["HOME"] = name
            os.chown(name, USER, USER)
        yield rig


def freeze(folder):
    for path in [folder, *folder.rglob("*")]:
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & ~0o222)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_user_builds_a_read_only_checkout_in_folders_with_odd_names(unprivileged, undisturbed):
    rig, checkout = unprivileged, unprivileged.project.root
    note = "--- /dev/null\n+++ b/à lire.txt\n@@ -0,0 +1 @@\n+new\n"
    rig.project.add_patch("note", note)
    rig.project.component["patches"][0]["file"] = (checkout / "note.patch").rename(checkout / "ma clé.patch").name
    rig.project.matrix["components"]["twin"] = {**rig.project.component, "when": {"backend": "cuda"}}
    rig.matrix, rig.cwd = rig.project.file, checkout
    Repo(rig.project.source).commit()
    freeze(checkout)
    before = read_files(checkout)

    assert rig.outcome() == undisturbed
    assert stages(rig.passes())["build"]["reused"]
    assert {path.lstat().st_uid for folder in (rig.cache, rig.out) for path in folder.rglob("*")} == {USER}
    assert read_files(checkout) == before
    assert rig.run("clean", "--all").json["left_bytes"] == 0


def test_a_place_that_cannot_be_written_is_named(unprivileged):
    rig, checkout = unprivileged, unprivileged.project.root
    rig.matrix, rig.cwd = rig.project.file, checkout
    freeze(checkout)
    for cache, out, place, advice in (
        (rig.cache, None, "rocm-runs", "--out"),
        (rig.cache, checkout / "run", "run", "Permission denied"),
        (checkout / "cache", rig.root / "run", "cache", "ROCM_PIPELINE_CACHE"),
    ):
        rig.cache, rig.out = cache, out
        result = rig.run()
        error = result.json["error"]
        assert (result.status, error["file"], advice in error["message"]) == (3, str(checkout / place), True)


def test_a_name_that_no_record_can_hold_is_refused(rig, cli):
    source = rig.project.source.rename(rig.root / os.fsdecode(b"caf\xe9"))
    rig.project.source.mkdir()
    result = cli("build", rig.project.file, "--out", rig.out, "--source", f"meter={source}", "--json")
    assert (result.status, "is not UTF-8" in result.json["error"]["message"]) == (2, True)


def test_odd_file_names_in_source_and_artifacts(rig, cli, undisturbed):
    (rig.project.source / os.fsdecode(b"caf\xe9.txt")).write_text("a name in Latin-1")
    rig.project.write("component.json", "{}")  # as the cache calls a file of its own
    rig.project.edit("CMakeLists.txt", "install(", "install(FILES component.json DESTINATION share)\ninstall(")
    first, second = (cli("build", rig.project.file, "--out", rig.out, "--json").json for _ in range(2))
    assert (first["verdict"], outcome(second), stages(second)["build"]["reused"]) == ("passed", outcome(first), True)
    assert artifacts(second).items() > undisturbed[1].items()
    assert all((rig.out / "cells" / cell / path).exists() for cell, path in artifacts(second))


def test_a_run_in_a_folder_named_by_the_time(rig, cli, undisturbed):
    out = rig.root / "2026-12-27T06:00:00;a"
    assert outcome(cli("build", rig.project.file, "--out", out, "--json").json) == undisturbed
    assert cli("test", out.rename(rig.root / "moved:here")).status == 0
