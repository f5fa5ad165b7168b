"""Compiles one device object and one host object first, so that a broken toolchain shows in minutes."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.check_configuration import configured_tree, lost_targets, needs_device_code
from pipeline.stages.workspace import run_in_workspace
from pipeline.store.digests import digest


class FirstObjects(Stage):
    name, phase = "first-objects", "build"

    def applies(self, task: Task) -> bool:
        """Applies only with device code: any other build starts with a host object anyway."""
        is_built = super().applies(task) and not task.recipe.source_is_artifact
        return is_built and bool(task.only_configures or needs_device_code(task))

    def plan(self, task: Task) -> list[str]:
        return ["one device object and one host object"] if self.applies(task) and needs_device_code(task) else []

    def inputs(self, task: Task) -> object:
        return None if task.only_configures else ()

    def run(self, task: Task) -> StageResult:
        from pipeline.inventory.device_commands import named_targets
        from pipeline.inventory.first_objects import first_objects, ninja_arguments

        if (tree := configured_tree(task)) is None:
            return StageResult()
        graph = tree.graph
        compiled = (graph.objects[output] for output in graph.finished().keys() & graph.objects.keys())
        if not task.only_configures and any(map(named_targets, compiled)):
            return StageResult()  # in this kept tree, the device compiler has worked before
        device, host = first_objects(tree, with_device=needs_device_code(task))
        runs = ninja_arguments(graph, [edge for edge in (device, host) if edge])
        steps = [task.recipe.command(task.job, self.name, "ninja", "-j", "${jobs}", *words) for words in runs]
        turn: AbstractContextManager[None] = nullcontext()
        if task.work.peers.get(task.name, 1) > 1:  # they take turns, so that only the first compiles the host object
            turn = task.context.store.lock(digest("first objects", task.work.equal_work(task.name))[:24])
        with turn, _without_reconfiguring(task, graph.folder / f"{device.output}.depend") if device else nullcontext():
            result = run_in_workspace(task, steps)
        if result.ok and device and task.work.cell.backend == "rocm" and not named_targets(device):
            built = _targets_in(graph.folder / device.output)
            if built and not any(map(named_targets, graph.edges)) and (lost := lost_targets(task, built)):
                result.findings, result.stages[-1].status = lost, "failed"
        return result


@contextmanager
def _without_reconfiguring(task: Task, depend: Path) -> Iterator[None]:
    """FindHIP's compile rewrites this file, which makes Ninja run CMake again. It keeps its old time for this build."""
    before = depend.stat() if depend.is_file() else None
    yield
    if before:
        after = depend.stat()
        os.utime(depend, ns=(before.st_atime_ns, before.st_mtime_ns))
        task.held.callback(os.utime, depend, ns=(after.st_atime_ns, after.st_mtime_ns))


def _targets_in(file: Path) -> list[str]:
    from pipeline.binaries.audit import audit

    try:
        return [target for found in audit([file]) for target in found.targets if target.startswith("gfx")]
    except BadInput:  # such as bitcode, whose targets the audit of the linked library will show
        return []
