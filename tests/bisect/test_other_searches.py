"""Searches for a fix, among ROCm's versions, and by preflight alone; and a good end that lacks a tool."""

from dataclasses import replace

import pytest
import yaml

from pipeline.bisect.missing_tools import MissingTool, refuse_if_tool_is_missing
from pipeline.diagnose.logs import diagnose_log
from pipeline.recipes.job import Job
from tests.support.extension import Tones
from tests.support.forks import publish_rocm, rocm_index
from tests.support.histories import COMPILE_ERROR, undo
from tests.support.project import FILES
from tests.support.repos import Repo


def test_the_commit_that_fixed_a_failure(history, bisect):
    ids = history.grow(5, {1: COMPILE_ERROR, 4: undo(COMPILE_ERROR)})
    assert "--find-fix" in bisect(good=ids[5], bad=ids[1]).json["error"]["message"]
    assert "may be swapped" in bisect("--find-fix", good=ids[0], bad=ids[1]).json["error"]["message"]

    result = bisect("--find-fix", good=ids[5], bad=ids[1])

    answer = result.json
    assert (result.status, answer["first_fixed"], answer["first_bad"]) == (0, ids[4], None)
    assert "NOISE_FLOOR" in answer["finding"]["message"] and answer["parent_run"].endswith("bad")
    assert f"First fixed commit: {ids[4]} Change 4" in result.err


def test_a_good_end_that_needs_a_missing_tool(history, bisect):
    needs_tool = {"CMakeLists.txt": FILES["CMakeLists.txt"] + "find_program(LEXER absent-lexer REQUIRED)\n"}
    ids = history.grow(2, {1: needs_tool, 2: {**undo(needs_tool), **COMPILE_ERROR}})

    result = bisect(good=ids[1])

    message = result.json["error"]["message"]
    assert (result.status, "for want of a tool" in message, "absent-lexer" in message) == (3, True, True)


@pytest.mark.parametrize(
    ("log", "is_tool"),
    [
        ("FAILED: parser.c\nbison -o parser.c parser.y\n/bin/sh: 1: bison: not found\n", True),
        ("CMake Error at CMakeLists.txt:2 (project):\n  No CMAKE_Fortran_COMPILER could be found.\n", True),
        ("CMake Error at CMakeLists.txt:1 (cmake_minimum_required):\n  CMake 9.1 or higher is required.\n", True),
        ("CMake Error at CMakeLists.txt:3 (add_library):\n  Cannot find source file:\n\n    peak.c\n", False),
        ("peak.c:1:10: fatal error: absent.h: No such file or directory\n", False),
    ],
)
def test_what_counts_as_a_missing_tool(tmp_path, log, is_tool):
    (tmp_path / "log").write_text(log)
    try:
        refuse_if_tool_is_missing("v1", diagnose_log(tmp_path / "log", failed=True))
    except MissingTool:
        assert is_tool
    else:
        assert not is_tool


@pytest.fixture
def nightlies(history, tmp_path):
    versions = [f"7.15.0a202607{day:02}" for day in range(1, 7)]
    for version in versions:
        publish_rocm(tmp_path / "index", version)
    with rocm_index(tmp_path / "index") as index:
        history.project.toolchain["rocm"] = {"index": index, "version": "7.14.0"}
        history.project.matrix["matrix"] = {"gpu": ["gfx942"]}
        yield versions


def test_versions_that_no_search_can_start_from(history, nightlies, cli):
    def refusal(good, bad):
        result = cli("bisect", history.project.file, "--cell", "*", "--good", good, "--bad", bad, "--json", "--rocm")
        assert result.status == 2
        return result.json["error"]["message"]

    assert f"the nearest between the ends is {nightlies[-1]}" in refusal(nightlies[0], "7.15.0a20260801")
    assert "may be swapped" in refusal(nightlies[2], nightlies[0])
    assert "must be a version" in refusal("main", nightlies[0])


def test_the_nightly_that_broke_a_cell(history, nightlies, cli, monkeypatch):
    """Only the recipes of wheels install ROCm, and slowly. Here each step is told the version instead."""
    step = Job.step
    monkeypatch.setattr(
        Job,
        "step",
        lambda job, *words, **keys: replace(step(job, *words, **keys), env={"ROCM": job.cell.toolchain.rocm.version}),
    )
    check = f'if("$ENV{{ROCM}}" STRGREATER_EQUAL {nightlies[3]})\n  message(FATAL_ERROR "hipOld is gone")\nendif()\n'
    history.project.component["source"]["commit"] = history.repo.commit(
        {"CMakeLists.txt": FILES["CMakeLists.txt"] + check}
    )
    history.project.component["expect"] = {"targets": False}
    ends = ("--good", nightlies[0], "--bad", nightlies[-1], "--out", history.out)

    result = cli("bisect", history.project.file, "--cell", "*", *ends, "--json", "--rocm")

    assert (result.status, result.json.get("first_bad"), result.json.get("commits")) == (1, nightlies[3], 5), result.out
    again = cli(*result.json["finding"]["reproduce"][1:], "--json", "--out", history.out / "again")
    assert [finding["id"] for finding in again.json["findings"]] == [result.json["finding"]["id"]]


@pytest.mark.slow
@pytest.mark.docker
def test_an_extension_is_judged_by_preflight_alone(cli, tmp_path):
    tones = Tones(tmp_path / "tones")
    repo = Repo(tones.folder)
    ids = [repo.commit(message="Start"), repo.commit({"NEWS": "1\n"})]
    tones.edit("src/tones/gain_cuda.cu", "CHECKED(threadIdx.x, count)", "CHECKED(threadIdx.x)")
    ids += [repo.commit(message="Drop an argument"), repo.commit({"NEWS": "2\n"})]
    ends = ("--good", ids[0], "--bad", "main", "--out", tmp_path / "answer", "--json")
    matrix = {
        "toolchains": {"amd": {"image": "absent.invalid/builder"}},
        "matrix": {"gpu": ["gfx942"]},
        "components": {
            "torch": {"recipe": "pytorch", "source": {"repository": "./absent", "commit": "0" * 40}},
            "audio": {"recipe": "torch-extension", "source": {"path": "tones"}, "needs": ["torch"]},
        },
    }
    (tmp_path / "forks.yaml").write_text(yaml.safe_dump(matrix))

    for words in (
        [tmp_path / "forks.yaml", "--cell", "*", "--source", f"audio={repo}", "--preflight-only"],
        ["--extension", tones.folder, "--target", "gfx942"],
    ):
        result = cli("bisect", *words, *ends)

        assert (result.status, result.json.get("first_bad")) == (1, ids[2]), result.out
        assert {step["by"] for step in result.json["steps"]} == {"preflight"}
        assert result.json["finding"]["location"] == {"file": "src/tones/gain_cuda.cu", "line": 5}
