"""Several commands at once, and folders that hold more than ours."""

import pytest

from pipeline.recipes.job import WORK_VARIABLE
from tests.faults.rig import HOST_OR_SLOW
from tests.support.repos import read_files, write_files
from tests.support.runs import artifacts, outcome, stages
from tests.support.steps import wait_for


@pytest.mark.parametrize("executor", HOST_OR_SLOW)
def test_runs_at_once_on_one_cache_do_the_work_once(rig, undisturbed):
    processes = []
    for name in "one", "two", "two":
        rig.out = rig.root / name
        processes.append(rig.start())
    records = [rig.finish(process).json for process in processes]
    assert [outcome(record) for record in [*records, rig.record]] == [undisturbed] * 4
    assert sorted(stages(record)["build"]["reused"] for record in records) == [False, True, True]


def test_runs_of_different_sources_share_a_workspace_in_turn(rig, undisturbed):
    first = rig.held()
    assert "another rocm-pipeline command" in rig.run("clean", "--all").err
    rig.project.write("second/offset.h", "#define OFFSET 1\n")
    rig.out = rig.root / "edited"
    second = rig.start()
    wait_for((rig.out / "inputs/matrix.yaml").exists, 600)
    rig.release()
    assert outcome(rig.finish(first).json) == undisturbed
    edited = rig.finish(second).json
    assert (edited["verdict"], artifacts(edited) == undisturbed[1]) == ("passed", False)


def test_shards_tested_at_once_in_one_run_are_all_kept(rig):
    rig.project.suite["shards"] = 2
    rig.run("build", rig.project.file, "--out", rig.out, "--no-test")
    for process in [rig.start("test", rig.out, "--shard", f"{shard}/2") for shard in (1, 2)]:
        rig.finish(process)
    assert rig.record["verdict"] == "passed"


def test_out_leaves_the_run_json_of_another_program(rig, cli):
    files = {"run.json": b'{"steps": []}', "inputs/data.csv": b"1,2\n"}
    write_files(rig.out, files)
    assert cli("build", rig.project.file, "--out", rig.out).status == 2
    assert read_files(rig.out) == files


def test_out_does_not_replace_the_inputs_of_its_own_build(rig, cli):
    cli("build", rig.project.file, "--out", rig.out, "--no-test")
    before = read_files(rig.out)
    assert cli("build", rig.out / "inputs/matrix.yaml", "--out", rig.out).status == 2
    assert read_files(rig.out) == before


def test_clean_takes_only_workspaces_from_a_folder_of_the_users(rig, cli, monkeypatch):
    monkeypatch.setenv(WORK_VARIABLE, str(rig.root / "work"))
    write_files(rig.root / "work", {"20260101/notes": "mine"})
    cli("build", rig.project.file, "--out", rig.out, "--no-test")
    assert cli("clean", "--all", "--json").json["freed_bytes"]["workspaces"]
    assert read_files(rig.root / "work") == {"20260101/notes": b"mine"}
