"""The failures of suites, as findings. Tests that failed for one cause are one finding."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.record.findings import Finding, Location, finding_id
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord
from pipeline.record.suites import Result, SuiteRecord
from pipeline.suites.results import read_results
from pipeline.text import counted, suggestion

MAX_GROUPS = 50  # the results files have every failure
MAX_NAMED_TESTS = 20  # in a finding and its command; `test --finding` reruns a larger group
_ASSERTION = re.compile(r"assert\b|AssertionError\b|Failed\b|Expected\b|Value of\b")
_VARYING = re.compile(r"0x[0-9a-fA-F]+|\b\d+\.\d+\b|/tmp/\S+")  # addresses, sizes, times and temporary files


@dataclass(frozen=True)
class Failure:
    test: str
    result: Result
    suite: SuiteRecord
    cell: str = ""

    @property
    def cause(self) -> tuple[str, str, str]:
        """A failed assertion is known by its place, whatever its values. Any other error is known by its message."""
        reason, location = self.result.reason, self.result.location
        if location and _ASSERTION.match(reason):
            return self.suite.component, "place", location
        if not location and (not reason or _ASSERTION.match(reason)):
            return self.suite.component, "test", self.test
        return self.suite.component, "message", _VARYING.sub("", reason)


def suite_findings(record: SuiteRecord, cell_folder: Path) -> list[Finding]:
    """The findings of one shard alone."""
    return [*map(_finding, _grouped(_failures(record, cell_folder))), *fault_findings(record)]


def fault_findings(record: SuiteRecord) -> list[Finding]:
    """What failed a shard, other than its tests."""
    return [
        Finding(
            id=finding_id("test", f"suite-{kind}", record.name),
            kind="test",
            rule=f"suite-{kind}",
            message=f"suite {record.name}: {text}",
            input=record.log,
            component=record.component,
        )
        for kind, text in record.faults.items()
    ]


def failed_test_findings(folder: RunFolder, cells: Sequence[CellRecord], arguments: Sequence[str]) -> list[Finding]:
    """Groups the failures of all cells, suites and shards. `arguments` are those of the `build`."""
    findings = []
    narrowed = any(suite.narrowed for cell in cells for suite in cell.suites)  # then it is recorded in RUN/selected
    built = folder.path.absolute().parent if narrowed and folder.path.name == "selected" else folder.path.absolute()
    for group in _failure_groups(folder, cells):
        finding, cell = _finding(group), group[0].cell
        finding.cells = list(dict.fromkeys(failure.cell for failure in group))
        finding.input = finding.input and f"cells/{cell}/{finding.input}"
        suites, tests = _selection_of(group, cell)
        words = [word for name in suites for word in ("--suite", name)]
        words += [word for test in tests for word in ("--test", test)]
        command = ["test", str(built)]
        if len(tests) > MAX_NAMED_TESTS and not narrowed:
            words = ["--finding", finding.id]
        elif not narrowed:  # this form names no folder, so it also works for a run that was merged on a CI runner
            command = ["build", *arguments]
        finding.reproduce = ["rocm-pipeline", *command, "--cell", cell, *words]
        findings.append(finding)
    return findings


def _failure_groups(folder: RunFolder, cells: Sequence[CellRecord]) -> list[list[Failure]]:
    failed = ((cell.id, suite) for cell in cells for suite in cell.suites if suite.status == "failed")
    return _grouped(failure for cell, suite in failed for failure in _failures(suite, folder.cell(cell), cell))


def tests_of_finding(folder: RunFolder, identity: str) -> tuple[list[str], list[str]]:
    """Returns its suites and tests."""
    groups = _failure_groups(folder, folder.read().cells)
    if not (found := [failure for group in groups if _group_id(group) == identity.strip() for failure in group]):
        hint = suggestion(identity, map(_group_id, groups))
        raise BadInput(f"the run has no finding '{identity}' of failed tests{hint}", folder.path)
    return _selection_of(found)


def _selection_of(group: Sequence[Failure], cell: str | None = None) -> tuple[list[str], list[str]]:
    """The suites and the tests to run again."""
    own = [failure for failure in group if cell in (None, failure.cell)]
    return sorted({failure.suite.name for failure in own}), sorted({failure.test for failure in own})


def _group_id(group: Sequence[Failure]) -> str:
    """An id holds no line number, so the first test's name stands for the place of an assertion."""
    first = group[0]
    if len(_selection_of(group)[1]) == 1:
        return finding_id("test", "test-failed", first.test)
    if any(failure.cause != first.cause for failure in group):
        return finding_id("test", "more-tests-failed")
    component, kind, text = first.cause
    return finding_id("test", "tests-failed", component, first.test.partition("[")[0] if kind == "place" else text)


def _failures(record: SuiteRecord, cell_folder: Path, cell: str = "") -> list[Failure]:
    """Waived and unstable failures are not findings; they are in `record.excused`."""
    if not (record.results and record.counts.get("fail")):
        return []
    path = cell_folder / record.results
    if not path.resolve().is_relative_to(cell_folder.resolve()):
        raise BadInput(f"the record names a path outside the run: {record.results}")
    tests = read_results(path).tests.items()
    return [Failure(test, got, record, cell) for test, got in tests if got.state == "fail" and not got.excuse]


def _grouped(failures: Iterable[Failure]) -> list[list[Failure]]:
    """The largest group comes first. Those past the limit become one."""
    by_cause: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: failure.test):
        by_cause.setdefault(failure.cause, []).append(failure)
    groups = sorted(by_cause.values(), key=len, reverse=True)
    rest = [failure for group in groups[MAX_GROUPS:] for failure in group]
    return [*groups[:MAX_GROUPS], rest] if rest else groups


def _finding(group: Sequence[Failure]) -> Finding:
    first, tests = group[0], _selection_of(group)[1]
    finding = Finding(
        id=_group_id(group),
        kind="test",
        rule="test-failed",
        message=f"{first.test if len(tests) == 1 else counted(len(tests), 'test')} failed: {first.result.reason}",
        input=first.suite.log,
        component=first.suite.component,
        tests=tests[:MAX_NAMED_TESTS],
    )
    if any(failure.cause != first.cause for failure in group):
        finding.rule, finding.message = "more-tests-failed", f"{counted(len(tests), 'more test')} failed"
        return finding
    file, _, line = first.result.location.rpartition(":")
    finding.location = Location(file, int(line)) if line.isdecimal() else None
    finding.excerpt = (first.result.assertion or first.result.detail).splitlines()
    return finding


def probe_notes(cell: CellRecord) -> list[str]:
    """The entries of skip lists that can be removed. They fail nothing."""
    notes = (
        f"{cell.id}: suite {suite.name}: {entry} is on the skip list, but {why}"
        for suite in cell.suites
        for why, entries in (("passes", suite.stale_skips), ("matches no test", suite.unmatched_skips))
        for entry in entries
    )
    return list(dict.fromkeys(notes))
