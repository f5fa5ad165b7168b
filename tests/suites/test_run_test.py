"""The runner for PyTorch's run_test.py, on a script that retries, cleans up and hangs as that one does."""

import shutil
import subprocess
import sys

import pytest

from pipeline.suites.plugin import exiting
from tests.support.suites import run_tests

RUN_TEST = """
    import argparse, os, shutil, subprocess, sys
    names = sorted(file[:-3] for file in os.listdir("test") if file.startswith("test_"))
    parser = argparse.ArgumentParser()
    parser.add_argument("--include", nargs="+", choices=names, default=names)
    parser.add_argument("--exclude", nargs="+", choices=names, default=[])
    parser.add_argument("--keep-going", action="store_true")
    parser.add_argument("--verbose", action="count")
    options, unknown = parser.parse_known_args()
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"

    def run(name, *more):
        report = f"--junitxml=test-reports/{name}/{name}-{os.urandom(8).hex()}.xml"
        return subprocess.call([sys.executable, name + ".py", report, *unknown, *more], cwd="test")

    failed = []
    for name in (name for name in options.include if name not in options.exclude):
        status = run(name)
        if name == "test_sanity":
            shutil.rmtree("test/test-reports/test_sanity")
        elif status and run(name, "--last-failed"):
            failed.append(name)
    for name in failed:
        print(name, "1/1 failed!", file=sys.stderr)
    exec(os.environ.get("AT_THE_END", ""))
    sys.exit(bool(failed))
"""
CONFTEST = """
    import pytest

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(report):
        if report.skipped:
            report.longrepr = (*report.longrepr[:2], f"{report.nodeid}: {report.longrepr[2].removeprefix('Skipped: ')}")
"""
MAIN = "\nif __name__ == '__main__':\n    import pytest, sys\n    sys.exit(pytest.main(sys.argv))\n"
PASSES = "def test_a(): pass"
HANG = "import atexit, ctypes; atexit.register(ctypes.PyDLL(None).sleep, 600)"  # it holds the interpreter's lock


def run(folder, modules, **suite):
    files = {f"test/{name}.py": source + MAIN for name, source in modules.items()}
    files |= {"pytest.ini": "[pytest]", "test/run_test.py": RUN_TEST, "test/conftest.py": CONFTEST}
    return run_tests(folder, files, {"runner": "run_test", **suite})


def test_a_file_that_it_expects_to_fail_is_no_failure_and_skip_reasons_group(tmp_path):
    skips = "\nimport pytest\n" + "".join(f"def test_{name}(): pytest.skip('no GPU')\n" for name in "bc")
    modules = {"test_nn": PASSES + skips, "test_sanity": "def test_d(): assert False", "test_hangs": "1 / 0"}
    ran = run(tmp_path, modules, exclude=["test_hangs", "not/on_this_branch"])
    assert (ran.record.status, ran.states["test_d"], ran.record.skip_reasons) == ("passed", "xfail", {"no GPU": 2})
    assert ran.record.commands[0][-2:] == ["--exclude", "test_hangs"]


def test_a_flag_that_the_branch_lacks_is_the_one_cause(tmp_path):
    record = run(tmp_path, {"test_nn": PASSES}, tests=["test_nn"], args=["--exclude-quantization-tests"]).record
    cause = "this branch's run_test.py does not know --exclude-quantization-tests; change the suite's 'args'"
    assert (record.status, record.reason) == ("failed", cause)


def test_its_retry_of_one_test_does_not_excuse_a_shared_teardown(tmp_path):
    source = "import pytest\n@pytest.fixture(scope='module')\ndef gpu():\n    yield\n    assert False\n"
    ran = run(tmp_path, {"test_nn": source + "def test_a(gpu): pass\ndef test_b(): pass"})
    assert ran.record.reason == "1 test failed: test_nn::test_b"


@pytest.mark.parametrize(
    ("source", "end", "reason"),
    [
        (f"{HANG}\n{PASSES}", "", ""),
        (PASSES, HANG, ""),
        (PASSES, f"{HANG}; sys.exit(2)", "run_test.py exited with status 2"),
        pytest.param("def test_a(): assert False", HANG, "1 test failed: test_nn::test_a", marks=pytest.mark.slow),
    ],
    ids=["a-file", "run_test", "after-its-own-error", "after-a-failure"],
)
def test_a_hang_at_exit_is_ended_and_changes_no_verdict(tmp_path, source, end, reason):
    record = run(tmp_path, {"test_nn": source}, env={"AT_THE_END": end}, test_timeout="3s", timeout="2m").record
    assert (record.status, record.reason) == ("failed" if reason else "passed", reason)
    assert record.seconds < 120


def test_a_hang_keeps_the_status_that_the_script_meant_to_have(tmp_path):
    ends = {"pass": 0, "sys.exit()": 0, "sys.exit(3)": 3, "sys.exit('no')": 1, "raise SystemExit(3)": 1, "1 / 0": 1}
    start = "import sys, exiting; exiting.limit_exit_of_run_test()"
    (tmp_path / "sitecustomize.py").write_text(start)
    shutil.copy(exiting.__file__, tmp_path)
    env = {"PYTHONPATH": str(tmp_path), exiting.LIMIT_VARIABLE: "1"}
    scripts = {end: subprocess.Popen([sys.executable, "-c", f"import sys; {HANG}; {end}"], env=env) for end in ends}
    assert {end: script.wait() for end, script in scripts.items()} == ends


@pytest.mark.slow
@pytest.mark.parametrize(("args", "status"), [([], "passed"), (["--deselect=test/test_nn.py::test_b"], "failed")])
def test_the_time_limit_fails_a_suite_unless_every_test_has_a_result(tmp_path, args, status):
    modules, env = {"test_nn": f"{PASSES}\ndef test_b(): pass"}, {"AT_THE_END": "import time; time.sleep(600)"}
    assert run(tmp_path, modules, tests=["test_nn"], args=args, env=env, timeout="8s").record.status == status
