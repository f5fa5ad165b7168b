"""Translates CUDA to HIP. It sees only the translator of its dependencies, so all translations can run side by side."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.executors.base import Step
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.cell_work import CellWork


class Hipify(Stage):
    name, phase = "hipify", "prepare"

    def tasks(self, work: CellWork) -> Iterator[Task]:
        work.untranslated = {name: record.tree for name, record in work.components.items() if record.tree}
        return super().tasks(work)

    def applies(self, task: Task) -> bool:
        return bool(self.plan(task))

    def plan(self, task: Task) -> list[Step]:
        return task.recipe.hipify(replace(_job(task), needs=task.job.needs))

    def inputs(self, task: Task) -> object:
        return task.tree, _translators(task), step_inputs(self.plan(task))

    def run(self, task: Task) -> StageResult:
        context = task.context
        job = replace(_job(task), needs={name: context.shared_checkout(t) for name, t in _translators(task).items()})
        with context.store.lock(job.root.name):
            job.make_folders()
            context.trees.checkout(task.tree, job.folders["src"].path)
            with task.executor.session():
                result = task.run_steps(task.recipe.hipify(job))
            if result.ok:
                result.tree = context.trees.snapshot(job.folders["src"].path)
                if not task.recipe.compiles:
                    context.share_checkout(result.tree, job.root)
        return result


def _job(task: Task) -> Job:
    root = workspace(task.context.store.root, "hipify", task.name)
    return Job(cell=task.work.cell, name=task.name, root=root, writable_source=True)


def _translators(task: Task) -> dict[str, str]:
    work = task.work
    offered = {name: recipe_of(work.cell.components[name]).translator for name in task.component.needs}
    return {name: task.context.subset(work.untranslated[name], globs) for name, globs in offered.items() if globs}
