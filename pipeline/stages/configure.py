"""Opens the component's workspace, which stays locked for the other build stages, and configures the project."""

import shutil
from contextlib import nullcontext

from pipeline.executors.base import Step
from pipeline.files import write_atomically
from pipeline.recipes.job import Job, step_inputs
from pipeline.runtime.opened_files import opened_files
from pipeline.sources.fetch import download
from pipeline.stages.base import Stage, StageResult, Task, as_reused
from pipeline.stages.incremental import Configured, kept_tree, write_stamp, write_venv_stamp
from pipeline.stages.workspace import run_in_workspace
from pipeline.store.digests import code_digest, digest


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
        settings = digest(task.executor.identity, _settings(task, job), places, code_digest())
        task.held.enter_context(context.store.lock(job.root.name))
        configured = kept_tree(task, settings)
        if task.recipe.source_is_artifact:
            shutil.copy(download(task.component.source, store=context.store), job.folders["out"].path)
        task.held.enter_context(task.executor.session())
        result = _restored(task, configured) if configured else StageResult(clean_tree=True)
        if not configured:
            configured = _configure(task, settings, result)
        if result.ok and not task.work.purpose:
            from pipeline.inventory.generated import note_configured

            note_configured(job)
        # Preflight leaves stubs in its build tree, which no later build may trust.
        if result.ok and task.recipe.incremental and not task.work.purpose:
            task.held.callback(write_stamp, task, configured)
        return result


def _configure(task: Task, settings: str, result: StageResult) -> Configured:
    steps = task.recipe.configure(task.job)
    run_in_workspace(task, [step for step in steps if step.name == "environment"]).add_to(result)
    opened: set[str] = set()
    if result.ok:
        write_venv_stamp(task)
        source = task.job.folders["src"]
        with nullcontext(opened) if source.writable else opened_files(source.path) as opened:
            run_in_workspace(task, [step for step in steps if step.name != "environment"]).add_to(result)
    logs = {stage.log: (task.work.output.folder / stage.log).read_bytes() for stage in result.stages if stage.log}
    return Configured(settings, as_reused(result.stages), logs, opened)


def _restored(task: Task, configured: Configured) -> StageResult:
    for log, content in configured.logs.items():
        write_atomically(task.work.output.folder / log, content)
    return StageResult(as_reused(configured.stages), clean_tree=False)


def _settings(task: Task, job: Job) -> object:
    """Everything but the source that the artifacts depend on."""
    steps = step_inputs(task.recipe.configure(job) + task.recipe.build(job))
    return steps, {name: task.work.products[name].digest for name in task.dependencies}
