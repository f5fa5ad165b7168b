"""Takes a build's artifacts into the run, and audits them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.executors.base import Executor
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.audit import FileAudit
from pipeline.record.findings import Finding, finding_id
from pipeline.record.folder import ARTIFACTS, AUDIT, write_json
from pipeline.record.run import Artifact, StageRecord
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.store.entries import Store
from pipeline.store.manifest import files_of, manifest_of
from pipeline.text import counted


class AuditArtifacts(Stage):
    name, phase = "audit", "build"

    def inputs(self, task: Task) -> object:
        expect = task.component.expect.model_dump(exclude={"kernels"} if task.name in task.work.cell.shared else None)
        return task.recipe.audited_targets(task.bare_job), expect

    def run(self, task: Task) -> StageResult:
        task.work.announce(f"audit {task.name}")
        kept = task.folder / ARTIFACTS
        shutil.copytree(task.job.folders["out"].path, kept, symlinks=True)
        manifest = manifest_of(kept)
        artifacts = [
            Artifact(path=f"{task.name}/{ARTIFACTS}/{path}", sha256=sha256, size=(kept / path).stat().st_size)
            for path, sha256 in sorted(files_of(manifest).items(), key=lambda file: Path(file[0]))
        ]
        warnings: list[str] = []
        if artifacts:
            findings, warnings = _audit(task, kept)
        else:
            message = f"{task.name} built but left no artifact; a CMake project needs install() rules for what it makes"
            findings = [Finding(id=finding_id("audit", message), kind="audit", message=message)]
        record = StageRecord(name=self.name, status="failed" if findings else "passed")
        return StageResult([record], findings, artifacts=artifacts, warnings=warnings, manifest=manifest)


def _audit(task: Task, artifacts: Path) -> tuple[list[Finding], list[str]]:
    """The findings, and a warning for each thing that could not be decided."""
    try:
        audits, findings = audit_folder(
            task.context.store, task.executor, task.job, artifacts, device_code=task.name not in task.work.cell.shared
        )
    except BadInput as error:
        message = f"an artifact could not be audited: {error}"
        return [Finding(id=finding_id("audit", "unreadable", task.name), kind="audit", message=message)], []
    write_json(artifacts.parent / AUDIT, audits)
    return in_artifacts(task, findings), [
        f"the audit could not check {counted(len(doubt.symbols), 'symbol')} of {file.path}: {doubt.reason}"
        for file in audits
        for doubt in file.undecided
        if doubt.symbols and not file.load_faults
    ]


def in_artifacts(task: Task, findings: list[Finding]) -> list[Finding]:
    for finding in findings:
        finding.input = finding.input and f"{task.name}/{ARTIFACTS}/{finding.input}"
    return findings


def audit_folder(
    store: Store,
    executor: Executor,
    job: Job,
    folder: Path,
    *,
    device_code: bool = True,
    stubs: Sequence[FileAudit] = (),
    last_wheel: Sequence[FileAudit] | None = None,
) -> tuple[list[FileAudit], list[Finding]]:
    """Audits a component's files against its dependencies, its toolchain and its `expect`, for builds and preflight.

    `stubs` is device code that the real files would have. With `last_wheel`, the audit of an earlier build, the folder
    holds a wheel's libraries before packaging, which lack its Python code and its final run paths.
    """
    from pipeline.binaries.audit import audit, findings
    from pipeline.runtime.libraries import BuildLibraries

    expect, components = job.component.expect, job.cell.components
    audits = audit(
        [folder],
        provided_by=[path for name, path in job.needs.items() if recipe_of(components[name]).compiles],
        root=folder,
        environment=BuildLibraries(store, executor, job) if job.cell.toolchain.builds_on == "linux" else None,
        preloads=[*expect.preloads, *{glob for file in last_wheel or () for glob in file.preloads}],
        platform_tag=expect.platform_tag if isinstance(expect.platform_tag, str) else None,
    )
    checks = {
        "libraries": expect.libraries,
        "run-paths": expect.run_paths and last_wheel is None,
        "platform-tag": expect.platform_tag,
    }
    targets = recipe_of(job.component).audited_targets(job) if expect.targets and device_code else ()
    targets = tuple(target for target in targets if target in (job.own_targets or targets))
    wanted = [name for name, is_wanted in checks.items() if is_wanted]
    return audits, findings(
        [*audits, *stubs], targets=targets, kernels=expect.kernels if device_code else (), expect=wanted
    )
