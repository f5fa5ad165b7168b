"""What the suites found reaches the terminal, Markdown and HTML alike."""

from datetime import date

import pytest

from pipeline.record.comparison import Comparison
from pipeline.record.suites import Excused
from pipeline.report.files import write_reports
from pipeline.report.terminal import print_report
from tests.support import records


@pytest.fixture(params=["terminal", "report.md", "report.html"])
def told(request, folder, capsys):
    def render(run):
        write_reports(folder, run)
        print_report(run, folder)
        terminal = capsys.readouterr().out
        text = terminal if request.param == "terminal" else (folder.path / request.param).read_text(encoding="utf-8")
        return " ".join(text.replace("\\", "").split())

    return render


def test_waivers_stand_beside_a_passed_verdict(told):
    excused = [
        Excused(test="test_a", reason="driver bug", until=date(2030, 1, 2)),
        Excused(test="test_b", reason="races"),
    ]
    text = told(records.run([records.cell(name, suites=[records.suite(excused=excused)]) for name in records.LINUX]))
    assert text.count("waived until 2030-01-02") == text.count("known unstable") == text.count("driver bug") == 1
    assert "2 test failures excused" in text


def test_stale_skips_and_narrowed_suites(told):
    suite = records.suite(probed=True, stale_skips=["test_old"], needed_skips=["test_bad"], narrowed=["test_old"])
    text = told(records.run([records.cell(suites=[suite])]))
    assert "stale" in text
    assert "needed" in text
    assert "Suite host ran only test_old" in text


def test_benchmarks_with_their_spread(told):
    text = told(records.run(comparison=Comparison(timings=[records.timing_change(blocking=True)])))
    for expected in ("2.00 +/- 0.01 ms", "3.00 ms", "+50.0%, spread unknown, over the limit", "1 benchmark too slow"):
        assert expected in text


def test_results_that_did_not_change_are_summed_up(told):
    counts = {"pass->pass": 1200, "skip->pass": 3, "skip->skip": 34}
    assert "3 skip to pass, 1,234 unchanged" in told(records.run(comparison=Comparison(counts=counts)))


def test_a_flood_of_failures_is_counted_and_cut(folder):
    write_reports(folder, records.run(findings=[records.finding(id=str(n)) for n in range(503)]))
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert page.count("<article") == 500
    assert "503 failures" in page
    assert "And 3 more in run.json." in page


def test_summed_changes_excuses_and_old_failures_are_in_the_files(folder):
    changes = [
        records.change("*", "pass", "not-run", tests=4321),
        records.change("t", "pass", "fail", excuse="on a waiver"),
    ]
    comparison = Comparison(changes=changes, still_failing=[records.change("test_old", "fail", "fail")])
    write_reports(folder, records.run(comparison=comparison))
    for name in ("report.md", "report.html"):
        text = (folder.path / name).read_text(encoding="utf-8")
        assert all(expected in text for expected in ("4,321 tests", "on a waiver", "test_old"))
