"""The guards around slow tests."""

import subprocess
import sys

import pytest

from tests.support import slow

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no resource limits")


def test_a_process_of_a_slow_test_cannot_take_more_than_its_memory(monkeypatch):
    monkeypatch.setattr(slow, "MOST_MEMORY", 4 * 2**30)
    command = [sys.executable, "-c", "bytes(4 * 2**30)"]  # the pages are never touched
    with slow.confined():
        assert b"MemoryError" in subprocess.run(command, capture_output=True).stderr
    assert subprocess.run(command).returncode == 0


def test_a_slow_test_does_not_start_on_a_nearly_full_disk(monkeypatch):
    monkeypatch.setattr(slow, "LEAST_FREE_DISK", 2**60)
    with pytest.raises(pytest.fail.Exception, match="free disk"):
        slow.require_free_disk()
