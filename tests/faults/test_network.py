"""Servers that fail."""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.support.github import Reply, serving
from tests.support.repos import Repo, git_server
from tests.support.runs import outcome


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("pipeline.retries.PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_a_download_is_cut_short_or_corrupt(rig, cli, undisturbed):
    content = Path(shutil.make_archive(rig.root / "meter", "gztar", rig.project.root, "meter")).read_bytes()
    cut_short = Reply(content[:100], headers={"Content-Length": len(content)})
    with serving() as web:
        web.routes["/meter.tar.gz"] = content
        url = f"{web.url}/meter.tar.gz"
        rig.project.component["source"] = {"url": url, "sha256": hashlib.sha256(content).hexdigest()}
        command = ("build", rig.project.file, "--out", rig.out, "--json")
        for replies, cause in ([cut_short] * 4, "cannot download"), ([bytes([n]) * 99 for n in range(4)], "is corrupt"):
            web.first = replies
            result = cli(*command)
            message = result.json["error"]["message"]
            assert (result.status, cause in message, url in message, rig.out.exists()) == (3, True, True, False)
        web.first = [cut_short, content[::-1]]
        assert outcome(cli(*command).json) == undisturbed


def test_a_git_server_is_down_and_then_fails_twice(rig, cli, undisturbed):
    repo = Repo(rig.project.source)
    with git_server(rig.project.root) as server:
        rig.project.component["source"] = {"repository": f"{server.url}/meter", "commit": repo.commit()}
        command = ("build", rig.project.file, "--out", rig.out, "--json")
        server.failures = 99
        result = cli(*command)
        assert (result.status, "503" in result.err, server.url in result.json["error"]["message"]) == (3, True, True)
        server.failures = 2
        result = cli(*command)
        assert (outcome(result.json), result.err.count("trying again")) == (undisturbed, 2)
        server.failures = 99
        assert outcome(cli(*command).json) == undisturbed
