"""Real gtest, ctest and Google Benchmark, a plain command, and a script with the manners of PyTorch's run_test.py."""

import subprocess

import pytest

from pipeline.errors import BadInput
from pipeline.suites.junit import read_junit
from tests.support.suites import run_tests, write_files

GTEST = r"""
    #include <gtest/gtest.h>
    #include <unistd.h>
    struct Device : testing::Environment { void SetUp() override { if (getenv("NO_GPU")) GTEST_SKIP(); } };
    auto* device = testing::AddGlobalTestEnvironment(new Device);
    TEST(Math, Adds) {}
    TEST(Math, Wrong) { EXPECT_EQ(1, 2); }
    TEST(Math, Skips) { GTEST_SKIP() << "no GPU"; }
    TEST(Math, DISABLED_Old) {}
    struct Sizes : testing::TestWithParam<int> {};
    TEST_P(Sizes, Fit) {}
    INSTANTIATE_TEST_SUITE_P(Small, Sizes, testing::Values(7));
    TEST(Rough, Before) {}
    TEST(Rough, Crashes) { abort(); }
    TEST(Rough, Hangs) { sleep(600); }
    TEST(Rough, After) {}
"""
GENTLE = {
    "Math::Adds": "pass",
    "Math::Wrong": "fail",
    "Math::Skips": "skip",
    "Math::DISABLED_Old": "skip",
    "Small.Sizes::Fit/0": "pass",
}
CTEST = """
    add_test(Math.Adds /bin/true)
    add_test(wrong /bin/false)
    add_test(crashes /bin/sh -c "kill -SEGV $$")
    add_test(hangs /bin/sleep 600)
    add_test(missing /no/such/program)
    add_test(skips /bin/sh -c "exit 77")
    set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
    add_test(disabled /bin/true)
    set_tests_properties(disabled PROPERTIES DISABLED ON)
    add_test(flaky /bin/sh -c "test -e seen || { touch seen; exit 1; }")
"""
RUN_TEST = """
    import argparse, os, subprocess, sys
    parser = argparse.ArgumentParser()
    parser.add_argument("--include", nargs="+", default=["test_nn", "test_ops"])
    parser.add_argument("--shard", nargs=2, type=int, default=[1, 1])
    parser.add_argument("--keep-going", action="store_true")
    parser.add_argument("--verbose", action="count")
    options, failed = parser.parse_args(), False
    for name in options.include[options.shard[0] - 1 :: options.shard[1]]:
        report = [f"--junitxml=test-reports/python-pytest/{name}/{os.urandom(8).hex()}.xml"] * ("CI" in os.environ)
        if subprocess.call([sys.executable, name + ".py", *report], cwd="test") not in (0, 5):
            print(name, "1/1 failed!", file=sys.stderr)
            failed = True
    sys.exit(failed)
"""
MAIN = "\nif __name__ == '__main__':\n    import pytest, sys\n    sys.exit(pytest.main(sys.argv))\n"
PYTORCH = {
    "pytest.ini": "[pytest]",
    "test/run_test.py": RUN_TEST,
    "test/test_nn.py": "class TestNN:\n    def test_a(self): pass\n    def test_b(self): pass" + MAIN,
    "test/test_ops.py": "def test_c(): pass" + MAIN,
}


def states(tests):
    return {test: result.state for test, result in tests.items()}


def compiled(folder, source, *libraries):
    write_files(folder, {"main.cpp": source})
    subprocess.run(["g++", "main.cpp", "-o", "main", *libraries, "-pthread"], cwd=folder, check=True)
    return str(folder / "main")


@pytest.fixture(scope="module")
def gtest(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("gtest"), GTEST, "-lgtest_main", "-lgtest")


def test_gtests_own_report(gtest, tmp_path):
    subprocess.run([gtest, "--gtest_filter=-Rough.*", f"--gtest_output=xml:{tmp_path}/r.xml"], capture_output=True)
    tests = read_junit(tmp_path / "r.xml")
    assert states(tests) == GENTLE
    assert tests["Math::Skips"].reason == "no GPU"
    assert tests["Math::Wrong"].reason.startswith("Expected equality")
    assert tests["Math::Wrong"].location == "main.cpp:7"


@pytest.mark.parametrize("zone", ["UTC", "EST5"])
def test_gtests_whose_environment_skipped_did_not_pass(gtest, tmp_path, zone):
    ran = run_tests(tmp_path, {}, {"runner": "gtest", "command": [gtest], "env": {"NO_GPU": "1", "TZ": zone}})
    assert (ran.record.counts, list(ran.record.faults)) == ({"skip": 9}, ["all-skipped"])


def test_gtest_survives_a_crash_and_a_hang(gtest, tmp_path):
    ran = run_tests(tmp_path, {}, {"runner": "gtest", "command": [gtest], "test_timeout": "1s", "retries": 0})
    rough = {"Rough::Before": "pass", "Rough::Crashes": "fail", "Rough::Hangs": "fail", "Rough::After": "pass"}
    assert states(ran.tests) == GENTLE | rough
    assert ran.tests["Rough::Crashes"].reason == "its process crashed with SIGABRT"
    assert ran.tests["Rough::Hangs"].reason == "it hung: no result in 1 s"
    assert ran.tests["Math::Skips"].reason == "no GPU"
    assert ran.record.faults == {}


