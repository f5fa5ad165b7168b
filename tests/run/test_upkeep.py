"""`doctor`, `shell` and `clean`."""

import os
import subprocess
import sys

from pipeline.config.load import load_matrix
from pipeline.plan.expand import plan_cells
from pipeline.runtime.resources import Resources
from pipeline.store.entries import Store
from tests.support.runs import stages


def test_doctor_says_what_can_be_built_and_tested(cli, project):
    project.matrix["matrix"] = {"gpu": ["gfx942"]}
    project.matrix["suites"]["device"] = {"component": "meter", "gate": {"gpus": 1}}
    result = cli("doctor", project.file, "--json")
    [cell] = result.json["cells"]
    assert (result.status, cell["cannot_build"], cell["suites"]) == (0, None, {"unit": None, "device": "needs gfx942"})


def test_doctor_names_a_missing_engine_and_a_lost_source(cli, project, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    project.toolchain |= {"executor": "docker", "image": "some/image"}
    project.component["source"] = {"repository": str(tmp_path / "gone"), "commit": "1" * 40}
    result = cli("doctor", project.file, "--json")
    assert result.status == 3
    assert [check["name"] for check in result.json["checks"] if not check["ok"]] == ["engine", "source"]


def test_doctor_names_a_tool_that_the_host_lacks(cli, project):
    project.toolchain["versions"] = {"nvcc": ["no-such-nvcc", "--version"]}
    result = cli("doctor", project.file, "--json")
    [cell] = result.json["cells"]
    assert result.status == 3
    assert "no-such-nvcc" in cell["cannot_build"]


def test_shell_enters_the_failed_cell_with_its_build_tree(build, cli, project):
    project.component |= {"options": {"WITH_PEAK": "OFF"}, "env": {"MARK": "from the matrix"}}
    run = build()[1]["folder"]
    result = cli("shell", run, "--command", 'echo "$MARK"; ls . ../build/CMakeFiles/meter.dir; exit 7')
    assert result.status == 7
    assert {"from the matrix", "level.c", "level.c.o"} <= set(result.out.splitlines())
    assert "the step that failed: cmake --build" in result.err


def test_clean_drops_the_old_and_keeps_the_recent(build, cli, project, cache):
    build()
    for path in cache.rglob("*"):
        os.utime(path, (1e9, 1e9))
    project.component["options"]["GAIN"] = "3"
    build()
    assert cli("clean", "--dry-run", "--json").json["freed_bytes"] == cli("clean", "--json").json["freed_bytes"] != {}
    assert stages(build()[1])["build"]["reused"]
    del project.component["options"]["GAIN"]
    assert not stages(build()[1])["build"]["reused"]
    assert cli("clean", "--max-size", "1", "--json").json["left_bytes"] == 0
    assert build()[0] == 0


def test_clean_leaves_a_cache_that_is_in_use(cache):
    with Store(cache).announce_use():
        done = subprocess.run([sys.executable, "-m", "pipeline", "clean", "--all"], capture_output=True, text=True)
    assert (done.returncode, "another rocm-pipeline command" in done.stderr) == (3, True)


def test_jobs_fit_both_cores_and_memory(project):
    project.matrix["matrix"]["flavour"] = list("abcdefghi")
    project.component["memory_per_job"] = "4G"
    cells = plan_cells(load_matrix(project.file))

    def shares(cores, gibibytes):
        machine = Resources(cores, gibibytes * 2**30)
        at_once = machine.side_by_side(cells)
        return at_once, machine.jobs(cells[0].components["meter"], at_once)

    assert [shares(2, 24), shares(64, 512), shares(64, 32), shares(8, 2)] == [(2, 2), (9, 9), (8, 1), (1, 1)]


def test_json_may_stand_before_the_command(cli):
    assert cli("--json", "plan").json == cli("plan", "--json").json
