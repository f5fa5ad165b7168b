"""Builds and preflights of single commits. Each is kept until the search ends, so that the search can resume."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.bisect.graph import short
from pipeline.bisect.missing_tools import MissingTool
from pipeline.bisect.request import BisectRequest, Means
from pipeline.bisect.subjects import Subject
from pipeline.bisect.symptoms import Built, SuiteFailure, Symptom, TestFailure
from pipeline.errors import BadInput, MachineError
from pipeline.executors.gpus import detect_gpus
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.preflight.command import PreflightRequest, preflight
from pipeline.preflight.extension.toolchain import pins
from pipeline.preflight.without_inventory import NoInventoryRequest, preflight_without_inventory
from pipeline.recipes.job import workspace
from pipeline.record.findings import Finding
from pipeline.record.folder import RunFolder, read_json
from pipeline.record.preflight import RECORD, Preflight
from pipeline.report.progress import Progress
from pipeline.run.build import BuildRequest, build
from pipeline.run.inputs import keep_inputs
from pipeline.run.retest import run_tests
from pipeline.run.watching import watching
from pipeline.runtime.context import Context
from pipeline.stages.cell_work import Selection
from pipeline.store.digests import code_digest, digest
from pipeline.store.entries import empty_folder, remove_folder


@dataclass(frozen=True)
class Prober:
    # Each probe has its own, since a context does each piece of work once, and stops at a refusal.
    new_context: Callable[[], Context]
    request: BisectRequest
    subject: Subject
    cell: Cell
    folder: Path
    fresh: set[tuple[str, Means]] = field(default_factory=set)  # what this process has probed

    def build(self, commit: str, *, test: bool = False, following: Symptom | None = None) -> Built:
        """With `following`, only the component and suite that can show that symptom are built and tested."""
        request = self.request
        suites = [following.suite] if isinstance(following, TestFailure | SuiteFailure) else []

        def make(context: Context, out: Path) -> None:
            asked = BuildRequest(
                matrix=self.subject.matrix_at(commit),
                cells=[request.cell],
                components=[following.finding.component or ""] if following else [],
                out=out,
                test=(test or bool(suites)) and not request.test,
                arguments=self.subject.arguments_at(commit),
            )
            with self._progress(context, f"building {short(commit)}") as progress:
                finished = build(context, asked, progress)
            if request.test and not finished.faults:
                selection = Selection(suites, tests=[request.test], reuse=False)
                finished = run_tests(context, finished.folder, (), (), selection)
            found = _machine_findings(finished.run.findings, finished.folder.path)
            _stop_at_machine_faults(commit, [*finished.faults, *found])
            if isinstance(following, TestFailure):
                _stop_at_machine_faults(commit, following.machine_faults(Built(RunFolder(out))))

        return Built(RunFolder(self._once(commit, "build", make)))

    def preflight(self, commit: str, component: str, inventory: Built) -> Preflight:
        def make(context: Context, out: Path) -> None:
            asked = PreflightRequest(
                matrix=self.subject.matrix_at(commit),
                inventory=inventory.folder,
                cells=[self.request.cell],
                components=[component],
                out=out,
            )
            with self._progress(context, f"preflight of {short(commit)}") as progress:
                result = preflight(context, asked, progress)
            _stop_at_machine_faults(commit, [*result.faults, *_machine_findings(result.record.findings, out)])

        return read_json(self._once(commit, "preflight", make) / RECORD, Preflight)

    def check_extensions(self, commit: str) -> Preflight:
        """A preflight with no inventory and no ROCm torch."""
        request = self.request

        def make(context: Context, out: Path) -> None:
            asked = NoInventoryRequest(
                matrix=self.subject.matrix_at(commit),
                written=request.written,
                cells=[self.cell.id],
                components=extensions_of(self.cell, request.component),
                torch=request.torch,
                out=out,
                arguments=[*self.subject.arguments_at(commit), *(["--torch", request.torch] if request.torch else [])],
                project=request.project,
            )
            with self._progress(context, f"preflight of {short(commit)}") as progress:
                result = preflight_without_inventory(context, asked, progress)
            _stop_at_machine_faults(commit, [*result.faults, *_machine_findings(result.record.findings, out)])

        return read_json(self._once(commit, "preflight", make) / RECORD, Preflight)

    def place(self, commit: str, means: Means) -> Path:
        return self.folder / f"{means}-{digest(commit)[:16]}"

    def _once(self, commit: str, means: Means, make: Callable[[Context, Path], None]) -> Path:
        place, draft = self.place(commit, means), self.folder / "draft"
        if not place.exists():
            self.fresh.add((commit, means))
            make(self.new_context(), empty_folder(draft))
            draft.rename(place)
        return place

    @contextmanager
    def _progress(self, context: Context, doing: str) -> Iterator[Progress]:
        context.notify(doing)
        with watching(context, [self.cell.id]) as progress:
            yield progress


def extensions_of(cell: Cell, moving: str | None) -> list[str]:
    """The component that moves, if it is a torch extension; otherwise the extensions that need it."""
    names = [name for name, part in cell.components.items() if part.recipe == "torch-extension"]
    return [moving] if moving and moving in names else [name for name in names if moving in needed_by(cell, [name])]


def _machine_findings(findings: Sequence[Finding], folder: Path) -> list[str]:
    return [
        finding.message + (f" (see {folder / finding.input})" if finding.input else "")
        for finding in findings
        if finding.kind == "infrastructure" or finding.rule == "suite-setup"
    ]


def _stop_at_machine_faults(commit: str, causes: Sequence[MachineError | str]) -> None:
    """Such a fault says nothing about the commit, so it must not become a verdict."""
    if causes:
        raise MachineError(
            f"the search stopped at {short(commit)}: {causes[0]}. The same command resumes it; "
            f"add '--skip {short(commit)}' if that one is itself the cause"
        )


@contextmanager
def prober_for(
    new_context: Callable[[], Context], request: BisectRequest, subject: Subject, cell: Cell
) -> Iterator[Prober]:
    """The prober's folder survives Ctrl-C and machine faults. An answer removes it, as failures are never reused."""
    context = new_context()
    if not request.preflight_only and (obstacle := context.toolchains.obstacle(cell)):
        raise MachineError(f"cannot build {cell.id} here: it {obstacle}")
    with context.trees.objects.scratch() as scratch:
        inputs = keep_inputs(context, request.matrix, RunFolder(scratch))
    machine: object = (request.torch, pins().model_dump_json())
    if not request.preflight_only:
        machine = (context.toolchains.ready(cell).executor.identity, context.once("gpus", detect_gpus))
    key = digest(
        code_digest(with_suites=True),
        inputs,
        machine,
        cell.id,
        request.component,
        (request.good, request.bad, request.index),
        request.test,
        request.finding,
    )
    root = workspace(context.store.root, "bisect", key)
    with context.store.lock(root.name):
        folder = root / key[:16]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield Prober(new_context, request, subject, cell, folder)
        except (BadInput, MissingTool):
            _forget(folder)
            raise
        _forget(folder)


def _forget(folder: Path) -> None:
    """Renames the folder before removing it, so that a kill leaves no partial run to resume from."""
    folder.rename(empty_folder(folder.with_name("ended")) / "state")
    remove_folder(folder.parent)
