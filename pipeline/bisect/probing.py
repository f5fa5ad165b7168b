"""Builds and preflights of single commits. Each is kept until the search ends, which is all that resuming takes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.bisect.request import BisectRequest, Means
from pipeline.bisect.symptoms import Built, SuiteFailure, Symptom, TestFailure
from pipeline.errors import BadInput, MachineError
from pipeline.executors.gpus import detect_gpus
from pipeline.plan.cells import Cell
from pipeline.preflight.command import RECORD, PreflightRequest, preflight
from pipeline.recipes.job import workspace
from pipeline.record.findings import Finding
from pipeline.record.folder import RunFolder, read_json
from pipeline.record.preflight import Preflight
from pipeline.redaction import without_credentials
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
    new_context: Callable[
        [], Context
    ]  # one for each probe: a context does each piece of work once, and stops at a refusal
    request: BisectRequest
    folder: Path
    fresh: set[tuple[str, Means]] = field(default_factory=set)  # what this process has probed

    def build(self, commit: str, *, test: bool = False, following: Symptom | None = None) -> Built:
        """With `following`, only what can show that is built and tested."""
        request = self.request
        suites = [following.suite] if isinstance(following, TestFailure | SuiteFailure) else []

        def make(context: Context, out: Path) -> None:
            source = f"{request.component}={without_credentials(request.repository)}#{commit}"
            asked = BuildRequest(
                matrix=request.matrix_at(commit),
                cells=[request.cell],
                components=[following.finding.component or ""] if following else [],
                out=out,
                test=(test or bool(suites)) and not request.test,
                arguments=[*request.arguments, "--source", source],
            )
            with self._progress(context, f"building {commit[:12]}") as progress:
                finished = build(context, asked, progress)
            if request.test and not finished.faults:
                finished = run_tests(
                    context, finished.folder, (), (), Selection(suites, tests=[request.test], reuse=False)
                )
            _stop_at_machine_faults(
                commit, [*finished.faults, *_of_machine(finished.run.findings, finished.folder.path)]
            )
            if isinstance(following, TestFailure):
                _stop_at_machine_faults(commit, following.machine_faults(Built(RunFolder(out))))

        return Built(RunFolder(self._once(commit, "build", make)))

    def preflight(self, commit: str, component: str, inventory: Built) -> Preflight:
        def make(context: Context, out: Path) -> None:
            asked = PreflightRequest(
                matrix=self.request.matrix_at(commit),
                inventory=inventory.folder,
                cells=[self.request.cell],
                components=[component],
                out=out,
            )
            with self._progress(context, f"preflight of {commit[:12]}") as progress:
                result = preflight(context, asked, progress)
            _stop_at_machine_faults(commit, [*result.faults, *_of_machine(result.record.findings, out)])

        return read_json(self._once(commit, "preflight", make) / RECORD, Preflight)

    def _once(self, commit: str, means: Means, make: Callable[[Context, Path], None]) -> Path:
        place, draft = self.folder / f"{means}-{commit[:16]}", self.folder / "draft"
        if not place.exists():
            self.fresh.add((commit, means))
            make(self.new_context(), empty_folder(draft))
            draft.rename(place)
        return place

    @contextmanager
    def _progress(self, context: Context, doing: str) -> Iterator[Progress]:
        context.notify(doing)
        with watching(context, [self.request.cell]) as progress:
            yield progress


def _of_machine(findings: Sequence[Finding], folder: Path) -> list[str]:
    return [
        finding.message + (f" (see {folder / finding.input})" if finding.input else "")
        for finding in findings
        if finding.kind == "infrastructure" or finding.rule == "suite-setup"
    ]


def _stop_at_machine_faults(commit: str, causes: Sequence[MachineError | str]) -> None:
    """Such a fault says nothing about the commit, so it must not become a verdict."""
    if causes:
        raise MachineError(
            f"the search stopped at {commit[:12]}: {causes[0]}. The same command resumes it; "
            f"add '--skip {commit[:12]}' if that commit is itself the cause"
        )


@contextmanager
def prober_for(new_context: Callable[[], Context], request: BisectRequest, cell: Cell) -> Iterator[Prober]:
    """Its folder outlives an interruption or a machine fault. After an answer it goes: failures are never reused."""
    context = new_context()
    if obstacle := context.toolchains.obstacle(cell):
        raise MachineError(f"cannot build {cell.id} here: it {obstacle}")
    with context.trees.objects.scratch() as scratch:
        inputs = keep_inputs(context, request.matrix, RunFolder(scratch))
    machine = (context.toolchains.ready(cell).executor.identity, context.once("gpus", detect_gpus))
    key = digest(
        code_digest(with_suites=True),
        inputs,
        machine,
        cell.id,
        request.component,
        request.bad,
        request.test,
        request.finding,
    )
    root = workspace(context.store.root, "bisect", key)
    with context.store.lock(root.name):
        folder = root / key[:16]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield Prober(new_context, request, folder)
        except BadInput:
            _forget(folder)
            raise
        _forget(folder)


def _forget(folder: Path) -> None:
    """By a rename first, so that a kill leaves no half of a run to resume from."""
    folder.rename(empty_folder(folder.with_name("ended")) / "state")
    remove_folder(folder.parent)
