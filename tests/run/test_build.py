import hashlib
import json
from pathlib import Path

import pytest

from tests.support.project import ADD_CLIP
from tests.support.repos import Repo
from tests.support.runs import stages, verdicts


def two_flavours(project, **lean_options):
    project.matrix["matrix"]["flavour"] = ["full", "lean"]
    project.matrix["cells"] = [{"when": {"flavour": "lean"}, "options": lean_options}]


def test_the_record_holds_what_was_built_and_how(build, project):
    project.toolchain["versions"] = {"cmake": ["cmake", "--version"]}
    project.add_patch("clip", ADD_CLIP)
    status, record = build()
    [cell], folder = record["cells"], Path(record["folder"])
    [component] = cell["components"]
    assert (status, record["verdict"], cell["suites"][0]["counts"]) == (0, "passed", {"pass": 3})
    assert list(stages(record)) == ["fetch", "patch", "configure", "build", "install", "audit"]
    assert stages(record)["build"]["commands"][0][:2] == ["cmake", "--build"]
    assert "Linking" in (folder / "cells/linux-cpu" / stages(record)["build"]["log"]).read_text()
    assert component["patches"][0]["sha256"] == hashlib.sha256(ADD_CLIP.encode()).hexdigest()
    [library] = component["artifacts"]
    assert library["sha256"] == hashlib.sha256((folder / "cells/linux-cpu" / library["path"]).read_bytes()).hexdigest()
    assert cell["toolchain"]["isolated"] is False
    assert cell["toolchain"]["versions"]["cmake"].startswith("cmake version")
    assert json.loads((folder / "run.json").read_text())["cells"] == record["cells"]


def test_a_failed_cell_is_explained_and_stops_no_other(build, project):
    two_flavours(project, WITH_PEAK="OFF")
    status, record = build()
    assert (status, verdicts(record)) == (1, {"linux-cpu-flavourfull": "passed", "linux-cpu-flavourlean": "failed"})
    [finding] = record["findings"]
    assert (finding["kind"], finding["symbols"], finding["cells"]) == ("link", ["peak"], ["linux-cpu-flavourlean"])
    assert "`WITH_PEAK` is OFF here and ON there" in " ".join(finding["explanation"])
    assert "peak" in (Path(record["folder"]) / finding["input"]).read_text().splitlines()[finding["line"] - 1]
    assert record["cells"][1]["not_run"] == [
        {"what": "suite unit", "reason": "meter did not build", "reason_code": "not-built", "required": True}
    ]


def test_the_command_in_a_finding_reproduces_it(build, project, cli, tmp_path):
    two_flavours(project, WITH_PEAK="OFF")
    [finding] = build()[1]["findings"]
    again = cli(*finding["reproduce"][1:], "--json", "--out", tmp_path / "again").json
    assert [found["id"] for found in again["findings"]] == [finding["id"]]


def test_a_compile_error_is_placed_in_the_tree(build, project):
    project.edit("peak.c", "-sample", "-missing")
    [finding] = build()[1]["findings"]
    assert (finding["kind"], finding["location"]) == ("compile", {"file": "peak.c", "line": 1})


def test_a_library_that_links_with_a_symbol_missing_fails_its_audit(build, project):
    project.edit("CMakeLists.txt", "target_link_options(meter PRIVATE -Wl,--no-undefined)", "")
    project.component["options"]["WITH_PEAK"] = "OFF"
    status, record = build()
    assert (status, stages(record)["build"]["status"], stages(record)["audit"]["status"]) == (1, "passed", "failed")
    assert record["findings"][0]["symbols"] == ["peak"]


def test_a_gpu_cell_without_device_code_fails(build, project):
    project.matrix["matrix"] = {"gpu": ["gfx942"]}
    status, record = build()
    assert status == 1
    assert "no file has device code for gfx942" in record["findings"][0]["message"]


