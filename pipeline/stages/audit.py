"""After a build: take its artifacts, audit them, and keep the evidence that explanations will need."""

import posixpath
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from pipeline.binaries import audit
from pipeline.diagnose.hipify import origin
from pipeline.diagnose.why.evidence import add_symbols, gather_build
from pipeline.errors import BadInput
from pipeline.executors.base import Executor
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.findings import Finding, Location, finding_id
from pipeline.record.folder import ARTIFACTS, AUDIT, EVIDENCE, write_json
from pipeline.record.run import Artifact, ComponentRecord, StageRecord
from pipeline.runtime.steps import CellOutput
from pipeline.store.digests import file_digest


def inspect_build(
    executor: Executor,
    job: Job,
    built: ComponentRecord,
    output: CellOutput,
    diffs: Sequence[tuple[str, str]],
    source_files: Collection[str],
) -> None:
    if built.status == "passed":
        output.announce(f"audit {job.name}")
        _take_and_audit(job, built, output)
    recipe, source = recipe_of(job.component), job.folders["src"].path
    seen_source = executor.locate("src", job.folders["src"])
    for finding in built.findings:
        _place_in_tree(finding, source, seen_source, source_files)
    name, inside = recipe.build_folder
    seen_build = posixpath.join(executor.locate(name, job.folders[name]), inside).rstrip("/")
    evidence = gather_build(source, recipe.build_path(job), seen_source, seen_build, job.cell.targets)
    if any(finding.kind == "link" for finding in built.findings):
        add_symbols(evidence, built.findings, source, recipe.build_path(job), diffs)
    write_json(output.folder / job.name / EVIDENCE, evidence)


def _take_and_audit(job: Job, built: ComponentRecord, output: CellOutput) -> None:
    began, kept = time.monotonic(), output.folder / job.name / ARTIFACTS
    shutil.copytree(job.folders["out"].path, kept, symlinks=True)
    built.artifacts = [
        Artifact(path=file.relative_to(output.folder).as_posix(), sha256=file_digest(file), size=file.stat().st_size)
        for file in sorted(kept.rglob("*"))
        if file.is_file() and not file.is_symlink()
    ]
    if built.artifacts:
        built.findings += _audit(job, kept)
    else:
        message = f"{job.name} built but left no artifact; a CMake project needs install() rules for what it makes"
        built.findings.append(Finding(id=finding_id("audit", message), kind="audit", message=message))
    built.status = "failed" if built.findings else "passed"
    built.stages.append(StageRecord(name="audit", status=built.status, seconds=round(time.monotonic() - began, 3)))


def _audit(job: Job, artifacts: Path) -> list[Finding]:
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


def _place_in_tree(finding: Finding, source: Path, seen_source: str, files: Collection[str]) -> None:
    """A path as the step saw it means nothing on another machine."""

    def read(path: str) -> str | None:
        return (source / path).read_text("utf-8", "replace") if path in files else None

    if finding.location:
        path = posixpath.normpath(finding.location.file.replace("\\", "/"))
        finding.location = Location(path.removeprefix(seen_source.replace("\\", "/") + "/"), finding.location.line)
        finding.origin = origin(finding.location, read, files)
