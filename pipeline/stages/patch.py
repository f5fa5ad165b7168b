"""Applies a component's patches, before or after hipify. Cells with the same tree and patches share the work."""

from functools import partial

from pipeline.config import pins
from pipeline.patches.patching import apply_patches
from pipeline.record.run import StageRecord
from pipeline.stages.base import Stage, StageResult, Task


class ApplyPatches(Stage):
    phase, uses_toolchain = "prepare", False

    def __init__(self, name: str, patch_stage: str) -> None:
        self.name, self._patch_stage = name, patch_stage

    def applies(self, task: Task) -> bool:
        return bool(self._patches(task))

    def plan(self, task: Task) -> list[str]:
        return [patch.name for patch in self._patches(task)]

    def run(self, task: Task) -> StageResult:
        context, component, source, patches = task.context, task.component, task.record.source, self._patches(task)
        assert source, "the source has not been fetched"
        apply = partial(apply_patches, context.trees, component.source, source, task.tree, patches)
        key = ("patch", task.tree, source.commit, repr(patches))
        patched = context.once(key, lambda: apply(only=component.only, notify=context.notify))
        return StageResult(
            [StageRecord(name=self.name, status="failed" if patched.findings else "passed")],
            list(patched.findings),
            tree=patched.tree,
            patches=list(patched.records),
            diffs=list(patched.diffs),
        )

    def _patches(self, task: Task) -> list[pins.Patch]:
        return [patch for patch in task.component.patches if patch.stage == self._patch_stage]
