"""`stored-204d1ca.tar.gz` has a matrix with its queue, and the run and release that 204d1ca made of it."""

import hashlib
import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

from tests.formats.interface import WHEEL
from tests.support.runs import verdicts

CELL = "linux-cpu"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("stored-204d1ca.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # the matrix says python3
    return tmp_path


def test_the_matrix_and_queue_have_the_same_inputs_digest(cli, stored):
    result = cli("build", stored / "meter.yaml", "--out", stored / "new", "--json")
    assert (result.status, result.json["inputs"]) == (0, json.loads((stored / "run/run.json").read_text())["inputs"])


def test_the_queue_still_applies(cli, stored):
    assert cli("patches", "status", stored / "meter.yaml").status == 0


def test_the_run_is_tested_again(cli, stored):
    result = cli("test", stored / "run", "--json")
    assert (result.status, result.json["cells"][0]["suites"][0]["counts"]) == (0, {"pass": 3})


def test_the_run_is_built_again(cli, stored):
    result = cli("build", "--from", stored / "run", "--out", stored / "new", "--json")
    assert (result.status, verdicts(result.json)) == (0, {CELL: "passed"})


def test_the_run_travels(cli, stored):
    assert cli("transfer", "pack", stored / "run", stored / "run.tar").status == 0
    assert cli("transfer", "unpack", stored / "run.tar", "--as-one", "--out", stored / "there").status == 0
    assert cli("report", stored / "there", "--gate").status == 0


def test_the_run_is_released_with_the_same_wheel(cli, stored):
    assert cli("release", stored / "run", "--out", stored / "again").status == 0
    then, now = (
        {hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in (stored / name).rglob(WHEEL)}
        for name in ("release", "again")
    )
    assert then == now != set()


def test_the_release_is_built_again(cli, stored):
    result = cli("build", "--from", stored / "release", "--out", stored / "new", "--json")
    assert (result.status, verdicts(result.json)) == (0, {CELL: "passed"})
