"""`transfer`."""

import io
import os
import tarfile
import zipfile

import pytest

from bench.merge import write_jobs
from pipeline.store.digests import folder_digests
from tests.support.github import Reply, github  # noqa: F401


@pytest.fixture
def run(tmp_path):
    return write_jobs(tmp_path / "jobs", cells=1, results=4, shards=1)[0].path


def test_modes_links_and_hidden_files_survive(cli, run, tmp_path):
    (artifacts,) = run.glob("cells/*/meter/artifacts")
    (artifacts / ".tool").write_text("#!/bin/sh\n")
    (artifacts / ".tool").chmod(0o755)
    (artifacts / "link").symlink_to(".tool")
    before = folder_digests(run)
    (artifacts / "outside").symlink_to(tmp_path)
    assert cli("transfer", "pack", run, tmp_path / "sent/a.tar").status == 0
    result = cli("transfer", "unpack", tmp_path / "sent", "--out", tmp_path / "out", "--json")

    assert result.json["paths"] == [str(tmp_path / "out/a")]
    assert folder_digests(tmp_path / "out/a") == before
    assert os.access(tmp_path / "out/a" / artifacts.relative_to(run) / ".tool", os.X_OK)
    assert "left out" in result.err and "outside" in result.err
    assert cli("transfer", "unpack", tmp_path / "sent", "--out", tmp_path / "out").status == 2


@pytest.mark.parametrize(("member", "keep"), [("../escaped", None), ("other.json", None), ("run.json", 600)])
def test_what_is_not_a_whole_packed_run_is_refused_and_leaves_nothing(cli, run, tmp_path, member, keep):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(run / "run.json", member)
    (tmp_path / "a.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:keep])
    result = cli("transfer", "unpack", tmp_path / "a.tar", "--out", tmp_path / "out")
    assert (result.status, "not a packed run" in result.err) == (2, True), result.err
    assert not any((tmp_path / "out").iterdir())


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return {"rocm.record": buffer.getvalue()}


@pytest.fixture
def last_good(cli, tmp_path, monkeypatch, github):  # noqa: F811
    monkeypatch.setenv("GITHUB_REPOSITORY", "example/meter")
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", "example/meter/.github/workflows/build.yml@refs/heads/a/b")
    monkeypatch.setenv("GITHUB_REF_NAME", "release/2.11")
    github.run("example/meter", 1, head_branch="release/2.11", artifacts=zipped("record.tar", "the one"))
    return lambda: cli("transfer", "last-good", "rocm.record", "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"GITHUB_BASE_REF": "release/2.11", "GITHUB_REF_NAME": "7/merge"},
        {"GITHUB_BASE_REF": "", "GITHUB_REF_NAME": "gh-readonly-queue/release/2.11/pr-7-0123"},
    ],
)
def test_the_baseline_is_the_last_good_run_of_the_target_branch(last_good, github, tmp_path, monkeypatch, env):  # noqa: F811
    others = [{"head_branch": "main"}, {"conclusion": "failure"}, {"event": "pull_request"}]
    for number, fields in enumerate(others, 2):
        github.run(
            "example/meter", number, artifacts=zipped("record.tar", ""), **{"head_branch": "release/2.11"} | fields
        )
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert last_good().status == 0
    assert {file.name: file.read_text() for file in (tmp_path / "out").iterdir()} == {"run-1.tar": "the one"}


@pytest.mark.parametrize(
    ("answer", "status", "said"), [(410, 4, "expired"), (503, 3, "HTTP 503"), (200, 2, "one packed")]
)
def test_only_a_baseline_that_is_gone_counts_as_none(last_good, github, answer, status, said):  # noqa: F811
    github.api.routes["/repos/example/meter/actions/artifacts/100/zip"] = Reply(status=answer)
    result = last_good()
    assert (result.status, said in result.err) == (status, True), result.err


def test_outside_actions_it_says_what_it_needs(cli, tmp_path):
    assert "needs --repository" in cli("transfer", "last-good", "rocm.record", "--out", tmp_path).err


def test_a_good_run_without_the_record_is_passed_over(last_good, github, tmp_path):  # noqa: F811
    github.run("example/meter", 2, head_branch="release/2.11")
    assert last_good().status == 0
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["run-1.tar"]
