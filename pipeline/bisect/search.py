"""The search: check the ends, narrow with `git bisect`, and confirm the answer with real builds."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from pipeline.bisect.ends import choose_extension_symptom, choose_symptom
from pipeline.bisect.graph import CommitGraph, Verdict, narrow, short
from pipeline.bisect.probing import Prober, extensions_of, prober_for
from pipeline.bisect.request import Bisection, BisectRequest, Means, Probe
from pipeline.bisect.subjects import RocmVersions, subject_of
from pipeline.bisect.symptoms import BuildFailure, Built, Judgement, Symptom
from pipeline.errors import BadInput
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, requested, select
from pipeline.record.findings import Finding
from pipeline.record.folder import RunFolder, write_json
from pipeline.record.preflight import RECORD as PREFLIGHT_RECORD
from pipeline.run.folders import new_run_folder
from pipeline.runtime.context import Context
from pipeline.store.entries import remove_folder
from pipeline.text import counted, listed

RECORD, BAD_RUN, GOOD_RUN = "bisect.json", "bad", "good"
_SWAPPED: dict[Verdict, Verdict] = {"good": "bad", "bad": "good", "skip": "skip"}  # git looks for the first bad one


def bisect(new_context: Callable[[], Context], request: BisectRequest) -> Bisection:
    context, cell = new_context(), _the_cell(request)
    subject = subject_of(context, request, cell)
    graph = subject.graph
    for commit in request.skips:
        if commit not in graph.parents or commit == graph.bad:
            raise BadInput(f"--skip {short(commit)} is not between --good and --bad")
    if request.out:
        _clear(request.out)
    with prober_for(new_context, request, subject, cell) as prober:
        if request.preflight_only:
            search: _Search = _ExtensionSearch(prober, graph, choose_extension_symptom(prober), False, context.notify)
        else:
            # An inventory says nothing about another ROCm.
            uses_preflight = request.preflight and bool(request.component)
            search = _Search(prober, graph, choose_symptom(prober), uses_preflight, context.notify)
        context.notify(f"following {search.symptom.finding.id}: {search.symptom.finding.message}")
        candidates, parents = search.run()
        return _write(search, candidates, parents, request.out or new_run_folder(None, "bisect").path)


def _the_cell(request: BisectRequest) -> Cell:
    moving = request.component
    cell, *others = select(requested(plan_cells(request.matrix), [moving] if moving else []), [request.cell])
    if others:
        raise BadInput(f"--cell must name one cell, but '{request.cell}' matches {cell.id}, {others[0].id}...")
    if moving and moving not in cell.components:
        raise BadInput(f"{cell.id} does not build {moving}; it has {listed(cell.components)}")
    if request.test and not cell.suites:
        raise BadInput(f"--test: {cell.id} has no suites")
    if request.preflight_only and not extensions_of(cell, moving):
        raise BadInput(f"--preflight-only judges torch extensions, but {moving} is not one and none needs it")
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
    means: ClassVar[Means] = "build"  # what decides a commit's verdict in the end

    def run(self) -> tuple[list[str], list[str]]:
        """Returns the candidates and their parents. If a build overturns a verdict, the search starts again."""
        graph, request = self.graph, self.prober.request
        old = "bad" if request.find_fix else "good"
        for end in (request.bad, request.good):
            self._decide(end)
        while True:
            candidates = narrow(graph, self.prober.folder / "shape.git", self._judge)
            before = dict.fromkeys(parent for commit in candidates for parent in graph.parents[commit])
            parents = [parent for parent in before if parent not in candidates]
            if not all(map(self._confirm, [*reversed(candidates), *parents])):
                continue
            # Around a merge, git gives a parent the verdict of a later commit.
            if not (doubt := next((step for step in map(self._decide, parents) if step.verdict != old), None)):
                return candidates, parents
            self.notes.append(
                f"{short(doubt.commit)} is an ancestor of a {old} commit, but is not {old} itself ({doubt.reason}). "
                "So only one line of history was searched, with each merge standing for its branch."
            )
            graph = graph.one_line()

    def _judge(self, commit: str, left: int) -> Verdict:
        taken = len(self.steps)
        step = self.steps.get((commit, "build")) or self._by_preflight(commit) or self._decide(commit)
        if len(self.steps) > taken:
            way, among = f"{step.by}, resumed" if step.resumed else step.by, counted(left, self.prober.subject.noun)
            self.notify(f"{short(commit)} of {among}: {step.verdict} ({way}): {step.reason}")
        return _SWAPPED[step.verdict] if self.prober.request.find_fix else step.verdict

    def _confirm(self, commit: str) -> bool:
        """False if a first real build overturns what preflight said."""
        quick = self.steps.get((commit, "preflight"))
        if not quick or (commit, "build") in self.steps:
            return True
        real = self._decide(commit)
        # A build stops at its first fault and preflight need not, so they may well differ on a skip.
        if {quick.verdict, real.verdict} == {"good", "bad"}:
            self.trusts_preflight = False
            self.notes.append(
                f"Preflight judged {short(commit)} {quick.verdict}, but its build is {real.verdict}. "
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

    def _decide(self, commit: str) -> Probe:
        if commit in self.prober.request.skips:
            return self._note(commit, "request", Judgement("skip", "--skip names it"))
        try:
            judgement = self._judgement(commit)
        except BadInput as error:  # such as a submodule's commit that was never pushed
            judgement = Judgement("skip", f"its source is unusable: {error}")
        return self._note(commit, self.means, judgement)

    def _judgement(self, commit: str) -> Judgement:
        return self.symptom.judge(self.built(commit))

    def keep(self, commit: str, folder: Path) -> tuple[Path, Finding | None]:
        """Copies the commit's evidence. Returns the folder to read, and the followed finding as it is there."""
        shutil.copytree(self.built(commit).folder.path, folder, symlinks=True, dirs_exist_ok=True)
        kept = Built(RunFolder(folder))
        finding = kept.finding(self.symptom.finding.id)
        if finding and isinstance(self.prober.subject, RocmVersions):
            finding.reproduce = ["rocm-pipeline", "build", "--from", str(folder), "--cell", self.prober.cell.id]
        return kept.tested.path, finding

    def built(self, commit: str) -> Built:
        return self.prober.build(commit, following=self.symptom)

    def _note(self, commit: str, by: Means, judgement: Judgement) -> Probe:
        subject, (verdict, reason) = self.graph.subjects[commit], judgement
        resumed = by != "request" and (commit, by) not in self.prober.fresh
        step = Probe(commit=commit, subject=subject, verdict=verdict, by=by, reason=reason, resumed=resumed)
        return self.steps.setdefault((commit, by), step)


