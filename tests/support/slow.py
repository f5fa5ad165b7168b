"""Keeps slow tests from taking the machine: one at a time, with memory and disk bounded."""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

LEAST_FREE_DISK = 10 * 2**30
LARGEST_FILE = 8 * 2**30
MOST_MEMORY = min(8 * 2**30, psutil.virtual_memory().total // 2)  # for each process; containers have their own limit


@contextmanager
def confined():
    with ExitStack() as stack:
        if run := os.environ.get("PYTEST_XDIST_TESTRUNUID"):
            stack.enter_context(FileLock(Path(tempfile.gettempdir(), f"rocm-pipeline-slow-{run}.lock")))
        if sys.platform != "win32":
            import resource

            for kind, most in (resource.RLIMIT_DATA, MOST_MEMORY), (resource.RLIMIT_FSIZE, LARGEST_FILE):
                soft, hard = resource.getrlimit(kind)
                resource.setrlimit(kind, (most if soft == resource.RLIM_INFINITY else min(soft, most), hard))
                stack.callback(resource.setrlimit, kind, (soft, hard))
        yield


def require_free_disk():
    if (free := shutil.disk_usage(tempfile.gettempdir()).free) < LEAST_FREE_DISK:
        pytest.fail(f"a slow test needs {LEAST_FREE_DISK >> 30} GiB of free disk, and has {free >> 30}", pytrace=False)
