"""Suites that an exit status or a loose match would let pass."""

import pytest
from msgspec.structs import replace

from pipeline.suites.reports import read_reports
from pipeline.suites.verdicts import judge_shards
from tests.support.suites import run_tests, shard, write_files

WAIVER = {"reason": "known", "until": "2999-01-01"}


def test_a_waiver_for_a_path_does_not_cover_a_file_of_that_name_in_another_folder(tmp_path):
    files = dict.fromkeys(("test/test_utils.py", "test/dynamo/test_utils.py"), "def test_a(): assert False")
    waivers = [{"test": "test/test_utils.py::test_a", **WAIVER}]
    ran = run_tests(tmp_path, files, {"waivers": waivers, "args": ["--import-mode=importlib"], "retries": 0})
    assert ran.record.reason == "1 test failed: dynamo.test_utils::test_a"


def test_ctest_runs_every_test_of_one_name(tmp_path):
    files = {
        "CTestTestfile.cmake": "subdirs(a)\nsubdirs(b)",
        "a/CTestTestfile.cmake": "add_test(smoke /bin/false)",
        "b/CTestTestfile.cmake": "add_test(smoke /bin/true)",
    }
    assert run_tests(tmp_path, files, {"runner": "ctest"}).record.reason == "1 test failed: smoke"


def test_a_gtest_program_that_hangs_after_its_last_test(tmp_path):
    script = """
        case "$*" in *list_tests*) printf 'Math.\\n  Adds\\n'; exit;; esac
        printf '[ RUN      ] Math.Adds\\n[       OK ] Math.Adds (0 ms)\\n'; sleep 600
    """
    ran = run_tests(tmp_path, {"g.sh": script}, {"runner": "gtest", "command": ["sh", "g.sh"], "test_timeout": "2s"})
    assert (ran.states, ran.record.reason) == ({"Adds": "pass"}, "gtest hung after its last test")


def test_a_waived_failure_does_not_explain_the_death_of_run_test(tmp_path):
    files = {
        "test/run_test.py": "import pytest; pytest.main(['test/test_nn.py']); raise OSError('before the next file')",
        "test/test_nn.py": "def test_a(): pass\ndef test_b(): assert False",
    }
    ran = run_tests(tmp_path, files, {"runner": "run_test", "waivers": [{"test": "test_b", **WAIVER}]})
    assert ran.record.reason == "run_test.py exited with status 1"


def test_the_count_holds_when_runs_that_were_split_differently_are_merged():
    records = [shard({"m::t": "pass"}, shard=n, shards=m, expected=4)[0] for m in (2, 3) for n in range(1, m + 1)]
    assert [r.reason for r in judge_shards(records) if r.status == "failed"] == [
        "2 passed, where 4 are expected",
        "3 passed, where 4 are expected",
    ]
    assert all(r.status == "passed" for r in judge_shards([replace(r, expected=2) for r in records]))


def test_text_that_is_not_unicode_loses_no_result(tmp_path):
    source = r"""
        import pytest
        def test_a(): raise OSError("\udc80")
        def test_b(): pytest.skip("\udc80")
    """
    assert run_tests(tmp_path, {"test_x.py": source}, {"retries": 0}).states == {"test_a": "fail", "test_b": "skip"}


LEAK = """
    import pathlib, pytest
    @pytest.fixture(scope="{scope}")
    def device():
        held = []
        yield held
        first = not pathlib.Path("seen").exists()
        pathlib.Path("seen").touch()
        assert not ({fails}), "memory leaked"
    def test_clean(device): pass
    def test_leaks(device): device.append(1)
    def test_other(): pass
"""


@pytest.mark.parametrize(
    ("scope", "fails", "args", "state"),
    [
        ("module", "True", [], "fail"),
        ("session", "held", [], "fail"),
        ("module", "held", ["-p", "pytest_rerunfailures", "--reruns=1"], "fail"),
        ("module", "first", [], "flaky"),
    ],
)
def test_a_shared_teardown_is_flaky_only_if_it_passes_after_the_same_tests(tmp_path, scope, fails, args, state):
    ran = run_tests(tmp_path, {"test_x.py": LEAK.format(scope=scope, fails=fails)}, {"args": args})
    assert ran.states == {"test_clean": "pass", "test_leaks": "pass", "test_other": state}
    assert "memory leaked" in ran.tests["test_x::test_other"].reason


def junit(**tests):
    cases = (f"<testcase classname='m' name='{name}'>{child}</testcase>" for name, child in tests.items())
    return f"<testsuite>{''.join(cases)}</testsuite>"


def test_a_failure_in_one_of_a_commands_report_folders(tmp_path):
    files = {"in/fp16/r.xml": junit(t="<failure/>"), "in/fp32/r.xml": junit(t="")}
    ran = run_tests(tmp_path, files, {"runner": "command", "command": ["cp", "-r", "in", "${reports}"]})
    assert ran.record.reason == "1 test failed: m::t"


@pytest.mark.parametrize(
    ("failing", "passing", "state"),
    [
        ("py311", "py312", "fail"),
        ("cpu", "gpu", "fail"),
        ("geometry1", "geometry2", "fail"),
        ("py311", "py312-retry", "fail"),
        ("unit-retry", "unit", "fail"),
        ("unit", "unit-retry", "flaky"),
        ("attempt9", "attempt10", "flaky"),
        ("nn-ffffffffffffffff", "nn-0123456789abcdef", "flaky"),
    ],
)
def test_only_its_name_makes_a_report_a_retry(tmp_path, failing, passing, state):
    files = {f"in/{failing}.xml": junit(t="<failure/>"), f"in/{passing}.xml": junit(t="")}
    ran = run_tests(tmp_path, files, {"runner": "command", "command": ["cp", "-r", "in", "${reports}"], "retries": 0})
    bare = read_reports(write_files(tmp_path / "bare", files))
    assert (ran.states["t"], bare.tests["m::t"].state) == (state, state)


def test_a_failure_that_first_shows_in_the_last_retry_is_not_flaky(tmp_path):
    files = {"1.xml": junit(a="<failure/>", b=""), "2.xml": junit(a="", b="<failure/>")}
    suite = {"runner": "command", "command": ["sh", "-c", "mv 1.xml ${reports} || mv 2.xml ${reports}"]}
    assert run_tests(tmp_path, files, suite).states == {"a": "flaky", "b": "fail"}


@pytest.mark.parametrize("script", ["sleep 600", "cp r.xml ${reports}; sleep 600"])
def test_a_command_that_meets_its_time_limit_has_one_fault(tmp_path, script):
    suite = {"runner": "command", "command": ["sh", "-c", script], "timeout": "1s", "expect": 2}
    assert run_tests(tmp_path, {"r.xml": junit(t="")}, suite).record.faults == {
        "timeout": "it met its time limit of 1 s"
    }
