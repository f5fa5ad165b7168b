"""Real pytest, in processes of its own."""

import pytest

from pipeline.record.run import CellRecord
from pipeline.suites.findings import probe_notes, suite_findings
from pipeline.suites.verdicts import judge_shards
from tests.support.suites import H100, MI300, Gpu, run_tests

MIXED = """
    import os, pathlib, unittest, pytest

    def test_passes(): pass

    @pytest.mark.parametrize("text", ["a::b", "x/y.py"])
    def test_parameters(text): pass

    def test_skips(): pytest.skip("no MIOpen")

    @pytest.mark.xfail(reason="known")
    def test_expected(): assert False

    def test_fails(): assert 1 == 2

    def test_flaky():
        seen = pathlib.Path("first-pid")
        if not seen.exists():
            seen.write_text(str(os.getpid()))
        assert seen.read_text() != str(os.getpid())

    @pytest.fixture
    def leaky():
        yield
        raise OSError("leak")

    def test_teardown(leaky): pass

    class TestSub(unittest.TestCase):
        def test_one_subtest_skipped(self):
            for i in range(2):
                with self.subTest(i):
                    if i: self.skipTest("odd")

        def test_one_subtest_fails(self):
            for i in range(2):
                with self.subTest(i):
                    assert i
"""
FOUR = {"test_four.py": "".join(f"def test_{name}(): pass\n" for name in "abcd")}


def test_a_passing_suite_takes_one_step_and_stays_in_its_folder(tmp_path):
    ran = run_tests(tmp_path, FOUR, {"expect": 4})
    assert (ran.record.status, ran.record.counts, len(ran.record.commands)) == ("passed", {"pass": 4}, 1)
    files = {path.relative_to(ran.cell_folder).as_posix() for path in ran.cell_folder.rglob("*") if path.is_file()}
    assert files == {
        f"lib/suites/unit/1-of-1/{name}" for name in ("suite.log", "results.json.zst", "step-1/pytest.xml")
    }


def test_every_outcome_and_a_retry_in_a_new_process(tmp_path):
    files = {
        "tests/test_mixed.py": MIXED,
        "tests/test_broken.py": "import no_such_module",
        "tests/test_optional.py": "import pytest; pytest.skip('no ffmpeg', allow_module_level=True)",
    }
    ran = run_tests(tmp_path, files)
    assert {test: result.state for test, result in ran.tests.items()} == {
        "test_broken": "fail",
        "test_optional": "skip",
        "test_mixed::test_passes": "pass",
        "test_mixed::test_parameters[a::b]": "pass",
        "test_mixed::test_parameters[x/y.py]": "pass",
        "test_mixed::test_skips": "skip",
        "test_mixed::test_expected": "xfail",
        "test_mixed::test_fails": "fail",
        "test_mixed::test_flaky": "flaky",
        "test_mixed::test_teardown": "fail",
        "test_mixed.TestSub::test_one_subtest_skipped": "pass",
        "test_mixed.TestSub::test_one_subtest_fails": "fail",
    }
    assert ran.record.skip_reasons == {"no MIOpen": 1, "no ffmpeg": 1}
    assert (ran.record.status, ran.record.faults) == ("failed", {})
    findings = suite_findings(ran.record, ran.cell_folder)
    assert [finding.message for finding in findings] == [
        "test_broken failed: ModuleNotFoundError: No module named 'no_such_module'",
        "test_mixed.TestSub::test_one_subtest_fails failed: assert 0",
        "test_mixed::test_fails failed: assert 1 == 2",
        "test_mixed::test_teardown failed: OSError: leak",
    ]
    assert all(finding.kind == "test" and finding.excerpt and finding.input == ran.record.log for finding in findings)


def test_crashes_and_hangs_are_named_and_the_rest_still_run(tmp_path):
    source = """
        import ctypes, os, pytest
        def test_before(): pass
        def test_segfault(): ctypes.string_at(0)
        def test_exits_quietly(): os._exit(0)
        def test_hangs_holding_the_gil(): ctypes.PyDLL(None).sleep(600)
        def test_stops_pytest(): pytest.exit("enough", returncode=0)
        def test_after(): pass
    """
    files = {"test_aborts.py": "import os; os.abort()", "test_rough.py": source}
    ran = run_tests(tmp_path, files, {"test_timeout": "2s", "retries": 0})
    assert {test: result.reason for test, result in ran.tests.items()} == {
        "test_aborts": "its process crashed with SIGABRT while being imported",
        "test_rough::test_before": "",
        "test_rough::test_segfault": "its process crashed with SIGSEGV",
        "test_rough::test_exits_quietly": "its process exited with status 0",
        "test_rough::test_hangs_holding_the_gil": "it hung: no result in 2 s",
        "test_rough::test_stops_pytest": "it stopped pytest: Exit('enough')",
        "test_rough::test_after": "",
    }
    assert ran.record.counts == {"pass": 2, "fail": 5}
    assert "test_rough.py" in ran.tests["test_rough::test_hangs_holding_the_gil"].detail


