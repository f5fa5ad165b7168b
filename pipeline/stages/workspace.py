"""Runs steps in a component's workspace."""

import posixpath
from collections.abc import Iterable, Sequence

from pipeline.executors.base import Step
from pipeline.recipes.compiler_cache import with_compiler_cache
from pipeline.record.findings import Finding, Location
from pipeline.stages.base import StageResult, Task


def as_run(task: Task, step: Step) -> Step:
    return with_compiler_cache(step, task.job, task.context.store.root, task.executor.identity)


def run_in_workspace(task: Task, steps: Sequence[Step]) -> StageResult:
    result = task.run_steps([as_run(task, step) for step in steps])
    place_in_tree(task, result.findings)
    return result


def place_in_tree(task: Task, findings: Iterable[Finding]) -> None:
    """Makes each location relative to the source, since a path as the step saw it means nothing on another machine."""
    source = task.job.folders["src"]
    seen = task.executor.locate("src", source).replace("\\", "/")

    name, inside = task.recipe.build_folder  # compilers run there, and ccache makes their paths relative
    build = posixpath.join(task.executor.locate(name, task.job.folders[name]).replace("\\", "/"), inside)

    def read(path: str) -> str | None:
        return (source.path / path).read_text("utf-8", "replace") if path in task.source_files else None

    for finding in findings:
        if finding.location:
            from pipeline.diagnose.hipify import origin

            path = posixpath.normpath(finding.location.file.replace("\\", "/"))
            path = posixpath.normpath(posixpath.join(build, path)) if path.startswith("../") else path
            finding.location = Location(path.removeprefix(seen + "/"), finding.location.line)
            finding.origin = origin(finding.location, read, task.source_files)
