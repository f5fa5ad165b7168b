"""What a report says about a run, worked out once for the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

from pipeline.record.audit import KernelChange
from pipeline.record.comparison import Change, Comparison, PromiseCheck, TimingChange
from pipeline.record.marks import Mark
from pipeline.record.run import ComponentRecord, NotRun, Run, cells_failed_by_checks
from pipeline.record.source_notes import source_notes
from pipeline.record.sources import PatchRecord, SourceRecord
from pipeline.record.suites import Excused
from pipeline.report.grid import CellView, failed_step, grid_of
from pipeline.report.shared import Shared, share
from pipeline.report.wording import source_text
from pipeline.text import counted, listed

Tone = Literal["good", "bad", "warn", "plain"]

HTML_REPORT = "report.html"
MARKDOWN_REPORT = "report.md"
TONES: dict[str, Tone] = {
    **dict.fromkeys(("passed", "kept"), "good"),
    **dict.fromkeys(("failed", "broken", "conflict"), "bad"),
    **dict.fromkeys(("incomplete", "not-run", "not-checkable"), "warn"),
}


@dataclass(frozen=True)
class Fact:
    """One count beside the verdict, and the section that has the details."""

    tone: Tone
    text: str
    section: str


@dataclass(frozen=True)
class FailedStep:
    """A failed step that has no finding."""

    what: str
    reason: str
    log: str | None  # relative to the run's folder


@dataclass
class Spent:
    seconds: float = 0
    ran: int = 0
    reused: int = 0


class View:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.comparison = run.comparison or Comparison()
        worse = cells_failed_by_checks(run)
        self.cells = [CellView(cell, [why for why in worse if cell.id in worse[why]]) for cell in run.cells]
        self.grid = grid_of(self.cells)

    @property
    def headline(self) -> str:
        verdicts = Counter(cell.verdict for cell in self.run.cells)
        rest = [f"{verdicts[verdict]:,} {verdict}" for verdict in ("failed", "incomplete") if verdicts[verdict]]
        return ", ".join([f"{verdicts['passed']:,} of {counted(len(self.cells), 'cell')} passed", *rest])

    @property
    def baseline(self) -> str | None:
        return (self.comparison.baseline or self.run.baseline or "a baseline") if self.run.comparison else None

    @property
    def gate(self) -> Fact | None:
        """The release policy's answer, which may be no even for a run that passed."""
        if self.run.gate is None:
            return None
        return Fact("bad", "Release gate: not met", "") if self.run.gate else Fact("good", "Release gate: met", "")

    @property
    def first_cause(self) -> str | None:
        causes = [finding.message for finding in self.run.findings[:1]]
        causes += [step.item.what for step in self.failed_steps[:1]]
        return causes[0] if causes else None

    @cached_property
    def facts(self) -> list[Fact]:
        promises = Counter(promise.item.state for promise in self.promises)
        over = sum(bool(change.item.over_limit) for change in self.kernels)
        required = sum(step.required for cell in self.run.cells for step in cell.not_run)
        optional = sum(len(cell.not_run) for cell in self.run.cells) - required
        new, old, flaky = (len(self.marked(kind)) for kind in ("new", "already-failing", "flaky"))
        counts: list[tuple[Tone, int, str, str, str]] = [
            ("bad", len(self.run.findings) + len(self.failed_steps), "failure", "", "failures"),
            ("bad", new, "new failure", "", "history"),
            ("warn", old, "failure", "already on the branch", "history"),
            ("warn", flaky, "failure", "known to be flaky", "history"),
            ("bad", len(self.regressions), "test regression", "", "transitions"),
            ("bad", promises["broken"], "promise", "broken", "promises"),
            ("bad", over, "kernel", "over a limit", "kernels"),
            ("bad", sum(timing.blocking for timing in self.timings), "benchmark", "too slow", "timings"),
            ("warn", len(self.excused), "test failure", "excused", "waivers"),
            ("warn", required, "required step", "not run", "not-run"),
            ("good", len(self.comparison.fixed), "failure", "fixed", "fixed"),
            ("good", len(self.enabled), "test", "from skip to pass", "transitions"),
            ("good", promises["kept"], "promise", "kept", "promises"),
            ("warn", promises["not-checkable"], "promise", "not checkable", "promises"),
            ("warn", optional, "optional step", "not run", "not-run"),
            ("warn", len(self.run.unselected), "cell", "left out", "not-run"),
        ]
        return [Fact(tone, f"{counted(n, noun)} {end}".strip(), to) for tone, n, noun, end, to in counts if n]

    @cached_property
    def sources(self) -> list[Shared[tuple[str, SourceRecord]]]:
        return share(((part.name, part.source), cell) for cell, part in self._components() if part.source)

    @cached_property
    def patches(self) -> list[Shared[tuple[str, PatchRecord]]]:
        return share(((part.name, patch), cell) for cell, part in self._components() for patch in part.patches)

    @cached_property
    def promises(self) -> list[Shared[PromiseCheck]]:
        pairs = ((promise, promise.cell) for promise in self.run.promises)
        shared = share(pairs, lambda p: (p.component, p.patch, p.promise, p.state, p.detail))
        return sorted(shared, key=lambda promise: ("broken", "not-checkable", "kept").index(promise.item.state))

    @cached_property
    def failed_steps(self) -> list[Shared[FailedStep]]:
        explained = {(cell, f.component, f.kind == "test") for f in self.run.findings for cell in f.cells}
        pairs = []
        for cell, part in self._components():
            if part.status == "failed" and not {(cell, part.name, False), (cell, None, False)} & explained:
                log = next((stage.log for stage in part.stages if stage.status == "failed"), None)
                pairs.append((FailedStep(failed_step(part), part.reason, cell_path(cell, log)), cell))
        for record in self.run.cells:
            for suite in record.suites:
                if suite.status == "failed" and (record.id, suite.component, True) not in explained:
                    step = FailedStep(f"suite {suite.name} failed", suite.reason, cell_path(record.id, suite.log))
                    pairs.append((step, record.id))
        return share(pairs, lambda step: (step.what, step.reason))

    @cached_property
    def transitions(self) -> list[Shared[Change]]:
        """Regressions first, then the tests that a change enabled."""
        pairs = ((change, change.cell) for change in self.comparison.changes)
        shared = share(pairs, _change_key)
        return sorted(shared, key=lambda change: (not change.item.blocking, not _enabled(change.item)))

    @cached_property
    def regressions(self) -> list[Shared[Change]]:
        return [change for change in self.transitions if change.item.blocking]

    @cached_property
    def enabled(self) -> list[Shared[Change]]:
        return [change for change in self.transitions if _enabled(change.item)]

    @cached_property
    def still_failing(self) -> list[Shared[Change]]:
        return share(((change, change.cell) for change in self.comparison.still_failing), _change_key)

    @cached_property
    def excused(self) -> list[Shared[Excused]]:
        return share((one, cell.id) for cell in self.run.cells for suite in cell.suites for one in suite.excused)

    @cached_property
    def probed_skips(self) -> list[Shared[tuple[str, str, str]]]:
        """The suite, what running its skipped tests showed, and the entry of the skip list."""
        return share(
            ((suite.name, state, entry), cell.id)
            for state in ("stale", "unmatched", "needed")
            for cell in self.run.cells
            for suite in cell.suites
            for entry in getattr(suite, f"{state}_skips")
        )

    @cached_property
    def timings(self) -> list[TimingChange]:
        """Those over the limit first, and those within their spread last."""
        return sorted(self.comparison.timings, key=lambda t: (not t.blocking, t.verdict == "within-spread", -t.percent))

    @cached_property
    def kernels(self) -> list[Shared[KernelChange]]:
        pairs = ((msgspec.structs.replace(change, cell=None), change.cell) for change in self.comparison.kernels)
        return sorted(share(pairs), key=lambda change: not change.item.over_limit)

    @cached_property
    def not_run(self) -> list[Shared[NotRun]]:
        pairs = ((step, cell.id) for cell in self.run.cells for step in cell.not_run)
        return sorted(share(pairs), key=lambda step: not step.item.required)

    @cached_property
    def built(self) -> list[Shared[tuple[list[str], str | None]]]:
        """The components that built, and the label that qualifies them."""
        return share(((cell.built, cell.record.label), cell.record.id) for cell in self.cells if cell.built)

    @cached_property
    def spent(self) -> dict[str, Spent]:
        """By step, summed over cells, longest first."""
        steps = [(f"{p.name}: {s.name}", s.seconds, s.reused) for _, p in self._components() for s in p.stages]
        suites = [suite for cell in self.run.cells for suite in cell.suites if suite.status != "not-run"]
        steps += [(f"{suite.component}: suite {suite.name}", suite.seconds, suite.reused) for suite in suites]
        totals: dict[str, Spent] = {}
        for name, seconds, reused in steps:
            total = totals.setdefault(name, Spent())
            total.seconds += seconds
            total.reused += reused
            total.ran += not reused
        return dict(sorted(totals.items(), key=lambda entry: -entry[1].seconds))

    @property
    def cache(self) -> str:
        reused = sum(step.reused for step in self.spent.values())
        steps = reused + sum(step.ran for step in self.spent.values())
        hits, misses = (sum(p.compiler_cache.get(key, 0) for _, p in self._components()) for key in ("hits", "misses"))
        compiler = f"; compiler cache: {counted(hits, 'hit')}, {counted(misses, 'miss', 'misses')}"
        return f"{reused:,} of {counted(steps, 'step')} reused{compiler if hits or misses else ''}"

    @cached_property
    def notes(self) -> list[str]:
        """Each way in which this run differs from a plain build of the matrix's pins."""
        notes = [*self.run.notes, *source_notes(self.run.cells)]
        for toolchain in (cell.toolchain for cell in self.run.cells if cell.toolchain):
            notes += toolchain.notes
            if not toolchain.isolated and not any("not isolated" in note for note in toolchain.notes):
                notes.append(f"The {toolchain.executor} executor is not isolated: steps saw this machine's files.")
        for name, source in (shared.item for shared in self.sources):
            if source.overridden:
                notes.append(f"{name} was built from {source_text(source)}, not from the matrix's pin.")
        for suite in (suite for cell in self.run.cells for suite in cell.suites if suite.narrowed):
            notes.append(f"Suite {suite.name} ran only {listed(suite.narrowed)}, which does not stand for all of it.")
        return list(dict.fromkeys(notes))

    def marked(self, kind: str) -> list[Shared[Mark]]:
        return [shared for shared in self._marks if shared.item.mark == kind]

    @cached_property
    def _marks(self) -> list[Shared[Mark]]:
        return share(((mark, mark.cell) for mark in self.run.marks or ()), lambda m: (m.test, m.finding, m.text))

    def where(self, cells: list[str], most: int = 6) -> str:
        """The cells in words, by name unless they are all of them."""
        if 1 < len(cells) == len(self.cells) and set(cells) == {cell.id for cell in self.run.cells}:
            return f"all {len(cells):,} cells"
        return listed(cells if len(cells) <= most + 1 else [*cells[:most], f"{len(cells) - most:,} more"])

    def _components(self) -> Iterator[tuple[str, ComponentRecord]]:
        return ((cell.id, component) for cell in self.run.cells for component in cell.components)


def cell_path(cell_id: str, relative: str | None) -> str | None:
    """A file of a cell, as seen from the run's folder."""
    return f"cells/{cell_id}/{relative}" if relative else None


def _change_key(c: Change) -> Hashable:
    return c.test, c.tests, c.suite, c.before, c.after, c.reason, c.excuse, c.blocking, c.promised_by


def _enabled(change: Change) -> bool:
    return change.before == "skip" and change.after == "pass"
