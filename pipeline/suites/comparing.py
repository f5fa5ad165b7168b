"""The transitions of tests between two runs, two cells or two sets of reports."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

from pipeline.errors import Exit
from pipeline.record.comparison import Change, Comparison
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord, Run
from pipeline.record.suites import PASSING, Result, Results
from pipeline.suites.benchmarks import timing_changes
from pipeline.suites.plugin.ids import without_leading_folders
from pipeline.suites.results import Tests, by_suite, missing_part, suite_results

MANY = "*"  # the `test` of a change that sums up tests which one side did not run
_ABSENT = Result("absent")
_LOSES_RESULTS = ("setup", "report", "timeout", "exit", "partition", "unfinished")  # kinds of fault
_Key = str | None  # a suite's name; bare reports have none


@dataclass
class Side:
    """One cell's results, or one set of reports."""

    suites: dict[_Key, Results] = field(default_factory=dict)
    unfinished: dict[_Key, str] = field(default_factory=dict)  # why a suite's missing tests are not run, not absent
    otherwise: str | None = None  # the same, for suites that it has no record of
    lost: Tests = field(default_factory=dict)  # the same, by test, where bare reports are missing

    def missing(self, suite: _Key, test: str) -> tuple[Result, str | None]:
        """What became of a test that has no result, and the file or class whose own result says so."""
        tests = self.suites[suite].tests if suite in self.suites else {}
        group = test.partition("::")[0] if "::" in test else ""
        while group and group not in tests:
            group = group.rpartition(".")[0]
        if group and tests[group].state == "skip":
            return tests[group], group
        if group and tests[group].state == "fail":
            return Result("absent", f"{group} failed as a whole: {tests[group].reason}"), None
        why = self.unfinished.get(suite) if suite in self.suites else self.otherwise
        return Result("not-run", why) if why else self.lost.get(test, _ABSENT), None


class ComparisonBuilder:
    """Gathers a comparison cell by cell, so that only one cell's results are in memory."""

    def __init__(self) -> None:
        self._comparison = Comparison()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._unrun: Counter[tuple[str | None, _Key, str, str, str]] = Counter()

    def add_sides(self, before: Side, after: Side, cell: str | None = None) -> None:
        gone: dict[_Key, Tests] = {}
        new: dict[_Key, Tests] = {}
        for suite in dict.fromkeys([*after.suites, *before.suites]):
            old, now = before.suites.get(suite, Results()), after.suites.get(suite, Results())
            gone[suite], new[suite] = self._add_shared(old.tests, now.tests, cell, suite)
            self._comparison.timings += timing_changes(old, now, cell, suite)
        self._add_moved(gone, new, cell)
        for suite in new:
            pairs, explained = {}, set()
            for test, result in new[suite].items():
                was, whole = before.missing(suite, test)
                pairs[test] = was, result
                explained.add(whole)
            for test, result in gone[suite].items():
                became, whole = after.missing(suite, test)
                pairs[test] = result, became
                explained.add(whole)
            for test in sorted(pairs.keys() - explained):
                self.add(test, *pairs[test], cell, suite)

    def add_unchanged(self, passes: int) -> None:
        self._counts += Counter({("pass", "pass"): passes})

    def _add_shared(self, before: Tests, after: Tests, cell: str | None, suite: _Key) -> tuple[Tests, Tests]:
        """Returns the tests that only `before` has, and those that only `after` has."""
        new, same, find = {}, [], before.get
        for test, now in after.items():
            was = find(test)
            if was is None:
                new[test] = now
            elif was.state == now.state != "fail":
                same.append(now.state)
            else:
                self.add(test, was, now, cell, suite)
        self._counts.update({(state, state): number for state, number in Counter(same).items()})
        if len(after) - len(new) == len(before):
            return {}, new
        return {test: was for test, was in before.items() if test not in after}, new

    def _add_moved(self, gone: Mapping[_Key, Tests], new: Mapping[_Key, Tests], cell: str | None) -> None:
        """A test is the same test in another suite, and where its runner started in a folder further up or down."""
        homes = {test: suite for suite, tests in gone.items() for test in tests}
        for suite, tests in new.items():
            for test in sorted(tests.keys() & homes.keys()):
                self.add(test, gone[homes.pop(test)].pop(test), tests.pop(test), cell, suite)
        for suite, tests in new.items():
            for old, test in _rerooted(gone[suite], tests):
                self.add(test, gone[suite].pop(old), tests.pop(test), cell, suite)

    def add(self, test: str, was: Result, now: Result, cell: str | None, suite: _Key) -> None:
        self._counts[was.state, now.state] += 1
        if was.state == now.state != "fail":
            return
        if "not-run" in (was.state, now.state) and now.state != "fail":
            self._unrun[cell, suite, was.state, now.state, (now if now.state == "not-run" else was).reason] += 1
            return
        change = Change(
            test=test,
            before=was.state,
            after=now.state,
            cell=cell,
            suite=suite,
            reason=now.reason or was.reason,
            blocking=_blocks(was, now),
            excuse=now.excuse,
        )
        (self._comparison.still_failing if was.state == now.state else self._comparison.changes).append(change)

    def comparison(self) -> Comparison:
        self._comparison.counts = {f"{was}->{now}": number for (was, now), number in self._counts.most_common()}
        self._comparison.changes += [
            Change(test=MANY, before=was, after=now, cell=cell, suite=suite, reason=reason, tests=number)
            for (cell, suite, was, now, reason), number in self._unrun.items()
        ]
        self._unrun.clear()
        return self._comparison


