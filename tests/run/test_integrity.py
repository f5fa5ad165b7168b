"""A run is used only whole, and never reads as passed on the word of an earlier build."""

import shutil
import socket
import subprocess
import tarfile

import pytest

from tests.support.project import ADD_CLIP, Project
from tests.support.runs import stages

ARTIFACTS = "cells/linux-cpu/meter/artifacts"
EXTRAS = """\
set_target_properties(meter PROPERTIES VERSION 1.0 SOVERSION 1)
install(DIRECTORY scripts/ DESTINATION bin USE_SOURCE_PERMISSIONS)
install(DIRECTORY DESTINATION var/empty)
install(CODE "file(CREATE_LINK lib \\${CMAKE_INSTALL_PREFIX}/lib64 SYMBOLIC)")
install(CODE "file(CREATE_LINK /opt/rocm/lib \\${CMAKE_INSTALL_PREFIX}/rocm SYMBOLIC)")
install(TARGETS"""
PRIVATE_LIB = 'install(CODE "execute_process(COMMAND chmod 700 \\${CMAKE_INSTALL_PREFIX}/lib)")'
DAMAGE = {
    "a mode": f"chmod -x {ARTIFACTS}/bin/tool",
    "a lost link": f"rm {ARTIFACTS}/lib/libmeter.so.1",
    "another target": f"ln -sfn ../bin/tool {ARTIFACTS}/lib/libmeter.so.1",
    "a copy for a link to a folder": f"cd {ARTIFACTS} && rm lib64 && cp -a lib lib64",
    "a lost folder": f"rmdir {ARTIFACTS}/var/empty",
    "the kept source": "truncate -s 20 inputs/*/source.tar.gz",
    "the list of inputs": "rm inputs/manifest.json",
    "other test sources": "cp inputs/*/source.tar.gz sources/*.tar.gz",
    "no test sources": "rm -r sources",
}


def with_extras(project):
    project.edit("CMakeLists.txt", "install(TARGETS", EXTRAS)
    project.write("scripts/tool", "#!/bin/sh\n")
    (project.source / "scripts/tool").chmod(0o755)
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory, build_once):
    project = with_extras(Project(tmp_path_factory.mktemp("project")))
    return build_once(project)


@pytest.mark.parametrize("what", DAMAGE)
def test_an_altered_run_is_not_tested_sent_or_released(cli, run, tmp_path, what):
    subprocess.run(DAMAGE[what], shell=True, cwd=run, check=True)
    with tarfile.open(tmp_path / "by-hand.tar", "w") as tar:
        tar.add(run, ".")
    commands = [
        ["test", run],
        ["release", run, "--out", tmp_path / "release"],
        ["transfer", "pack", run, tmp_path / "run.tar"],
        ["transfer", "unpack", tmp_path / "by-hand.tar", "--as-one", "--out", tmp_path / "there"],
    ]
    assert [(result.status, "copy the run again" in result.err) for result in (cli(*c) for c in commands)] == [
        (2, True)
    ] * 4
    assert {path.name for path in tmp_path.iterdir()} == {"run", "by-hand.tar"}


def test_a_run_without_its_inputs_is_not_sent_but_selected_tests_are(cli, run, tmp_path):
    cli("test", run, "--test", "test_silence")
    shutil.rmtree(run / "inputs")
    whole, selected = (cli("transfer", "pack", folder, tmp_path / "run.tar") for folder in (run, run / "selected"))
    assert (whole.status, "matrix is missing" in whole.err, selected.status) == (2, True, 0)


def test_an_added_file_is_never_tested_or_released(cli, run, tmp_path):
    (run / ARTIFACTS / "lib/libplanted.so").write_text("")
    assert (cli("test", run).status, cli("release", run, "--out", tmp_path / "release").status) == (2, 0)
    with tarfile.open(tmp_path / "release/linux-cpu/meter.tar.gz") as tar:
        assert "lib/libplanted.so" not in tar.getnames()


