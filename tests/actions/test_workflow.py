"""The reusable workflows, played from their own YAML."""

import copy
import hashlib
import io
import zipfile

import pytest

from tests.actions.player import Player, commit
from tests.support.github import FakeGitHub, serving
from tests.support.project import ADD_CLIP, Project

MATRIX = {"matrix": "meter.yaml"}
SPLIT, WHOLE = "linux-cpu-flavoura", "linux-cpu-flavourb"


def two_cells(root):
    """One is tested on other runners, in shards that wait for a first suite. The other is tested where it is built."""
    project = Project(root)
    project.matrix["matrix"]["flavour"] = ["a", "b"]
    project.matrix["cells"] = [{"runner": ["self-hosted", "cpu"]}, {"when": {"flavour": "a"}, "test_runner": "gpu"}]
    project.matrix["suites"] = {
        "quick": project.suite | {"args": ["-k", "silence"]},
        "full": project.suite | {"when": {"flavour": "a"}, "shards": 2, "gate": {"after": "quick"}},
    }
    project.write("tests/test_more.py", "".join(f"def test_{n}():\n    assert {n} < 9\n\n\n" for n in range(6)))
    return project


def push(project):
    assert project.file.exists()
    return commit(project.root)


def again(player, **changes):
    return Player(**vars(copy.deepcopy(player)) | changes)


@pytest.fixture(scope="module")
def github():
    with serving() as api, serving() as storage:
        yield FakeGitHub(api, storage)


@pytest.fixture(scope="module")
def env(github):
    return {"GITHUB_API_URL": github.api.url, "no_proxy": "127.0.0.1"}


@pytest.fixture(scope="module")
def on_main(tmp_path_factory, github, env):
    """The first run of a repository. GitHub then knows it as the last good one."""
    project = two_cells(tmp_path_factory.mktemp("repository"))
    push(project)
    player = Player(tmp_path_factory.mktemp("runners"), project.root, env=env).play("build.yml", MATRIX)
    assert {job.result for job in player.jobs} == {"success"}, player.log
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        for name, content in player.artifacts["rocm.record"].items():
            archive.writestr(name, content)
    github.run("example/meter", 41, workflow="rocm.yml", artifacts={"rocm.record": zipped.getvalue()})
    return player


def test_builds_and_shards_go_to_their_runners_and_one_job_gates(on_main):
    assert [(job.name, job.runner) for job in on_main.jobs] == [
        ("Plan", "ubuntu-latest"),
        (f"Build {SPLIT}", ["self-hosted", "cpu"]),
        (f"Build {WHOLE}", ["self-hosted", "cpu"]),
        (f"Test {SPLIT} quick", ["gpu"]),
        (f"Test {SPLIT} full 1/2", ["gpu"]),
        (f"Test {SPLIT} full 2/2", ["gpu"]),
        ("Gate", "ubuntu-latest"),
    ]
    assert "::warning::There is no last good run" in on_main.job("Plan").log
    assert on_main.job("Gate").outputs == {"verdict": "passed"}
    assert [job.name for job in on_main.jobs if job.summary] == ["Gate"]
    assert on_main.record()["gate"] == []
    assert on_main.artifacts["rocm.report"].keys() == {"report.html", "report.md"}


def test_a_fresh_runner_takes_its_components_from_the_last_good_run(on_main, github):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("run.tar", on_main.artifacts["rocm.run"]["run.tar"])
    github.run("example/meter", 7, workflow="nightly.yml", artifacts={"rocm.run": zipped.getvalue()})
    player = again(on_main).play("build.yml", MATRIX | {"baseline-workflow": "nightly.yml"}, only=["plan", "build"])
    [meter] = player.record("rocm.job.0.0.0")["cells"][0]["components"]
    assert meter["reused_from"].startswith("run-7, started ")


def test_artifacts_travel_only_from_builds_and_to_the_release(on_main):
    packs = [name for name in on_main.artifacts if name != "rocm.report"]
    holding = {name for name in packs if any(path.endswith("libmeter.so") for path in on_main.members(name))}
    assert holding == {"rocm.job.0.0.0", "rocm.job.1.0.0", "rocm.run"}


@pytest.mark.parametrize(
    ("lost", "cell", "missing"),
    [("1.0.0", WHOLE, ["build meter", "suite quick"]), ("0.2.1", SPLIT, ["suite full 2/2"])],
)
def test_a_job_that_died_is_missing_and_fails_the_gate(on_main, lost, cell, missing):
    player = again(on_main)
    del player.artifacts[f"rocm.job.{lost}"]
    player.needs["build"]["result"] = "failure"
    gate = player.play("build.yml", MATRIX, only=["report"]).job("Gate")

    assert (gate.result, gate.outputs) == ("failure", {"verdict": "incomplete"})
    (incomplete,) = (found for found in player.record()["cells"] if found["verdict"] != "passed")
    assert (incomplete["id"], [entry["what"] for entry in incomplete["not_run"]]) == (cell, missing)
    assert all("its job died" in entry["reason"] for entry in incomplete["not_run"])
    assert "Release gate: not met" in gate.summary
    if cell == WHOLE:
        assert "the run is incomplete" in player.play("release.yml").job("Release").log
        assert not player.attested and "rocm.release" not in player.artifacts


