"""`build.yml` under act, which reads workflows with its own code. GitHub's actions and API are local stand-ins."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
import yaml

from tests.actions.player import ROOT, commit
from tests.actions.test_history import zipped
from tests.support.github import github  # noqa: F401
from tests.support.project import Project

HOME = "example/rocm-pipeline"
STAND_INS = {
    "checkout": 'git clone --quiet "$ORIGIN" "$GITHUB_WORKSPACE"',
    "setup-python": f'echo "python-path={sys.executable}" >> "$GITHUB_OUTPUT"',
    "upload-artifact": """
        mkdir "$ARTIFACTS/$NAME"
        if [ -d "$PLACE" ]; then cp -R "$PLACE"/* "$ARTIFACTS/$NAME"; else cp $PLACE "$ARTIFACTS/$NAME"; fi""",
    "download-artifact": 'mkdir -p "$PLACE" && cp -R "$ARTIFACTS"/$NAME/* "$PLACE"',
}


def stand_in(script):
    env = {"NAME": "${{ inputs.name || inputs.pattern }}", "PLACE": "${{ inputs.path }}"}
    return {
        "inputs": {name: {"default": ""} for name in ("name", "pattern", "path")},
        "outputs": {"python-path": {"value": "${{ steps.only.outputs.python-path }}"}},
        "runs": {"using": "composite", "steps": [{"id": "only", "shell": "bash", "env": env, "run": script}]},
    }


def local_repositories(folder):
    """Yields act's replacement for each repository that the workflow uses. act does not know `uses: $/`."""
    product, used = folder / "product", set()
    for name in subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines():
        if not name.startswith("tests/"):
            (product / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, product / name)
    for file in (product / ".github/workflows/build.yml", product / ".github/actions/install/action.yml"):
        file.write_text(re.sub(r"uses: \$(/\S+)", rf"uses: {HOME}\1@v1", file.read_text()))
        used.update(re.findall(r"uses: actions/([\w-]+)@(\w+)", file.read_text()))
    yield f"{HOME}@v1={product}"
    for action, ref in used:
        (folder / action).mkdir()
        (folder / action / "action.yml").write_text(yaml.safe_dump(stand_in(STAND_INS[action])))
        yield f"actions/{action}@{ref}={folder / action}"


@pytest.fixture
def act(tmp_path, github):  # noqa: F811
    replacements = [f"--local-repository={each}" for each in local_repositories(tmp_path / "repositories")]

    def run(root, event, run_id, payload):
        """Returns each job's result, the log, and the artifacts' folder."""
        (artifacts := tmp_path / f"artifacts-{run_id}").mkdir()
        (tmp_path / "event.json").write_text(json.dumps(payload))
        given = {
            **dict.fromkeys(("GITHUB_API_URL", "GITHUB_SERVER_URL", "GITHUB_GRAPHQL_URL"), github.api.url),
            "GITHUB_REPOSITORY": "example/meter",
            "GITHUB_RUN_ID": run_id,
            "GITHUB_WORKFLOW_REF": "example/meter/.github/workflows/rocm.yml@refs/heads/main",  # act sets none
            "ORIGIN": root,
            "ARTIFACTS": artifacts,
        }
        own = {
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": github.api.url.replace("http", "tcp"),
            **dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(tmp_path / f"act-{run_id}")),
        }
        words = [
            *("act", event, "--json", "--eventpath", tmp_path / "event.json", "--platform=ubuntu-latest=-self-hosted"),
            *("--action-offline-mode", "--no-cache-server", "--no-skip-checkout", "--container-daemon-socket=-"),
            *("--github-instance", github.api.url.removeprefix("http://"), "--secret=GITHUB_TOKEN=made-up-token"),
            *replacements,
            *(f"--env={name}={value}" for name, value in given.items()),
        ]
        done = subprocess.run(words, cwd=root, env=os.environ | own, capture_output=True, text=True)
        lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        results = defaultdict(list)
        for line in (line for line in lines if "jobResult" in line and line["jobID"] != "rocm"):
            results[line["jobID"]].append(line["jobResult"])
        log = "".join(f"{line.get('job')}: {line['msg'].rstrip()}\n" for line in lines) + done.stderr
        return results, log, artifacts

    return run


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_push_writes_the_history_and_a_pull_request_is_excused_by_it(act, tmp_path, github):  # noqa: F811
    project = Project(tmp_path / "meter")
    project.suite |= {"retries": 0, "shards": 2, "excuse_from_history": ["already-failing"]}
    project.write("tests/test_more.py", "def test_old():\n    assert 0\n")
    call = {"uses": f"{HOME}/.github/workflows/build.yml@v1", "with": {"matrix": project.file.name}}
    caller = {"name": "ROCm", "on": ["push", "pull_request"], "jobs": {"rocm": call}}
    project.write("../.github/workflows/rocm.yml", yaml.safe_dump(caller))
    head = commit(project.root)

    results, log, artifacts = act(project.root, "push", 41, {"ref": "refs/heads/main"})
    # act gives all jobs of a matrix one result once any has failed, so the failed steps are counted instead.
    failed_steps = re.findall(r"Failure - Main (.+) \[", log)
    assert (len(results["test-1"]), failed_steps) == (2, ["Test", "Merge and gate"]), log
    assert results["report"] == ["failure"], log
    history = zipped({"history.tar": (artifacts / "rocm.history/history.tar").read_bytes()})
    github.run("example/meter", 41, workflow="rocm.yml", conclusion="failure", artifacts={"rocm.history": history})

    comments = github.comments("example/meter", 7)
    github.pull_request("example/meter", 7, [head])
    pull = {"number": 7, "head": {"sha": head, "ref": "change"}, "base": {"ref": "main"}}
    results, log, artifacts = act(project.root, "pull_request", 42, {"number": 7, "pull_request": pull})
    assert results == {job: ["success"] for job in ("plan", "build", "report", "comment")} | {
        "test-1": ["success"] * 2
    }, log
    (comment,) = comments
    assert "since run-41" in comment["body"].partition("## Not this change's fault")[2]
    assert not (artifacts / "rocm.history").exists()
