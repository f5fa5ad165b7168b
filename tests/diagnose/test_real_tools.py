"""Logs made here and now, by making real tools fail."""

import os
import socket
import subprocess
import sys

import pytest

from pipeline.diagnose.logs import diagnose_log
from pipeline.record.findings import Location, missing_symbol_id
from tests.support.repos import Repo, write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses GNU tools and the ELF loader")

CALL = "namespace dsp { int gain(int); }\nint main() {\n  return dsp::gain(1);\n}\n"


@pytest.fixture
def fail(tmp_path):
    def run(script, files=None):
        write_files(tmp_path, files or {})
        log = tmp_path / "step.log"
        with log.open("wb") as out:
            env = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "HOME": str(tmp_path)}
            assert subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, stdout=out, stderr=out).returncode
        return diagnose_log(log, failed=True)

    return run


@pytest.mark.parametrize("flags", ["", "-g"])
def test_gnu_ld_names_the_symbol_and_the_object(fail, flags):
    (finding,) = fail(f"g++ {flags} -c call.cpp; g++ call.o", {"call.cpp": CALL})
    assert (finding.id, finding.symbols) == (missing_symbol_id("dsp::gain"), ["dsp::gain(int)"])
    assert finding.referenced_by == ["call.o"]
    assert finding.follow_on == ["collect2: error: ld returned 1 exit status"]
    assert (finding.location and finding.location.line) == (3 if flags else None)


def test_the_loader_gives_the_id_that_the_linker_does(fail):
    script = """g++ -shared -fPIC call.cpp -o libcall.so; $PYTHON -c 'import ctypes; ctypes.CDLL("./libcall.so")'"""
    (finding,) = fail(script, {"call.cpp": CALL})
    assert (finding.kind, finding.id) == ("load", missing_symbol_id("dsp::gain"))
    assert finding.referenced_by == ["./libcall.so"]


def test_gcc_in_colour_with_links(fail):
    flags = "-Wall -Werror -fdiagnostics-color=always -fdiagnostics-urls=always"
    (finding,) = fail(f"gcc {flags} -c a.c", {"a.c": "int f(void) {\n  int error;\n  return 0;\n}\n"})
    assert (finding.kind, finding.location) == ("compile", Location("a.c", 2))
    assert finding.message == "unused variable 'error' [-Werror=unused-variable]"


@pytest.mark.parametrize(
    ("script", "kind", "rule"),
    [
        ("gcc a.c a.c", "link", "duplicate-symbol"),
        ("gcc a.c -lrocdsp", "link", "missing-library"),
        ("gcc -fno-PIC -c a.c; gcc -shared a.o", "link", "not-position-independent"),
        ("gcc -include rocdsp.h a.c", "compile", "compiler-error"),
        ("gcc -S a.c -o /dev/full", "infrastructure", "disk-full"),
        ("""gcc -c a.c -wrapper 'sh,-c,kill -9 $$'""", "infrastructure", "killed"),
        ("""gcc -c a.c -wrapper 'sh,-c,kill -11 $$'""", "compile", "compiler-crash"),
        (f"gcc -c a.c -o {'x' * 300}.o", "infrastructure", "path-too-long"),
        ("gcc -shared -fPIC a.c -o liba.so; gcc -L. -la -o app; ./app", "load", "missing-shared-library"),
        ("$PYTHON -c 'import rocdsp'", "load", "import-error"),
        ("$PYTHON -c 'bytes(1 << 60)'", "infrastructure", "python-out-of-memory"),
        ("ulimit -c 0; $PYTHON -X faulthandler -c 'import os; os.abort()'", "test", "test-crash"),
        ("$PYTHON -m unittest test_a", "test", "test-failed"),
        ("no-such-hipcc a.c", "configure", "tool-not-found"),
        ("echo all is well; false", "unclassified", ""),
    ],
)
def test_kind_and_rule(fail, script, kind, rule):
    files = {
        "a.c": "int count;\nint main(void) { return count; }\n",
        "test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): self.assertEqual(1, 2)\n",
    }
    (finding,) = fail(script, files)
    assert (finding.kind, finding.rule) == (kind, rule)


TESTS = """\
import subprocess, sys
def test_survives():
    print("HIP error: invalid device function")
def test_serves():
    message = "No space left on device"
    subprocess.run([sys.executable, "-c", "{}['taps']"])
    raise RuntimeError("nobody answered")
"""


@pytest.mark.parametrize("flags", ["-v -s", "-rA --color=yes", "--tb=native"])
def test_pytest_gives_the_workers_exception_and_not_what_passed_tests_print(fail, flags):
    (finding,) = fail(f"$PYTHON -m pytest -p no:cacheprovider {flags} test_a.py", {"test_a.py": TESTS})
    assert (finding.kind, finding.message.endswith("KeyError: 'taps'")) == ("test", True)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_printed_cmake_probe_is_not_the_cause(fail, generator):
    cmake = """cmake_minimum_required(VERSION 3.20)
project(a C)
try_compile(works ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/probe.c OUTPUT_VARIABLE output)
message("${output}")
message(FATAL_ERROR "no taps")"""
    script = f"cmake -B out -G '{generator}' -DCMAKE_C_COMPILER_FORCED=ON"
    (finding,) = fail(script, {"CMakeLists.txt": cmake, "probe.c": "lane x;"})
    assert (finding.kind, finding.message.endswith("no taps")) == ("configure", True)


@pytest.mark.parametrize("command", ["git cherry-pick fix", "git format-patch -1 fix --stdout | git am"])
def test_git_conflict(fail, tmp_path, command):
    repo = Repo(tmp_path, {"a.c": "one\n"})
    repo.git("switch", "-c", "fix")
    repo.commit({"a.c": "two\n"}, "Fix out of memory")
    repo.git("switch", "main")
    repo.commit({"a.c": "three\n"})
    (finding,) = fail(f"git config user.name T; git config user.email t@example.invalid; {command}")
    assert finding.kind == "patch"
    assert "a.c" in finding.message


def test_git_cannot_connect(fail):
    with socket.socket() as closed:  # bound and never listening, so nothing else can have the port
        closed.bind(("127.0.0.1", 0))
        (finding,) = fail(f"git clone http://127.0.0.1:{closed.getsockname()[1]}/dsp.git")
    assert (finding.kind, finding.rule) == ("infrastructure", "network")