class _ExtensionSearch(_Search):
    """The preflight of extensions decides each commit, and nothing is built."""

    means = "preflight"

    def _judgement(self, commit: str) -> Judgement:
        assert isinstance(self.symptom, BuildFailure)
        return self.symptom.judge_by_preflight(self.prober.check_extensions(commit))

    def keep(self, commit: str, folder: Path) -> tuple[Path, Finding | None]:
        record = replace(self.prober.check_extensions(commit), folder=str(folder))
        shutil.copytree(self.prober.place(commit, self.means), folder, symlinks=True, dirs_exist_ok=True)
        write_json(folder / PREFLIGHT_RECORD, record)
        finding = next((each for each in record.findings if each.id == self.symptom.finding.id), None)
        if finding and self.prober.request.project:  # `preflight --extension` reads the folder, not a commit
            finding.reproduce = []
        return folder, finding


def _clear(out: Path) -> None:
    """Runs before the search, so that an unusable --out is refused before any build."""
    for name in (BAD_RUN, GOOD_RUN):
        if (out / name / PREFLIGHT_RECORD).is_file() and (out / RECORD).is_file():  # of an earlier search
            remove_folder(out / name / "cells")
            (out / name / PREFLIGHT_RECORD).unlink()
        new_run_folder(out / name, name)
    (out / RECORD).unlink(missing_ok=True)


def _write(search: _Search, candidates: Sequence[str], parents: Sequence[str], out: Path) -> Bisection:
    request, answer = search.prober.request, None if candidates[1:] else candidates[0]
    last, parent = (GOOD_RUN, BAD_RUN) if request.find_fix else (BAD_RUN, GOOD_RUN)
    run, in_run = search.keep(candidates[-1], out.resolve() / last)
    parent_run, in_parent = search.keep(parents[0], out.resolve() / parent)
    bisection = Bisection(
        verdict="incomplete" if not answer else "passed" if request.find_fix else "failed",
        first_bad=None if request.find_fix else answer,
        first_fixed=answer if request.find_fix else None,
        candidates=list(candidates),
        finding=in_run or in_parent or search.symptom.finding,
        good=request.good,
        bad=request.bad,
        commits=len(search.graph.parents),
        steps=list(search.steps.values()),
        notes=search.notes,
        run=str(run),
        parent_run=str(parent_run),
    )
    write_json(out / RECORD, bisection)
    return bisection
