"""What a failed test shows, and which failures are one finding."""

import pytest

from pipeline.suites.findings import suite_findings
from pipeline.suites.junit import read_junit
from tests.support.suites import run_tests

SOURCE = '''\
import json, unittest, pytest

def launch():
    raise RuntimeError(f"no kernel image for {object()}")

def test_launch_a(): launch()
def test_launch_b(): raise RuntimeError(f"no kernel image for {object()}")

@pytest.mark.parametrize("size", [1, 2, 3])
def test_sizes(size):
    """A long
    way
    down
    the
    function."""
    assert size * 2 == 7

def test_alike():
    assert 2 == 7

class TestUnit(unittest.TestCase):
    def test_inside_a_library(self):
        json.loads("{")
'''


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_failures_show_their_assertion_and_group_by_cause(tmp_path, style):
    ran = run_tests(tmp_path, {"tests/test_x.py": SOURCE}, {"args": [f"--tb={style}"], "retries": 0})
    findings = suite_findings(ran.record, ran.cell_folder)
    assert [(len(finding.tests), str(finding.location), finding.excerpt[0]) for finding in findings] == [
        (3, "tests/test_x.py:16", "> assert size * 2 == 7"),
        (2, "tests/test_x.py:4", '> raise RuntimeError(f"no kernel image for {object()}")'),
        (1, "tests/test_x.py:23", '> json.loads("{")'),
        (1, "tests/test_x.py:19", "> assert 2 == 7"),
    ]
    assert findings[0].message.startswith("3 tests failed: ")
    assert findings[0].excerpt[1].endswith("assert (1 * 2) == 7")
    from_junit = read_junit(ran.cell_folder / "lib/suites/unit/1-of-1/step-1/pytest.xml")["test_x::test_alike"]
    assert from_junit.location.endswith("tests/test_x.py:19")
