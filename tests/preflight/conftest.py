import shutil

import pytest


@pytest.fixture(scope="module")
def shared_run(tmp_path_factory):
    """Gives a project the run of the module's first, with neither its cache nor its build tree."""
    first = tmp_path_factory.mktemp("first") / "run"

    def give(project):
        if not first.exists():
            assert (built := project.build(out=first)).status == 0, built.err
        shutil.copytree(first, project.root / "run", symlinks=True)
        return project

    return give
