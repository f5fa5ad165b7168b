"""`plan --github`."""

import fnmatch
import json
from collections import Counter

import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def jobs(cli, project):
    return lambda *words: cli("plan", project.file, "--github", "--json", *words).json["jobs"]


def commands(stage):
    return [command for job in stage for command in job["commands"]]


def test_a_cell_with_no_test_runner_is_one_job_and_the_test_lists_are_empty(cli, project, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "outputs"))
    assert cli("plan", project.file, "--github").status == 0
    outputs = dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())
    (job,) = json.loads(outputs.pop("build"))
    assert (job["runner"], job["commands"]) == (["ubuntu-latest"], ["--cell linux-cpu"])
    assert outputs == {"test-1": "[]", "test-2": "[]", "test-3": "[]"}


def test_the_default_runner_is_of_the_system_that_builds(jobs, project):
    project.toolchain["builds_on"] = "windows"
    assert jobs()["build"][0]["runner"] == ["windows-latest"]


def test_a_suite_comes_after_the_jobs_that_it_waits_for(jobs, project):
    def after(name, **keys):
        return project.suite | {"gate": {"after": name}} | keys

    project.matrix["suites"] |= {"last": after("full"), "full": after("quick", shards=2), "quick": after("unit")}
    stages = jobs()
    assert {stage: commands(found) for stage, found in stages.items()} == {
        "build": ["--cell linux-cpu --no-test"],
        "test-1": ["--cell linux-cpu --suite unit --suite quick"],
        "test-2": ["--cell linux-cpu --suite full --shard 1/2", "--cell linux-cpu --suite full --shard 2/2"],
        "test-3": ["--cell linux-cpu --suite last"],
    }


@pytest.mark.parametrize(("waits", "said"), [("c", "more than the workflow's 3 rounds"), ("d", "in a circle")])
def test_suites_that_cannot_be_put_in_rounds_are_refused(cli, project, waits, said):
    for name, other in {"b": "unit", "c": "b", "d": waits}.items():
        project.matrix["suites"][name] = project.suite | {"shards": 2, "gate": {"after": other}}
    result = cli("plan", project.file, "--github")
    assert (result.status, said in result.err) == (2, True), result.err


@pytest.mark.parametrize(("cells", "shards"), [(32, 8), (256, 2), (300, 3)])
def test_past_256_jobs_they_are_bundled_and_nothing_is_lost(jobs, project, cells, shards):
    project.matrix["matrix"] |= {"n": [str(n) for n in range(cells // 2)], "half": ["a", "b"]}
    project.matrix["cells"] = [{"runner": "cpu-${half}", "test_runner": "gpu-${half}"}]
    project.suite["shards"] = shards
    stages = jobs()
    assert all(len(found) <= 256 for found in stages.values())
    assert len(stages["build"]) == cells if cells <= 256 else len(stages["build"]) > 128
    assert len({job["gives"] for found in stages.values() for job in found}) == sum(map(len, stages.values()))

    builder = {cell: job for job in stages["build"] for cell in job["commands"][0].split()[1::2]}
    assert len(builder) == cells and all(job["runner"] == [f"cpu-{cell[-1]}"] for cell, job in builder.items())
    assert Counter(Counter(commands(stages["test-1"])).values()) == {1: cells * shards}
    sent = [job["gives"] for found in stages.values() for job in found]
    for job in stages["test-1"]:
        for cell in {command.split()[1] for command in job["commands"]}:
            assert job["runner"] == [f"gpu-{cell[-1]}"]
            assert fnmatch.filter(sent, job["takes"]) == [builder[cell]["gives"]]


def test_a_list_past_the_size_of_an_output_is_refused(cli, project):
    project.matrix["matrix"]["n"] = [str(n) for n in range(64)]
    project.suite["shards"] = 256
    result = cli("plan", project.file, "--github")
    assert (result.status, "limit of 1 MB" in result.err) == (2, True)


def test_the_forks_build_on_processors_and_test_on_gpus(cli):
    plan = cli("plan", "forks", "--github", "--json").json
    assert len(plan["jobs"]["build"]) == len(plan["cells"])
    assert not any("gfx" in "".join(job["runner"]) for job in plan["jobs"]["build"])
    assert all("gfx" in job["runner"][0] for job in plan["jobs"]["test-1"] + plan["jobs"]["test-2"])


def test_the_link_check_is_never_released(cli):
    assert [cell["id"] for cell in cli("plan", "--json").json["cells"] if not cell["release"]] == [
        "windows-gfx110X-all"
    ]
