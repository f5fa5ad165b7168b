"""Installs a wheel and imports it as a user would: in the test image, with nothing of its build in reach."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from pipeline.config.matrix import WHEEL_RECIPES
from pipeline.executors.base import Executor, Folder, Step
from pipeline.recipes.job import Job, step_inputs, workspace
from pipeline.runtime.steps import run_steps
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.hiding import hidden_builds, hidden_workspace


class CheckWheel(Stage):
    name, phase = "check", "build"

    def applies(self, task: Task) -> bool:
        return task.component.recipe in WHEEL_RECIPES

    def plan(self, task: Task) -> list[Step]:
        return _steps(task, task.job.root) if self.applies(task) else []

    def inputs(self, task: Task) -> object:
        return _executor(task).identity, step_inputs(task.recipe.check(_job(task, task.bare_job)))

    def run(self, task: Task) -> StageResult:
        executor, root, result = _executor(task), task.job.root, StageResult()
        _job(task, task.job).make_folders()

        def run(steps: list[Step]) -> None:
            done = run_steps(executor, steps, task.work.output, task.name)
            StageResult(done.stages, done.findings).add_to(result)

        run(self.plan(task)[:-1])
        if result.ok:
            own = nullcontext(root) if executor.isolated else hidden_workspace(root)
            with hidden_builds(task.work, task.dependencies), own as moved:
                run(_steps(task, moved)[-1:])
        return result


def _executor(task: Task) -> Executor:
    toolchains = task.context.toolchains
    return toolchains.ready(toolchains.for_tests(task.work.cell)).executor


def _job(task: Task, built: Job) -> Job:
    """Returns the check's job. It has its own workspace, which the lock on the build's workspace covers."""
    root = workspace(task.context.store.root, "check", built.root.name)
    return replace(built, cell=task.context.toolchains.for_tests(built.cell), root=root, writable_source=False)


def _steps(task: Task, built: Path) -> list[Step]:
    """Only the install steps see the source, since a requirement may name a file there."""
    *installing, importing = task.recipe.check(_job(task, task.job))
    wheels, source = {"out": Folder(built / "out")}, {"src": Folder(built / "src")}
    return [
        *(replace(step, folders={**step.folders, **wheels, **source}) for step in installing),
        replace(importing, folders={**importing.folders, **wheels}),
    ]
