"""`test`, on a run that was built elsewhere."""

import shutil
import tarfile
from pathlib import Path

import pytest

from pipeline.paths import CACHE_VARIABLE
from pipeline.record.folder import RunFolder
from tests.support.project import ADD_CLIP


@pytest.fixture
def built_elsewhere(build, project, tmp_path, monkeypatch):
    def make():
        status, record = build("--no-test")
        assert (status, record["cells"][0]["not_run"][0]["reason"]) == (4, "--no-test")
        shutil.rmtree(project.source)
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "another cache"))
        return Path(record["folder"]).rename(tmp_path / "moved")

    return make


def test_the_run_alone_is_enough(cli, built_elsewhere):
    run = built_elsewhere()
    result = cli("test", run, "--json")
    assert (result.status, result.json["cells"][0]["suites"][0]["counts"]) == (0, {"pass": 2, "skip": 1})
    assert cli("report", run, "--gate").status == 0


def test_a_suite_passes_only_once_all_its_shards_have(cli, built_elsewhere, project):
    project.write("tests/test_more.py", "".join(f"def test_{n}():\n    assert {n + 1}\n" for n in range(9)))
    run = built_elsewhere()
    assert cli("test", run, "--shard", "2/2").status == 4
    result = cli("test", run, "--shard", "1/2", "--json")
    assert result.status == 0
    assert sum(suite["counts"]["pass"] for suite in result.json["cells"][0]["suites"]) == 11


def test_one_test_does_not_stand_for_its_suite(cli, built_elsewhere):
    run = built_elsewhere()
    result = cli("test", run, "--test", "tests/test_meter.py::test_silence", "--json")
    assert (result.status, result.json["cells"][0]["suites"][0]["counts"]) == (0, {"pass": 1})
    assert cli("test", run, "--test", "tests/test_meter.py::test_nothing").status == 4
    assert cli("report", run, "--gate").status == 4


def test_the_time_of_a_run_includes_its_later_tests(cli, built_elsewhere):
    run = built_elsewhere()
    built = RunFolder(run).read().seconds
    record = cli("test", run, "--json").json
    assert record["seconds"] > built + record["cells"][0]["suites"][0]["seconds"]


def test_a_changed_artifact_is_refused(cli, built_elsewhere):
    run = built_elsewhere()
    next(run.rglob("libmeter.so")).write_bytes(b"another library")
    result = cli("test", run)
    assert result.status == 2
    assert "not the one that the run built" in result.err


@pytest.mark.parametrize(
    ("words", "said"), [(["--suite", "unti"], "did you mean 'unit'"), (["--shard", "3/2"], "is not N/M")]
)
def test_a_wrong_selection_is_refused(cli, built_elsewhere, words, said):
    result = cli("test", built_elsewhere(), *words)
    assert result.status == 2
    assert said in result.err


def test_an_unpatched_baseline_is_tested_along_with_the_run(cli, build, project, tmp_path, monkeypatch):
    project.add_patch("clip", ADD_CLIP)
    project.suite["shards"] = 2
    cli("transfer", "pack", build("--no-test", "--baseline", "unpatched")[1]["folder"], tmp_path / "built.tar")
    for shard in (1, 2):
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / f"cache-{shard}"))
        with tarfile.open(tmp_path / "built.tar") as tar:
            tar.extractall(tmp_path / f"jobs/{shard}", filter="data")
        cli("test", tmp_path / f"jobs/{shard}", "--shard", f"{shard}/2")
    merged = cli("report", tmp_path / "jobs", "--out", tmp_path / "merged", "--json")
    assert (merged.status, merged.json["comparison"]["counts"]) == (0, {"pass->pass": 2, "skip->pass": 1})


def test_the_gate_names_a_cell_that_has_no_suites_and_did_not_build(cli, build, project, tmp_path):
    del project.matrix["suites"]
    project.matrix["matrix"]["flavour"] = ["a", "b"]
    result = cli("report", build("--cell", "*a")[1]["folder"], "--gate", "--json", "--out", tmp_path / "merged")
    assert (result.status, [gap.split(":")[0] for gap in result.json["gate"]]) == (4, ["linux-cpu-flavourb"])


def test_skips_for_a_version_that_is_not_known_are_refused_before_the_build(cli, project, tmp_path):
    project.write("version.txt", "2.11.0\n")
    project.suite |= {"files": ["tests/**"], "skips": [{"test": "test_x", "reason": "slow", "versions": ["2.11"]}]}
    result = cli("build", project.file, "--out", tmp_path / "run")
    assert (result.status, "version.txt in 'files'" in result.err) == (2, True)
    assert not list(tmp_path.glob("run/**/configure.log"))
    project.suite["files"].append("version.txt")
    assert cli("build", project.file, "--out", tmp_path / "run").status == 0
