import functools
import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass

import docker
import pytest
from hypothesis import settings

from pipeline.cli import main
from pipeline.paths import CACHE_VARIABLE
from pipeline.redaction import reset_secrets
from pipeline.store.entries import remove_folder
from tests.support import slow
from tests.support.needs import missing_for

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take minutes")


@functools.cache
def engine_fault():
    try:
        docker.from_env().ping()
    except (docker.errors.DockerException, OSError) as error:
        return str(error)
    return None


@pytest.hookimpl(wrapper=True, tryfirst=True)  # first, so that waiting for its turn is not part of its time limit
def pytest_runtest_protocol(item):
    with slow.confined() if item.get_closest_marker("slow") and item.config.getoption("--slow") else nullcontext():
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow"):
        if not item.config.getoption("--slow"):
            pytest.skip("slow: run with --slow")
        slow.require_free_disk()
    cannot_run = pytest.fail if os.environ.get("CI") else pytest.skip
    if item.get_closest_marker("docker") and engine_fault():
        cannot_run(f"no Docker engine: {engine_fault()}")
    if missing := missing_for(item.nodeid):
        cannot_run(f"needs {', '.join(missing)}, which .ci/run installs")


@pytest.fixture(autouse=True)
def cache(request, tmp_path_factory, monkeypatch):
    """Every test gets an empty cache of its own, and none of the caller's CI settings."""
    reset_secrets()
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv(CACHE_VARIABLE, str(folder))
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_"))]:
        monkeypatch.delenv(name)
    is_slow = request.node.get_closest_marker("slow")
    used = [folder, request.getfixturevalue("tmp_path")] if is_slow else []
    failures = request.session.testsfailed
    yield folder
    for place in used if request.session.testsfailed == failures else ():  # each may hold gigabytes
        remove_folder(place)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Runs `rocm-pipeline ARGS` in this process."""

    def run(*words):
        capfd.readouterr()
        status = main([str(word) for word in words])
        return Result(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """For a module's `built` fixture: builds a project with a cache of its own, and gives the run."""

    def build(project, *words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(CACHE_VARIABLE, str(tmp_path_factory.mktemp("cache")))
            patch.delenv("GITHUB_ACTIONS", raising=False)
            assert main(["build", str(project.file), *words, "--out", str(project.root / "run")]) == 0
        return project.root / "run"

    return build


@pytest.fixture
def run(built, tmp_path):
    """A copy of the module's `built` run, which the test may change."""
    return shutil.copytree(built, tmp_path / "run", symlinks=True)
