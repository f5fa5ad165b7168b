"""The search: check the ends, narrow with `git bisect`, and confirm the answer with real builds."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.bisect.ends import choose_symptom
from pipeline.bisect.graph import CommitGraph, Verdict, narrow
from pipeline.bisect.probing import Prober, prober_for
from pipeline.bisect.request import Bisection, BisectRequest, Means, Probe
from pipeline.bisect.symptoms import BuildFailure, Built, Judgement, Symptom
from pipeline.errors import BadInput
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested, select
from pipeline.record.folder import RunFolder, write_json
from pipeline.run.folders import new_run_folder
from pipeline.runtime.context import Context
from pipeline.sources.history import history
from pipeline.text import counted, listed

RECORD, BAD_RUN, GOOD_RUN = "bisect.json", "bad", "good"


def bisect(new_context: Callable[[], Context], request: BisectRequest) -> Bisection:
    context, cell = new_context(), _the_cell(request)
    with history(context.trees.objects, request.repository, context.notify, request.good, request.bad) as commits:
        graph = CommitGraph.between(commits, request.good, request.bad)
    for commit in request.skips:
        if commit not in graph.parents or commit == graph.bad:
            raise BadInput(f"--skip {commit[:12]} is not between --good and --bad")
    if request.out:
        _clear(request.out)
    with prober_for(new_context, request, cell) as prober:
        symptom = choose_symptom(prober, graph.good, graph.bad)
        context.notify(f"following {symptom.finding.id}: {symptom.finding.message}")
        search = _Search(prober, graph, symptom, request.preflight, context.notify)
        candidates, parents = search.run()
        return _write(search, candidates, parents, request.out or new_run_folder(None, "bisect").path)


def _the_cell(request: BisectRequest) -> Cell:
    cell, *others = select(requested(plan_cells(request.matrix), [request.component]), [request.cell])
    if others:
        raise BadInput(f"--cell must name one cell, but '{request.cell}' matches {cell.id}, {others[0].id}...")
    if request.component not in cell.components:
        raise BadInput(f"{cell.id} does not build {request.component}; it has {listed(cell.components)}")
    if request.test and not cell.suites:
        raise BadInput(f"--test: {cell.id} has no suites")
    return cell


@dataclass
class _Search:
    prober: Prober
    graph: CommitGraph
    symptom: Symptom
    trusts_preflight: bool
    notify: Callable[[str], None]
    steps: dict[tuple[str, str], Probe] = field(default_factory=dict)  # by commit and means, in the order taken
    notes: list[str] = field(default_factory=list)

    def run(self) -> tuple[list[str], list[str]]:
        """The candidates and the commits right before them. Each round repeats the last as far as it was right."""
        graph = self.graph
        for end in (graph.bad, graph.good):
            self._by_build(end)
        while True:
            candidates = narrow(graph, self.prober.folder / "shape.git", self._judge)
            before = dict.fromkeys(parent for commit in candidates for parent in graph.parents[commit])
            parents = [parent for parent in before if parent not in candidates]
            if not all(map(self._confirm, [*reversed(candidates), *parents])):
                continue
            # Around a merge, git takes a parent for good because a later commit is.
            if not (doubt := next((step for step in map(self._by_build, parents) if step.verdict != "good"), None)):
                return candidates, parents
            self.notes.append(
                f"{doubt.commit[:12]} is an ancestor of a good commit, but is not good itself ({doubt.reason}). "
                "So only one line of history was searched, with each merge standing for its branch."
            )
            graph = graph.one_line()

    def _judge(self, commit: str, left: int) -> Verdict:
        taken = len(self.steps)
        step = self.steps.get((commit, "build")) or self._by_preflight(commit) or self._by_build(commit)
        if len(self.steps) > taken:
            way, among = f"{step.by}, resumed" if step.resumed else step.by, counted(left, "commit")
            self.notify(f"{commit[:12]} of {among}: {step.verdict} ({way}): {step.reason}")
        return step.verdict

    def _confirm(self, commit: str) -> bool:
        """False if a first real build overturns what preflight said."""
        quick = self.steps.get((commit, "preflight"))
        if not quick or (commit, "build") in self.steps:
            return True
        real = self._by_build(commit)
        # A build stops at its first fault and preflight need not, so they may well differ on a skip.
        if {quick.verdict, real.verdict} == {"good", "bad"}:
            self.trusts_preflight = False
            self.notes.append(
                f"Preflight judged {commit[:12]} {quick.verdict}, but its build is {real.verdict}. "
                "So the search was done again with builds alone."
            )
        return quick.verdict == real.verdict

    def _by_preflight(self, commit: str) -> Probe | None:
        symptom, prober = self.symptom, self.prober
        usable = self.trusts_preflight and commit not in prober.request.skips
        if not (usable and isinstance(symptom, BuildFailure) and symptom.foreseeable):
            return None
        # The latest good build is the nearest, so its inventory leaves the least to compile.
        nearest = [step.commit for step in self.steps.values() if (step.by, step.verdict) == ("build", "good")][-1]
        try:
            prediction = prober.preflight(commit, symptom.finding.component or "", self.built(nearest))
        except BadInput:
            return None
        judgement = symptom.foresee(prediction)
        return self._note(commit, "preflight", judgement) if judgement else None

    def _by_build(self, commit: str) -> Probe:
        if commit in self.prober.request.skips:
            return self._note(commit, "request", Judgement("skip", "--skip names it"))
        try:
            built = self.built(commit)
        except BadInput as error:  # such as a submodule's commit that was never pushed
            return self._note(commit, "build", Judgement("skip", f"its source is unusable: {error}"))
        return self._note(commit, "build", self.symptom.judge(built))

    def built(self, commit: str) -> Built:
        return self.prober.build(commit, following=self.symptom)

    def _note(self, commit: str, by: Means, judgement: Judgement) -> Probe:
        subject, (verdict, reason) = self.graph.subjects[commit], judgement
        resumed = by != "request" and (commit, by) not in self.prober.fresh
        step = Probe(commit=commit, subject=subject, verdict=verdict, by=by, reason=reason, resumed=resumed)
        return self.steps.setdefault((commit, by), step)


def _clear(out: Path) -> None:
    """Before the search, so that a folder that cannot take the answer costs no builds."""
    for name in (BAD_RUN, GOOD_RUN):
        new_run_folder(out / name, name)
    (out / RECORD).unlink(missing_ok=True)


def _write(search: _Search, candidates: Sequence[str], parents: Sequence[str], out: Path) -> Bisection:
    def keep(commit: str, name: str) -> Built:
        copy = RunFolder(out.resolve() / name)
        shutil.copytree(search.built(commit).folder.path, copy.path, symlinks=True, dirs_exist_ok=True)
        return Built(copy)

    bad, good, followed = keep(candidates[-1], BAD_RUN), keep(parents[0], GOOD_RUN), search.symptom.finding
    bisection = Bisection(
        verdict="incomplete" if candidates[1:] else "failed",
        first_bad=None if candidates[1:] else candidates[0],
        candidates=list(candidates),
        finding=bad.finding(followed.id) or followed,
        good=search.graph.good,
        bad=search.graph.bad,
        commits=len(search.graph.parents),
        steps=list(search.steps.values()),
        notes=search.notes,
        run=str(bad.tested.path),
        parent_run=str(good.tested.path),
    )
    write_json(out / RECORD, bisection)
    return bisection
