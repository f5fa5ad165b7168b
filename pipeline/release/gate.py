"""Refuses a run that may not be released."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput, Exit, PipelineError, Problem
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord, Run, component_names
from pipeline.record.suites import SuiteRecord
from pipeline.run.conclude import conclude
from pipeline.run.integrity import verify
from pipeline.suites.results import read_results

_MOST_REASONS = 20


class GateFailed(PipelineError):
    status = Exit.FAILED


class GateIncomplete(PipelineError):
    status = Exit.INCOMPLETE


def gated(folder: RunFolder) -> tuple[Run, dict[str, Cell]]:
    """The verdict in the record is not taken on trust: it is worked out again, as of today."""
    run = folder.read()
    verify(folder, run, run.cells)
    matrix = load_matrix(folder.matrix, check_paths=False)
    cells = {cell.id: cell for cell in requested(plan_cells(matrix), component_names(run))}
    if faults := [fault for record in run.cells for fault in _alterations(folder, record, cells.get(record.id))]:
        raise BadInput.of(faults[:_MOST_REASONS])
    run = conclude(folder, run, matrix, gate=True, save=os.access(folder.path, os.W_OK)).run
    reasons = run.gate or []
    if run.verdict == "failed":
        failed = [f"{cell.id} failed" for cell in run.cells if cell.verdict == "failed"]
        raise GateFailed.of(_problems("the run failed", [*(finding.message for finding in run.findings), *failed]))
    if run.verdict != "passed" or reasons:
        raise GateIncomplete.of(_problems("the run is incomplete", reasons))
    return run, cells


def _problems(outcome: str, reasons: Sequence[str]) -> list[Problem]:
    rest = [f"and {len(reasons) - _MOST_REASONS:,} more"] if len(reasons) > _MOST_REASONS else []
    return [Problem(text) for text in (f"nothing was released: {outcome}", *reasons[:_MOST_REASONS], *rest)]


def _alterations(folder: RunFolder, record: CellRecord, cell: Cell | None) -> Iterator[Problem]:
    if cell is None:
        yield Problem(f"the record has a cell {record.id}, which is not in its matrix", str(folder.record))
    for part in record.components:
        if part.status == "passed" and any(stage.status == "failed" for stage in part.stages):
            yield Problem(f"{record.id}: {part.name} is recorded as passed, but a stage failed", str(folder.record))
    for suite in record.suites:
        if suite.status == "passed" and not _results_show_pass(folder, record.id, suite):
            yield Problem(f"{record.id}: the results of suite {suite.name} do not show a pass", str(folder.record))


def _results_show_pass(folder: RunFolder, cell_id: str, suite: SuiteRecord) -> bool:
    if suite.faults or not suite.results:
        return False
    tests = read_results(folder.file(cell_id, suite.results)).tests.values()
    return Counter(test.state for test in tests) == suite.counts and all(t.excuse for t in tests if t.state == "fail")
