"""What `history show` answers."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pipeline.errors import BadInput
from pipeline.history.database import reading
from pipeline.history.series import UNKNOWN
from pipeline.history.timeline import Timeline
from pipeline.history.trends import Slower, Trend, slower, trends
from pipeline.record.comparison import InputChange
from pipeline.record.findings import TEST_FINDINGS
from pipeline.suites.plugin.ids import Patterns, from_node_id
from pipeline.text import suggestion


class ItemHistory(Struct, kw_only=True, gc=False):
    """The present state of a test or a finding in one cell."""

    cell: str | None
    state: str
    since: str  # the run that began this state
    runs: int  # results in this state since then
    last_seen: str  # the newest run with such a result
    before: str | None  # for a failure the last run that passed, and otherwise the last in another state
    flaky: bool
    failures: int
    results: int
    series: str  # a letter for each of the cell's runs
    changed: list[InputChange]  # between `before` and `since`
    bisect: list[list[str]]


class TestHistory(ItemHistory, kw_only=True, gc=False):
    __test__ = False

    test: str
    reason: str


class FindingHistory(ItemHistory, kw_only=True, gc=False):
    id: str
    kind: str
    message: str


class RunRow(Struct, kw_only=True):
    name: str
    started: str
    verdict: str | None


class CellResult(Struct, kw_only=True):
    run: str
    verdict: str
    complete: bool
    counts: dict[str, int]


class CellRow(Struct, kw_only=True):
    cell: str | None
    runs: list[CellResult]


class Answer(Struct, kw_only=True):
    runs: list[RunRow] = []
    cells: list[CellRow] = []
    tests: list[TestHistory] = []  # those that are not steadily passing
    steady: list[TestHistory] = []  # the other tests that --test selected
    findings: list[FindingHistory] = []
    slower: list[Slower] = []
    trends: list[Trend] = []


def answer(path: Path, test_patterns: Sequence[str], cell_globs: Sequence[str], finding_ids: Sequence[str]) -> Answer:
    with reading(path) as db:
        rows = db.execute("SELECT name, started, verdict FROM runs ORDER BY started, name")
        found = Answer(runs=[RunRow(name=name, started=started, verdict=verdict) for name, started, verdict in rows])
        names = test_names(db)
        tests, findings = _selected_tests(names, test_patterns), _selected_findings(db, finding_ids)
        everything = not (tests or findings)
        for cell in _selected_cells(db, cell_globs):
            timeline = Timeline(db, *cell)
            found.cells.append(CellRow(cell=timeline.name, runs=list(_cell_results(timeline))))
            if everything or tests:
                _add_tests(found, timeline, names, sorted(tests) or timeline.unsteady())
                found.slower += slower(timeline, names, tests or None)
            if everything or findings:
                found.findings += _findings(timeline, findings)
            if everything:
                found.trends += trends(timeline)
    return found


def test_names(db: sqlite3.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM tests"))


def _selected_cells(db: sqlite3.Connection, globs: Sequence[str]) -> list[tuple[int, str]]:
    cells = db.execute("SELECT id, name FROM cells ORDER BY name, axes").fetchall()
    selected = set()
    for glob in (glob.strip() for glob in globs):
        if not (found := {cell for cell in cells if cell[1] == glob or fnmatchcase(cell[1].lower(), glob.lower())}):
            raise BadInput(f"the history has no cell '{glob}'{suggestion(glob, (name for _, name in cells if name))}")
        selected |= found
    return [cell for cell in cells if cell in selected or not globs]


def _selected_tests(names: dict[int, str], patterns: Sequence[str]) -> set[int]:
    """Takes the patterns of `test --test`. Matching is slow, so a name must first hold the pattern's longest word."""
    selected: set[int] = set()
    for pattern in patterns:
        word, matcher = max(re.findall(r"\w+", from_node_id(pattern)), key=len, default=""), Patterns([pattern])
        found = [test for test, name in names.items() if name == pattern or (word in name and matcher.selecting(name))]
        if not found:
            raise BadInput(f"no test in the history matches '{pattern}'; use * for any part of a name")
        selected.update(found)
    return selected


def _selected_findings(db: sqlite3.Connection, ids: Sequence[str]) -> set[str]:
    wanted = {finding.strip().lower() for finding in ids}
    known = {finding for (finding,) in db.execute("SELECT DISTINCT finding FROM findings")} if wanted else set()
    if unknown := sorted(wanted - known):
        raise BadInput(f"the history has no finding '{unknown[0]}'; `history show` lists their ids")
    return wanted


def _cell_results(timeline: Timeline) -> Iterator[CellResult]:
    for run in timeline.runs:
        counts = msgspec.json.decode(run.counts, type=dict[str, int])
        yield CellResult(run=run.name, verdict=run.verdict, complete=bool(run.complete), counts=counts)


def _shared_fields(timeline: Timeline, series: str) -> tuple[dict[str, Any], list[list[str]]]:
    """The fields of an `ItemHistory`, and the `bisect` commands, without their `--test` or `--finding`."""
    summary, runs = timeline.summary(series), timeline.runs
    current, before = summary.current, summary.before
    changed, commands = ([], []) if before is None else timeline.changes(before, current.first)
    fields = {
        "cell": timeline.name,
        "state": summary.state,
        "since": runs[current.first].name,
        "runs": current.results,
        "last_seen": runs[current.last].name,
        "before": None if before is None else runs[before].name,
        "flaky": summary.flaky,
        "failures": summary.failures,
        "results": summary.results,
        "series": series.replace(UNKNOWN, "."),
        "changed": changed,
    }
    broke = summary.state == "fail" and before is not None and series[before] in "pk" and not summary.flaky
    return fields, commands if broke else []


def _add_tests(found: Answer, timeline: Timeline, names: dict[int, str], tests: Sequence[int]) -> None:
    reasons = timeline.reasons(min(tests, default=0), max(tests, default=0))
    shared: dict[str, TestHistory] = {}  # by series
    for test, series in timeline.series(sorted(tests, key=names.__getitem__)):
        if not (template := shared.get(series)):
            fields, commands = _shared_fields(timeline, series)
            template = shared[series] = TestHistory(test="", reason="", bisect=commands, **fields)
        bisect = template.bisect and [[*command, "--test", names[test]] for command in template.bisect]
        item = replace(template, test=names[test], reason=reasons.get(test, ""), bisect=bisect)
        (found.tests if item.state != "pass" or item.before else found.steady).append(item)


def _findings(timeline: Timeline, wanted: set[str]) -> Iterator[FindingHistory]:
    for each in timeline.findings():
        if each.id in wanted if wanted else each.rule not in TEST_FINDINGS:
            fields, commands = _shared_fields(timeline, each.series)
            bisect = [[*command, "--finding", each.id] for command in commands]
            yield FindingHistory(id=each.id, kind=each.kind, message=each.message, bisect=bisect, **fields)