def test_the_whole_tree_travels_and_is_released(cli, run, tmp_path):
    assert cli("transfer", "pack", run, tmp_path / "run.tar").status == 0
    assert cli("transfer", "unpack", tmp_path / "run.tar", "--as-one", "--out", tmp_path / "there").status == 0
    assert cli("release", tmp_path / "there", "--out", tmp_path / "release").status == 0
    with tarfile.open(tmp_path / "release/linux-cpu/meter.tar.gz") as tar:
        members = {member.name: member for member in tar}
    assert (members["lib64"].linkname, members["rocm"].linkname) == ("lib", "/opt/rocm/lib")
    assert (members["bin/tool"].mode, members["var/empty"].isdir()) == (0o755, True)


def test_a_suite_runs_again_when_only_a_mode_or_a_link_changes(build, project):
    def reused():
        return build()[1]["cells"][0]["suites"][0]["reused"]

    with_extras(project)
    assert not reused()
    (project.source / "scripts/tool").chmod(0o644)
    assert not reused()
    project.edit("CMakeLists.txt", "CREATE_LINK lib ", "CREATE_LINK bin ")
    assert not reused()
    project.edit("CMakeLists.txt", "meter LIBRARY DESTINATION lib)", f"meter LIBRARY DESTINATION lib)\n{PRIVATE_LIB}")
    assert not reused()


def test_a_suite_on_the_host_may_add_to_the_artifacts_but_not_alter_them(build, project, tmp_path):
    script = "import os\ndef test_writes(): open(os.environ['ARTIFACTS_DIR'] + '/lib/{}', 'a').write('x')"
    project.write("tests/test_writes.py", script.format("test.log"))
    assert build()[0] == 0
    assert [file.name for file in (tmp_path / "run-0" / ARTIFACTS / "lib").iterdir()] == ["libmeter.so"]
    project.write("tests/test_writes.py", script.format("libmeter.so"))
    status, record = build()
    reason = "an artifact is no longer the one that was built: meter's lib/libmeter.so has other contents"
    assert (status, record["cells"][0]["suites"][0]["reason"]) == (1, reason)


def test_a_cache_entry_that_lost_a_mode_is_made_again(build, project, cache):
    with_extras(project)
    build("--no-test")
    [tool] = cache.glob("entries/**/bin/tool")
    tool.chmod(0o644)
    assert not stages(build("--no-test")[1])["install"]["reused"]


def test_a_build_that_cannot_fetch_leaves_no_earlier_pass(cli, run, project, monkeypatch):
    monkeypatch.setattr("pipeline.sources.retries.PAUSES", ())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert cli("build", project.file, "--without-patch", "typo", "--out", run).status == 2
    assert cli("report", run, "--gate").status == 0  # those arguments were never accepted
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.component["source"] = {
            "url": f"http://127.0.0.1:{closed.getsockname()[1]}/a.tar.gz",
            "sha256": "a" * 64,
        }
        assert cli("build", project.file, "--out", run).status == 3
    assert '"verdict": "passed"' not in (run / "run.json").read_text()
    assert [cli(*words).status for words in (["report", run], ["test", run], ["report", run, "--gate"])] == [4, 4, 4]
    assert cli("release", run, "--out", run.with_name("release")).status == 4
    assert cli("report", run, "--out", run.with_name("merged")).status == 4


@pytest.mark.parametrize(
    ("promises", "status"),
    [({"symbols": ["clip"]}, 0), ({"symbols": ["clipp"]}, 4), ({"symbols": ["clip"], "when": {"backend": "rocm"}}, 4)],
)
def test_a_promise_that_no_cell_can_check_stops_the_gate(cli, build, project, tmp_path, promises, status):
    del project.matrix["suites"]
    project.add_patch("clip", ADD_CLIP, promises=promises)
    assert build()[0] == 0
    assert cli("report", tmp_path / "run-0", "--gate").status == status
    assert cli("release", tmp_path / "run-0", "--out", tmp_path / "release").status == status
