"""From a configured workspace to a verdict, within a budget."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import BuildTree
from pipeline.preflight.certainty import Judge, Sorted
from pipeline.preflight.definition_search import Mentions
from pipeline.preflight.ninja_subset import Runner, generators, made, with_prerequisites
from pipeline.preflight.objects import PreflightObjects
from pipeline.preflight.trial_link import Trial
from pipeline.record.findings import Finding
from pipeline.record.inventory import Inventory
from pipeline.record.preflight import Checked, Prediction
from pipeline.runtime.steps import StepResults
from pipeline.text import counted

LINK_SECONDS = 120  # links may go past the budget by this much: without them, all that was compiled is wasted


@dataclass
class ComponentResult:
    verdict: Prediction
    reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # all certain
    checked: Checked = field(default_factory=Checked)


def failure(done: StepResults) -> ComponentResult:
    """Of a step that ran as in the real build. What the machine did to it says nothing about the source."""
    if faults := [finding.message for finding in done.findings if finding.kind == "infrastructure"]:
        return ComponentResult("incomplete", faults[:1])
    return ComponentResult("will-fail", findings=done.findings)


def examine(
    runner: Runner, tree: BuildTree, inventory: Inventory, shipped: Collection[str], budget: float
) -> ComponentResult:
    deadline, graph = time.monotonic() + budget, tree.graph
    early = generators(graph)
    done = runner.edges("generate", graph, early, budget)
    if not done.ok and not _ran_out(done):  # a command may need more than it names, so let the real build decide
        outputs = [edge.output for edge in early if edge.is_custom or edge.runs_more]
        done = runner.ninja("generate", graph, deadline - time.monotonic(), *outputs)
    if _ran_out(done):
        return ComponentResult("incomplete", [f"the budget of {budget:g} s ran out while sources were being generated"])
    if not done.ok:
        return failure(done)
    objects = PreflightObjects(tree, inventory)
    trial, judge = Trial(runner, objects, set(early), shipped), Judge(objects, Mentions(tree, inventory))
    result = _Search(runner, objects, trial, judge, set(early), budget, deadline).run()
    result.checked = objects.checked
    objects.remove(objects.unchecked)  # they are no evidence
    return result


def _ran_out(done: StepResults) -> bool:
    return any(finding.rule == "time-limit" for finding in done.findings)


@dataclass
class _Search:
    runner: Runner
    objects: PreflightObjects
    trial: Trial
    judge: Judge
    generated: set[Edge]
    budget: float
    deadline: float

    @property
    def _left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self) -> ComponentResult:
        """Compiles in batches that double, and links after each one that could change the answer."""
        size, last = self.runner.job.jobs, None
        self._afford(self.objects.lacking)
        while True:
            batch = self._batch(size, last.deciding if last else ()) if self._left > 0 else []
            lacked, compiled = bool(self.objects.lacking), self._compile(batch)
            differs = self.objects.take_compiled()
            if not compiled.ok and not _ran_out(compiled):
                return failure(compiled)
            if last is None or differs or lacked or last.doubtful or not self.objects.unchecked:
                last = self._link()
            if last.certain:
                return ComponentResult("will-fail", findings=last.certain)
            if not (self.objects.unchecked or self.objects.lacking or last.doubtful):
                return ComponentResult("no-fault-found")
            # Where stand-ins leave a doubt, a small build can settle it by doing without them.
            spent = _ran_out(compiled) or self._left <= 0
            if spent or not (self.objects.unchecked or self._afford(self.objects.standing_in)):
                return ComponentResult("incomplete", self._reasons(last.doubtful))
            size *= 2

    def _batch(self, size: int, deciding: Sequence[Edge]) -> list[Edge]:
        """Edited files, and those that settle a doubt, do not wait for one that is merely stale."""
        unchecked, urgent = self.objects.unchecked, set(deciding)
        edited = [edge for edge in unchecked if edge in self.objects.edited]
        settling = [edge for edge in unchecked if edge in urgent]
        if not edited:
            return (settling or unchecked)[:size]
        return list(dict.fromkeys(settling[: size // 2] + edited))[:size]

    def _compile(self, batch: Sequence[Edge]) -> StepResults:
        graph = self.objects.graph
        finished = self.generated | made(graph)
        edges = [edge for edge in with_prerequisites(graph, batch) if edge not in finished]
        self.objects.remove(edge for edge in edges if edge.is_object)
        done = self.runner.edges("compile", graph, edges, self._left)
        if _ran_out(done):  # a compiler that was killed may have left half a file
            self.objects.remove(set(batch) - made(graph))
        return done

    def _link(self) -> Sorted:
        """A failure must hold if the linker discards all that stand-ins refer to, and a pass if it discards none."""
        objects, seconds = self.objects, max(self._left, 0) + LINK_SECONDS
        if objects.lacking:
            return Sorted()
        found = self.judge.sort(self.trial.findings(seconds, anchored=False))
        if self.trial.collects_garbage and objects.standing_in and not (found.certain or found.doubtful):
            return Sorted(doubtful=[] if objects.unchecked else self.trial.findings(seconds, anchored=True))
        return found

    def _afford(self, edges: Sequence[Edge]) -> bool:
        """Adds these to the objects to compile, if the budget is likely to cover them all."""
        if not edges or sum(map(self.objects.seconds.__getitem__, edges)) / self.runner.job.jobs > self._left:
            return False
        self.objects.distrust(edges)
        return True

    def _reasons(self, doubtful: Sequence[Finding]) -> list[str]:
        objects, reasons = self.objects, []
        if left := objects.unchecked:
            reasons.append(f"the budget of {self.budget:g} s ran out with {counted(len(left), 'stale object')} to go")
        causes = dict.fromkeys(objects.indispensable[edge] for edge in objects.lacking)
        reasons += [
            f"the budget is too small for the objects that can have no stand-in: {cause}" for cause in list(causes)[:3]
        ]
        if left:  # old and new objects seldom fit together, so their faults say nothing yet
            return reasons
        if doubtful and self.trial.collects_garbage:
            reasons.append("with --gc-sections, the linker may discard a reference that a stand-in keeps")
        return reasons + [f"not certain: {finding.message}" for finding in doubtful[:3]]
