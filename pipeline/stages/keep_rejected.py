"""Keeps a wheel that failed its check, with its audit, for inspection. The component stays failed."""

from dataclasses import replace

from pipeline.config.matrix import WHEEL_RECIPES
from pipeline.stages.audit import AuditArtifacts
from pipeline.stages.base import StageResult, Task


class KeepRejectedWheel(AuditArtifacts):
    name, runs_after_failure = "keep-rejected-wheel", True

    def applies(self, task: Task) -> bool:
        return task.component.recipe in WHEEL_RECIPES

    def run(self, task: Task) -> StageResult:
        if task.done.ok or task.done.stages[-1].name not in ("install", "check"):
            return StageResult()
        return replace(super().run(task), stages=[], findings=[])
