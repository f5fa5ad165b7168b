"""`preflight`: whether each cell will compile and link, going by the inventory of an earlier build."""

import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from pipeline.config.matrix import Matrix
from pipeline.errors import BadInput, Exit, MachineError, worst
from pipeline.inventory.tree import toolchain_of
from pipeline.patches.patching import verify_checksums
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, select
from pipeline.preflight.cell_check import CellCheck
from pipeline.preflight.chain import check_through_chain, torch_of
from pipeline.preflight.component import check_component
from pipeline.preflight.examine import DEFAULT_BUDGET, Scope
from pipeline.preflight.results import ComponentResult, incomplete, overall_verdict, predict_cell
from pipeline.preflight.unchanged import is_unchanged
from pipeline.record.folder import ARTIFACTS, EVIDENCE, INVENTORY, RunFolder, write_json
from pipeline.record.inventory import read_inventory
from pipeline.record.preflight import RECORD, CellPrediction, Checked, Preflight
from pipeline.record.run import FORMAT, CellRecord, Run
from pipeline.record.source_notes import source_notes
from pipeline.report.progress import Progress
from pipeline.run.findings import explained_findings
from pipeline.run.folders import new_run_folder
from pipeline.run.verdicts import EXITS
from pipeline.runtime.context import Context
from pipeline.stages.base import Task
from pipeline.stages.cache import cache_key
from pipeline.stages.cell_work import CellWork, Product, product_of
from pipeline.stages.driver import prepare_cells
from pipeline.stages.order import stages_of
from pipeline.store.digests import digest
from pipeline.store.entries import remove_folder


@dataclass(frozen=True, kw_only=True)
class BaseRequest:
    """The options that a preflight has with or without an inventory."""

    matrix: Matrix
    cells: Sequence[str] = ()  # globs
    components: Sequence[str] = ()
    out: Path | None = None
    arguments: list[str] = field(default_factory=list)  # of the command that reproduces a finding, without its cells

    def selected(self) -> list[Cell]:
        return select(plan_cells(self.matrix), self.cells, self.components)


@dataclass(frozen=True, kw_only=True)
class PreflightRequest(BaseRequest):
    inventory: RunFolder
    budget: float = DEFAULT_BUDGET  # seconds for each component of each cell, from the end of its configure step
    shard: tuple[int, int] | None = None
    from_shards: Sequence[Path] = ()  # the folders of shards, whose objects need not be compiled again


@dataclass(frozen=True)
class PreflightResult:
    record: Preflight
    run: Run  # the sources and findings, in the form that reports take; it is not written
    faults: Sequence[MachineError] = ()

    @property
    def status(self) -> Exit:
        return worst([EXITS[self.record.verdict], *(fault.status for fault in self.faults)])


def preflight(context: Context, request: PreflightRequest, progress: Progress) -> PreflightResult:
    began, matrix, earlier = time.monotonic(), request.matrix, request.inventory.read()
    verify_checksums([patch for component in matrix.components.values() for patch in component.patches])
    cells = request.selected()
    folder = log_folder(request.out, matrix.name, [request.inventory, *map(RunFolder, request.from_shards)])
    works = [
        CellWork(context, matrix, cell, folder, partial(progress.stage, cell.id), purpose=("preflight",))
        for cell in cells
    ]
    prepare_cells(context, works)

    def check(work: CellWork) -> CellPrediction:
        before = next((cell for cell in earlier.cells if cell.axes == work.record.axes), None)
        prediction = _InventoryCheck(work, request, before).prediction()
        progress.finish(work.cell.id, prediction.verdict.replace("-", " "))
        return prediction

    predictions = context.each(check, works, works[0].side_by_side)
    run = Run(matrix=matrix.name, inputs="", started="", arguments=request.arguments, cells=[w.record for w in works])
    other_cells = _borrow_evidence(request.inventory, earlier, folder, run)
    run.findings = explained_findings(folder, structs.replace(run, cells=run.cells + other_cells))
    record = Preflight(
        verdict=overall_verdict(predictions),
        matrix=matrix.name,
        inventory=str(request.inventory.path),
        folder=str(folder.path),
        seconds=round(time.monotonic() - began, 3),
        cells=predictions,
        findings=run.findings,
        notes=source_notes(run.cells),
    )
    write_json(folder.path / RECORD, record)
    return PreflightResult(record, run, [work.fault for work in works if work.fault])


def log_folder(out: Path | None, matrix: str, reading: Sequence[RunFolder]) -> RunFolder:
    """An earlier preflight in `out` is replaced, but a run there is refused."""
    if out:
        if RunFolder(out).record.exists():
            raise BadInput("--out holds a run; name another folder", out)
        if (out / RECORD).is_file() and not any(other.path.is_relative_to(out.resolve()) for other in reading):
            remove_folder(out / "cells")
    folder = new_run_folder(out, f"preflight-{matrix}", reading)
    write_json(folder.path / RECORD, {"format": FORMAT, "verdict": "incomplete"})
    return folder


