"""Opens the component's workspace, which stays locked for the other build stages, and configures the project."""

import shutil
from dataclasses import replace

from pipeline.executors.base import Step
from pipeline.recipes.job import Job, step_inputs
from pipeline.sources.fetch import download
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.incremental import bring_workspace_to, write_stamp
from pipeline.stages.workspace import run_in_workspace
from pipeline.store.digests import digest


class Configure(Stage):
    name, phase = "configure", "build"

    def plan(self, task: Task) -> list[Step]:
        return task.recipe.configure(task.job)

    def inputs(self, task: Task) -> object:
        source = task.record.source
        content = source.sha256 if source and task.recipe.source_is_artifact else task.tree
        return content, _settings(task, task.bare_job)

    def run(self, task: Task) -> StageResult:
        context, job = task.context, task.job
        # Build trees hold absolute paths, which on the host are those of the dependencies' folders.
        places = [task.executor.locate(*folder) for folder in job.folders.items()]
        # The commit is in a wheel's version, but moving a pin must not cost the build tree.
        settings = digest(task.executor.identity, _settings(task, replace(job, commit=None)), places)
        task.held.enter_context(context.store.lock(job.root.name))
        bring_workspace_to(context.trees, job, task.tree, settings)
        if task.recipe.source_is_artifact:
            shutil.copy(download(task.component.source, store=context.store), job.folders["out"].path)
        task.held.enter_context(task.executor.session())
        result = run_in_workspace(task, self.plan(task))
        if result.ok and not task.work.purpose:  # preflight leaves stubs, which no later build may trust
            task.held.callback(write_stamp, job, task.tree, settings)
        return result


def _settings(task: Task, job: Job) -> object:
    """Everything but the source that the artifacts depend on."""
    steps = step_inputs(task.recipe.configure(job) + task.recipe.build(job))
    return steps, {name: task.work.products[name].digest for name in task.dependencies}
