import json
import shutil

import pytest

from pipeline.record.suites import Result, Results, Timing
from pipeline.suites.benchmarks import timing_changes
from pipeline.suites.comparing import compare_runs
from pipeline.suites.results import timings
from tests.support.suites import CASES, shard, write_files, write_run


def test_a_real_gpu_turns_skips_into_passes(cli):
    result = cli("compare", CASES / "no-gpu", CASES / "one-gpu", "--json")
    assert (result.status, result.json["format"], result.json["verdict"]) == (0, 1, "passed")
    assert result.json["counts"] == {"skip->pass": 139, "skip->skip": 37, "pass->pass": 2, "skip->xfail": 1}
    changes = result.json["changes"]
    assert len(changes) == 140
    assert changes[0].keys() >= {"test", "cell", "suite", "before", "after", "reason"}
    assert {change["reason"] for change in changes} == {"CUDA is not available."}


def test_the_reverse_is_lost_coverage_by_file_and_reason(cli):
    result = cli("compare", CASES / "one-gpu", CASES / "no-gpu")
    assert result.status == 1
    assert result.out.startswith("Lost coverage: 139\n")
    assert (
        "  torchaudio_unittest.functional.autograd_cuda_test\n    9 pass->skip: CUDA is not available.\n" in result.out
    )
    assert cli("compare", CASES / "one-gpu", CASES / "no-gpu", "--all").out.count("::test_") == 140


def test_a_lost_report_is_not_run(cli, tmp_path):
    after = shutil.copytree(CASES / "one-gpu", tmp_path / "after")
    (after / "10.xml").unlink()
    write_files(after, {"coverage.xml": "<coverage/>", "notes.json": "{}"})
    result = cli("compare", CASES / "one-gpu", after, "--json")
    assert result.status == 4
    assert [(c["reason"], c["before"], c["after"], c["tests"]) for c in result.json["changes"]] == [
        ("the report 10.xml is missing", "pass", "not-run", 84),
        ("the report 10.xml is missing", "skip", "not-run", 36),
    ]


def compared(tmp_path, before, after, **options):
    return compare_runs(*write_run(tmp_path / "before", before), *write_run(tmp_path / "after", after, **options))


@pytest.mark.parametrize(
    ("before", "after", "blocking"),
    [
        *[(state, "fail", True) for state in ("pass", "flaky", "skip", "xfail", "absent")],
        *[("pass", state, True) for state in ("skip", "xfail", "absent")],
        ("pass", "flaky", False),
        ("fail", "pass", False),
        ("fail", "skip", False),
        ("skip", "absent", False),
        ("absent", "pass", False),
    ],
)
def test_what_blocks(tmp_path, before, after, blocking):
    old, new = ({"m::other": "pass"} | ({} if s == "absent" else {"m::t": s}) for s in (before, after))
    [change] = compared(tmp_path, {"gfx942": [shard(old)]}, {"gfx942": [shard(new)]}).changes
    assert (change.before, change.after, change.blocking) == (before, after, blocking)
    assert (change.test, change.cell, change.suite) == ("m::t", "linux-gfx942", "unit")


def test_old_and_excused_failures_do_not_block(cli, tmp_path):
    unstable = Result("fail", "boom", excuse="known unstable: races")
    before, after = {"m::old": "fail", "m::racy": "pass"}, {"m::old": "fail", "m::racy": unstable}
    comparison = compared(tmp_path, {"gfx942": [shard(before)]}, {"gfx942": [shard(after)]})
    assert [change.test for change in comparison.still_failing] == ["m::old"]
    result = cli("compare", tmp_path / "before", tmp_path / "after")
    assert result.status == 0
    assert "Already failing before: 1" in result.out
    assert "1 pass->fail on linux-gfx942: boom; known unstable: races" in result.out


def test_a_lost_shard_and_an_unbuilt_cell_are_not_run(cli, tmp_path):
    halves = [{f"m::t{n}_{i}": "pass" for i in range(1000)} for n in (1, 2)]

    def whole():
        return [shard(half, shard=n, shards=2) for n, half in enumerate(halves, 1)]

    after = {"gfx942": whole()[:1], "gfx950": [shard(reason="lib did not build")]}
    comparison = compared(
        tmp_path, {"gfx942": whole(), "gfx950": whole(), "gfx90a": whole()}, after, unbuilt=["gfx950"]
    )
    assert comparison.counts == {"pass->not-run": 5000, "pass->pass": 1000}
    assert [(c.cell, c.tests, c.reason, c.blocking) for c in comparison.changes] == [
        ("linux-gfx942", 1000, "shard 2/2 did not run", False),
        ("linux-gfx950", 2000, "lib did not build", False),
        ("linux-gfx90a", 2000, "the run has no such cell", False),
    ]
    assert cli("compare", tmp_path / "before", tmp_path / "after").status == 4


