"""Checks a shared build for one cell's own targets and kernels, so that a gap fails only the cells that it concerns."""

from pathlib import Path

from pipeline.record.audit import FileAudit
from pipeline.record.findings import Finding
from pipeline.record.folder import AUDIT, read_json
from pipeline.record.run import StageRecord
from pipeline.stages.audit import in_artifacts
from pipeline.stages.base import Stage, StageResult, Task


class AuditTargets(Stage):
    name, phase = "audit-targets", "per-cell"

    def applies(self, task: Task) -> bool:
        return task.recipe.compiles and task.name in task.work.cell.shared and task.record.status != "failed"

    def run(self, task: Task) -> StageResult:
        found = in_artifacts(task, missing_for_cell(task, task.folder / AUDIT))
        return StageResult([StageRecord(name=self.name, status="failed" if found else "passed")], found)


def missing_for_cell(task: Task, audit: Path) -> list[Finding]:
    from pipeline.binaries.checks import findings

    expect = task.component.expect
    targets = task.work.cell.targets if expect.targets and task.recipe.makes_device_code else ()
    return findings(read_json(audit, list[FileAudit]), targets=targets, kernels=expect.kernels)
