"""Whether a component would build exactly as it did in the inventory's run, so that it need not be configured."""

from collections.abc import Collection
from dataclasses import replace

from pipeline.config.load import load_matrix
from pipeline.errors import BadInput
from pipeline.inventory.files import Files
from pipeline.inventory.tree import toolchain_of
from pipeline.plan.expand import plan_cells
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job, step_inputs
from pipeline.record.folder import AUDIT, RunFolder
from pipeline.record.inventory import Inventory
from pipeline.record.run import CellRecord, ComponentRecord
from pipeline.stages.audit_targets import missing_for_cell
from pipeline.stages.base import Task


def is_unchanged(
    task: Task, key: str | None, inventory: Inventory, run: RunFolder, before: CellRecord, unchanged: Collection[str]
) -> bool:
    """`unchanged` names the cell's earlier components that were found unchanged."""
    then = {part.name: part for part in before.components}
    if then[task.name].status != "passed" or not _outside_files_match(task, inventory):
        return False
    # The key of a shared build leaves out the kernels that each cell expects.
    if task.name in task.work.cell.shared and missing_for_cell(task, run.component(before.id, task.name) / AUDIT):
        return False
    if inventory.kept_files is not None:
        return inventory.key == key
    # An earlier release made its keys in another way, so compare what went into them. It kept no `pass_env` values.
    now = task.work.components
    return (
        not task.component.pass_env
        and inventory.toolchain == toolchain_of(task.executor, task.bare_job)
        and all(name in then and _same_source(then[name], now[name]) for name in (task.name, *task.dependencies))
        and all(
            name in unchanged or not recipe_of(task.work.cell.components[name]).compiles for name in task.dependencies
        )
        and _same_settings(task.bare_job, run, before)
    )


def _outside_files_match(task: Task, inventory: Inventory) -> bool:
    """No key covers the headers and libraries that a build on the host takes from outside its folders."""
    if task.executor.isolated:
        return True
    files = Files(task.executor, task.bare_job)
    return all(files.digest(name) == old for name, old in inventory.digests.items() if files.is_outside(name))


def _same_source(then: ComponentRecord, now: ComponentRecord) -> bool:
    checksums = [record.source and record.source.sha256 for record in (then, now)]
    return then.tree == now.tree and (then.recipe != "wheel" or checksums[0] == checksums[1])


def _same_settings(job: Job, run: RunFolder, before: CellRecord) -> bool:
    try:
        cells = plan_cells(load_matrix(run.matrix, check_paths=False))
    except BadInput:
        return False
    old = [replace(job, cell=cell) for cell in cells if cell.axes == before.axes and job.name in cell.components]
    return bool(old) and _settings(old[0]) == _settings(job)


def _settings(job: Job) -> object:
    recipe, part = recipe_of(job.component), job.component
    return step_inputs(recipe.configure(job) + recipe.build(job)), recipe.audited_targets(job), part.expect, part.needs
