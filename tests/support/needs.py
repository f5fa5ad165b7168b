"""What tests need of the machine. `.ci/run` installs all of it."""

import functools
import shutil
from fnmatch import fnmatch
from pathlib import Path

CMAKE = ("cmake", "ninja", "gcc", "g++")
LLVM = ("clang", "clang++", "lld-link", "llvm-nm")

# By a glob on the test's id: programs on PATH, and headers.
NEEDS = {
    "tests/actions/test_shared_cache.py*": ("ccache",),
    "tests/actions/test_act.py*": ("act",),
    "tests/actions/*": CMAKE,
    "tests/binaries/test_[dsu]*": ("g++", *LLVM),
    "tests/bisect/*": CMAKE,
    "tests/diagnose/test_real_tools.py*": ("gcc", "g++"),
    "tests/diagnose/why/test_explain.py*": CMAKE + LLVM,
    "tests/faults/*": (*CMAKE, "ccache"),
    "tests/forks/test_configuration.py*": CMAKE + LLVM,
    "tests/forks/test_windows.py::*gate*": CMAKE,
    "tests/formats/*": CMAKE,
    "tests/preflight/test_[acgkopr]*": CMAKE + LLVM,
    "tests/release/*": CMAKE,
    "tests/run/test_cache.py::*incremental*": ("ccache",),
    "tests/run/test_warm*": (*CMAKE, "ccache"),
    "tests/run/test_shared_compiler*": (*CMAKE, "clang", "ccache", "sccache", "redis-server"),
    "tests/run/test_sharing*": (*CMAKE, *LLVM, "ccache"),
    "tests/run/test_[bchiptu]*": CMAKE,
    "tests/test_api.py*": CMAKE,
    "tests/suites/test_other_runners.py*": (*CMAKE, "gtest/gtest.h", "benchmark/benchmark.h"),
    "tests/suites/test_through_commands.py*": CMAKE,
}


@functools.cache
def _present(need):
    return Path("/usr/include", need).exists() if need.endswith(".h") else bool(shutil.which(need))


def missing_for(test_id):
    return [need for glob, needs in NEEDS.items() if fnmatch(test_id, glob) for need in needs if not _present(need)]
