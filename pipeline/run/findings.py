"""The findings of a run's cells, merged, and explained by the evidence of all of them."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from pipeline.record.evidence import Evidence
from pipeline.record.findings import Finding, merge_findings
from pipeline.record.folder import EVIDENCE, RunFolder, read_json
from pipeline.record.run import CellRecord, Run
from pipeline.suites.findings import failed_test_findings, fault_findings


def explained_findings(folder: RunFolder, run: Run) -> list[Finding]:
    @cache
    def evidence(component: str) -> dict[str, Evidence]:
        files = {cell.id: folder.component(cell.id, component) / EVIDENCE for cell in run.cells}
        return {cell: read_json(file, Evidence) for cell, file in files.items() if file.exists()}

    found = [finding for cell in run.cells for finding in _of_cell(folder, cell)]
    # If a linker and the audit report the same symbol, the linker's finding comes first: it names the object.
    by_linker = {finding.id for finding in found if not _by_audit(finding)}
    findings = []
    for finding in merge_findings(sorted(found, key=lambda f: _by_audit(f) and f.id in by_linker)):
        if finding.kind == "link" and finding.component and finding.cells[0] in evidence(finding.component):
            from pipeline.diagnose.why.explain import explain

            finding = explain(finding, finding.cells[0], evidence(finding.component))
        command = ["rocm-pipeline", "build", *run.arguments, "--cell", finding.cells[0]]
        findings.append(replace(finding, reproduce=command))
    # A build's failure comes before those of tests, and a suite's own fault after them.
    of_builds, of_suites = ([f for f in findings if f.rule.startswith("suite-") == wanted] for wanted in (False, True))
    return [*of_builds, *failed_test_findings(folder, run.cells, run.arguments), *of_suites]


def _by_audit(finding: Finding) -> bool:
    return finding.rule.startswith("audit-")


def _of_cell(folder: RunFolder, cell: CellRecord) -> Iterator[Finding]:
    found = [(component.name, finding) for component in cell.components for finding in component.findings]
    for suite in cell.suites:
        if suite.status == "failed":
            found += [(suite.component, finding) for finding in fault_findings(suite)]
    for component, finding in found:
        place = f"cells/{cell.id}/{finding.input}" if finding.input else None
        yield replace(finding, cells=[cell.id], component=component, input=place)
