"""Pinned skip lists, the commands of findings, and suites that share a machine's GPUs, through the command line."""

import os
import shutil
from pathlib import Path

import pytest

from pipeline.executors.gpus import ISOLATION_VARIABLE, visibility
from pipeline.paths import CACHE_VARIABLE
from pipeline.suites import findings
from tests.support.project import Project
from tests.support.repos import Repo

LISTS = {
    "ci/skips/generic.py": "skip_tests = {'common': {'inductor': [\n# It hangs.\n'test_BROKEN']}}",
    "ci/skips/pytorch_2.11.py": "skip_tests = {'common': {'nn': ['test_sil']}, 'windows': {'nn': ['test_level']}}",
    "ci/skips/pytorch_2.12.py": "skip_tests = {'common': {'nn': ['test_level']}}",
    "ci/skips/create_skip_tests.py": "raise SystemExit",
}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def build(cli, project, tmp_path):
    return lambda *words: cli("build", project.file, "--out", tmp_path / "run", "--json", *words)


@pytest.fixture
def lists(project, tmp_path):
    repository = Repo(tmp_path / "therock", LISTS)
    project.write("tests/test_more.py", "def test_broken_a(): assert False\ndef test_broken_b(): assert False")
    pin = {"repository": str(repository), "commit": repository.head, "folder": "ci/skips"}
    project.suite |= {"version": "2.11.0", "skip_lists": [pin]}
    return repository


def test_a_pinned_skip_list_travels_with_the_run(cli, build, lists, tmp_path, monkeypatch):
    assert build("--no-test").status == 4
    shutil.rmtree(lists.path)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "another cache"))
    [suite] = cli("test", tmp_path / "run", "--json").json["cells"][0]["suites"]
    assert (suite["status"], suite["counts"]) == ("passed", {"pass": 1, "skip": 4})
    assert suite["skip_reasons"]["TheRock's generic.py: It hangs."] == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"folder": "ci"}, "has no generic.py"),
        ({"folder": "../ci"}, "inside the repository"),
        ({"commit": "main"}, "not a full commit id"),
        ({"commit": "1" * 40}, "1111111"),
    ],
)
def test_a_wrong_pin_of_a_skip_list_is_refused_before_the_build(build, project, lists, tmp_path, change, message):
    project.suite["skip_lists"][0] |= change
    result = build()
    assert (result.status, message in result.json["error"]["message"]) == (2, True)
    assert not list(tmp_path.rglob("configure.log"))


@pytest.mark.parametrize("most", [20, 2])
def test_the_command_of_a_group_reruns_only_its_tests(cli, build, project, monkeypatch, most):
    monkeypatch.setattr(findings, "MAX_NAMED_TESTS", most)
    source = "import pytest\n@pytest.mark.parametrize('n', range(4))\ndef test_a(n): assert n == 3\n"
    project.write("tests/test_more.py", source + "def test_b(): raise OSError('another cause')")
    project.suite |= {"retries": 0, "shards": 2}
    group, other = build().json["findings"]
    assert (group["message"], other["tests"]) == ("3 tests failed: assert 0 == 3", ["test_more::test_b"])
    assert ("--finding" in group["reproduce"]) == (most == 2)
    monkeypatch.chdir(project.root)
    again = cli(*group["reproduce"][1:], "--json").json
    assert [suite["counts"] for suite in again["cells"][0]["suites"]] == [{"fail": 3}]
    assert cli(*again["findings"][0]["reproduce"][1:], "--json").json["findings"][0]["id"] == group["id"]


@pytest.mark.parametrize(
    "words", [["--suite", "unit"], ["--test", "a", "--no-test"], ["--test", "a", "--suite", "uint"]]
)
def test_a_wrong_choice_of_tests_is_refused_before_the_build(cli, project, tmp_path, words):
    assert (cli("build", project.file, "--out", tmp_path / "out", *words).status, (tmp_path / "out").exists()) == (
        2,
        False,
    )


def test_the_caller_can_only_narrow_the_runners_isolation(tmp_path, monkeypatch):
    (tmp_path / "settings").write_text("# pod\r\nROCR_VISIBLE_DEVICES=2,3\r\nGPU_DEVICE_ORDINAL=2,3\r\n", "utf-8-sig")
    for name in visibility():
        monkeypatch.delenv(name)
    monkeypatch.setenv(ISOLATION_VARIABLE, str(tmp_path / "settings"))
    assert visibility() == {"ROCR_VISIBLE_DEVICES": "2,3"}
    for own, allowed in (("3", "3"), ("0", "2,3"), ("", "-1")):
        monkeypatch.setenv("ROCR_VISIBLE_DEVICES", own)
        assert visibility() == {"ROCR_VISIBLE_DEVICES": allowed}


MEETING = """\
import os, pathlib, time
def test_meets_its_neighbour():
    place, mine = pathlib.Path(os.environ["PLACE"]), os.environ["CUDA_VISIBLE_DEVICES"]
    (place / f"{os.environ['NAME']} {mine}").touch()
    for _ in range(600):
        if len(list(place.iterdir())) > 1:
            return
        time.sleep(0.1)
    assert False, "it ran alone"
"""


def test_limited_suites_share_the_allowed_gpus_side_by_side(build, project, tmp_path, monkeypatch):
    rows = "".join(f"GPU-{number}, 9.0, 81920, H100\n" for number in range(4))
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{rows}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "settings").write_text("CUDA_VISIBLE_DEVICES=1,3\n")
    (place := tmp_path / "place").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv(ISOLATION_VARIABLE, str(tmp_path / "settings"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    project.write("tests/test_meter.py", MEETING)
    project.matrix["matrix"] = {"gpu": ["sm_90"]}
    project.component["expect"] = {"targets": False}
    gates = {name: {"gpus": 1, "limit_gpus": True} for name in "ab"} | {"whole": {"gpus": 1}}
    project.matrix["suites"] = {
        name: project.suite | {"gate": gate, "retries": 0, "env": {"PLACE": str(place), "NAME": name}}
        for name, gate in gates.items()
    }
    result = build()
    assert [(suite["status"], len(suite["gpus"])) for suite in result.json["cells"][0]["suites"]] == [
        ("passed", 1),
        ("passed", 1),
        ("passed", 2),
    ]
    seen = dict(file.name.split() for file in place.iterdir())
    assert ({seen["a"], seen["b"]}, seen["whole"]) == ({"1", "3"}, "1,3")


def test_a_suite_on_the_host_cannot_reach_the_build_tree(build, project):
    project.edit(
        "CMakeLists.txt", "install(", 'file(WRITE ${CMAKE_INSTALL_PREFIX}/tree "${CMAKE_BINARY_DIR}")\ninstall('
    )
    tree = "open(os.environ['ARTIFACTS_DIR'] + '/tree').read()"
    project.write("tests/test_meter.py", f"import os\ndef test_hidden(): assert not os.path.exists({tree})")
    result = build()
    assert result.status == 0
    assert Path(next(Path(result.json["folder"]).rglob("tree")).read_text(), "build.ninja").is_file()
