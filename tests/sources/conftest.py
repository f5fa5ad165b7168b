import pytest

from pipeline.sources.trees import Trees
from pipeline.store.entries import Store
from tests.support.repos import git_server


@pytest.fixture
def trees(cache):
    return Trees(Store(cache))


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("pipeline.retries.PAUSES", (0, 0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(tmp_path, no_pauses):
    with git_server(tmp_path) as running:
        yield running