def test_the_suites_time_limit_keeps_results_and_leaves_the_rest_not_run(tmp_path):
    source = "import time\ndef test_a(): pass\ndef test_b(): time.sleep(600)\ndef test_c(): pass"
    ran = run_tests(tmp_path, {"test_slow.py": source}, {"timeout": "4s"})
    assert ran.states == {"test_a": "pass", "test_b": "fail", "test_c": "not-run"}
    assert "time limit of 4 s" in ran.record.reason


@pytest.mark.parametrize(
    ("source", "suite", "reason"),
    [
        ("", {}, "it collected no tests"),
        ("import pytest\ndef test_a(): pytest.skip('no GPU')", {}, "every test was skipped (no GPU)"),
        ("def test_a(): pass", {"expect": 2}, "1 passed, where 2 are expected"),
        ("def test_a(): pass", {"args": ["--no-such-option"]}, "pytest exited with status 4 outside any test"),
        ("def test_a(): pass", {"args": ["--collect-only"]}, "it collected no tests"),
        (
            "import atexit, os\ndef test_a(): atexit.register(os.abort)",
            {},
            "pytest crashed with SIGABRT outside any test",
        ),
        (
            "import threading, time\ndef test_a(): threading.Thread(target=time.sleep, args=[600]).start()",
            {"test_timeout": "1s"},
            "pytest hung after its last test",
        ),
    ],
)
def test_never_falsely_green(tmp_path, source, suite, reason):
    ran = run_tests(tmp_path, {"test_x.py": source}, suite)
    assert (ran.record.status, ran.record.reason) == ("failed", reason)
    assert [finding.message for finding in suite_findings(ran.record, ran.cell_folder)] == [f"suite unit: {reason}"]


def test_a_crash_under_xdist_is_named(tmp_path):
    files = FOUR | {"test_crash.py": "import os\ndef test_crash(): os.abort()"}
    ran = run_tests(tmp_path, files, {"args": ["-p", "xdist.plugin", "-n", "2"], "retries": 0})
    assert ran.record.counts == {"pass": 4, "fail": 1}
    assert "crashed" in ran.tests["test_crash::test_crash"].reason


def test_a_pytest_inside_a_test_is_no_part_of_the_suite(tmp_path):
    source = """
        import subprocess, sys
        def test_outer(tmp_path):
            (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
            assert subprocess.call([sys.executable, "-m", "pytest", tmp_path]) == 1
    """
    suite = {"env": {"PYTEST_PLUGINS": "rocm_pipeline_plugin.journal"}}
    assert run_tests(tmp_path, {"test_x.py": source}, suite).states == {"test_outer": "pass"}


def test_shards_follow_timings_and_the_count_is_of_them_all(tmp_path):
    timings = {"test_four::test_a": 1, "test_four::test_b": 9, "test_four::test_c": 2, "test_four::test_d": 3}
    first, second = (run_tests(tmp_path, FOUR, {"expect": 5}, shard=(n, 2), timings=timings) for n in (1, 2))
    assert (list(first.states), list(second.states)) == (["test_b"], ["test_a", "test_c", "test_d"])
    settled = judge_shards([first.record, second.record])
    assert [record.reason for record in settled] == ["4 passed, where 5 are expected", ""]
    second.record.counts = {"pass": 4}
    assert [record.status for record in judge_shards([settled[0], second.record])] == ["passed", "passed"]

    split_otherwise = run_tests(tmp_path, FOUR, shard=(2, 2))
    assert "partition" in judge_shards([first.record, split_otherwise.record])[0].faults


