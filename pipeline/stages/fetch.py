"""Turns a component's pin into a source tree."""

from pipeline.config.matrix import Component
from pipeline.record.run import StageRecord
from pipeline.record.sources import SourceRecord
from pipeline.redaction import without_credentials
from pipeline.runtime.context import Context
from pipeline.sources.fetch import fetch
from pipeline.stages.base import Stage, StageResult, Task


class Fetch(Stage):
    name, phase, uses_toolchain = "fetch", "prepare", False

    def plan(self, task: Task) -> list[str]:
        source = task.component.source
        if source.pinned_by and not source.commit:
            return [f"pinned by {source.pinned_by}, unresolved"]
        where, version = source.repository or source.url or source.file or source.path, source.commit or source.sha256
        return [without_credentials(str(where)) + (f" at {version}" if version else "")]

    def run(self, task: Task) -> StageResult:
        source = fetched(task.context, task.component)
        return StageResult([StageRecord(name=self.name)], source=source, tree=source.tree)


def fetched(context: Context, component: Component) -> SourceRecord:
    def work() -> SourceRecord:
        return fetch(context.trees, component.source, only=component.only, notify=context.notify)

    return context.once(("fetch", repr(component.source), tuple(component.only)), work)