def test_a_build_that_installs_nothing_fails(build, project):
    project.edit("CMakeLists.txt", "install(TARGETS meter LIBRARY DESTINATION lib)", "")
    status, record = build()
    assert status == 1
    assert "install() rules" in record["findings"][0]["message"]


def test_an_unpatched_baseline_shows_what_each_patch_does(build, project):
    project.add_patch("clip", ADD_CLIP, promises={"tests": ["*test_clip"]})
    status, record = build("--baseline", "unpatched")
    [change] = record["comparison"]["changes"]
    assert (status, change["before"], change["after"]) == (0, "skip", "pass")
    assert (change["reason"], change["promised_by"]) == ("no clip() in this build", "clip")
    assert [check["state"] for check in record["promises"]] == ["kept"]


def test_a_failure_of_the_baseline_is_credited_to_the_patch_and_never_built_twice(build, project):
    project.edit("level.c", "100 - peak(sample)", "clip(100 - peak(sample))")
    project.edit("level.c", "int peak(int sample);", "int peak(int sample), clip(int sample);")
    project.add_patch("clip", ADD_CLIP)
    for _ in range(2):
        status, record = build("--baseline", "unpatched")
        [fixed] = record["comparison"]["fixed"]
        assert (status, record["findings"], fixed["symbols"], fixed["fixed_by"]) == (0, [], ["clip"], ["clip"])
    assert stages(json.loads(Path(record["folder"], "baseline/run.json").read_text()))["build"]["reused"]
    status, record = build("--without-patch", "clip", "--baseline", "unpatched")
    assert (status, stages(record)["build"]["reused"], record["comparison"]["fixed"]) == (1, False, [])


def test_lost_coverage_against_an_earlier_run_fails(build, project):
    project.add_patch("clip", ADD_CLIP)
    earlier = build()[1]["folder"]
    status, record = build("--without-patch", "clip", "--baseline", earlier)
    assert (status, record["comparison"]["counts"]["pass->skip"]) == (1, 1)
    assert "patch clip" in [change["what"] for change in record["comparison"]["inputs"]]


def test_a_conflict_fails_before_any_compiler(build, project):
    project.add_patch("clip", ADD_CLIP)
    project.write("peak.c", "int peak(int value) { return value; }\n")
    status, record = build()
    assert (status, record["findings"][0]["kind"], list(stages(record))) == (1, "patch", ["fetch", "patch"])


def test_a_wrong_checksum_stops_the_run_before_any_work(build, project, tmp_path):
    project.add_patch("clip", ADD_CLIP)
    (tmp_path / "clip.patch").write_text(ADD_CLIP.replace("100", "99"))
    status, record = build()
    assert status == 2
    assert "clip" in record["error"]["message"]
    assert not (tmp_path / "run-0").exists()


