"""How a run differs from its baseline: inputs, tests, findings that are gone, and kernel code."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pipeline.config.matrix import Component
from pipeline.plan.cells import Cell
from pipeline.record.audit import FileAudit, KernelChange
from pipeline.record.comparison import Comparison, InputChange
from pipeline.record.findings import Finding, missing_symbol_id
from pipeline.record.folder import AUDIT, Opened, RunFolder, read_json
from pipeline.record.inputs import component_inputs, input_differences
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.run.findings import explained_findings
from pipeline.suites.comparing import compare_runs


@dataclass(frozen=True)
class _Pair:
    """One component of one cell, in both runs."""

    planned: Component
    cell_before: CellRecord
    cell: CellRecord
    before: ComponentRecord
    after: ComponentRecord


def compare_with_baseline(cells: Sequence[Cell], baseline: Opened, current: Opened) -> Comparison:
    pairs = list(_pairs(cells, baseline[1], current[1]))
    comparison = compare_runs(*baseline, *current)
    comparison.baseline = current[1].baseline or ""
    comparison.inputs = _input_changes(pairs)
    comparison.fixed = _fixed(explained_findings(*baseline), pairs)
    comparison.kernels = [change for pair in pairs for change in _kernel_changes(pair, baseline[0], current[0])]
    return comparison


def _pairs(cells: Sequence[Cell], before: Run, after: Run) -> Iterator[_Pair]:
    planned = {cell.id: cell for cell in cells}
    earlier = {frozenset(cell.axes.items()): cell for cell in before.cells}
    for cell in after.cells:
        if then := earlier.get(frozenset(cell.axes.items())):
            was = {component.name: component for component in then.components}
            for now in cell.components:
                if now.name in was:
                    yield _Pair(planned[cell.id].components[now.name], then, cell, was[now.name], now)


def _differences(pair: _Pair) -> Iterator[tuple[str, str | None, str | None]]:
    return input_differences(component_inputs(pair.cell_before, pair.before), component_inputs(pair.cell, pair.after))


def _input_changes(pairs: Sequence[_Pair]) -> list[InputChange]:
    cells: dict[tuple[str, str, str | None, str | None], list[str]] = defaultdict(list)
    for pair in pairs:
        for difference in _differences(pair):
            cells[pair.after.name, *difference].append(pair.cell.id)
    return [
        InputChange(component=component, what=what, before=before, after=after, cells=ids)
        for (component, what, before, after), ids in cells.items()
    ]


def _fixed(findings: Sequence[Finding], pairs: Sequence[_Pair]) -> list[Finding]:
    """Only a build that passes shows that a failure is gone. Tests that were fixed show as transitions."""
    fixed = []
    for finding in findings:
        fixed_in = [
            pair
            for pair in pairs
            if pair.after.status == "passed" and any(found.id == finding.id for found in pair.before.findings)
        ]
        if fixed_in and finding.kind != "infrastructure":  # a patch cannot have fixed the baseline's machine
            patches = dict.fromkeys(name for pair in fixed_in for name in _credited(finding, pair))
            fixed.append(
                replace(
                    finding,
                    cells=[pair.cell.id for pair in fixed_in],
                    fixed_by=list(patches),
                    input=finding.input and f"baseline/{finding.input}",
                    reproduce=[],
                )
            )
    return fixed


def _credited(finding: Finding, pair: _Pair) -> list[str]:
    """Returns the patches to credit with a fix.

    Of those that the baseline lacks, these are the ones that promised the symbol, else the ones that edit the file,
    else a patch that is the only change.
    """
    changed = [what for what, _, _ in _differences(pair)]
    new = [patch for patch in pair.after.patches if f"patch {patch.name}" in changed and patch.state == "applied"]
    promising = {
        patch.name
        for patch in pair.planned.patches
        if patch.promises and finding.id in map(missing_symbol_id, patch.promises.symbols)
    }
    files = {place.file for place in (finding.origin, finding.location) if place}
    credited = [patch for patch in new if patch.name in promising] or [p for p in new if files & set(p.files)]
    return [patch.name for patch in credited or (new if len(changed) == 1 else [])]


def _kernel_changes(pair: _Pair, baseline: RunFolder, folder: RunFolder) -> list[KernelChange]:
    before = baseline.component(pair.cell_before.id, pair.before.name) / AUDIT
    after = folder.component(pair.cell.id, pair.after.name) / AUDIT
    if not (before.exists() and after.exists()):
        return []
    from pipeline.binaries.changes import kernel_changes

    audits = [read_json(file, list[FileAudit]) for file in (before, after)]
    changes = kernel_changes(audits[0], audits[1], pair.planned.kernel_limits)
    return [replace(change, cell=pair.cell.id, component=pair.after.name) for change in changes]
