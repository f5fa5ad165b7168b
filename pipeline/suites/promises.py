"""Whether each patch did what it promised, on each cell."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

from pipeline.binaries.names import qualified_name
from pipeline.config.pins import Patch
from pipeline.plan.cells import Cell
from pipeline.record.audit import FileAudit
from pipeline.record.comparison import PromiseCheck
from pipeline.record.findings import Finding, missing_symbol_id
from pipeline.record.folder import AUDIT, INVENTORY, RunFolder, read_json
from pipeline.record.run import CellRecord, Run
from pipeline.record.suites import PASSING, Result
from pipeline.suites.comparing import Side, cell_side
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.symbol_uses import use_of
from pipeline.text import counted

_Answer = tuple[Literal["kept", "broken", "not-checkable"], str]
_Uses = Callable[[str, str], dict[str, str]]  # for a component and a symbol, what each cell's objects do with it
_WANTS_A_GPU = re.compile(
    r"gpu|gfx\d|\bsm_?\d|\b(cuda|hip|rocm) (is )?(not |un)available|\b(no|needs|requires) (an? )?(\w+ )?(cuda|device)",
    re.IGNORECASE,
)
_WANTS_TWO_GPUS = re.compile(r"multi-?gpu|device count|\b(two|[2-9]) (\w+ )?(gpus|devices)|second gpu", re.IGNORECASE)


@dataclass
class _CellEvidence:
    """What one run knows of one cell."""

    folder: RunFolder
    run: Run
    cell: CellRecord

    @cached_property
    def side(self) -> Side:
        return cell_side(self.folder, self.run, self.cell)

    def matching(self, pattern: str) -> Iterator[tuple[str, str, Result]]:
        """By suite and test. A file that was skipped or failed as a whole stands for the tests in it."""
        patterns = Patterns([pattern])
        file = Patterns([pattern.partition("::")[0]] if "::" in pattern and not pattern.startswith("*") else [])
        for suite, results in self.side.suites.items():
            for test, result in results.tests.items():
                if patterns.selecting(test) or ("::" not in test and file.selecting(test)):
                    yield str(suite), test, result

    def lacks(self, symbol: str) -> bool:
        wanted = missing_symbol_id(symbol)
        findings = [finding for finding in self.run.findings if self.cell.id in finding.cells]
        findings += [finding for component in self.cell.components for finding in component.findings]
        return any(f.id == wanted or (_is_of_missing_symbols(f) and _includes(f.symbols, symbol)) for f in findings)


def _uses_by_cell(folder: RunFolder, run: Run, component: str, symbol: str) -> dict[str, str]:
    files = {cell.id: folder.component(cell.id, component) / INVENTORY for cell in run.cells}
    return {cell: use for cell, file in files.items() if (use := use_of(symbol, file))}


def check_promises(
    cells: Sequence[Cell], folder: RunFolder, run: Run, baseline: tuple[RunFolder, Run] | None
) -> list[PromiseCheck]:
    """Also names the patch in each change of `run.comparison` that one promised."""
    records, checks = {record.id: record for record in run.cells}, []
    uses = cache(partial(_uses_by_cell, folder, run))  # so that cells share one reading of the inventories
    earlier = {frozenset(old.axes.items()): old for old in baseline[1].cells} if baseline else {}
    for cell in (cell for cell in cells if cell.id in records):
        now, before = _CellEvidence(folder, run, records[cell.id]), None
        if baseline and (old := earlier.get(frozenset(now.cell.axes.items()))):
            before = _CellEvidence(*baseline, old)
        for name, patch, tests, symbols in _promises(cell):
            answers = [(test, _check_tests(test, cell, name, now, before)) for test in tests]
            answers += [(symbol, _check_symbol(qualified_name(symbol), name, now, before, uses)) for symbol in symbols]
            checks += [
                PromiseCheck(
                    patch=patch.name, component=name, cell=cell.id, promise=promise, state=state, detail=detail
                )
                for promise, (state, detail) in answers
            ]
    _mark_promised_changes(cells, run)
    return checks


def _promises(cell: Cell) -> Iterator[tuple[str, Patch, list[str], list[str]]]:
    for name, component in cell.components.items():
        for patch in component.patches:
            if patch.promises and cell.matches(patch.promises.when):
                yield name, patch, patch.promises.tests, patch.promises.symbols


def _mark_promised_changes(cells: Sequence[Cell], run: Run) -> None:
    promised = {
        cell.id: [(patch.name, Patterns(tests)) for _, patch, tests, _ in _promises(cell) if tests] for cell in cells
    }
    for change in run.comparison.changes if run.comparison else ():
        if change.after in PASSING and change.before not in (*PASSING, "not-run"):
            patches = promised.get(change.cell or "", ())
            change.promised_by = next((name for name, tests in patches if tests.selecting(change.test)), None)


def _unbuilt(component: str, now: _CellEvidence) -> str | None:
    built = any(record.name == component and record.status == "passed" for record in now.cell.components)
    return None if built else f"{component} was not built"


def _check_tests(pattern: str, cell: Cell, component: str, now: _CellEvidence, before: _CellEvidence | None) -> _Answer:
    found = list(now.matching(pattern))
    if not found:
        return _no_match(cell, component, now)
    if failed := next(((test, result) for _, test, result in found if result.state == "fail"), None):
        return "broken", f"{failed[0]} fails: {failed[1].reason}"
    passing = {test for _, test, result in found if result.state in PASSING}
    rest = [(suite, test, result) for suite, test, result in found if test not in passing]
    for suite, test, result in rest:
        if result.state == "xfail":
            return "broken", f"{test} is still expected to fail"
        if result.state == "skip" and not _skipped_for_gpus(result.reason, suite, now):
            return "broken", f"{test} is still skipped: {result.reason}"
    if rest:
        return "not-checkable", f"{len(passing):,} pass, and {len(rest):,} did not run here: {rest[0][2].reason}"
    if unfinished := sorted({suite for suite, _, _ in found if suite in now.side.unfinished}):
        suite = unfinished[0]
        return "not-checkable", f"{len(passing):,} pass, but in suite {suite} {now.side.unfinished[suite]}"
    return "kept", f"{counted(len(passing), 'test passes', 'tests pass')}{_baseline_states(pattern, before)}"


def _no_match(cell: Cell, component: str, now: _CellEvidence) -> _Answer:
    if unbuilt := _unbuilt(component, now):
        return "not-checkable", unbuilt
    for suite in cell.suites:
        if why := now.side.unfinished.get(suite) if suite in now.side.suites else "it did not run":
            return "not-checkable", f"no test that ran matches, and suite {suite} may have one: {why}"
    return ("broken", "no test matches") if cell.suites else ("not-checkable", "the cell has no suites")


def _skipped_for_gpus(reason: str, suite: str, now: _CellEvidence) -> bool:
    gpus = max(len(record.gpus) for record in now.cell.suites if record.name == suite)
    return bool((gpus == 0 and _WANTS_A_GPU.search(reason)) or (gpus < 2 and _WANTS_TWO_GPUS.search(reason)))


def _baseline_states(pattern: str, before: _CellEvidence | None) -> str:
    states = Counter(result.state for _, _, result in before.matching(pattern)) if before else None
    if not states:
        return ""
    return "; on the baseline: " + ", ".join(f"{number:,} {state}" for state, number in states.most_common())


def _check_symbol(
    symbol: str, component: str, now: _CellEvidence, before: _CellEvidence | None, uses: _Uses
) -> _Answer:
    if now.lacks(symbol):
        return "broken", "it is still undefined"
    if unbuilt := _unbuilt(component, now):
        return "not-checkable", unbuilt
    audit = now.folder.component(now.cell.id, component) / AUDIT
    if not audit.is_file():
        return "not-checkable", f"{component} was not audited"
    for file in read_json(audit, list[FileAudit]):
        if _includes(file.unresolved, symbol):
            return "broken", f"it is undefined in {file.path}"
        if _includes(file.external, symbol):
            return "not-checkable", f"{file.path} leaves it to a library that was not audited"
    # A misspelt name is never undefined either, so something must show that the symbol exists.
    if before and before.lacks(symbol):
        return "kept", "it links, and was undefined on the baseline"
    if not (used := uses(component, symbol)):
        advice = "one in a cell that was left out may" if now.run.unselected else "check its spelling"
        return "not-checkable", f"no object is known to define it or refer to it; {advice}"
    if now.cell.id in used:
        return "kept", used[now.cell.id]
    other = next(iter(used))
    return "kept", f"nothing lacks it here, and in {other} {used[other]}"


def _is_of_missing_symbols(finding: Finding) -> bool:
    """Other faults of a link name symbols too, such as one that is defined twice."""
    return bool(finding.symbols) and finding.id == missing_symbol_id(qualified_name(finding.symbols[0]))


def _includes(symbols: Sequence[str], wanted: str) -> bool:
    last = wanted.rpartition("::")[2]
    return any(last in symbol and qualified_name(symbol) == wanted for symbol in symbols)