def test_a_component_gets_the_artifacts_of_what_it_needs(build, project, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main.c").write_text("int level(int); int main(void) { return level(0); }\n")
    (tmp_path / "app/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_library(METER meter REQUIRED)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app ${METER})\ninstall(TARGETS app)\n"
    )
    project.matrix["components"]["app"] = {"recipe": "cmake", "source": {"path": "app"}, "needs": "meter"}
    assert build()[0] == 0
    project.edit("level.c", "int level(", "int loudness(")
    assert ["level"] in [finding["symbols"] for finding in build("--component", "app")[1]["findings"]]
    project.write("level.c", "broken")
    assert build()[1]["cells"][0]["not_run"][0]["reason"] == "needs meter, which did not build"


@pytest.mark.parametrize(("required", "status"), [(True, 4), (False, 0)])
def test_a_suite_that_needs_a_gpu_is_not_run(build, project, required, status):
    project.matrix["matrix"] = {"gpu": ["gfx94X-dcgpu"]}
    project.component["expect"] = {"targets": False}
    project.suite |= {"gate": {"gpus": 1}, "required": required}
    found, record = build()
    assert found == status
    assert record["cells"][0]["not_run"] == [
        {"what": "suite unit", "reason": "needs gfx942", "reason_code": "gate", "required": required}
    ]


def test_a_cell_for_another_system_is_not_run_and_the_run_is_incomplete(build, project):
    project.matrix["toolchains"]["msvc"] = {"executor": "host", "builds_on": "windows"}
    project.matrix["matrix"]["system"] = ["linux", "windows"]
    project.matrix["cells"] = [{"toolchain": "tools"}, {"when": {"system": "windows"}, "toolchain": "msvc"}]
    status, record = build()
    assert (status, verdicts(record)) == (4, {"linux-cpu": "passed", "windows-cpu": "incomplete"})
    assert record["cells"][1]["not_run"][0]["reason"] == "builds on windows, and this machine runs linux"


def test_a_step_that_hangs_meets_its_time_limit(build, project):
    project.edit("CMakeLists.txt", "project(meter C)", "execute_process(COMMAND sleep 600)")
    project.component["timeout"] = "1s"
    status, record = build()
    assert (status, record["findings"][0]["kind"]) == (1, "infrastructure")
    assert "time limit of 1 s" in record["findings"][0]["message"]


def test_with_no_engine_there_is_one_message_and_no_run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.chdir(tmp_path)
    result = cli("build")
    assert (result.status, result.out, len(result.err.splitlines())) == (3, "", 1)
    assert "No Docker engine" in result.err
    assert not (tmp_path / "rocm-runs").exists()


def test_a_dry_run_prints_the_commands_with_no_engine(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    cells = cli("build", "--dry-run", "--json").json["cells"]
    configure = {c["id"]: next(a["argv"] for a in c["actions"] if a["stage"] == "configure") for c in cells}
    assert [cell for cell, argv in configure.items() if "-DUSE_ROCM_CK_GEMM=ON" in argv] == [
        "linux-gfx94X-dcgpu",
        "linux-gfx950-dcgpu",
    ]
    assert "'-DGPU_TARGETS=gfx1100;gfx1101;gfx1102;gfx1103'" in cli("build", "--dry-run").out


def test_out_replaces_only_a_run(cli, project, tmp_path):
    out = tmp_path / "mine"
    (out / "sources").mkdir(parents=True)
    (out / "sources/notes.txt").write_text("mine")
    assert cli("build", project.file, "--out", out).status == 2
    assert (out / "sources/notes.txt").read_text() == "mine"
    run = tmp_path / "run"
    assert [cli("build", project.file, "--out", run).status for _ in range(2)] == [0, 0]
    assert cli("build", project.file, "--out", run, "--baseline", run).status == 2
    assert (run / "run.json").exists()


@pytest.mark.parametrize("checkout", [False, True])
def test_runs_inside_the_source_do_not_become_part_of_it(cli, project, monkeypatch, checkout):
    if checkout:
        Repo(project.source).commit()
    monkeypatch.chdir(project.source)
    records = [cli("build", project.file, "--json", *words).json for words in (["--out", "good"], [], [])]
    assert cli("release", "good").status == 0
    records.append(cli("build", project.file, "--json", "--out", "good").json)
    sources = [record["cells"][0]["components"][0]["source"] for record in records]
    assert len({(record["inputs"], source["tree"]) for record, source in zip(records, sources, strict=True)}) == 1


def test_credentials_reach_no_file_of_the_run(build, project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cret-from-host")
    project.edit("CMakeLists.txt", "project(meter C)", 'project(meter C)\nmessage("token $ENV{DEPLOY_TOKEN}")')
    project.component["pass_env"] = ["DEPLOY_TOKEN"]
    project.component["options"]["MIRROR"] = "https://me:s3cret-in-url@example.invalid/"
    status, record = build()
    leaks = [file for file in Path(record["folder"]).rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]
    assert (status, leaks) == (0, [])