def test_a_suite_that_could_not_be_set_up_lost_no_coverage(tmp_path):
    record, _ = shard(faults={"setup": "pip failed"})
    record.status = "failed"
    comparison = compared(tmp_path, {"gfx942": [shard({"m::t": "pass"})]}, {"gfx942": [(record, None)]})
    assert [(change.after, change.reason) for change in comparison.changes] == [("not-run", "pip failed")]


def test_a_baseline_that_did_not_run_the_suite_shows_no_regression(tmp_path):
    comparison = compared(tmp_path, {"gfx942": [shard()]}, {"gfx942": [shard({"m::a": "pass", "m::b": "fail"})]})
    assert comparison.counts == {"not-run->pass": 1, "not-run->fail": 1}
    assert not any(change.blocking for change in comparison.changes)


def test_a_test_keeps_its_identity_in_another_suite_and_a_dropped_suite_is_lost(tmp_path):
    before = [shard({"m::moved": "skip"}), shard({"m::dropped": "pass"}, "extra")]
    comparison = compared(tmp_path, {"gfx942": before}, {"gfx942": [shard({"m::moved": "pass"}, "renamed")]})
    assert comparison.counts == {"skip->pass": 1, "pass->absent": 1}


def test_a_file_that_was_skipped_whole_lends_its_reason_to_its_tests(tmp_path):
    before, after = {"pkg.m": "skip: no MIOpen"}, {"pkg.m.Test::a": "pass", "pkg.m::b": "pass"}
    comparison = compared(tmp_path, {"gfx942": [shard(before)]}, {"gfx942": [shard(after)]})
    assert comparison.counts == {"skip->pass": 2}
    assert {change.reason for change in comparison.changes} == {"no MIOpen"}


def test_two_cells_of_one_run_and_a_cell_against_bare_reports(cli, tmp_path):
    cells = {"sm_90": [shard({"m::t": "pass"})], "gfx942": [shard({"m::t": "skip: not on ROCm"})]}
    run = write_run(tmp_path / "run", cells)[0].path
    write_files(tmp_path, {"r.xml": "<testsuite><testcase classname='m' name='t'/></testsuite>"})
    for before in (f"{run}#linux-sm_90", tmp_path / "r.xml"):
        result = cli("compare", before, f"{run}#linux-gfx942", "--json")
        assert (result.status, result.json["counts"]) == (1, {"pass->skip": 1})
    assert "did you mean 'linux-gfx942'" in cli("compare", f"{run}#linux-gfx94", run).err
    assert "RUN#CELL" in cli("compare", tmp_path / "r.xml", run).err


def test_bad_input_and_nothing_to_compare(cli, tmp_path):
    write_files(
        tmp_path, {"empty.xml": "<testsuite/>", "bad/r.xml": "<testsuite>\n<oops</testsuite>", "none/a.txt": ""}
    )
    assert cli("compare", tmp_path / "empty.xml", tmp_path / "empty.xml").status == 4
    assert [cli("compare", tmp_path / name, CASES).status for name in ("missing", "none")] == [2, 2]
    error = cli("compare", CASES, tmp_path / "bad", "--json").json["error"]
    assert (error["file"], error["line"]) == (str(tmp_path / "bad" / "r.xml"), 2)


def test_damaged_results_are_refused(cli, tmp_path):
    folder, run = write_run(tmp_path / "run", {"gfx942": [shard({"m::t": Result("pass", seconds=2.5)})]})
    assert timings(folder, "linux-gfx942", "unit") == {"m::t": 2.5}
    path = folder.file("linux-gfx942", run.cells[0].suites[0].results)
    path.write_bytes(path.read_bytes()[:-4])
    result = cli("compare", folder.path, folder.path)
    assert (result.status, "damaged" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("new", "verdict", "blocking"),
    [
        (Timing(1.5, 0.01, 9), "slower", True),
        (Timing(1.05, 0.01, 9), "slower", False),
        (Timing(1.5, 0.4, 9), "within-spread", False),
        (Timing(0.5, 0.01, 9), "faster", False),
        (Timing(1.5, None, 1), "spread-unknown", True),
    ],
)
def test_a_timing_is_judged_against_its_spread(new, verdict, blocking):
    before, after = Results(timings={"b": Timing(1, 0.01, 9)}), Results(timings={"b": new}, max_slowdown_percent=10)
    [change] = timing_changes(before, after, None, None)
    assert (change.verdict, change.blocking) == (verdict, blocking)


def test_bare_benchmarks(cli, tmp_path):
    for name, times in {"a.json": (9, 10, 11), "b.json": (4, 5, 6)}.items():
        runs = [{"name": "Add", "real_time": time, "time_unit": "us"} for time in times]
        (tmp_path / name).write_text(json.dumps({"benchmarks": runs}))
    assert "Add: 10 ± 1 us -> 5 ± 1 us, -50.0%, faster" in cli("compare", tmp_path / "a.json", tmp_path / "b.json").out
