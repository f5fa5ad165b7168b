"""`build.yml` carries the history from run to run, and comments on pull requests."""

import io
import zipfile

import pytest
import yaml

from tests.actions.player import ROOT, Player, commit
from tests.support.github import Reply, github  # noqa: F401
from tests.support.project import Project

MATRIX = {"matrix": "meter.yaml"}
HEAD = "a" * 40


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.slow
def test_the_branch_writes_the_history_and_a_pull_request_reads_it_and_gets_a_comment(tmp_path, github, cli):  # noqa: F811
    project = Project(tmp_path / "repository")
    project.suite["retries"] = 0
    project.write("tests/test_more.py", "def test_old():\n    assert 0\n\n\ndef test_mine():\n    assert 1\n")
    commit(project.file.parent)
    env = {"GITHUB_API_URL": github.api.url, "no_proxy": "127.0.0.1", "GITHUB_WORKFLOW": "ROCm"}
    first = Player(tmp_path, project.root, env=env | {"GITHUB_RUN_ID": "41"}).play("build.yml", MATRIX)
    assert first.job("Gate").outputs == {"verdict": "failed"}, first.log
    history = {"rocm.history": zipped(first.artifacts.pop("rocm.history"))}
    github.run("example/meter", 41, workflow="rocm.yml", conclusion="failure", artifacts=history)

    project.edit("tests/test_more.py", "assert 1", "assert 2 > 3")
    commit(project.root)
    comments = github.comments("example/meter", 7)
    github.pull_request("example/meter", 7, [HEAD])
    event = {"event": {"pull_request": {"number": 7, "head": {"sha": HEAD}}}}
    change = Player(tmp_path, project.root, "pull_request", env | {"GITHUB_BASE_REF": "main"}, github=event)
    change.play("build.yml", MATRIX).play("build.yml", MATRIX, only=["comment"])
    (comment,) = comments
    new, _, known = comment["body"].partition("## Not this change's fault")
    assert ("test_mine" in new, "test_old" in new, "since run-41" in known) == (True, False, True), comment["body"]
    assert "since run-41" in change.job("Build linux-cpu").log
    assert "rocm.history" not in change.artifacts

    github.comments("example/meter", 7, may_write=False)
    forked = change.play("build.yml", MATRIX, only=["comment"]).job("Comment")
    assert (forked.result, "since run-41" in forked.summary) == ("success", True)

    first.env["GITHUB_RUN_ID"] = "42"
    kept = first.play("build.yml", MATRIX, only=["report"]).members("rocm.history")
    (tmp_path / "history.db").write_bytes(kept["history.db"])
    runs = cli("history", "show", tmp_path / "history.db", "--json").json["runs"]
    assert ([run["name"] for run in runs], b"test_old" in kept["history.html"]) == (["run-41", "run-42"], True)

    del first.artifacts["rocm.history"]
    github.api.routes["/repos/example/meter/actions/artifacts/4100/zip"] = Reply(status=403)
    gate = first.play("build.yml", MATRIX, only=["report"]).job("Gate")
    assert (gate.outputs, "rocm.history" in first.artifacts) == ({"verdict": "failed"}, False)


def workflow(name):
    return yaml.safe_load((ROOT / ".github/workflows" / name).read_text())


@pytest.mark.parametrize("name", ["build.yml", "preflight.yml", "pins.yml"])
def test_every_job_but_the_comment_names_its_permissions_and_may_read_contents(name):
    jobs = workflow(name)["jobs"]
    assert {job for job, spec in jobs.items() if "contents" not in spec.get("permissions", {})} <= {"comment"}


def test_preflight_and_pins_take_the_login_and_variables_of_build():
    def login(name, job):
        return next(step for step in workflow(name)["jobs"][job]["steps"] if "PASSWORD" in step.get("env", {}))

    assert login("preflight.yml", "shard") == login("preflight.yml", "preflight") == login("build.yml", "build")
    secrets = workflow("build.yml")[True]["workflow_call"]["secrets"]  # YAML reads the key `on` as true
    assert [workflow(name)[True]["workflow_call"]["secrets"] for name in ("preflight.yml", "pins.yml")] == [secrets] * 2
    call = workflow("pins.yml")["jobs"]["build"]
    assert call["secrets"].keys() == secrets.keys() and {"registry", "registry-user"} <= call["with"].keys()


def test_preflight_refuses_variables_that_are_not_name_and_value(tmp_path, github):  # noqa: F811
    commit(Project(tmp_path / "repository").file.parent)
    player = Player(tmp_path, tmp_path / "repository", "pull_request", {"GITHUB_API_URL": github.api.url})
    job = player.play("preflight.yml", MATRIX, {"build-env": "A=1\r\nnonsense"}).job("Preflight")
    assert (job.result, "must be NAME=VALUE" in job.log) == ("failure", True)
