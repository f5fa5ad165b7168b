"""The preflight of one component with no inventory: configure it, and compile what differs from its pin."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field

from pipeline.inventory.generators import generators, with_prerequisites
from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import BuildTree
from pipeline.preflight.account import share
from pipeline.preflight.differences import Differences, objects_behind
from pipeline.preflight.ninja_subset import StepRunner, made, ran_out
from pipeline.preflight.results import ComponentResult, failure, incomplete
from pipeline.record.preflight import Checked
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.check_configuration import configured_tree
from pipeline.stages.workspace import place_in_tree
from pipeline.text import counted, listed

_DEFAULT_BUDGET = 600  # seconds; one of torch's kernels can take minutes
_CONFIGURED = "checked its patches and its configuration"


@dataclass
class CompileDifferences(Stage):
    """This stage takes the place of compiling and auditing."""

    name, phase = "compile-differences", "build"
    differences: Differences
    budget: float | None  # with None, the generators have no limit, and the objects have the default one
    needs_headers: bool = False
    is_generated: bool = False
    result: ComponentResult | None = None
    _wanted: dict[Edge, str] = field(default_factory=dict)  # with the changed header that each is behind, if any

    def run(self, task: Task) -> StageResult:
        if (tree := configured_tree(task)) is None:
            self.result = incomplete(f"{_CONFIGURED}; it has no Ninja graph to compile from")
        else:
            self.result = self._check(StepRunner(task, tree.graph), tree)
        place_in_tree(task, self.result.findings)
        return StageResult(findings=self.result.findings)

    def _check(self, runner: StepRunner, tree: BuildTree) -> ComponentResult:
        graph, changed = tree.graph, {f"${{src}}/{file}" for file in self.differences.files}
        objects = [edge for edge in graph.objects.values() if edge.inputs]
        self._wanted = {edge: "" for edge in objects if tree.name(edge.inputs[0]) in changed}
        if not (changed or self.needs_headers):
            return self._incomplete(tree)
        deadline = time.monotonic() + (math.inf if self.budget is None else self.budget)
        to_run = with_prerequisites(graph, [edge for edge in generators(graph) if edge.generates])
        done = runner.generate(to_run, deadline)
        if ran_out(done):
            return self._incomplete(tree, "the budget ran out while sources were being generated")
        if not done.ok:
            return failure(done.findings)
        self.is_generated = True
        tree.refresh()
        if changed:  # a source may be included too, as in a unity build
            changed |= _generated_from(tree, to_run, changed)
            behind = objects_behind(tree, changed, [edge for edge in objects if edge not in self._wanted])
            self._wanted |= {edge: name.rpartition("/")[2] for edge, name in behind.items()}
        seconds = _DEFAULT_BUDGET if self.budget is None else deadline - time.monotonic()
        finished = {*to_run, *made(graph)}
        done = runner.edges("compile", with_prerequisites(graph, list(self._wanted), finished), seconds)
        if ran_out(done):
            budget = _DEFAULT_BUDGET if self.budget is None else self.budget
            return self._incomplete(tree, f"the budget of {budget:g} s ran out")
        result = self._incomplete(tree) if done.ok else failure(done.findings)
        result.checked = self._checked(tree)
        return result

    def _checked(self, tree: BuildTree) -> Checked:
        compiled = made(tree.graph) & self._wanted.keys()
        return Checked(objects=len(tree.graph.objects), stale=len(self._wanted), compiled=len(compiled))

    def _incomplete(self, tree: BuildTree, *reasons: str) -> ComponentResult:
        finished, checked = made(tree.graph), self._checked(tree)
        totals = Counter(self._wanted.values())
        done = Counter(cause for edge, cause in self._wanted.items() if edge in finished)
        parts = [_CONFIGURED, *([share(done[""], totals[""], "edited file")] if totals[""] else [])]
        if headers := [cause for cause in totals if cause]:
            behind = share(done.total() - done[""], totals.total() - totals[""], "object")
            parts.append(f"{behind} behind {listed(headers)}")
        if not (totals or reasons):
            parts.append("and no file that it compiles differs from the pin")
        rest = counted(checked.objects - checked.compiled, "object")
        account = f"{', '.join(parts)}; not checked: {rest} and every link, which need --inventory"
        reasons = (self.differences.problem, *reasons, account)
        return ComponentResult("incomplete", list(filter(None, reasons)), checked=checked)


def _generated_from(tree: BuildTree, edges: list[Edge], changed: set[str]) -> set[str]:
    """The outputs of the generators that name a changed file as an input."""
    touched = (edge for edge in edges if edge.generates and changed.intersection(map(tree.name, edge.inputs)))
    return {tree.name(output) for edge in touched for output in edge.outputs}
