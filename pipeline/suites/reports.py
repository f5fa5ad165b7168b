"""Bare reports from any CI: a file, or a folder that does not say which shards it should have."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pipeline.errors import BadInput
from pipeline.record.suites import Result, Results, Timing
from pipeline.suites.benchmarks import read_benchmarks
from pipeline.suites.comparing import Side
from pipeline.suites.junit import NotJUnit, read_sparse
from pipeline.suites.results import Tests, across_reports
from pipeline.suites.sparse import SparseReport, drop_unchanged

_SNIFF_BYTES = 2**16
_BENCHMARKS = re.compile(rb'"benchmarks"\s*:\s*\[')
_UNIQUE_PART = re.compile(r"-(?:[0-9a-f]{16}|\d{14})(?=\.xml$)")  # PyTorch's is random, and unittest's is the time


@dataclass
class _ReportFile:
    name: PurePosixPath
    report: SparseReport
    timings: dict[str, Timing] = field(default_factory=dict)


def read_reports(path: Path, *, detailed: bool = False) -> Results:
    """Only `detailed` results have times."""
    return _combined(_read(path, detailed=detailed))


def report_sides(before: Path, after: Path) -> tuple[Side, Side, int]:
    """Returns both sides without the tests that passed on both, and the number of those tests."""
    old, new = _read(before), _read(after)
    unchanged = drop_unchanged([file.report for file in old], [file.report for file in new])
    was, now = _combined(old), _combined(new)
    lost = _lost_tests(old, new, was.tests, now.tests) if after.is_dir() and len(old) > 1 else {}
    return Side({None: was}), Side({None: now}, lost=lost), unchanged


def _read(path: Path, *, detailed: bool = False) -> list[_ReportFile]:
    if not path.is_dir():
        return [_read_file(path, path.parent, detailed)]
    files = []
    for file in filter(_may_be_a_report, _files(path)):
        with suppress(NotJUnit):
            files.append(_read_file(file, path, detailed))
    if not files:
        raise BadInput("the folder holds no run.json, no JUnit report (*.xml) and no benchmarks (*.json)", path)
    return files


def _read_file(path: Path, folder: Path, detailed: bool) -> _ReportFile:
    name = PurePosixPath(path.relative_to(folder).as_posix())
    if path.suffix.lower() != ".json":
        return _ReportFile(name, read_sparse(path, detailed=detailed))
    results = read_benchmarks(path)
    return _ReportFile(name, SparseReport(results.tests), results.timings)


def _combined(files: Sequence[_ReportFile]) -> Results:
    tests = across_reports({file.name: file.report.all_tests() for file in files})
    return Results(tests=tests, timings={name: timing for file in files for name, timing in file.timings.items()})


def _files(folder: Path) -> list[Path]:
    files = [file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("._")]  # macOS's
    for file in files:
        if file.name == "run.json" and (file.parent / "cells").is_dir():  # its JUnit lacks the tests that crashed
            raise BadInput(f"the folder holds a run; name the run itself: {file.parent}", folder)
    return sorted(files, key=lambda file: (file.parent, file.name))


def _may_be_a_report(file: Path) -> bool:
    """A CI job's folder holds other XML and JSON too."""
    if file.suffix.lower() != ".json":
        return file.suffix.lower() == ".xml"
    with file.open("rb") as stream:
        return bool(_BENCHMARKS.search(stream.read(_SNIFF_BYTES)))


def _lost_tests(old: Sequence[_ReportFile], new: Sequence[_ReportFile], was: Tests, now: Tests) -> Tests:
    """The tests of each report that is gone: with all its tests, or from a set that is otherwise the same."""
    before, after = ({_stem(file) for file in side} for side in (old, new))
    gone, present = before - after if after < before else set(), {file.name for file in new}
    lost: Tests = {}
    resplit: Result | None = None
    for file in old:
        missing = Result("not-run", f"the report {file.name} is missing")
        if not (file.name in present or file.report.had_unchanged) and now.keys().isdisjoint(file.report.tests):
            lost |= dict.fromkeys(file.report.tests, missing)
        elif (
            _stem(file) in gone
        ):  # some of its tests ran elsewhere, so the suite was split anew, and it may have held any test
            resplit = missing
    return dict.fromkeys(was, resplit) | lost if resplit else lost


def _stem(file: _ReportFile) -> str:
    return _UNIQUE_PART.sub("", str(file.name))
