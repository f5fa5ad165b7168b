"""From a configured workspace to a verdict, within a budget."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.inventory.generators import generators, with_prerequisites
from pipeline.inventory.kept_files import KeptFiles
from pipeline.inventory.ninja import Edge, NinjaGraph
from pipeline.inventory.stale import changed_files
from pipeline.inventory.tree import SOURCES, BuildTree
from pipeline.preflight import shards
from pipeline.preflight.account import account, remaining
from pipeline.preflight.certainty import Judge, Sorted
from pipeline.preflight.definition_search import DefinitionSearch
from pipeline.preflight.ninja_subset import StepRunner, made
from pipeline.preflight.objects import PreflightObjects
from pipeline.preflight.reuse import restore_unchanged
from pipeline.preflight.source_index import OutOfTime, SourceIndex
from pipeline.preflight.touched_names import by_touched_names
from pipeline.preflight.trial_link import Trial
from pipeline.record.audit import FileAudit
from pipeline.record.findings import Finding
from pipeline.record.inventory import Inventory, ObjectSymbols
from pipeline.record.preflight import Checked, ComponentPrediction, Prediction, Remaining, ShardPart
from pipeline.runtime.steps import StepResults
from pipeline.text import counted

DEFAULT_BUDGET = 90
LINK_SECONDS = 120  # links may go past the budget by this much: without them, all that was compiled is wasted
_FEW = 16  # so few objects are compiled sooner than they are ordered


@dataclass
class ComponentResult:
    verdict: Prediction
    reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # all certain
    checked: Checked = field(default_factory=Checked)
    remaining: Remaining | None = None
    shard: ShardPart | None = None
    inputs: str = ""
    symbols: list[ObjectSymbols[str] | None] = field(default_factory=list)  # of each object, as far as it is known
    headers: str | None = None  # the tree of a torch's installed headers

    def prediction(self, name: str) -> ComponentPrediction:
        fields = ("verdict", "reasons", "checked", "remaining", "shard", "inputs")
        return ComponentPrediction(name=name, **{key: getattr(self, key) for key in fields})


@dataclass(frozen=True, kw_only=True)
class Scope:
    """How much of a component this preflight is to check."""

    budget: float
    inputs: str = ""  # a digest of the build and of the inventory, which shards must agree on
    shard: tuple[int, int] | None = None
    from_shards: Sequence[Path] = ()  # their folders of this component


def failure(done: StepResults) -> ComponentResult:
    """Of a step that ran as in the real build. What the machine did to it says nothing about the source."""
    if faults := [finding.message for finding in done.findings if finding.kind == "infrastructure"]:
        return ComponentResult("incomplete", faults[:1])
    return ComponentResult("will-fail", findings=done.findings)


def examine(
    runner: StepRunner,
    tree: BuildTree,
    inventory: Inventory,
    kept: KeptFiles,
    last_audit: Sequence[FileAudit],
    scope: Scope,
) -> ComponentResult:
    deadline, graph = time.monotonic() + scope.budget, tree.graph
    early = generators(graph)
    restored = restore_unchanged(tree, inventory, kept, early)
    to_run = with_prerequisites(graph, [edge for edge in early if edge.generates], restored)
    done = generate(runner, graph, to_run, deadline)
    if ran_out(done):
        steps = f"{len(made(graph) & set(to_run)):,} of {counted(len(to_run), 'step')}"
        reason = f"the budget of {scope.budget:g} s ran out while sources were being generated"
        return ComponentResult("incomplete", [reason, f"checked the configuration, {steps} that generate sources"])
    if not done.ok:
        return failure(done)
    if early:
        tree.refresh()
    objects, finished = PreflightObjects(tree, inventory, restored), restored.union(to_run)
    index = SourceIndex(tree, inventory, deadline)
    judge = Judge(objects, DefinitionSearch(index, graph))
    search = _FaultSearch(
        runner, objects, Trial(runner, objects, finished, last_audit), judge, index, kept, finished, scope, deadline
    )
    result = search.run()
    result.checked, result.symbols = objects.checked, list(objects.shapes.values())
    objects.remove(objects.unchecked)  # their stubs are no evidence
    return result


def generate(runner: StepRunner, graph: NinjaGraph, to_run: Sequence[Edge], deadline: float) -> StepResults:
    done = runner.edges("generate", graph, to_run, deadline - time.monotonic())
    if not done.ok and not ran_out(done):  # a command may need more than it names, so let the real build decide
        outputs = [edge.output for edge in to_run if edge.generates]
        done = runner.ninja("generate", graph, deadline - time.monotonic(), *outputs)
    return done


def ran_out(done: StepResults) -> bool:
    return any(finding.rule == "time-limit" for finding in done.findings)


@dataclass
class _FaultSearch:
    runner: StepRunner
    objects: PreflightObjects
    trial: Trial
    judge: Judge
    index: SourceIndex
    kept: KeptFiles
    generated: set[Edge]
    scope: Scope
    deadline: float
    elsewhere: set[Edge] = field(default_factory=set)  # the other shards' objects
    is_ordered: bool = False

    @property
    def _left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self) -> ComponentResult:
        objects, plan = self.objects, shards.plan_of(self.objects, self.scope.inputs)
        objects.take_symbols(shards.load_symbols(self.scope.from_shards, plan))
        if not self.scope.shard:
            return self._search()
        number, count = self.scope.shard
        parts = shards.shares(objects, count)
        self.elsewhere = set[Edge]().union(*parts) - parts[number - 1]
        result = self._search()
        if result.remaining:
            seconds, anchored = max(self._left, 0) + LINK_SECONDS, self.trial.collects_garbage
            faults = [] if objects.lacking else self.trial.findings(seconds, anchored=anchored)
            linked = not (faults or objects.lacking or set(objects.unchecked) - self.elsewhere)
            result.shard = shards.shard_part(objects, parts, number, plan, linked=linked)
            if objects.lacking or not all(fault.symbols or fault.kind == "audit" for fault in faults):
                return result  # stubs of its objects would hide a fault that is not in their symbols
        shards.save_symbols(objects, plan, self.runner.folder)
        return result

    def _search(self) -> ComponentResult:
        """Compiles in batches that double, and links after each one that could change the answer."""
        objects, size, last = self.objects, self.runner.job.jobs, None
        self._afford(objects.lacking)
        while True:
            batch = self._batch(size, last.deciding if last else ()) if self._left > 0 else []
            lacked, compiled = bool(objects.lacking), self._compile(batch)
            differs = objects.take_compiled()
            if not compiled.ok and not ran_out(compiled):
                return failure(compiled)
            if last is None or differs or lacked or last.doubtful or not objects.unchecked:
                last = self._link()
            if last.certain:
                return ComponentResult("will-fail", findings=last.certain)
            if not (objects.unchecked or objects.lacking or last.doubtful):
                return ComponentResult("no-fault-found")
            spent = ran_out(compiled) or self._left <= 0
            if objects.unchecked:
                goes_on = bool(last.deciding or set(objects.unchecked) - self.elsewhere)
            else:  # where stubs leave a doubt, a small build can remove it by doing without them
                goes_on = self._afford(objects.stubbed)
            if spent or not goes_on:
                return self._incomplete(last.doubtful)
            size *= 2

    def _batch(self, size: int, deciding: Sequence[Edge]) -> list[Edge]:
        """Edited files, and those that can remove a doubt, do not wait for one that is merely stale."""
        unchecked, urgent = self.objects.unchecked, set(deciding)
        first = [edge for edge in unchecked if edge in self.objects.edited]
        decisive = [edge for edge in unchecked if edge in urgent]
        if not first and (not decisive or (self.elsewhere and len(decisive) > size)):
            self._order()
            first = [edge for edge in self.objects.unchecked if edge not in self.elsewhere]
        return list(dict.fromkeys(decisive[: size // 2] + first))[:size] if first else decisive[:size]

    def _order(self) -> None:
        objects, unchecked = self.objects, set(self.objects.unchecked) - self.elsewhere
        if self.is_ordered or len(unchecked) <= _FEW:
            return
        self.is_ordered = True
        headers = {name for name in changed_files(objects.tree, objects.inventory) if not name.endswith(SOURCES)}
        if old := [(name, text) for name, text, _ in self.kept.read(headers) if b"\0" not in text]:
            with suppress(OutOfTime):
                objects.put_first(by_touched_names(self.index, [o for o in objects.stale if o.edge in unchecked], old))

    def _compile(self, batch: Sequence[Edge]) -> StepResults:
        graph = self.objects.graph
        edges = with_prerequisites(graph, batch, (self.generated | made(graph)).difference(batch))
        self.objects.remove(edge for edge in edges if edge.is_object)
        done = self.runner.edges("compile", graph, edges, self._left)
        if ran_out(done):  # a compiler that was killed may have left half a file
            self.objects.remove(set(batch) - made(graph))
        return done

    def _link(self) -> Sorted:
        """A failure must hold if the linker discards all that stubs refer to, and a pass if it discards none."""
        objects, seconds = self.objects, max(self._left, 0) + LINK_SECONDS
        if objects.lacking:
            return Sorted()
        findings = self.trial.findings(seconds, anchored=False)
        # The audit's own findings, such as a missing kernel, say nothing while some objects are unchecked.
        found = self.judge.sort([one for one in findings if one.kind != "audit" or not objects.unchecked])
        if self.trial.collects_garbage and objects.stubbed and not (found.certain or found.doubtful):
            return Sorted(doubtful=[] if objects.unchecked else self.trial.findings(seconds, anchored=True))
        return found

    def _afford(self, edges: Sequence[Edge]) -> bool:
        """Adds these to the objects to compile, if the budget is likely to cover them all."""
        if not edges or self.objects.cost(edges) / self.runner.job.jobs > self._left:
            return False
        self.objects.distrust(edges)
        self.elsewhere.difference_update(edges)
        return True

    def _incomplete(self, doubtful: Sequence[Finding]) -> ComponentResult:
        objects, reasons = self.objects, []
        if left := set(objects.unchecked) - self.elsewhere:
            budget = f"the budget of {self.scope.budget:g} s"
            reasons.append(f"{budget} ran out with {counted(len(left), 'stale object')} to go")
        if others := self.elsewhere.intersection(objects.unchecked):
            reasons.append(f"other shards have {counted(len(others), 'stale object')}; `report` merges the verdicts")
        causes = dict.fromkeys(objects.indispensable[edge] for edge in objects.lacking)
        reasons += [f"the budget is too small for the objects that can have no stub: {one}" for one in list(causes)[:3]]
        if not objects.unchecked:  # old and new objects seldom fit together, so until then their faults say nothing
            if doubtful and self.trial.collects_garbage:
                reasons.append("with --gc-sections, the linker may discard a reference that a stub keeps")
            reasons += [f"not certain: {finding.message}" for finding in doubtful[:3]]
        links = "no link" if objects.lacking else "the links with no certain result" if doubtful else "all links"
        reasons.append(account(objects, links, self.runner.job.jobs))
        return ComponentResult("incomplete", reasons, remaining=remaining(objects))
