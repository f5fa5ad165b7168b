"""Compiles a configured workspace's stale objects and links them with stubs, within a budget."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.inventory.generators import generators, with_prerequisites
from pipeline.inventory.kept_files import KeptFiles
from pipeline.inventory.ninja import Edge
from pipeline.inventory.stale import changed_files
from pipeline.inventory.tree import SOURCES, BuildTree
from pipeline.preflight import shards
from pipeline.preflight.account import account, remaining
from pipeline.preflight.certainty import LinkFaults, LinkJudge
from pipeline.preflight.definition_search import DefinitionSearch
from pipeline.preflight.ninja_subset import StepRunner, made, ran_out
from pipeline.preflight.objects import PreflightObjects
from pipeline.preflight.results import ComponentResult, failure, incomplete
from pipeline.preflight.reuse import restore_unchanged
from pipeline.preflight.source_index import OutOfTime, SourceIndex
from pipeline.preflight.touched_names import by_touched_names
from pipeline.preflight.trial_link import TrialLink
from pipeline.record.findings import Finding
from pipeline.record.folder import KEPT_FILES
from pipeline.record.inventory import Inventory
from pipeline.runtime.steps import StepResults
from pipeline.text import counted

DEFAULT_BUDGET = 90
LINK_SECONDS = 120  # links may go past the budget by this much: without them, all that was compiled is wasted
_FEW = 16  # up to this many objects, compiling them is quicker than choosing their order


@dataclass(frozen=True, kw_only=True)
class Scope:
    """How much of a component this preflight is to check."""

    budget: float
    inputs: str = ""  # a digest of the build and of the inventory, which shards must agree on
    shard: tuple[int, int] | None = None
    from_shards: Sequence[Path] = ()  # their folders of this component


def examine(runner: StepRunner, tree: BuildTree, inventory: Inventory, earlier: Path, scope: Scope) -> ComponentResult:
    """`earlier` is the component's folder in the inventory's run."""
    kept = KeptFiles(earlier / KEPT_FILES, inventory.kept_files)
    deadline, graph = time.monotonic() + scope.budget, tree.graph
    early = generators(graph)
    restored = restore_unchanged(tree, inventory, kept, early)
    to_run = with_prerequisites(graph, [edge for edge in early if edge.generates], restored)
    done = runner.generate(to_run, deadline)
    if ran_out(done):
        steps = f"{len(made(graph) & set(to_run)):,} of {counted(len(to_run), 'step')}"
        reason = f"the budget of {scope.budget:g} s ran out while sources were being generated"
        return incomplete(reason, f"checked the configuration, {steps} that generate sources")
    if not done.ok:
        return failure(done.findings)
    if early:
        tree.refresh()
    objects, finished = PreflightObjects(tree, inventory, restored), restored.union(to_run)
    trial, index = TrialLink(runner, objects, finished, earlier), SourceIndex(tree, inventory, deadline)
    judge = LinkJudge(objects, DefinitionSearch(index, graph))
    result = _FaultSearch(runner, objects, trial, judge, index, kept, finished, scope, deadline).run()
    result.checked, result.symbols = objects.checked, list(objects.shapes.values())
    objects.remove(objects.unchecked)  # their stubs are out of date
    return result


@dataclass
class _FaultSearch:
    runner: StepRunner
    objects: PreflightObjects
    trial: TrialLink
    judge: LinkJudge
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
            faults = [] if objects.blocking_links else self.trial.findings(seconds, anchored=anchored)
            linked = not (faults or objects.blocking_links or set(objects.unchecked) - self.elsewhere)
            result.shard = shards.shard_part(objects, parts, number, plan, linked=linked)
            if objects.blocking_links or not all(fault.symbols or fault.kind == "audit" for fault in faults):
                return result  # stubs of its objects would hide a fault that is not in their symbols
        shards.save_symbols(objects, plan, self.runner.task.folder)
        return result

    def _search(self) -> ComponentResult:
        """Compiles in batches that double, and links after each one that could change the answer."""
        objects, size, last = self.objects, self.runner.job.jobs, None
        self._add_if_affordable(objects.blocking_links)
        while True:
            batch = self._batch(size, last.deciding if last else ()) if self._left > 0 else []
            was_blocked, compiled = bool(objects.blocking_links), self._compile(batch)
            differs = objects.take_compiled()
            if not compiled.ok and not ran_out(compiled):
                return failure(compiled.findings)
            if last is None or differs or was_blocked or last.doubtful or not objects.unchecked:
                last = self._link()
            if last.certain:
                return ComponentResult("will-fail", findings=last.certain)
            if not (objects.unchecked or objects.blocking_links or last.doubtful):
                return ComponentResult("no-fault-found")
            spent = ran_out(compiled) or self._left <= 0
            if objects.unchecked:
                goes_on = bool(last.deciding or set(objects.unchecked) - self.elsewhere)
            else:  # where stubs leave a doubt, a small build can remove it by doing without them
                goes_on = self._add_if_affordable(objects.stubbed)
            if spent or not goes_on:
                return self._incomplete(last.doubtful)
            size *= 2

    def _batch(self, size: int, deciding: Sequence[Edge]) -> list[Edge]:
        """Edited files, and objects that decide a doubtful fault, go before those that are merely stale."""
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
        done = self.runner.edges("compile", edges, self._left)
        if ran_out(done):  # a compiler that was killed may have left half a file
            self.objects.remove(set(batch) - made(graph))
        return done

    def _link(self) -> LinkFaults:
        """A failure must hold if the linker discards all that stubs refer to, and a pass if it discards none."""
        objects, seconds = self.objects, max(self._left, 0) + LINK_SECONDS
        if objects.blocking_links:
            return LinkFaults()
        findings = self.trial.findings(seconds, anchored=False)
        # The audit's own findings, such as a missing kernel, say nothing while some objects are unchecked.
        found = self.judge.classify([one for one in findings if one.kind != "audit" or not objects.unchecked])
        is_clean = not (found.certain or found.doubtful or objects.unchecked)
        if is_clean and self.trial.collects_garbage and objects.stubbed:
            return LinkFaults(doubtful=self.trial.findings(seconds, anchored=True))
        return found

    def _add_if_affordable(self, edges: Sequence[Edge]) -> bool:
        """Adds these to the objects to compile, if the budget is likely to cover them all."""
        if not edges or self.objects.cost(edges) / self.runner.job.jobs > self._left:
            return False
        self.objects.add_to_compile(edges)
        self.elsewhere.difference_update(edges)
        return True

    def _incomplete(self, doubtful: Sequence[Finding]) -> ComponentResult:
        objects, reasons = self.objects, []
        if left := set(objects.unchecked) - self.elsewhere:
            budget = f"the budget of {self.scope.budget:g} s"
            reasons.append(f"{budget} ran out with {counted(len(left), 'stale object')} to go")
        if others := self.elsewhere.intersection(objects.unchecked):
            reasons.append(f"other shards have {counted(len(others), 'stale object')}; `report` merges the verdicts")
        causes = dict.fromkeys(objects.without_stub[edge] for edge in objects.blocking_links)
        reasons += [f"the budget is too small for the objects that can have no stub: {one}" for one in list(causes)[:3]]
        if not objects.unchecked:  # old and new objects seldom fit together, so until then their faults say nothing
            if doubtful and self.trial.collects_garbage:
                reasons.append("with --gc-sections, the linker may discard a reference that a stub keeps")
            reasons += [f"not certain: {finding.message}" for finding in doubtful[:3]]
        links = "no link" if objects.blocking_links else "the links with no certain result" if doubtful else "all links"
        reasons.append(account(objects, links, self.runner.job.jobs))
        return ComponentResult("incomplete", reasons, remaining=remaining(objects))
