"""The preflight of one component of one cell."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.inventory.kept_files import KeptFiles
from pipeline.inventory.ninja import NinjaGraph, Unlisted
from pipeline.inventory.tree import BuildTree
from pipeline.preflight.chain import torch_of
from pipeline.preflight.examine import ComponentResult, Scope, examine, failure
from pipeline.preflight.ninja_subset import StepRunner
from pipeline.preflight.stubbed_dependencies import takes_code
from pipeline.preflight.torch_headers import InstallHeaders
from pipeline.record.audit import FileAudit
from pipeline.record.folder import AUDIT, KEPT_FILES, read_json
from pipeline.record.inventory import Inventory
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.driver import run_stages
from pipeline.stages.order import build_stages_with
from pipeline.stages.workspace import place_in_tree

_CUT_SHORT = b"the build graph is incomplete"  # from scripts/extension_graph.py


def check_component(
    task: Task, inventory: Inventory, earlier: Path, scope: Scope, stubbed: Collection[str]
) -> ComponentResult:
    """`earlier` is the component's folder in the inventory's run, and `stubbed` the products linked from stubs."""
    predict = _Predict(inventory, earlier, scope, stubbed)
    is_needed = any(torch_of(task.work.cell, name) == task.name for name in task.work.components)
    # Only a search that got past the generators counts objects.
    installing = InstallHeaders(lambda: is_needed and bool(predict.result and predict.result.checked.objects))
    done = run_stages(task, [*build_stages_with(predict), installing])
    return replace(predict.result, headers=installing.tree) if predict.result else failure(done)


@dataclass
class _Predict(Stage):
    """It takes the place of compiling and auditing."""

    name, phase = "predict", "build"
    inventory: Inventory
    earlier: Path
    scope: Scope
    stubbed: Collection[str]
    result: ComponentResult | None = None

    def run(self, task: Task) -> StageResult:
        runner = StepRunner(task.context, task.executor, task.job, task.work.output)
        self.result = _examine(runner, task.graph, self.inventory, self.earlier, self.scope, self.stubbed)
        place_in_tree(task, self.result.findings)
        return StageResult(findings=self.result.findings)


def _examine(
    runner: StepRunner,
    graph: NinjaGraph | None,
    inventory: Inventory,
    earlier: Path,
    scope: Scope,
    stubbed: Collection[str],
) -> ComponentResult:
    try:
        tree = BuildTree(runner.executor, runner.job, graph)
    except Unlisted as reason:
        return ComponentResult("incomplete", [f"the build cannot be listed: {reason}"])
    log = runner.log("configure")
    if not tree.graph.objects or (log.is_file() and _CUT_SHORT in log.read_bytes()):
        return ComponentResult("incomplete", ["configuring it did not show all that it compiles"])
    for name, folder in runner.job.needs.items():
        if name in stubbed and (how := takes_code(tree, folder)):
            return ComponentResult("incomplete", [f"not certain until {name} is built: {how}"])
    audits = read_json(earlier / AUDIT, list[FileAudit]) if (earlier / AUDIT).is_file() else []
    return examine(runner, tree, inventory, KeptFiles(earlier / KEPT_FILES, inventory.kept_files), audits, scope)
