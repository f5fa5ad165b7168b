"""`shell`: a terminal with the folders and environment of the step that failed."""

import shlex
from collections.abc import Callable
from dataclasses import replace

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput, MachineError
from pipeline.executors.base import Step
from pipeline.plan.expand import plan_cells, requested, select
from pipeline.record.folder import ARTIFACTS, RunFolder
from pipeline.record.run import CellRecord, ComponentRecord, Run, component_names
from pipeline.runtime.context import Context
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork, product_of
from pipeline.stages.check import CheckWheel
from pipeline.stages.incremental import invalidate_stamp
from pipeline.stages.order import stages_of
from pipeline.stages.workspace import as_run
from pipeline.text import suggestion


def enter(
    open_context: Callable[[str], Context],
    folder: RunFolder,
    cell_id: str | None,
    name: str | None,
    command: str | None,
) -> int:
    matrix, run = load_matrix(folder.matrix, check_paths=False), folder.read()
    record = _cell(run, cell_id or next((cell.id for cell in run.cells if cell.verdict == "failed"), None))
    component = _component(record, name)
    if not record.toolchain or not component.tree:
        raise BadInput(f"{component.name} never reached its toolchain in {record.id}, so there is nothing to enter")
    [cell] = select(requested(plan_cells(matrix), component_names(run)), [record.id])
    context = open_context(record.toolchain.executor)
    if not context.trees.has(component.tree):
        raise MachineError(f"this machine's cache lacks that source; run 'rocm-pipeline build --from {folder.path}'")
    work = CellWork(context, matrix, cell, folder, built=record)
    for part in (part for part in record.components if part.status == "passed"):
        work.products[part.name] = product_of(context, part, folder.component(cell.id, part.name) / ARTIFACTS)
    task = Task(work, component.name)
    job, failed = task.job, component.stages[-1]
    steps = [step for stage in stages_of("build") for step in stage.plan(task) if isinstance(step, Step)]
    like = next((step for step in steps if step.name == failed.name), steps[-1] if steps else job.step("shell"))
    windows = cell.toolchain.builds_on == "windows"
    argv = (("cmd", "/c") if windows else ("sh", "-c")) + (command,) if command else ("cmd" if windows else "bash",)
    is_check, step = like in CheckWheel().plan(task), replace(like, argv=argv)
    context.notify(f"{cell.id}, {component.name}")
    if failed.status == "failed" and failed.commands:
        context.notify(f"the step that failed: {shlex.join(failed.commands[-1])}")
    with context.store.lock(job.root.name):
        invalidate_stamp(task)
        cell = context.toolchains.for_tests(cell) if is_check else cell
        return context.toolchains.ready(cell).executor.interact(step if is_check else as_run(task, step))


def _cell(run: Run, cell_id: str | None) -> CellRecord:
    cells = {cell.id.lower(): cell for cell in run.cells}
    if cell_id is None and len(cells) == 1:
        return run.cells[0]
    if (cell_id or "").lower() not in cells:
        what = f"the run has no cell '{cell_id}'" if cell_id else "no cell failed, so name one with --cell"
        raise BadInput(what + suggestion(cell_id or "", (cell.id for cell in run.cells)))
    return cells[(cell_id or "").lower()]


def _component(cell: CellRecord, name: str | None) -> ComponentRecord:
    components = {component.name: component for component in cell.components}
    if name is None:
        return next((part for part in cell.components if part.status == "failed"), cell.components[-1])
    if name not in components:
        raise BadInput(f"{cell.id} has no component '{name}'{suggestion(name, components)}")
    return components[name]
