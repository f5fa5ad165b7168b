"""`--history`: whether each failure is new, already on the branch, or known to be flaky."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pipeline.history.database import reading
from pipeline.history.entries import run_digest, workflow_run_name
from pipeline.history.questions import test_names
from pipeline.history.timeline import Timeline, axes_text
from pipeline.history.trends import recent_seconds
from pipeline.plan.cells import Cell
from pipeline.record.comparison import Comparison
from pipeline.record.findings import TEST_FINDINGS
from pipeline.record.folder import TIMINGS, RunFolder
from pipeline.record.marks import Mark, MarkKind
from pipeline.record.run import CellRecord, Run
from pipeline.record.suites import Excused, Result, Results, SuiteRecord
from pipeline.suites.results import Tests, merged, read_results, write_results
from pipeline.suites.verdicts import judge_shards


@dataclass(frozen=True)
class _EarlierRuns:
    """The history, without the run that is being judged, its earlier attempt, and whatever came after them."""

    db: sqlite3.Connection
    ids: dict[str, int]
    before: int | None

    @classmethod
    def of(cls, db: sqlite3.Connection, run: Run | None) -> "_EarlierRuns":
        query = "SELECT id FROM runs WHERE digest = ? OR name = ? ORDER BY started"
        own = run and db.execute(query, (run_digest(run), workflow_run_name())).fetchone()
        return cls(db, dict(db.execute("SELECT name, id FROM tests")), own[0] if own else None)

    def timeline(self, name: str | None, axes: Mapping[str, str] | None) -> Timeline:
        """Runs are matched on axes, and reports on the cell's name. If a name is missing, a sole cell matches."""
        cells = self.db.execute("SELECT id, name, axes FROM cells ORDER BY id DESC").fetchall()
        name, wanted = name or "", None if axes is None else axes_text(dict(axes))
        matches = [cell for cell, _, stored in cells if wanted and stored == wanted]
        matches += [cell for cell, called, stored in cells if called == name and None in (wanted, stored)]
        matches += [cell for cell, called, _ in cells if len(cells) == 1 and not (name and called)]
        return Timeline(self.db, matches[0] if matches else 0, name, self.before)

    def test_marks(self, timeline: Timeline, failures: Mapping[str, str]) -> list[Mark]:
        """`failures` has the reason of each failed test."""
        series = dict(timeline.series(self.ids[test] for test in failures if test in self.ids))
        return [
            replace(_mark(timeline, series.get(self.ids.get(test, 0))), test=test, reason=reason)
            for test, reason in sorted(failures.items())
        ]


def keep_timings(path: Path, folder: RunFolder, cells: Sequence[Cell]) -> None:
    """The times travel with the run, so that every machine splits a suite in the same way."""
    with reading(path) as db:
        earlier, names = _EarlierRuns.of(db, None), test_names(db)
        for cell in (cell for cell in cells if cell.suites):
            if seconds := recent_seconds(earlier.timeline(cell.id, cell.axes), names):
                folder.cell(cell.id).mkdir(parents=True, exist_ok=True)
                tests = {test: Result("pass", seconds=time) for test, time in seconds.items()}
                write_results(folder.file(cell.id, TIMINGS), Results(tests=tests))


def mark_comparison(path: Path, comparison: Comparison, after: Run | None) -> list[Mark]:
    failures: dict[str | None, dict[str, str]] = {}
    for change in (*comparison.changes, *comparison.still_failing):
        if change.after == "fail":
            failures.setdefault(change.cell, {})[change.test] = change.reason
    axes: dict[str | None, dict[str, str]] = {cell.id: cell.axes for cell in after.cells} if after else {}
    with reading(path) as db:
        earlier = _EarlierRuns.of(db, after)
        timelines = ((earlier.timeline(cell, axes.get(cell)), tests) for cell, tests in failures.items())
        return [mark for timeline, tests in timelines for mark in earlier.test_marks(timeline, tests)]


def mark_run(path: Path, folder: RunFolder, run: Run, cells: Sequence[Cell]) -> list[Mark]:
    """Also excuses the failed tests whose marks their suite lists under `excuse_from_history`."""
    planned, marks = {cell.id: cell for cell in cells}, []
    with reading(path) as db:
        earlier, names = _EarlierRuns.of(db, run), test_names(db)
        for cell in run.cells:
            timeline = earlier.timeline(cell.id, cell.axes)
            shards = [(suite, folder.file(cell.id, suite.results)) for suite in cell.suites if suite.results]
            results = [read_results(file) for _, file in shards]
            tests = merged(results).tests
            failed = earlier.test_marks(timeline, {test: r.reason for test, r in tests.items() if r.state == "fail"})
            marks += [*_finding_marks(timeline, run, cell), *failed, *_fixed_tests(timeline, names, tests)]
            for (suite, file), each in zip(shards, results, strict=True):
                asked = planned[cell.id].suites[suite.name].excuse_from_history
                if _excuse(suite, each.tests, [mark for mark in failed if mark.mark in asked]):
                    write_results(file, each)
            cell.suites = judge_shards(cell.suites)
    return marks


def _mark(timeline: Timeline, series: str | None) -> Mark:
    if not series:
        return Mark(mark="new", cell=timeline.name)
    summary = timeline.summary(series)
    kind: MarkKind = "flaky" if summary.flaky else "already-failing" if summary.state == "fail" else "new"
    since = timeline.runs[summary.current.first].name if summary.state == "fail" else None
    return Mark(mark=kind, cell=timeline.name, since=since, failures=summary.failures, results=summary.results)


def _fixed_tests(timeline: Timeline, names: Mapping[int, str], tests: Tests) -> Iterator[Mark]:
    passing = [test for test in timeline.unsteady() if names[test] in tests and tests[names[test]].state == "pass"]
    for test, series in timeline.series(passing):
        if (mark := _mark(timeline, series)).mark == "already-failing":
            yield replace(mark, mark="fixed", test=names[test])


def _finding_marks(timeline: Timeline, run: Run, cell: CellRecord) -> Iterator[Mark]:
    known = {each.id: each for each in timeline.findings() if each.rule not in TEST_FINDINGS}
    for finding in run.findings:
        if cell.id in finding.cells and finding.rule not in TEST_FINDINGS:
            mark = _mark(timeline, known.pop(finding.id).series if finding.id in known else None)
            yield replace(mark, finding=finding.id, reason=finding.message, results=mark.results or len(timeline.runs))
    built = all(component.status == "passed" for component in cell.components)
    for each in known.values():
        gone = cell.verdict == "passed" if each.kind == "test" else built
        if gone and each.kind != "infrastructure" and (mark := _mark(timeline, each.series)).mark == "already-failing":
            yield replace(mark, mark="fixed", finding=each.id, reason=each.message)


def _excuse(suite: SuiteRecord, tests: Tests, marks: Sequence[Mark]) -> bool:
    """Records the excuses as waivers are recorded, and returns whether there were any."""
    blocking = {test for test, result in tests.items() if result.state == "fail" and not result.excuse}
    excuses = {mark.test: mark.text for mark in marks if mark.test and mark.test in blocking}
    for test, text in excuses.items():
        tests[test] = replace(tests[test], excuse=f"excused by the history: {text}")
        suite.excused.append(Excused(test=test, reason=text, by_history=True))
    if excuses and blocking == excuses.keys() and not suite.faults:
        suite.status, suite.reason = "passed", ""
    return bool(excuses)