def test_gtest_takes_shards_and_skip_lists(gtest, tmp_path):
    skips = [{"test": name, "reason": "listed"} for name in ("Rough.Crashes", "Rough::Hangs")]
    suite = {"runner": "gtest", "command": [gtest], "skips": skips}
    first, second = (states(run_tests(tmp_path, {}, suite, shard=(n, 2)).tests) for n in (1, 2))
    assert first.keys().isdisjoint(second)
    rough = {"Rough::Before": "pass", "Rough::Crashes": "skip", "Rough::Hangs": "skip", "Rough::After": "pass"}
    assert first | second == GENTLE | rough


def test_ctest(tmp_path):
    ran = run_tests(tmp_path, {"CTestTestfile.cmake": CTEST}, {"runner": "ctest", "test_timeout": "1s"})
    failing = dict.fromkeys(("wrong", "crashes", "hangs", "missing"), "fail")
    assert states(ran.tests) == {"Math::Adds": "pass", "skips": "skip", "disabled": "skip", "flaky": "flaky"} | failing
    assert ran.tests["hangs"].reason == "Timeout"
    assert "segfault" in ran.tests["crashes"].reason.lower()
    assert ran.record.faults == {}


def test_ctest_runs_only_what_is_selected(tmp_path):
    ran = run_tests(tmp_path, {"CTestTestfile.cmake": CTEST}, {"runner": "ctest"}, tests=["Math.Adds", "skips"])
    assert (states(ran.tests), ran.record.status) == ({"Math::Adds": "pass", "skips": "skip"}, "passed")


def test_google_benchmark(tmp_path):
    source = """
        #include <benchmark/benchmark.h>
        void Spin(benchmark::State& state) { for (auto _ : state) benchmark::ClobberMemory(); }
        void Broken(benchmark::State& state) { state.SkipWithError("no device"); }
        BENCHMARK(Spin)->Iterations(1000)->Repetitions(3)->Unit(benchmark::kMicrosecond);
        BENCHMARK(Spin)->Name("Summary")->Iterations(1000)->Repetitions(4)->ReportAggregatesOnly();
        BENCHMARK(Broken);
        BENCHMARK_MAIN();
    """
    command = [compiled(tmp_path, source, "-lbenchmark"), "--benchmark_out=${reports}/times.json"]
    ran = run_tests(tmp_path, {}, {"runner": "command", "command": command, "benchmarks": "${reports}/*.json"})
    assert ran.record.reason == "1 test failed: Broken"
    timings = list(ran.results.timings.values())
    assert [timing.rounds for timing in timings] == [3, 4]
    assert all(0 < timing.median < 1e-4 and timing.spread is not None for timing in timings)


GOOD = "<testsuite><testcase classname='m' name='t'/></testsuite>"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("cp good.xml out/r.xml", ""),
        ("true", "it left no report at out/*.xml"),
        ("echo '<testsuite>' > out/r.xml", "r.xml:2: the report is not valid XML: it ends early"),
        ("echo '<testsuite/>' > out/r.xml", "it collected no tests"),
        ("cp good.xml out/r.xml; exit 3", "the command exited with status 3"),
    ],
)
def test_a_command_needs_a_fresh_whole_report_and_a_clean_exit(tmp_path, script, reason):
    suite = {"runner": "command", "command": ["sh", "-c", script], "junit": "out/*.xml"}
    record = run_tests(tmp_path, {"good.xml": GOOD, "out/stale.xml": GOOD}, suite).record
    assert record.reason.startswith(reason)
    assert record.status == ("failed" if reason else "passed")


def test_a_command_is_sharded_only_if_it_takes_the_shard(tmp_path):
    script = "sed s/\\'t\\'/\\'t${shard}of${shards}\\'/ good.xml > ${reports}/r.xml"
    suite = {"runner": "command", "command": ["sh", "-c", script]}
    assert run_tests(tmp_path, {"good.xml": GOOD}, suite, shard=(2, 3)).states == {"t2of3": "pass"}
    with pytest.raises(BadInput, match="cannot be sharded"):
        run_tests(tmp_path, {}, {"runner": "command", "command": ["true"]}, shard=(1, 2))


def test_run_test_takes_skip_lists_and_its_own_shards(tmp_path):
    suite = {"runner": "run_test", "skips": [{"test": "TestNN::test_b", "reason": "listed"}]}
    ran = run_tests(tmp_path, PYTORCH, suite, shard=(1, 2))
    assert states(ran.tests) == {"test_nn.TestNN::test_a": "pass", "test_nn.TestNN::test_b": "skip"}
    assert ran.record.commands[0][1:] == ["test/run_test.py", "--keep-going", "--verbose", "--shard", "1", "2"]
    assert ran.record.status == "passed"


def test_run_tests_named_files_are_balanced_by_timings(tmp_path):
    suite = {"runner": "run_test", "tests": ["test_nn", "test_ops"]}
    timings = {"test_nn.TestNN::test_a": 1, "test_ops::test_c": 60}
    assert run_tests(tmp_path, PYTORCH, suite, shard=(1, 2), timings=timings).states == {"test_c": "pass"}
    assert run_tests(tmp_path, PYTORCH, suite, shard=(3, 3)).record.commands == []


def test_run_test_loses_nothing_to_a_crash_and_an_empty_file_is_no_success(tmp_path):
    files = PYTORCH | {
        "test/test_nn.py": "import os\ndef test_a(): pass\ndef test_b(): os.abort()\ndef test_c(): pass" + MAIN,
        "test/test_ops.py": "import no_such_module" + MAIN,
        "test/test_empty.py": MAIN,
    }
    ran = run_tests(tmp_path, files, {"runner": "run_test", "tests": ["test_nn", "test_ops", "test_empty"]})
    assert ran.states == {"test_a": "pass", "test_b": "fail", "test_c": "not-run", "test_ops": "fail"}
    assert ran.record.faults["empty"] == "it collected no test from test_empty"
