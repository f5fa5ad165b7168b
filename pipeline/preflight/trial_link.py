"""Links real objects and stubs with the build's own commands, and audits the result."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import base_name
from pipeline.preflight.ninja_subset import StepRunner
from pipeline.preflight.objects import GC_SECTIONS, PreflightObjects
from pipeline.preflight.stub_objects import MARK, mark_of
from pipeline.record.audit import FileAudit, Kernel
from pipeline.record.findings import Finding, finding_id
from pipeline.record.folder import AUDIT, read_json
from pipeline.stages.audit import audit_folder
from pipeline.store.entries import empty_folder

MAY_NOT_SHIP = "audit-unresolved-in-a-new-library"


class TrialLink:
    def __init__(self, runner: StepRunner, objects: PreflightObjects, done: Collection[Edge], earlier: Path) -> None:
        """`done` are the edges that have run. The audit in `earlier` lists the binaries that the last build shipped."""
        self._runner, self._objects, self._graph, self._job = runner, objects, objects.graph, runner.job
        self._last_audit = read_json(earlier / AUDIT, list[FileAudit]) if (earlier / AUDIT).is_file() else []
        self._is_wheel = self._job.component.recipe != "cmake"
        self._shipped = {base_name(file.path.replace("!", "/")) for file in self._last_audit}
        compiling = {maker for edge in self._graph.objects.values() for maker in self._graph.makers(edge.inputs)}
        self._edges = [e for e in self._graph.edges if not (e.is_object or e in done or e in compiling)]

    @property
    def collects_garbage(self) -> bool:
        return any(re.search(GC_SECTIONS, link.command) for link in self._graph.links)

    def findings(self, seconds: float, *, anchored: bool) -> list[Finding]:
        self._objects.write_stubs(anchored=anchored)
        linked = self._runner.edges("link", self._edges, seconds, "-k", "0")
        if not linked.ok:
            return linked.findings
        out = empty_folder(self._job.folders["out"].path)
        if self._is_wheel:
            self._gather(out)
            return self._audit(out) if any(out.iterdir()) else []
        steps = self._runner.task.recipe.build(self._job)
        installed = self._runner.steps([step for step in steps if step.name == "install"])
        return self._audit(out) if installed.ok else installed.findings

    def _gather(self, out: Path) -> None:
        """Packaging a wheel would run the stubs, so take the binaries that the last one held, and new ones."""
        tree, new = self._objects.tree, self._objects.new_links
        files = {base_name(name): tree.file(name) for name in tree.files if base_name(name) in self._shipped}
        for link in self._graph.links:
            if base_name(link.output) in self._shipped or link in new:
                files[base_name(link.output)] = self._graph.folder / link.output
        for file in files.values():
            if file and file.is_file():
                shutil.copyfile(file, out / file.name)

    def _audit(self, out: Path) -> list[Finding]:
        job, task = self._job, self._runner.task
        if not any(file.is_file() for file in out.rglob("*")):
            message = f"{job.name} would build but leave no artifact"
            return [Finding(id=finding_id("audit", message), kind="audit", message=message)]
        stubs = [self._device_code(out)]
        last_wheel = self._last_audit if self._is_wheel else None
        try:
            _, found = audit_folder(task.context.store, task.executor, job, out, stubs=stubs, last_wheel=last_wheel)
        except BadInput as error:
            return [Finding(id=finding_id("unclassified", job.name), kind="unclassified", message=str(error))]
        for finding in found:
            if self._is_wheel and finding.output and finding.output.lower() not in self._shipped:
                finding.rule = MAY_NOT_SHIP
            finding.input = None  # the file holds stubs, and is not kept
        return found

    def _device_code(self, out: Path) -> FileAudit:
        """The kernels that these files would hold if their stubs were real objects."""
        shapes = {mark_of(shape): shape for shape in self._objects.shapes.values() if shape and shape.kernels}
        files = (file for file in out.rglob("*") if shapes and file.is_file() and not file.is_symlink())
        marks = {mark for file in files for mark in MARK.findall(file.read_bytes())}
        code = [pair for mark in marks & shapes.keys() for pair in shapes[mark].kernels.items()]
        kernels = [
            Kernel(name=name, target=target, vgprs=0, sgprs=0, scratch_bytes=0, code_bytes=0)
            for target, names in code
            for name in names
        ]
        return FileAudit(path="stubs", targets=sorted({target for target, _ in code}), kernels=kernels)