def _rerooted(gone: Tests, new: Tests) -> list[tuple[str, str]]:
    """Pairs of ids that differ only in leading folders, where neither could be paired with another."""
    if not (gone and new):
        return []
    pairs = [(old, test) for old in gone for test in without_leading_folders(old) if test in new]
    pairs += [(old, test) for test in new for old in without_leading_folders(test) if old in gone]
    uses = Counter(chain.from_iterable(pairs))
    return sorted(pair for pair in pairs if uses[pair[0]] == uses[pair[1]] == 1)


def _blocks(was: Result, now: Result) -> bool:
    if now.state == "fail":
        return was.state not in ("fail", "not-run") and not now.excuse
    return was.state in PASSING and now.state in ("skip", "xfail", "absent")


def compare_runs(before: RunFolder, before_run: Run, after: RunFolder, after_run: Run) -> Comparison:
    transitions = ComparisonBuilder()
    unpaired = {frozenset(cell.axes.items()): cell for cell in before_run.cells}
    for cell in after_run.cells:
        old = unpaired.pop(frozenset(cell.axes.items()), None)
        was = cell_side(before, before_run, old) if old else Side(otherwise="the baseline has no such cell")
        transitions.add_sides(was, cell_side(after, after_run, cell), cell.id)
    for old in unpaired.values():
        transitions.add_sides(cell_side(before, before_run, old), Side(otherwise="the run has no such cell"), old.id)
    return transitions.comparison()


def cell_side(folder: RunFolder, run: Run, cell: CellRecord) -> Side:
    side = Side()
    for name, shards in by_suite(cell.suites).items():
        side.suites[name] = suite_results(folder, cell.id, shards)
        lost = (text for shard in shards for kind, text in shard.faults.items() if kind in _LOSES_RESULTS)
        if why := missing_part(shards) or next(lost, None):
            side.unfinished[name] = why
    if unbuilt := [component.name for component in cell.components if component.status != "passed"]:
        side.otherwise = f"{unbuilt[0]} was not built"
    elif cell.id in run.unselected or not cell.suites:
        side.otherwise = "the suite did not run"
    return side


def unjudged_failures(comparison: Comparison) -> int:
    """Counts the failures that may be new or old, since the baseline did not run those tests."""
    return sum(c.before == "not-run" and c.after == "fail" and not c.excuse for c in comparison.changes)


def exit_status(comparison: Comparison) -> Exit:
    """Failed on a regression, and incomplete where there may be one that the results cannot show."""
    if any(change.blocking for change in comparison.changes) or any(t.blocking for t in comparison.timings):
        return Exit.FAILED
    unrun = any(change.after == "not-run" for change in comparison.changes)
    return Exit.INCOMPLETE if unrun or unjudged_failures(comparison) or not comparison.counts else Exit.PASSED