def test_selecting_tests(tmp_path):
    ran = run_tests(tmp_path, FOUR, {"expect": 4}, tests=["test_four.py::test_b"])
    assert (ran.states, ran.record.status, ran.record.narrowed) == (
        {"test_b": "pass"},
        "passed",
        ["test_four.py::test_b"],
    )
    assert run_tests(tmp_path, FOUR, tests=["test_z"]).record.status == "not-run"


LISTED = {
    "version.txt": "2.11.0a0\n",
    "test_x.py": "import os\ndef test_print(): pass\ndef test_print_more(): pass\ndef test_bad(): os.abort()",
}
SKIPS = [
    {"test": "test_x.py::test_print", "reason": "wrong digits", "versions": ["2.11"]},
    {"test": "test_x::test_bad", "reason": "faults", "when": {"target": "gfx94*"}},
    {"test": "test_x::test_gone", "reason": "old"},
    {"test": "test_x::test_print_more", "reason": "other release", "versions": ["2.1"]},
    {"test": "test_x::test_print_more", "reason": "other system", "when": {"system": "windows"}},
]


def test_listed_tests_are_reported_as_skips_by_exact_id(tmp_path):
    ran = run_tests(tmp_path, LISTED, {"skips": SKIPS})
    assert ran.states == {"test_print": "skip", "test_print_more": "pass", "test_bad": "skip"}
    assert (ran.record.skip_reasons, len(ran.record.commands)) == ({"wrong digits": 1, "faults": 1}, 1)


def test_a_probe_finds_stale_entries_and_those_that_match_nothing(tmp_path):
    ran = run_tests(tmp_path, LISTED, {"skips": SKIPS}, probe_skips=True)
    assert ran.states == {"test_print": "pass", "test_print_more": "pass", "test_bad": "skip"}
    assert (ran.record.stale_skips, ran.record.unmatched_skips) == (["test_x.py::test_print"], ["test_x::test_gone"])
    assert probe_notes(CellRecord(id="cpu", axes={}, targets=[], suites=[ran.record])) == [
        "cpu: suite unit: test_x.py::test_print is on the skip list, but passes",
        "cpu: suite unit: test_x::test_gone is on the skip list, but matches no test",
    ]


def test_waived_and_unstable_failures_stay_in_view_until_a_waiver_ends(tmp_path):
    files = {"test_x.py": "def test_waived(): assert 0\ndef test_unstable(): assert 0\ndef test_ok(): pass"}

    def run(until):
        waiver = {"test": "test_waived", "reason": "driver bug", "until": until}
        unstable = {"test": "test_unstable", "reason": "races"}
        return run_tests(tmp_path, files, {"waivers": [waiver], "unstable": [unstable], "expect": 3, "retries": 0})

    ran = run("2999-01-01")
    assert (ran.record.status, ran.record.counts) == ("passed", {"fail": 2, "pass": 1})
    assert [(one.reason, str(one.until)) for one in ran.record.excused] == [
        ("driver bug", "2999-01-01"),
        ("races", "None"),
    ]
    assert suite_findings(ran.record, ran.cell_folder) == []
    ran = run("2020-01-01")
    assert ran.record.reason == "1 test failed: test_x::test_waived"
    assert "its waiver ended on 2020-01-01" in ran.tests["test_x::test_waived"].reason


@pytest.mark.parametrize(("gate", "visible", "given"), [({}, "-1", []), ({"gpus": 1}, "1", ["gfx942"])])
def test_a_suite_sees_only_the_gpus_that_it_was_given(tmp_path, monkeypatch, gate, visible, given):
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    source = f"import os\ndef test_x(): assert os.environ['HIP_VISIBLE_DEVICES'] == '{visible}'"
    gpus = [Gpu("amd", "gfx1036", 2**29, "integrated"), MI300, H100]
    record = run_tests(tmp_path, {"test_x.py": source}, {"gate": gate}, gpus=gpus).record
    assert (record.status, record.gpus) == ("passed", given)


def test_pytest_benchmark(tmp_path):
    source = "def test_sum(benchmark): benchmark.pedantic(sum, [range(100)], rounds=5)"
    args = ["-p", "pytest_benchmark.plugin", "--benchmark-json=${reports}/times.json"]
    ran = run_tests(tmp_path, {"tests/test_speed.py": source}, {"args": args, "benchmarks": "${reports}/times.json"})
    [(name, timing)] = ran.results.timings.items()
    assert (ran.record.status, name, timing.rounds) == ("passed", "test_speed::test_sum", 5)
    assert 0 < timing.median < 1
    assert timing.spread is not None
