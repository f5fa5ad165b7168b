"""The answers of `history show`, for a terminal."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from pipeline.history.questions import Answer, FindingHistory, ItemHistory, TestHistory
from pipeline.history.series import STATE_OF
from pipeline.history.trends import Slower, Trend
from pipeline.report.wording import tests_text
from pipeline.text import counted

Item = TypeVar("Item")

MOST_ENTRIES = 10
KINDS = {
    "build_seconds": "Build time",
    "artifact_bytes": "Size of the wheels and libraries",
    "suite_seconds": "Suite time",
    "benchmark_seconds": "Benchmark",
    "vgprs": "VGPRs",
    "sgprs": "SGPRs",
    "scratch_bytes": "Scratch bytes",
}
# A title, and the words that begin an entry.
_GROUPS = {
    "fail": ("Failing tests", "failing"),
    "flaky": ("Flaky tests", "passing on a retry"),
    "skip": ("Skipped tests", "skipped"),
    "xfail": ("Expected failures", "expected to fail"),
    "absent": ("Tests that are gone", "gone"),
    "pass": ("Passing now", "passing"),
}


def answer_lines(found: Answer, *, everything: bool) -> Iterator[str]:
    if not found.runs:
        yield "The history has no runs."
        return
    first, last = (f"{run.name} ({run.started[:10]})" for run in (found.runs[0], found.runs[-1]))
    yield f"{counted(len(found.runs), 'run')}, from {first} to {last}"
    for row in found.cells:
        newest = row.runs[-1]
        tests_run = tests_text(newest.counts) or "no test ran"
        yield f"  {row.cell or 'reports'}: {newest.verdict} in {newest.run}; {tests_run}"

    def group(title: str, items: Sequence[Item], lines: Callable[[Item], Iterable[str]]) -> Iterator[str]:
        if items:
            yield from ("", f"{title} ({len(items):,})")
        for item in items if everything else items[:MOST_ENTRIES]:
            yield from lines(item)
        if not everything and len(items) > MOST_ENTRIES:
            yield f"  ... and {len(items) - MOST_ENTRIES:,} more; --all shows them"

    dates = {run.name: run.started for run in found.runs}
    runs = {row.cell: [result.run for result in row.runs] for row in found.cells}

    def entry(item: TestHistory | FindingHistory) -> Iterator[str]:
        return _entry(item, dates[item.since][:10], runs[item.cell])

    findings = sorted(found.findings, key=lambda item: dates[item.since], reverse=True)
    yield from group("Findings", [item for item in findings if item.state == "fail"], entry)
    yield from group("Findings that are gone", [item for item in findings if item.state != "fail"], entry)
    groups: dict[str, list[TestHistory]] = {state: [] for state in _GROUPS}
    for test in found.tests:
        groups["flaky" if test.flaky else test.state].append(test)
    for state, members in groups.items():
        members.sort(key=lambda test: dates[test.since], reverse=state != "skip")  # the oldest skips matter most
        if state == "flaky":
            members.sort(key=_share, reverse=True)
        yield from group(_GROUPS[state][0], members, entry)
    yield from group("Steadily passing", found.steady, entry)
    yield from group("Slower tests", sorted(found.slower, key=lambda test: test.before_seconds - test.seconds), _slower)
    for kind, title in KINDS.items():
        moved = (trend for trend in found.trends if trend.kind == kind and len(trend.values) > 1)
        yield from group(title, sorted(moved, key=_growth, reverse=True), _trend)


def _where(cell: str | None) -> str:
    return f" in {cell}" if cell else ""


def _words(state: str, is_test: bool) -> str:
    return _GROUPS[state][1] if is_test else "present" if state == "fail" else "absent"


def _entry(item: TestHistory | FindingHistory, date: str, runs: Sequence[str]) -> Iterator[str]:
    is_test = isinstance(item, TestHistory)
    name, detail = (item.test, item.reason) if isinstance(item, TestHistory) else (item.id, item.message)
    yield f"  {name}{_where(item.cell)}"
    if item.flaky:
        yield f"    flaky: it failed in {item.failures:,} of {counted(item.results, 'run')} ({_share(item):.0%})"
    state = _words(item.state, is_test)
    earlier = STATE_OF[item.series[runs.index(item.before)]] if item.before else None
    before = f"; last {_words(earlier, is_test)} in {item.before}" if earlier else ", its first result"
    yield f"    {state} for {counted(item.runs, 'run')}, since {item.since} ({date}){before}"
    if item.last_seen != runs[-1]:
        yield f"    it has had no result after {item.last_seen}"
    if detail and (item.state not in ("pass", "absent") or item.flaky or not is_test):
        yield f"    {' '.join(detail.splitlines())}"
    for change in item.changed:
        yield f"    {change.component} {change.what}: {change.before or 'absent'} -> {change.after or 'absent'}"
    yield from (f"    {shlex.join(command)}" for command in item.bisect)


def _share(item: ItemHistory) -> float:
    return item.failures / item.results


def _slower(test: Slower) -> list[str]:
    times = f"{test.before_seconds:,.2f} s -> {test.seconds:,.2f} s, since {test.since}"
    return [f"  {test.test}{_where(test.cell)}", f"    {times}"]


def _growth(trend: Trend) -> float:
    values = list(trend.values.values())
    return values[-1] / values[0] - 1 if values[0] else float(values[-1] > 0)


def _trend(trend: Trend) -> list[str]:
    values = list(trend.values.values())
    unit = " s" if trend.kind.endswith("seconds") else " bytes" if trend.kind.endswith("bytes") else ""
    first, last = (f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}" for value in (values[0], values[-1]))
    growth = f" ({_growth(trend):+.0%})" if values[0] else ""
    return [f"  {trend.name}{_where(trend.cell)}: {first} -> {last}{growth}, over {counted(len(values), 'run')}"]
