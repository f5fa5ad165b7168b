"""A wheel's check and its suites see nothing of its build, and can have an image and a ROCm SDK of their own."""

import sys

import pytest
import yaml

from pipeline.paths import shipped
from tests.support.forks import small_forks
from tests.support.suites import write_files

# The module imports only while the source tree is where it was built, as a run path would.
SETUP = """
    import pathlib, sys, setuptools
    pathlib.Path("triton.py").write_text(f"import os; assert os.path.isfile({PLACE!r}), 'the build is gone'")
    setuptools.setup(name="triton", version="1", py_modules=["triton"])
"""
SDK_TEST = """\
import os, pathlib

def test_sdk():
    root = pathlib.Path(os.environ["ROCM_PATH"])
    assert root.is_dir() and str(root / "bin") in os.environ["PATH"].split(":")

def test_away_from_the_build():
    assert (os.environ["WHERE"], os.listdir("/build"), os.listdir("/src")) == ("test", [], ["test"])
"""


@pytest.mark.slow
def test_on_the_host_a_wheel_that_needs_its_build_tree_fails_its_check(cli, tmp_path):
    write_files(tmp_path, {"src/setup.py": SETUP.replace("PLACE", "str(pathlib.Path('setup.py').resolve())")})
    matrix = {
        "toolchains": {"here": {"executor": "host", "python": sys.executable, "compiler_cache": {"tool": "none"}}},
        "matrix": {"backend": ["cpu"]},
        "components": {"triton": {"recipe": "triton", "source": {"path": "src"}, "build_requirements": ["wheel"]}},
    }
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(matrix))
    result = cli("build", tmp_path / "m.yaml", "--out", tmp_path / "run", "--json")
    failed = [
        stage["name"] for stage in result.json["cells"][0]["components"][0]["stages"] if stage["status"] == "failed"
    ]
    assert (result.status, failed) == (1, ["check"])
    assert "the build is gone" in next((tmp_path / "run").rglob("check.log")).read_text()


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(1800)
def test_a_suite_gets_the_sdk_in_the_test_image(cli, tmp_path):
    with small_forks(tmp_path) as forks:
        forks.audio.commit({"test/test_sdk.py": SDK_TEST})
        document = forks.document()
        image = {"dockerfile": str(shipped("docker") / "hip.Dockerfile"), "env": {"WHERE": "test"}}
        document["toolchains"]["hip"] |= {"env": {"WHERE": "builder"}, "test_image": image}
        document["suites"]["gain"] |= {"rocm_sdk": True, "expect": 5}
        result = cli("build", forks.matrix(document=document), "--out", tmp_path / "run", "--json")
    assert result.status == 0, result.json["findings"]
