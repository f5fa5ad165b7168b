"""The preflight of one component of one cell."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.inventory.ninja import Unlisted
from pipeline.inventory.tree import read_graph
from pipeline.preflight.chain import linked_exports, torch_of
from pipeline.preflight.examine import Scope, examine
from pipeline.preflight.ninja_subset import StepRunner
from pipeline.preflight.results import ComponentResult, failure, incomplete
from pipeline.preflight.stubbed_dependencies import takes_code
from pipeline.preflight.torch_headers import InstallHeaders
from pipeline.record.inventory import Inventory
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.check_configuration import configured_tree
from pipeline.stages.driver import run_stages
from pipeline.stages.order import build_stages_with
from pipeline.stages.workspace import place_in_tree


def check_component(
    task: Task, inventory: Inventory, earlier: Path, scope: Scope, stubbed: Collection[str]
) -> ComponentResult:
    """`earlier` is the component's folder in the inventory's run, and `stubbed` the products linked from stubs."""
    predict = _Predict(inventory, earlier, scope, stubbed)
    is_needed = any(torch_of(task.work.cell, name) == task.name for name in task.work.components)
    # Only a search that got past the generators counts objects.
    installing = InstallHeaders(lambda: is_needed and bool(predict.result and predict.result.checked.objects))
    done = run_stages(task, [*build_stages_with(predict), installing])
    if not predict.result:
        return failure(done.findings)
    if is_needed and predict.result.verdict == "no-fault-found":
        predict.result.exports = linked_exports(task.job.folders["out"].path)
    return replace(predict.result, headers=installing.tree)


@dataclass
class _Predict(Stage):
    """This stage takes the place of compiling and auditing."""

    name, phase = "predict", "build"
    inventory: Inventory
    earlier: Path
    scope: Scope
    stubbed: Collection[str]
    result: ComponentResult | None = None

    def run(self, task: Task) -> StageResult:
        self.result = self._check(task)
        place_in_tree(task, self.result.findings)
        return StageResult(findings=self.result.findings)

    def _check(self, task: Task) -> ComponentResult:
        try:
            graph = task.graph or read_graph(task.executor, task.job)  # reading it again gives the reason
        except Unlisted as reason:
            return incomplete(f"the build cannot be listed: {reason}")
        if not (graph.objects and (tree := configured_tree(task))):
            return incomplete("configuring it did not show all that it compiles")
        for name, folder in task.job.needs.items():
            if name in self.stubbed and (how := takes_code(tree, folder)):
                return incomplete(f"not certain until {name} is built: {how}")
        return examine(StepRunner(task, graph), tree, self.inventory, self.earlier, self.scope)
