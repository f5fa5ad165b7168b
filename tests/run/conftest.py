import itertools

import pytest

from tests.support.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def build(cli, project, tmp_path):
    """Builds the project into a new run, and gives the exit status and the record."""
    numbers = itertools.count()

    def run(*words):
        result = cli("build", project.file, "--json", "--out", tmp_path / f"run-{next(numbers)}", *words)
        return result.status, result.json

    return run
