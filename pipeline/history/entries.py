"""What a history keeps of a run, or of another CI's JUnit reports."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.record.audit import FileAudit, Kernel
from pipeline.record.findings import Finding
from pipeline.record.folder import AUDIT, RunFolder, read_json
from pipeline.record.run import CellRecord, Run
from pipeline.record.suites import PASSING, Results
from pipeline.store.digests import digest
from pipeline.suites.comparing import cell_side
from pipeline.suites.reports import read_reports
from pipeline.suites.results import merged

LONGEST_NAME = 200


@dataclass(frozen=True)
class CellEntry:
    name: str  # empty for reports that were given no --cell
    verdict: str
    results: Results
    complete: bool  # if so, a test that has no result is gone
    record: CellRecord | None = None
    findings: Sequence[Finding] = ()
    kernels: Sequence[Kernel] = ()


@dataclass(frozen=True)
class RunEntry:
    name: str
    started: str
    cells: Iterable[CellEntry]  # read one at a time, to bound memory
    verdict: str | None = None
    digest: str | None = None  # reports have none: they are known by their name
    arguments: list[str] = field(default_factory=list)
    named: bool = True  # by the user, and not after its folder


def run_digest(run: Run) -> str:
    """The same for a copy of the run, and after `report` has judged it again."""
    cells = [
        (cell.id, [(p.name, p.status, p.tree) for p in cell.components], [(s.folder, s.counts) for s in cell.suites])
        for cell in run.cells
    ]
    return digest(run.started, run.seconds, run.inputs, cells)


def workflow_run_name(run_id: int | None = None) -> str | None:
    """What build.yml calls a workflow run, by default the present one. All attempts of a run share the name."""
    number = run_id or os.environ.get("GITHUB_RUN_ID")
    return f"run-{number}" if number else None


def entries_of(paths: Sequence[Path], name: str | None, date: str | None, cell: str | None) -> list[RunEntry]:
    """A folder stands for the runs directly inside it, or else for the reports anywhere inside it."""
    for option, text in (("--name", name), ("--cell", cell)):
        if text is not None and not (0 < len(text.strip()) <= LONGEST_NAME and text.strip().isprintable()):
            raise BadInput(f"{option} must be one line of 1 to {LONGEST_NAME} characters")
    name, started = name and name.strip(), None if date is None else utc(date, "--date")
    found = {path: _runs_in(path) for path in paths}
    folders = list(dict.fromkeys(folder for inside in found.values() for folder in inside))
    if not folders:
        if not (name and started):
            raise BadInput("JUnit reports do not say which run they are; give --name NAME and --date DATE", paths[0])
        return [RunEntry(name, started, [_report_cell(list(found), (cell or "").strip())])]
    if reports := [path for path, inside in found.items() if not inside]:
        raise BadInput("this is not a run; add JUnit reports in a command of their own", reports[0])
    if cell is not None:
        raise BadInput("--cell is for JUnit reports; a run names its own cells")
    if len(folders) > 1 and (name or started):
        raise BadInput(f"--name and --date describe one run, but {len(folders)} were given")
    return [_run_entry(folder, name, started) for folder in folders]


def utc(text: str, what: str, file: Path | None = None) -> str:
    """In a spelling that sorts as time does. A time with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
    except (ValueError, OverflowError) as error:
        raise BadInput(f"{what} '{text}' is not an ISO date such as 2026-03-14 or 2026-03-14T02:00Z", file) from error


def _runs_in(path: Path) -> list[RunFolder]:
    if not path.exists():
        raise BadInput("no such run, report or folder", path)
    if path.name == "run.json" or (path / "run.json").is_file():
        return [RunFolder.at(path)]
    return [RunFolder.at(record) for record in sorted(path.glob("*/run.json"))]


def _report_cell(paths: Sequence[Path], cell: str) -> CellEntry:
    results = merged(read_reports(path, detailed=True) for path in paths)
    states = {result.state for result in results.tests.values()}
    complete = bool(states) and "not-run" not in states
    passed = complete and not states.isdisjoint(PASSING)
    return CellEntry(cell, "failed" if "fail" in states else "passed" if passed else "incomplete", results, complete)


def _run_entry(folder: RunFolder, name: str | None, started: str | None) -> RunEntry:
    run = folder.read()
    started = started or utc(run.started, "the run's start", folder.record)
    cells = _run_cells(folder, run)
    return RunEntry(name or folder.path.name, started, cells, run.verdict, run_digest(run), run.arguments, bool(name))


def _run_cells(folder: RunFolder, run: Run) -> Iterator[CellEntry]:
    for cell in run.cells:
        side = cell_side(folder, run, cell)
        results = merged(side.suites.values())
        audits = [file for part in cell.components if (file := folder.component(cell.id, part.name) / AUDIT).exists()]
        kernels = [kernel for file in audits for audit in read_json(file, list[FileAudit]) for kernel in audit.kernels]
        findings = [finding for finding in run.findings if cell.id in finding.cells]
        complete = not (side.unfinished or side.otherwise)
        yield CellEntry(cell.id, cell.verdict, results, complete, cell, findings, kernels)
