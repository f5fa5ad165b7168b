import pytest

from pipeline.paths import CACHE_VARIABLE
from tests.support.extension import Tones


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("extension-cache")


@pytest.fixture
def preflight(cli, tmp_path, cache, shared_cache, monkeypatch):
    """Runs the command with one cache for all tests, so that torch is fetched and hipified once."""
    monkeypatch.setenv(CACHE_VARIABLE, str(shared_cache))
    monkeypatch.chdir(tmp_path)
    return lambda *words: cli("preflight", *words, "--json")


@pytest.fixture
def tones(tmp_path):
    return Tones(tmp_path / "tones")