class _InventoryCheck(CellCheck):
    def __init__(self, work: CellWork, request: PreflightRequest, before: CellRecord | None) -> None:
        super().__init__(work)
        self.request, self.before = request, before
        self.stubbed: set[str] = set()  # the products that were linked from stubs
        self.unchanged: set[str] = set()
        self.locks = ExitStack()

    def prediction(self) -> CellPrediction:
        with self.locks:  # a component's workspace holds its product until the last that needs it is done
            self.run()
        for name, result in self.results.items():
            self.work.components[name].findings = result.findings
        return predict_cell(self.work.cell, self.work.record, self.results)

    def check(self, task: Task) -> ComponentResult:
        work, name, needs = self.work, task.name, task.dependencies
        if missing := [need for need in needs if need not in work.products]:
            if (torch := torch_of(work.cell, name)) in missing and torch and self.results[torch].headers:
                return self._through_chain(name, torch, missing)
            hint = f"to check just that, give --component {missing[0]}"
            return incomplete(f"it needs {missing[0]} to be built first; {hint}")
        result = self._against_inventory(task)
        if self.stubbed.intersection(needs) and any(f.kind not in ("compile", "link") for f in result.findings):
            return incomplete(f"not certain until its dependencies are built: {result.findings[0].message}")
        return result

    def _through_chain(self, name: str, torch: str, missing: Sequence[str]) -> ComponentResult:
        assert self.before, "only a component with an inventory has its headers installed"
        files = {part: self.request.inventory.component(self.before.id, part) / INVENTORY for part in (name, torch)}
        before = {part: read_inventory(file) for part, file in files.items() if file.is_file()}
        result = check_through_chain(self.work, name, torch, self.results[torch], before, self.request.budget)
        result.inputs = self.results[torch].inputs
        if result.verdict == "no-fault-found" and (others := [need for need in missing if need != torch]):
            return replace(result, verdict="incomplete", reasons=[f"it needs {others[0]} to be built first"])
        return result

    def _against_inventory(self, task: Task) -> ComponentResult:
        work, name = self.work, task.name
        then = next((part for part in self.before.components if part.name == name), None) if self.before else None
        if self.before is None or then is None:
            return incomplete("it is not in the inventory's run")
        earlier = self.request.inventory.component(self.before.id, name)
        if not (earlier / INVENTORY).is_file():
            return incomplete("it has no inventory in that run, which only a build that linked leaves")
        inventory = read_inventory(earlier / INVENTORY)
        key = cache_key(task, stages_of("build"))
        inputs = digest(key, inventory.key)
        if is_unchanged(task, key, inventory, self.request.inventory, self.before, self.unchanged):
            self.unchanged.add(name)
            if (earlier / ARTIFACTS).is_dir():
                work.products[name] = product_of(work.context, then, earlier / ARTIFACTS)
            return ComponentResult("no-fault-found", checked=Checked(objects=len(inventory.objects)), inputs=inputs)
        if inventory.problem:
            return incomplete(f"its build left no usable inventory: {inventory.problem}")
        if inventory.toolchain != toolchain_of(task.executor, task.bare_job):
            return incomplete("the inventory was made with another toolchain")
        job = task.job
        self.locks.enter_context(work.context.store.lock(f"{job.root.name}-product"))
        shards = [RunFolder(folder).component(work.cell.id, name) for folder in self.request.from_shards]
        scope = Scope(budget=self.request.budget, inputs=inputs, shard=self.request.shard, from_shards=shards)
        result = replace(check_component(task, inventory, earlier, scope, self.stubbed), inputs=inputs)
        if result.verdict == "no-fault-found" and job.component.recipe == "cmake":
            work.products[name] = Product(f"stubs for {key}", lambda: job.folders["out"].path)
            self.stubbed.add(name)
        return result


def _borrow_evidence(source: RunFolder, earlier: Run, folder: RunFolder, run: Run) -> list[CellRecord]:
    """An explanation compares cells, so unconfigured cells use the evidence of the inventory's run."""
    if not any(part.findings for cell in run.cells for part in cell.components):
        return []
    for cell in earlier.cells:
        for part in cell.components:
            old, new = (side.component(cell.id, part.name) / EVIDENCE for side in (source, folder))
            if old.is_file() and not new.exists():
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(old, new)
    present = {cell.id for cell in run.cells}
    return [structs.replace(cell, components=[], suites=[]) for cell in earlier.cells if cell.id not in present]
