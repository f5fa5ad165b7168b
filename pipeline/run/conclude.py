"""Computes findings, comparison and verdict from a run's files alone, so a merged run gets the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pipeline.config.matrix import Matrix
from pipeline.errors import Exit, MachineError, worst
from pipeline.plan.expand import plan_cells, requested
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run, component_names
from pipeline.redaction import mask_record
from pipeline.report.files import write_reports
from pipeline.run.baseline import compare_with_baseline
from pipeline.run.findings import explained_findings
from pipeline.run.verdicts import EXITS, compute_verdict
from pipeline.suites.policy import release_gaps, unbuilt, unchecked_promises
from pipeline.suites.promises import check_promises


@dataclass(frozen=True)
class Finished:
    folder: RunFolder
    run: Run
    hint: str | None = None
    faults: Sequence[MachineError] = ()

    @property
    def status(self) -> Exit:
        return worst([EXITS[self.run.verdict], *(fault.status for fault in self.faults)])


def conclude(
    folder: RunFolder,
    run: Run,
    matrix: Matrix,
    faults: Sequence[MachineError] = (),
    *,
    gate: bool = False,
    promises: bool = True,
    history: Path | None = None,
    save: bool = True,
) -> Finished:
    planned, present = requested(plan_cells(matrix), component_names(run)), {cell.id for cell in run.cells}
    cells = [cell for cell in planned if cell.id in present]
    baseline = (folder.baseline, folder.baseline.read()) if folder.baseline.record.exists() else None
    run.comparison, run.promises, run.gate, run.marks = None, [], None, None
    if history:  # first, since it may excuse failures
        from pipeline.history.marks import mark_run

        run.findings = explained_findings(folder, compute_verdict(run))
        run.marks = mark_run(history, folder, run, cells)
    run.findings = explained_findings(folder, compute_verdict(run))
    if baseline:
        run.comparison = compare_with_baseline(cells, baseline, (folder, run))
    run.promises = check_promises(cells, folder, run, baseline) if promises else []
    run.gate = (
        [
            *unbuilt(run, planned),
            *release_gaps(matrix, planned, run, datetime.now(UTC).date()),
            *unchecked_promises(planned, run),
        ]
        if gate
        else None
    )
    run.notes = list(dict.fromkeys([*run.notes, *run.warnings]))
    run = mask_record(compute_verdict(run))
    if save:
        folder.write(run)
        write_reports(folder, run)
    return Finished(folder, run, matrix.hint, faults)
