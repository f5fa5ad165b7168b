import os

import pytest

from tests.config.conftest import write  # noqa: F401
from tests.support.github import github  # noqa: F401
from tests.support.repos import Repo, git_server


@pytest.fixture(autouse=True)
def only_this_machine(github, monkeypatch):  # noqa: F811
    """GitHub's API is the fake, and git may not leave the file system."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setattr("pipeline.retries.PAUSES", ())


@pytest.fixture
def repository(tmp_path):
    def make(name):
        made = Repo(tmp_path / "remote" / name)
        made.url = made.path.as_uri()
        return made

    return make


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address under which those repositories are served."""
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    with git_server(tmp_path / "remote") as server:
        yield server.url
