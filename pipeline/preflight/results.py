"""A component's verdict, and how those add up to a cell's and to the whole preflight's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.record.findings import Finding
from pipeline.record.inventory import ObjectSymbols
from pipeline.record.preflight import CellPrediction, Checked, ComponentPrediction, Prediction, Remaining, ShardPart
from pipeline.record.run import CellRecord, Verdict
from pipeline.store.digests import digest


@dataclass
class ComponentResult:
    verdict: Prediction
    reasons: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # all certain
    checked: Checked = field(default_factory=Checked)
    remaining: Remaining | None = None
    shard: ShardPart | None = None
    inputs: str = ""  # a digest of what it was checked with, apart from its sources
    symbols: list[ObjectSymbols[str] | None] = field(default_factory=list)  # of each object, as far as it is known
    exports: set[str] = field(default_factory=set)  # of the libraries that a torch links extensions with
    headers: str | None = None  # the tree of a torch's installed headers


def incomplete(*reasons: str) -> ComponentResult:
    return ComponentResult("incomplete", list(reasons))


def failure(findings: list[Finding]) -> ComponentResult:
    """The result of a step that failed as it would in the real build. A machine fault says nothing about the source."""
    faults = [finding.message for finding in findings if finding.kind == "infrastructure"]
    return incomplete(*faults) if faults else ComponentResult("will-fail", findings=findings)


def predict_cell(cell: Cell, record: CellRecord, results: Mapping[str, ComponentResult]) -> CellPrediction:
    parts = [
        ComponentPrediction(
            name=name,
            verdict=result.verdict,
            reasons=result.reasons,
            checked=result.checked,
            remaining=result.remaining,
            shard=result.shard,
            inputs=f"{_sources_digest(cell, record, name)}-{result.inputs}",  # a merge compares each half that is known
        )
        for name in cell.components
        if (result := results.get(name))
    ]
    return combine_components(record, parts)


def _sources_digest(cell: Cell, record: CellRecord, name: str) -> str:
    """Covers the sources, patches and options of a component and its dependencies. Empty if a fetch failed."""
    inputs = []
    for fetched in (part for part in record.components if part.name in needed_by(cell, [name])):
        if not fetched.source:
            return ""
        patches = [(p.sha256, p.pick, p.revert, p.pull_request) for p in cell.components[fetched.name].patches]
        inputs.append((fetched.name, fetched.source.tree, patches, fetched.options))
    return digest(inputs)


def combine_components(cell: CellRecord | CellPrediction, parts: list[ComponentPrediction]) -> CellPrediction:
    order: tuple[Prediction, ...] = ("will-fail", "incomplete", "no-fault-found")
    verdict = min((part.verdict for part in parts), key=order.index, default=order[1])
    return CellPrediction(
        id=cell.id,
        axes=cell.axes,
        required=cell.required,
        verdict=verdict,
        reasons=[f"{part.name}: {reason}" for part in parts if part.verdict == verdict for reason in part.reasons],
        checked=Checked(
            objects=sum(part.checked.objects for part in parts),
            stale=sum(part.checked.stale for part in parts),
            compiled=sum(part.checked.compiled for part in parts),
        ),
        components=parts,
    )


def overall_verdict(cells: Sequence[CellPrediction]) -> Verdict:
    verdicts = {cell.verdict for cell in cells if cell.required or cell.verdict != "incomplete"}
    return "failed" if "will-fail" in verdicts else "passed" if verdicts == {"no-fault-found"} else "incomplete"