def essence(run):
    def cell(found):
        parts = [(p["name"], p["status"], p["reason"], p["tree"], p["patches"]) for p in found["components"]]
        suites = [(s["name"], s["shard"], s["status"], s["reason"], s["counts"]) for s in found["suites"]]
        return found["id"], found["axes"], found["verdict"], found["not_run"], parts, suites

    # A log's lines name the folders of the machine that wrote them.
    findings = [{key: value for key, value in found.items() if key != "excerpt"} for found in run["findings"]]
    return run["verdict"], run["inputs"], list(map(cell, run["cells"])), findings, run["comparison"], run["promises"]


def test_many_jobs_give_the_record_that_one_machine_gives(on_main, env, tmp_path, cli, monkeypatch):
    project = two_cells(tmp_path / "repository")
    project.add_patch("clip", ADD_CLIP, when={"flavour": "a"}, promises={"tests": ["*test_clip"]})
    project.matrix["cells"].append({"when": {"flavour": "b"}, "options": {"WITH_PEAK": "OFF"}})
    project.edit("tests/test_more.py", "4 < 9", "4 > 9")
    project.matrix["suites"]["full"]["retries"] = 0
    push(project)
    player = Player(
        tmp_path, project.root, "pull_request", env | {"GITHUB_BASE_REF": "main", "GITHUB_REF_NAME": "7/merge"}
    )
    merged = player.play("build.yml", MATRIX).record()

    monkeypatch.chdir(project.root)
    packed = on_main.download("rocm.record", tmp_path / "received")
    assert cli("transfer", "unpack", packed, "--as-one", "--out", tmp_path / "run-41").status == 0
    alone = cli("build", "meter.yaml", "--baseline", tmp_path / "run-41", "--out", tmp_path / "alone", "--json").json

    assert essence(merged) == essence(alone)
    (link,) = (found for found in merged["findings"] if found["kind"] == "link")
    assert (link["symbols"], link["cells"]) == (["peak"], [WHOLE])
    assert "WITH_PEAK" in " ".join(link["explanation"])
    assert {"skip->pass": 1, "pass->fail": 1, "pass->not-run": 1}.items() <= merged["comparison"]["counts"].items()
    assert player.job("Gate").result == player.job(f"Build {WHOLE}").result == "failure"
    assert f"link failure in {WHOLE}::" in player.job("Gate").log
    assert "job-token" not in player.log


def test_a_pull_request_is_preflighted_with_the_inventory_of_its_target(on_main, env, tmp_path):
    project = two_cells(tmp_path / "repository")
    project.edit("level.c", "int peak(int sample);", "int peak(int sample);\nint trough(int sample);")
    project.edit("level.c", "100 - peak(sample)", "trough(sample)")
    push(project)
    inputs = MATRIX | {"arguments": f"--cell\n{WHOLE}", "allow-incomplete": True}
    job = Player(tmp_path, project.root, "pull_request", env).play("preflight.yml", inputs).job("Preflight")
    assert job.result == "failure" and "trough" in job.summary and "::error " in job.log, job.log


def test_shards_share_a_preflight_and_the_last_job_gives_the_verdict(on_main, env, tmp_path):
    project = two_cells(tmp_path / "repository")
    project.edit("CMakeLists.txt", "add_library(", "add_compile_definitions(EVERY_OBJECT)\nadd_library(")
    push(project)
    inputs = MATRIX | {"arguments": f"--cell {WHOLE}", "shards": 2}
    player = Player(tmp_path, project.root, "pull_request", env).play("preflight.yml", inputs)
    assert "other shards have" in player.job("Shard 1").log and not player.job("Shard 1").summary
    last = player.job("Preflight")
    assert (last.result, "PASSED" in last.summary, "configure" in last.log) == ("success", True, False), player.log


@pytest.mark.parametrize(("allowed", "result"), [(False, "failure"), (True, "success")])
def test_preflight_without_an_inventory_passes_only_if_allowed(on_main, env, tmp_path, allowed, result):
    player = Player(tmp_path, on_main.repository, "pull_request", env | {"GITHUB_BASE_REF": "never-built"})
    job = player.play("preflight.yml", MATRIX | {"allow-incomplete": allowed}).job("Preflight")
    assert (job.result, "no good run" in job.log) == (result, True)


def test_the_release_attests_what_it_gathered(on_main):
    player = again(on_main).play("release.yml")
    assert player.job("Release").result == "success", player.job("Release").log
    files = player.artifacts["rocm.release"]
    names = [f"{SPLIT}/meter.tar.gz", f"{WHOLE}/meter.tar.gz", "run.json", "NOTES.md", "SHA256SUMS"]
    assert sorted(player.attested) == sorted(f"{hashlib.sha256(files[name]).hexdigest()}  {name}" for name in names)

    refused = again(on_main, event="pull_request").play("release.yml")
    assert refused.job("Release").result == "failure" and not refused.attested


@pytest.mark.parametrize("event", ["pull_request_target", "workflow_run", "issue_comment"])
def test_nothing_is_built_on_events_that_give_a_fork_secrets(tmp_path, event):
    player = Player(tmp_path, tmp_path / "never cloned", event).play("build.yml", MATRIX)
    assert [(job.name, job.result) for job in player.jobs] == [("Plan", "failure"), ("Gate", "failure")]
