"""Takes a build's artifacts into the run, and audits them."""

import shutil
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.findings import Finding, finding_id
from pipeline.record.folder import ARTIFACTS, AUDIT, write_json
from pipeline.record.run import Artifact, StageRecord
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.store.digests import file_digest


class Audit(Stage):
    name, phase = "audit", "build"

    def inputs(self, task: Task) -> object:
        return task.recipe.audited_targets(task.bare_job), task.component.expect.model_dump()

    def run(self, task: Task) -> StageResult:
        task.work.announce(f"audit {task.name}")
        kept, cell_folder = task.folder / ARTIFACTS, task.work.output.folder
        shutil.copytree(task.job.folders["out"].path, kept, symlinks=True)
        artifacts = [
            Artifact(path=file.relative_to(cell_folder).as_posix(), sha256=file_digest(file), size=file.stat().st_size)
            for file in sorted(kept.rglob("*"))
            if file.is_file() and not file.is_symlink()
        ]
        if artifacts:
            findings = _audit(task.job, kept)
        else:
            message = f"{task.name} built but left no artifact; a CMake project needs install() rules for what it makes"
            findings = [Finding(id=finding_id("audit", message), kind="audit", message=message)]
        record = StageRecord(name=self.name, status="failed" if findings else "passed")
        return StageResult([record], findings, artifacts=artifacts)


def _audit(job: Job, artifacts: Path) -> list[Finding]:
    from pipeline.binaries import audit

    expect, components = job.component.expect, job.cell.components
    providers = [path for name, path in job.needs.items() if recipe_of(components[name]).compiles]
    try:
        audits = audit.audit([artifacts], provided_by=providers, root=artifacts)
    except BadInput as error:
        message = f"an artifact could not be audited: {error}"
        return [Finding(id=finding_id("audit", "unreadable", job.name), kind="audit", message=message)]
    write_json(artifacts.parent / AUDIT, audits)
    targets = recipe_of(job.component).audited_targets(job) if expect.targets else ()
    findings = audit.findings(audits, targets=targets, kernels=expect.kernels)
    for finding in findings:
        finding.input = finding.input and f"{job.name}/{ARTIFACTS}/{finding.input}"
    return findings
